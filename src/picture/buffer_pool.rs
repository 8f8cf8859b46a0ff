//! Reusable frame buffers.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use memmap2::MmapMut;
use parking_lot::Mutex;

use crate::error::{ErrorKind, Result, Setting};
use crate::platform;

/// Buffers of one length. It grows to the largest number that were in use at once.
pub struct BufferPool {
    buffer_bytes: usize,
    free_buffers: Mutex<Vec<MmapMut>>,
}

/// Returns to its pool when it is dropped. Initially it holds whatever its last user wrote.
pub struct PooledBuffer {
    memory: Option<MmapMut>,
    pool: Arc<BufferPool>,
}

impl BufferPool {
    pub fn new(buffer_bytes: usize) -> Arc<Self> {
        Arc::new(Self { buffer_bytes, free_buffers: Mutex::default() })
    }

    pub fn buffer_bytes(&self) -> usize {
        self.buffer_bytes
    }

    /// Frees unused buffers until at most `max_bytes` of them remain, and returns their size.
    pub fn trim(&self, max_bytes: usize) -> usize {
        let mut free_buffers = self.free_buffers.lock();
        free_buffers.truncate(max_bytes / self.buffer_bytes.max(1));
        free_buffers.len() * self.buffer_bytes
    }

    pub fn acquire(self: &Arc<Self>) -> Result<PooledBuffer> {
        let reused = self.free_buffers.lock().pop();
        let memory =
            reused.map_or_else(|| platform::allocate_zeroed(self.buffer_bytes), Ok).map_err(|error| {
                ErrorKind::System
                    .because(format!("cannot allocate memory for a frame of {} bytes", self.buffer_bytes))
                    .with_source(error)
                    .with_advice(|name| format!("reduce {}", name(Setting::Threads)))
            })?;
        Ok(PooledBuffer { memory: Some(memory), pool: self.clone() })
    }
}

impl Deref for PooledBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.memory.as_ref().map_or(&[], |memory| &memory[..self.pool.buffer_bytes])
    }
}

impl DerefMut for PooledBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.memory.as_mut().map_or(&mut [], |memory| &mut memory[..self.pool.buffer_bytes])
    }
}

impl Drop for PooledBuffer {
    fn drop(&mut self) {
        self.pool.free_buffers.lock().extend(self.memory.take());
    }
}
