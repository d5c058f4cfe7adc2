//! SHA-256 digests, in hex.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use sha2::{Digest, Sha256};

pub fn of(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn of_file(path: &Path) -> io::Result<String> {
    let mut hashing = Hashing::new(io::sink());
    io::copy(&mut open_regular(path)?, &mut hashing)?;
    Ok(hashing.finish())
}

/// Opens a file that came in someone else's folder, where a FIFO or a device would never end.
pub fn open_regular(path: &Path) -> io::Result<File> {
    if path.metadata()?.is_file() { File::open(path) } else { Err(io::Error::other("it is not a regular file")) }
}

/// Digests what passes through it.
pub struct Hashing<W> {
    sink: W,
    hasher: Sha256,
}

impl<W> Hashing<W> {
    pub fn new(sink: W) -> Self {
        Self { sink, hasher: Sha256::new() }
    }

    pub fn finish(&self) -> String {
        hex::encode(self.hasher.clone().finalize())
    }
}

impl<W: Write> Write for Hashing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.sink.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.flush()
    }
}
