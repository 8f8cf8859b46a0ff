//! Reads Y4M, raw and compressed video from files and pipes, and pairs reference and distorted frames.

mod channel;
mod content_check;
mod ffmpeg;
mod file_source;
mod frame_mapping;
mod frame_pairing;
mod frame_source;
mod hardware_decoding;
mod header;
mod ladder;
mod length_check;
mod memory_budget;
mod open_input;
mod pair_format;
mod rate_matching;
mod read_ahead;
mod reader_thread;
mod sample_reader;
mod segment_queue;
mod sequential_source;
mod signature;
mod temporal_check;
#[cfg(test)]
mod tests;
mod time_range;
mod video_reader;
mod y4m;

pub(crate) use frame_mapping::FrameMapping;
pub(crate) use frame_pairing::FrameSet;
pub use header::Geometry;
use header::StreamHeader;
pub use ladder::Ladder;
pub(crate) use ladder::{StreamInfo, StreamPairInfo};
pub use open_input::is_pipe;
pub(crate) use pair_format::FrameAdapter;
pub(crate) use temporal_check::OffsetPolicy;
pub use time_range::TimeRange;

pub use crate::alignment::Align;
pub use crate::picture::Scaler;
use crate::{Error, ErrorKind, Format, Setting, Shard};

/// How inputs are read, and how their frames are paired.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pairing {
    /// The format of every raw input.
    pub geometry: Geometry,
    /// Numbers of leading frames to discard from the reference and from each distorted video.
    pub skips: Option<[u64; 2]>,
    /// Maximum number of frames to score.
    pub limit: Option<u64>,
    /// Stop at the end of the shorter input instead of failing on a length mismatch.
    pub shortest: bool,
    /// Treat both inputs as having the reference's color range, whatever the tags and the content say.
    pub ignore_range: bool,
    /// Scale any distorted video to the reference's size with this scaler. If `None`, only smaller compressed
    /// inputs are scaled, with the default scaler.
    pub scaler: Option<Scaler>,
    /// How to handle a mismatch that only the content reveals.
    pub align: Align,
    /// Score only one segment of the frames.
    pub shard: Option<Shard>,
    /// Score only the frames of this part. It excludes `shard`.
    pub time_range: Option<TimeRange>,
}

impl Pairing {
    /// Whether only some frames are scored, each as in a full run.
    pub(crate) fn selects_segment(&self) -> bool {
        self.shard.is_some() || self.time_range.is_some()
    }
}

/// Settings for the reference, or for every distorted video. Fill in the other fields with `..Default::default()`.
#[derive(Clone, Debug, Default)]
pub struct InputOptions {
    /// The width of raw video, in place of [`Geometry::width`].
    pub width: Option<usize>,
    /// The height of raw video, in place of [`Geometry::height`].
    pub height: Option<usize>,
    /// The area to score, after any rotation and filter.
    pub crop: Option<crate::Crop>,
    /// An ffmpeg filter chain that is applied after decoding.
    pub filter: Option<String>,
    /// An index among the file's video streams. By default, the stream that is marked as default, or else the largest.
    pub stream_index: Option<usize>,
    /// Color tags that replace those of the input.
    pub color: crate::ColorDescription,
    /// Score the frames as they are stored, whatever the rotation tag says.
    pub ignore_rotation: bool,
}

/// What decodes compressed video. The scores do not depend on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DecoderKind {
    /// [`Self::Software`], joined by NVDEC while a CUDA device scores, for the codecs whose damage its driver reports.
    #[default]
    Auto,
    /// NVDEC for every video that it can decode, whatever scores it, and [`Self::Software`] for the others. The run
    /// fails without a CUDA device.
    Nvdec,
    /// The libraries of the `ffmpeg` on the PATH where they suffice, in this process, and otherwise `ffmpeg` itself.
    /// Loading them replaces any `av_log` callback with one that passes other users' messages to the default one.
    Software,
    /// Always `ffmpeg`, in child processes.
    Ffmpeg,
}

/// All settings of a [`Ladder`]. Fill in the other fields with `..Default::default()`.
#[derive(Clone, Debug, Default)]
pub struct LadderOptions {
    /// How frames are paired.
    pub pairing: Pairing,
    /// The settings for the reference.
    pub reference: InputOptions,
    /// The settings for every distorted video.
    pub distorted: InputOptions,
    /// What decodes compressed video.
    pub decoder: DecoderKind,
    /// The number of threads that the decoders share with the scorer, by default one per core.
    pub threads: Option<usize>,
    /// Interrupts the opening and all later reads, and kills the ladder's ffmpeg processes.
    pub cancellation: crate::CancellationToken,
}

/// What is known of a video's length.
#[derive(Clone, Default)]
pub(crate) struct StreamLength {
    /// Number of complete frames; a lower bound unless `is_final`.
    frame_count: u64,
    /// The error that ended the video after those frames.
    error: Option<Error>,
    is_final: bool,
}

/// Unwraps an [`Error`] that was passed through `io::Read`, or wraps any other I/O error.
fn convert_io_error(error: std::io::Error) -> Error {
    error.downcast().unwrap_or_else(|error| ErrorKind::Input.because("read failed").with_source(error))
}

/// Adds the fixes for an input that is truncated after `frame_count` complete frames. For raw video, `raw_format` is
/// the format that was assumed.
fn add_truncation_advice(error: Error, frame_count: u64, raw_format: Option<Format>) -> Error {
    error.with_advice(move |name| {
        let fix = raw_format
            .map_or("use a complete copy".into(), |format| format!("check that the raw format is {format}"));
        match frame_count {
            0 => fix,
            _ => format!(
                "{fix}, or score the complete frames with {} {frame_count}",
                name(Setting::FrameLimit)
            ),
        }
    })
}
