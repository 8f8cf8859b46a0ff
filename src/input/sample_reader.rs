//! Reads one frame's bytes from a stream into a pooled buffer.

use std::io::{self, Read};
use std::sync::Arc;

use super::convert_io_error;
use crate::Format;
use crate::error::Result;
use crate::picture::{BufferPool, PooledBuffer};

pub struct SampleReader {
    /// The pool for the latest frame size, with that size.
    pool: Option<(Arc<BufferPool>, usize)>,
    /// Receives the bytes that are discarded.
    scratch: Vec<u8>,
}

impl SampleReader {
    pub fn new() -> Self {
        Self { pool: None, scratch: vec![0; 256 << 10] }
    }

    /// Reads `total_bytes`, and keeps the first `kept_bytes` in a buffer for `format`. Also returns the number of bytes
    /// that were read, which is smaller at the end of the stream.
    pub fn read(
        &mut self,
        reader: &mut impl Read,
        format: Format,
        kept_bytes: usize,
        total_bytes: usize,
    ) -> Result<(PooledBuffer, usize)> {
        let frame_bytes = format.frame_bytes();
        self.pool.take_if(|(_, buffer_bytes)| *buffer_bytes != frame_bytes);
        let (pool, _) = self.pool.get_or_insert_with(|| (BufferPool::new(frame_bytes), frame_bytes));
        let (mut buffer, mut bytes_read) = (pool.acquire()?, 0);
        while bytes_read < total_bytes {
            let discard_size = (total_bytes - bytes_read).min(self.scratch.len());
            let target = match bytes_read < kept_bytes {
                true => &mut buffer[bytes_read..kept_bytes],
                false => &mut self.scratch[..discard_size],
            };
            match reader.read(target) {
                Ok(0) => break,
                Ok(byte_count) => bytes_read += byte_count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(convert_io_error(error)),
            }
        }
        Ok((buffer, bytes_read))
    }
}
