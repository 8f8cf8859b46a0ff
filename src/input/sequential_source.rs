//! Frames from a pipe or a decoder, with a buffer that replays them after a rewind.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::ffmpeg::HardwareStream;
use super::frame_source::{AccessPattern, FrameResult, FrameSource};
use super::reader_thread::ReaderThread;
use super::segment_queue::SegmentQueue;
use crate::error::Result;
use crate::picture::Frame;

/// Maximum size of the frames that are buffered to avoid restarting a decoder: 32 frames of 1080p at 8 bits.
const MAX_DECODER_REPLAY_BYTES: usize = 96 << 20;

/// Maximum number of frames that are read from a decoder that has just started, only to be discarded. For more, it
/// starts again and discards them itself.
const MAX_DISCARDED_FRAMES: u64 = 128;

/// Maximum number of frames that are decoded only to be discarded, where a later key frame would avoid them.
const MAX_AVOIDABLE_FRAMES: u64 = 16;

pub struct SequentialSource {
    /// It is dropped before `decoders`, which may wait for its thread.
    reader: Option<ReaderThread>,
    /// `None` for a pipe.
    decoders: Option<SegmentQueue>,
    /// Index of the next frame from `reader`.
    reader_position: u64,
    /// The frames that immediately precede `reader_position`.
    replay_buffer: VecDeque<Frame>,
    is_buffering: bool,
}

impl SequentialSource {
    pub fn from_pipe(reader: ReaderThread) -> Self {
        Self::new(None, reader)
    }

    /// `reader` is at frame 0. The decoder starts again for a frame that it has passed and that is not buffered.
    pub fn from_decoder(reader: ReaderThread, decoders: SegmentQueue) -> Self {
        Self::new(Some(decoders), reader)
    }

    fn new(decoders: Option<SegmentQueue>, reader: ReaderThread) -> Self {
        Self {
            decoders,
            reader: Some(reader),
            reader_position: 0,
            replay_buffer: VecDeque::new(),
            is_buffering: false,
        }
    }

    fn get_buffered_range(&self) -> Range<u64> {
        self.reader_position - self.replay_buffer.len() as u64..self.reader_position
    }

    /// Returns a reader for which `frame_index` is buffered or next.
    fn get_or_start_reader(&mut self, frame_index: u64) -> Result<&mut ReaderThread> {
        let Range { start, end } = self.get_buffered_range();
        if let Some(decoders) = &mut self.decoders {
            if self.reader.is_none() || !(start..=end).contains(&frame_index) {
                (self.reader, self.reader_position) = (None, frame_index);
                self.replay_buffer.clear();
                decoders.clear();
                self.reader = Some(decoders.start_reader(frame_index)?);
            } else if let Some(reader) = decoders.take_reader(end) {
                self.reader = Some(reader);
            }
        }
        Ok(self.reader.as_mut().expect("a pipe keeps its reader, and a decoder has been started"))
    }
}

impl FrameSource for SequentialSource {
    fn access_pattern(&self) -> AccessPattern {
        if self.decoders.is_some() { AccessPattern::Restartable } else { AccessPattern::SinglePass }
    }

    fn can_seek(&self, indices: Range<u64>) -> bool {
        let is_far_ahead = indices.end > self.reader_position + MAX_DISCARDED_FRAMES;
        let avoids_frames = |decoders: &SegmentQueue| {
            let min_index = self.reader_position + MAX_AVOIDABLE_FRAMES;
            indices.end > min_index && decoders.stream.find_key_frame(indices.end) > min_index
        };
        self.decoders.as_ref().is_some_and(|decoders| {
            self.reader.is_none()
                || indices.start < self.get_buffered_range().start
                || is_far_ahead && self.reader_position <= MAX_DISCARDED_FRAMES
                || avoids_frames(decoders)
        })
    }

    fn prefetch(&mut self, indices: Range<u64>, plane_count: usize) -> Result<()> {
        // A buffered frame may be scored later, so it must be whole and undamaged.
        let plane_count = if self.is_buffering { 3 } else { plane_count };
        let control = self.get_or_start_reader(indices.start)?.control.clone();
        let next_start = self.decoders.as_ref().map_or(u64::MAX, SegmentQueue::get_next_start);
        control.request_frames(indices.end.min(next_start), plane_count);
        match &mut self.decoders {
            Some(decoders) if plane_count > 0 && !self.is_buffering => {
                decoders.start_segments(control.get_requested_end(), plane_count)
            }
            _ => Ok(()),
        }
    }

    fn set_expected_end(&mut self, end_index: u64) {
        self.decoders.iter_mut().for_each(|decoders| decoders.end_index = end_index);
    }

    fn set_hardware(&mut self, hardware: Option<Arc<HardwareStream>>) {
        let Some(decoders) = &mut self.decoders else { return };
        decoders.set_hardware(hardware);
        if decoders.requires_hardware() {
            self.reader = None;
            self.replay_buffer.clear();
        }
    }

    fn read_frame(&mut self, frame_index: u64) -> FrameResult {
        let buffered_range = self.get_buffered_range();
        if buffered_range.contains(&frame_index) {
            let offset = (frame_index - buffered_range.start) as usize;
            return Ok(match self.is_buffering {
                true => Some(self.replay_buffer[offset].clone()),
                false => self.replay_buffer.drain(..=offset).next_back(),
            });
        }
        let start_time = Instant::now();
        let Some(frame) = self.get_or_start_reader(frame_index)?.receive_frame()? else { return Ok(None) };
        self.decoders.iter_mut().for_each(|decoders| decoders.record_wait(start_time.elapsed()));
        self.reader_position += 1;
        let buffered_bytes = (self.replay_buffer.len() + 1) * frame.format.frame_bytes();
        self.is_buffering &= self.decoders.is_none() || buffered_bytes <= MAX_DECODER_REPLAY_BYTES;
        match self.is_buffering {
            true => self.replay_buffer.push_back(frame.clone()),
            false => self.replay_buffer.clear(),
        }
        Ok(Some(frame))
    }

    fn prepare_rewind(&mut self) {
        self.is_buffering = true;
    }

    fn rewind(&mut self) {
        if !std::mem::take(&mut self.is_buffering) && self.decoders.is_some() {
            self.reader = None;
            self.replay_buffer.clear();
            self.decoders.iter_mut().for_each(SegmentQueue::clear);
        }
    }
}
