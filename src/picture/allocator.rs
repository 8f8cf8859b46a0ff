//! Zeroed, recycled buffers that a caller fills and submits.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{AsPicture, BufferPool, Format, Picture, PooledBuffer};
use crate::error::Result;

/// The number of frame sizes whose buffers are recycled.
const MAX_POOL_COUNT: usize = 8;

/// Allocates frames of any format, from any thread, and recycles their memory.
///
/// It retains as many buffers of a size as were in use at once, until [`Self::trim`] is called.
#[derive(Default)]
pub struct FrameAllocator {
    /// The most recently used first.
    pools: Mutex<Vec<Arc<BufferPool>>>,
}

/// The packed planes of one frame, which [`Frame::new`](crate::Frame::new) takes without a copy.
pub struct FrameBuffer(PooledBuffer);

impl FrameAllocator {
    /// Creates an allocator that holds no memory.
    pub const fn new() -> Self {
        Self { pools: Mutex::new(Vec::new()) }
    }

    /// Returns a zeroed, page-aligned buffer of [`Format::frame_bytes`].
    pub fn allocate(&self, format: Format) -> Result<FrameBuffer> {
        let mut pools = self.pools.lock();
        match pools.iter().position(|pool| pool.buffer_bytes() == format.frame_bytes()) {
            Some(index) => pools[..=index].rotate_right(1),
            None => pools.insert(0, BufferPool::new(format.frame_bytes())),
        }
        pools.truncate(MAX_POOL_COUNT);
        pools[0].acquire().map(FrameBuffer)
    }

    /// Frees unused buffers until at most `max_bytes` of them remain, and returns their size.
    pub fn trim(&self, max_bytes: usize) -> usize {
        self.pools.lock().iter().fold(0, |kept_bytes, pool| kept_bytes + pool.trim(max_bytes - kept_bytes))
    }
}

impl Deref for FrameBuffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for FrameBuffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

impl AsPicture for FrameBuffer {
    fn as_picture(&self) -> Picture<'_> {
        Picture::Packed(self)
    }
}

impl Drop for FrameBuffer {
    /// Zeroing here, usually on a worker, keeps that work off the submitting thread.
    fn drop(&mut self) {
        self.fill(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::picture::Chroma;

    fn create_format(width: usize) -> Format {
        Format::new(width, 10, Chroma::Mono, 8).unwrap()
    }

    #[test]
    fn a_recycled_buffer_is_zeroed() {
        let allocator = FrameAllocator::new();
        let mut buffer = allocator.allocate(create_format(10)).unwrap();
        buffer.fill(7);
        let address = buffer.as_ptr();
        drop(buffer);
        assert_eq!(allocator.trim(usize::MAX), 100);
        let buffer = allocator.allocate(create_format(10)).unwrap();
        assert_eq!((buffer.as_ptr(), &buffer[..]), (address, &[0; 100][..]));
    }

    #[test]
    fn only_the_most_recently_used_sizes_are_retained() {
        let allocator = FrameAllocator::new();
        for width in 1..=10 {
            drop([(); 2].map(|()| allocator.allocate(create_format(width)).unwrap()));
        }
        assert_eq!(allocator.trim(usize::MAX), (3..=10).map(|width| 2 * 10 * width).sum::<usize>());
        assert_eq!(allocator.trim(295), 2 * 100 + 90);
        assert_eq!(allocator.trim(0), 0);
    }
}
