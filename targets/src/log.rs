//! Keeps what a long-lived executor writes to its standard error.

use std::{
    collections::VecDeque,
    io,
    sync::{Mutex, MutexGuard},
};

use tokio::{net::unix::pipe::Receiver, process::ChildStderr, task::yield_now};

use crate::backend::Log;

const KEPT_BYTES: usize = 8 << 20;
const CHUNK_BYTES: usize = 1 << 16;

pub(crate) struct LogPipe {
    pipe: Receiver,
    kept: Mutex<Kept>,
}

#[derive(Default)]
struct Kept {
    bytes: VecDeque<u8>,
    dropped: u64,
}

impl LogPipe {
    pub fn new(stderr: ChildStderr) -> io::Result<Self> {
        Ok(Self { pipe: Receiver::from_owned_fd(stderr.into_owned_fd()?)?, kept: Mutex::default() })
    }

    /// Reads until the pipe is closed, so that the executor never blocks on it.
    pub async fn pump(&self) {
        while self.pipe.readable().await.is_ok() {
            if matches!(self.pipe.try_io(|| self.read_into(&mut self.lock())), Ok(0)) {
                return;
            }
            yield_now().await;
        }
    }

    pub fn log(&self) -> Log {
        let mut kept = self.drained();
        Log { text: kept.bytes.make_contiguous().to_vec(), dropped: kept.dropped }
    }

    pub fn written(&self) -> u64 {
        let kept = self.drained();
        kept.dropped + kept.bytes.len() as u64
    }

    /// A reply can overtake what was logged before it, so the pipe is emptied first. The bound is for a flood.
    fn drained(&self) -> MutexGuard<'_, Kept> {
        let (mut kept, mut total) = (self.lock(), 0);
        while total < KEPT_BYTES
            && let Ok(length @ 1..) = self.read_into(&mut kept)
        {
            total += length;
        }
        kept
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().expect("no holder of the log panics")
    }

    fn read_into(&self, kept: &mut Kept) -> io::Result<usize> {
        let mut chunk = [0; CHUNK_BYTES];
        let length = nix::unistd::read(&self.pipe, &mut chunk)?;
        kept.bytes.extend(&chunk[..length]);
        let excess = kept.bytes.len().saturating_sub(KEPT_BYTES);
        kept.bytes.drain(..excess);
        kept.dropped += excess as u64;
        Ok(length)
    }
}
