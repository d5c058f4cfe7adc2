//! Keeps the head of a guest's stream and drains the rest.

use model::contract::TRUNCATION_MARK;
use tokio::io::{AsyncRead, AsyncReadExt};

use super::redact::Redactor;

pub struct Stream {
    /// The most that is returned.
    pub cap: usize,
    /// The most that is held in memory.
    pub hold: usize,
    pub redactor: Redactor,
    /// Is shown all that is read.
    pub tap: fn(&[u8]),
    pub render: fn(&Stream) -> String,
    /// What has been held, as it was read.
    pub chunks: Vec<Vec<u8>>,
    /// How much the guest has written.
    pub written: usize,
}

impl Stream {
    pub fn new(cap: usize, redactor: Redactor) -> Self {
        let hold = cap.saturating_add(redactor.reach());
        Self { cap, hold, redactor, tap: |_| (), render: Self::redact_then_cut, chunks: Vec::new(), written: 0 }
    }

    /// Reads to the end. It may be dropped at any moment and started again, and loses nothing.
    pub async fn drain(&mut self, mut pipe: impl AsyncRead + Unpin, mut on_output: impl FnMut()) {
        let mut buffer = Vec::with_capacity(64 << 10);
        while let Ok(count @ 1..) = pipe.read_buf(&mut buffer).await {
            if self.written < self.hold {
                self.chunks.push(buffer[..count.min(self.hold - self.written)].to_vec());
            }
            (self.tap)(&buffer);
            self.written += count;
            buffer.clear();
            on_output();
        }
    }

    fn redact_then_cut(&self) -> String {
        self.cut(self.redactor.head(&self.chunks.concat(), self.cap))
    }

    pub fn cut(&self, mut text: String) -> String {
        if self.written > self.cap || text.len() > self.cap {
            text.truncate(text.floor_char_boundary(self.cap.saturating_sub(TRUNCATION_MARK.len())));
            text.push_str(&TRUNCATION_MARK[..TRUNCATION_MARK.len().min(self.cap)]);
        }
        text
    }
}
