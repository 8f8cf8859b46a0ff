//! Decodes from any key frame, and checks each frame against the packet index.
//!
//! It handles only an undamaged stream of one format. After any error, its caller decodes the file from the start.

use std::sync::Arc;
use std::time::Duration;

use super::PacketIndex;
use super::decoder_log::FrameInfo;
use crate::CancellationToken;
use crate::error::{Result, fail};
use crate::input::frame_source::FrameResult;
use crate::picture::{BufferPool, Format, Frame, PictureStorage};

/// A decoder that fails at the first sign of damage.
pub trait StrictDecoder: Send {
    /// Advances to the next frame.
    fn decode_frame(&mut self) -> Result<Option<FrameInfo>>;

    /// Whether the current frame, which has `format`, is damaged although `decode_frame` has accepted it.
    fn is_frame_incomplete(&self, _format: Format) -> bool {
        false
    }

    /// Returns the first `plane_count` planes of the current frame, which matches `template`.
    fn read_planes(&mut self, template: &FrameTemplate, plane_count: usize) -> Result<PictureStorage>;
}

/// What every frame of a stream must look like.
#[derive(Clone)]
pub struct FrameTemplate {
    pub first_frame: FrameInfo,
    pub format: Format,
    /// All decoders of the stream share it.
    pool: Arc<BufferPool>,
}

impl FrameTemplate {
    /// `format` is that of `first_frame`, with the stream's default tags.
    pub fn new(first_frame: FrameInfo, format: Format) -> Self {
        Self { first_frame, format, pool: BufferPool::new(format.frame_bytes()) }
    }

    /// Lets `fill` write the first `plane_count` planes of a frame into host memory.
    pub fn fill_buffer(
        &self,
        plane_count: usize,
        fill: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<PictureStorage> {
        let mut buffer = self.pool.acquire()?;
        fill(&mut buffer[..self.format.plane_offset(plane_count)])?;
        Ok(PictureStorage::Memory(Arc::new(buffer)))
    }

    fn matches(&self, frame: &FrameInfo) -> bool {
        let FrameInfo { size, pixel_format, color, .. } = &self.first_frame;
        !frame.has_other_layout
            && (&frame.size, &frame.pixel_format, &frame.color) == (size, pixel_format, color)
    }
}

pub struct VerifiedDecoder {
    decoder: Box<dyn StrictDecoder>,
    /// The index of `pending_frame`, or else of the decoder's next frame.
    next_index: u64,
    /// The decoder's current frame, until it is verified.
    pending_frame: Option<FrameInfo>,
    /// The first frame with undecoded blocks since the last key frame. It is no error of this decoder, because an
    /// error falls back to an ffmpeg process, which would accept that frame.
    pub incomplete_index: Option<u64>,
}

impl VerifiedDecoder {
    /// `decoder` has just decoded `first_frame`, which is frame 0.
    pub fn from_first_frame(decoder: Box<dyn StrictDecoder>, first_frame: FrameInfo) -> Self {
        Self { decoder, next_index: 0, pending_frame: Some(first_frame), incomplete_index: None }
    }

    /// `decoder` starts at or before frame `key_index`, which must be frame 0 or prove to be an intra key frame.
    pub fn from_key_frame(
        mut decoder: Box<dyn StrictDecoder>,
        key_index: u64,
        index: &PacketIndex,
    ) -> Result<Self> {
        while let Some(frame) = decoder.decode_frame()? {
            if key_index == 0
                || frame
                    .time
                    .is_none_or(|time| index.compare_time(time, key_index).is_some_and(|order| order.is_ge()))
            {
                if key_index > 0 && frame.is_intra.is_some_and(|is_intra| !(is_intra && frame.is_key_frame)) {
                    break;
                }
                return Ok(Self {
                    decoder,
                    next_index: key_index,
                    pending_frame: Some(frame),
                    incomplete_index: None,
                });
            }
        }
        fail!(Input, "frame {key_index} is no intra key frame")
    }

    /// Returns the first `plane_count` planes of frame `frame_index`, and discards the frames before it.
    pub fn read_frame(
        &mut self,
        frame_index: u64,
        plane_count: usize,
        (index, template): (&PacketIndex, &FrameTemplate),
        cancellation: &CancellationToken,
    ) -> FrameResult {
        while self.next_index <= frame_index {
            cancellation.check()?;
            let frame = self
                .pending_frame
                .take()
                .map_or_else(|| self.decoder.decode_frame(), |frame| Ok(Some(frame)))?;
            let is_expected = |frame: &FrameInfo| {
                let order = frame.time.and_then(|time| index.compare_time(time, self.next_index));
                template.matches(frame) && order.is_some_and(|order| order.is_eq())
            };
            match frame {
                Some(frame) if is_expected(&frame) => {
                    let is_incomplete = self.decoder.is_frame_incomplete(template.format);
                    let earlier_index = self.incomplete_index.filter(|_| !frame.is_key_frame);
                    self.incomplete_index = earlier_index.or(is_incomplete.then_some(self.next_index));
                    self.next_index += 1;
                }
                None if self.next_index == index.sizes.len() as u64 => return Ok(None),
                _ => fail!(Input, "frame {} differs from the packet index", self.next_index),
            }
        }
        let storage = self.decoder.read_planes(template, plane_count)?;
        let seconds = index.frame_times.as_ref().map(|listed| listed.times[frame_index as usize]);
        let timestamp = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        Ok(Some(Frame::from_storage(template.format, storage).with_timestamp(timestamp)))
    }
}
