//! The interface that every producer of frames implements.

use std::ops::Range;
use std::sync::Arc;

use super::ffmpeg::HardwareStream;
use crate::error::Result;
use crate::picture::Frame;

/// A frame, `None` at a clean end of input, or the error that ended the input.
pub type FrameResult = Result<Option<Frame>>;

/// The order in which a source's frames can be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AccessPattern {
    /// Any frame, from any thread: a regular file.
    Random,
    /// Sequentially, from any start frame and any number of times: a process that reads a file.
    Restartable,
    /// Sequentially and once: a pipe. Its writer may also feed other inputs, so all pipes must be read together.
    SinglePass,
}

/// Produces one video's frames. Its [`VideoReader`](super::video_reader::VideoReader) tracks the position and length.
pub trait FrameSource: Send {
    fn access_pattern(&self) -> AccessPattern;

    /// Whether the next read may follow the frames in `indices` without reading them.
    fn can_seek(&self, indices: Range<u64>) -> bool;

    /// Starts producing the frames in `indices` without waiting for them. `indices.start` is the next frame to be
    /// read. Only the first `plane_count` planes of each newly requested frame need to be valid.
    fn prefetch(&mut self, _indices: Range<u64>, _plane_count: usize) -> Result<()> {
        Ok(())
    }

    /// Announces that no frame from `end_index` on is expected to be read.
    fn set_expected_end(&mut self, _end_index: u64) {}

    /// Selects the hardware that may decode later frames.
    fn set_hardware(&mut self, _hardware: Option<Arc<HardwareStream>>) {}

    /// Waits for frame `frame_index`, which has been prefetched.
    fn read_frame(&mut self, frame_index: u64) -> FrameResult;

    /// Announces a later [`Self::rewind`]. A sequential source buffers its frames until then.
    fn prepare_rewind(&mut self) {}

    /// Makes frame 0 the next frame.
    fn rewind(&mut self) {}
}
