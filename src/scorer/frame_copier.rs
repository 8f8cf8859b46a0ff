//! Copies a caller's picture into a pooled buffer.

use std::ops::Range;
use std::sync::Arc;

use rayon::ThreadPool;
use rayon::prelude::*;

use super::plan::Plan;
use crate::error::Result;
use crate::picture::{BufferPool, Format, Frame, Picture, PictureStorage};
use crate::platform;

/// More threads than this are limited by memory bandwidth.
const MAX_THREAD_COUNT: usize = 8;
/// Frames up to this size are copied by the calling thread.
const MAX_SERIAL_BYTES: usize = 1 << 20;
const CHUNK_BYTES: usize = 256 << 10;

/// One thread cannot copy large frames as fast as many threads, or a GPU, score them.
pub struct FrameCopier {
    threads: Option<ThreadPool>,
    format: Format,
    /// For the reference and for the distorted video, the planes that are read and their buffers.
    sides: [(Range<usize>, Arc<BufferPool>); 2],
}

impl FrameCopier {
    pub fn new(plan: &Plan, worker_count: usize) -> Result<Self> {
        let (format, thread_count) = (plan.format, (worker_count / 2).min(MAX_THREAD_COUNT));
        let is_parallel = thread_count > 1 && format.frame_bytes() > MAX_SERIAL_BYTES;
        let threads =
            is_parallel.then(|| platform::create_thread_pool("vmaf-copy", thread_count)).transpose()?;
        let is_converted = plan.branches.iter().any(|branch| branch.target.is_some());
        let sides = plan.requirements.plane_counts().map(|plane_count| {
            let planes = if is_converted { 0..3 } else { plan.requirements.plane_range(plane_count) };
            (planes.clone(), BufferPool::new(format.plane_offset(planes.end)))
        });
        Ok(Self { threads, format, sides })
    }

    /// Copies the planes that are read of the reference (`side` 0) or of the distorted video (`side` 1).
    pub fn copy_picture(&self, side: usize, picture: Picture) -> Result<Frame> {
        let (format, (planes, pool)) = (self.format, &self.sides[side]);
        let (mut buffer, range) = (pool.acquire()?, format.plane_bytes(planes.clone()));
        let (offset, output) = (range.start, &mut buffer[range]);
        match &self.threads {
            Some(threads) => threads.install(|| {
                let chunks = output.par_chunks_mut(CHUNK_BYTES).enumerate();
                chunks
                    .try_for_each(|(index, chunk)| picture.read(format, offset + index * CHUNK_BYTES, chunk))
            }),
            None => picture.read(format, offset, output),
        }?;
        Ok(Frame::from_storage(format, PictureStorage::Memory(Arc::new(buffer))))
    }
}
