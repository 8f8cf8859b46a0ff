//! The read position and known length of one input, on top of its [`FrameSource`].

use std::sync::Arc;

use super::ffmpeg::HardwareStream;
use super::frame_source::{AccessPattern, FrameSource};
use super::{StreamHeader, StreamLength};
use crate::error::Error;
use crate::picture::{ColorDescription, Frame};

pub struct VideoReader {
    pub name: String,
    pub header: StreamHeader,
    pub length: StreamLength,
    /// Index of the next frame.
    pub position: u64,
    /// The position that [`Self::rewind`] returns to.
    rewind_position: u64,
    source: Box<dyn FrameSource>,
    /// The tags that replace those of each frame.
    color_override: ColorDescription,
    /// `name`, shared by all frames.
    label: Arc<str>,
}

impl VideoReader {
    pub fn new(
        name: String,
        mut header: StreamHeader,
        length: StreamLength,
        source: Box<dyn FrameSource>,
        color_override: ColorDescription,
    ) -> Self {
        header.format.color = color_override.or(header.format.color);
        Self {
            label: name.as_str().into(),
            name,
            header,
            length,
            position: 0,
            rewind_position: 0,
            source,
            color_override,
        }
    }

    /// Whether any thread can read any frame.
    pub fn is_file(&self) -> bool {
        self.source.access_pattern() == AccessPattern::Random
    }

    /// Whether the frames can be read only once.
    pub fn is_pipe(&self) -> bool {
        self.source.access_pattern() == AccessPattern::SinglePass
    }

    pub fn is_at_end(&self) -> bool {
        self.length.is_final && self.position >= self.length.frame_count
    }

    fn set_end(&mut self, error: Option<Error>) {
        self.length = StreamLength { frame_count: self.position, error, is_final: true };
    }

    /// Starts reading the frames before index `end` in the background, keeping `plane_count` planes of each.
    pub fn prefetch(&mut self, end: u64, plane_count: usize) {
        if !self.is_at_end()
            && let Err(error) = self.source.prefetch(self.position..end, plane_count)
        {
            self.set_end(Some(error));
        }
    }

    /// Announces that no frame from `end_index` on is expected to be read.
    pub fn set_expected_end(&mut self, end_index: u64) {
        self.source.set_expected_end(end_index);
    }

    /// Selects the hardware that may decode later frames.
    pub fn set_hardware(&mut self, hardware: Option<Arc<HardwareStream>>) {
        self.source.set_hardware(hardware);
    }

    /// Reads the next frame, whose size and color tags may differ from those of `header`. The planes from
    /// `plane_count` on may be omitted, and a decoder accepts a damaged frame if that is 0. After `None`, `length` holds
    /// the error that ended the video, if any.
    pub fn read_frame(&mut self, plane_count: usize) -> Option<Frame> {
        self.prefetch(self.position + 1, plane_count);
        if self.is_at_end() {
            return None;
        }
        let result = self.source.read_frame(self.position);
        let Ok(Some(mut frame)) = result else {
            self.set_end(result.err());
            return None;
        };
        self.position += 1;
        self.length.frame_count = self.length.frame_count.max(self.position);
        frame.format.color = self.color_override.or(frame.format.color);
        Some(frame.with_label(self.label.clone(), self.position - 1))
    }

    /// Discards frames up to index `position` or the end of the video.
    pub fn skip_to(&mut self, position: u64) {
        if self.source.can_seek(self.position..position) {
            let end = if self.length.is_final { self.length.frame_count } else { u64::MAX };
            self.position = self.position.max(position.min(end));
        }
        while self.position < position && self.read_frame(0).is_some() {}
    }

    /// Announces a later [`Self::rewind`]. Until then, a pipe buffers all frames, and a decoder as many as make a
    /// restart unnecessary if they fit a small buffer.
    pub fn prepare_rewind(&mut self) {
        self.rewind_position = self.position;
        self.source.prepare_rewind();
    }

    /// Returns to frame 0.
    pub fn restart(&mut self) {
        self.rewind_position = 0;
        self.rewind();
    }

    /// Returns to the position of the last [`Self::prepare_rewind`], or else to frame 0.
    pub fn rewind(&mut self) {
        self.position = self.rewind_position;
        self.source.rewind();
    }
}
