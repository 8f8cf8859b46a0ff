//! Demuxes and decodes video with the installed FFmpeg.
//!
//! Its libraries decode an ordinary MP4 or Matroska file in this process. Any other input takes three processes:
//! ffprobe describes its streams, one ffmpeg lists its packets, and another decodes. That decoder also takes over from
//! the libraries, and from a seek, at the first damaged or unexpected frame.

mod aperture;
mod boxes;
mod damage;
mod decode;
mod decoder_log;
mod hardware;
mod image_item;
mod libav;
mod metadata;
mod open;
mod open_library;
mod packets;
mod pixel_format;
mod probe;
mod process;
mod seeking_decoder;
mod stream;
mod summary_probe;
mod task;
#[cfg(test)]
mod tests;
mod verified_decoder;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

pub use hardware::{DecodingDevice, HardwareReader, HardwareStream};
pub use metadata::{OpenRequest, StoredVideo};
pub use open::open_decoded_input;
pub use packets::{FrameTimes, PacketIndex};
pub use stream::{DecodedInput, DecodedStream, DecoderState};
pub use task::{BackgroundTask, ProcessScope, SharedTask};

use super::signature::{FileKind, Signature};
use crate::Format;

/// The frame rate that ffmpeg is told to assume for a bitstream without timing. No real video has it, so it
/// identifies such a bitstream.
const PLACEHOLDER_FRAME_RATE: f64 = 21.0;

/// The demuxers that a playlist's segments may use.
const SEGMENT_DEMUXERS: &str = "mpegts,mov,matroska,aac,ac3,eac3,mp3,webvtt";

/// A file, with the options that make ffmpeg and ffprobe read it and nothing but its local segments.
#[derive(Clone)]
pub struct InputFile {
    path: PathBuf,
    demuxer_options: Vec<String>,
    /// Data that the decoder reads from its standard input, instead of the file.
    stdin_bytes: Option<Arc<[u8]>>,
}

impl InputFile {
    fn from_signature(path: PathBuf, Signature { demuxers, kind, .. }: Signature) -> Self {
        let mut options =
            format!("{} {demuxers}", if demuxers.contains(',') { "-format_whitelist" } else { "-f" });
        match kind {
            FileKind::Bitstream => options += &format!(" -framerate {PLACEHOLDER_FRAME_RATE}"),
            FileKind::Playlist => options += &format!(" -format_whitelist {demuxers},{SEGMENT_DEMUXERS}"),
            FileKind::Container | FileKind::Image => {}
        }
        if demuxers == "hls" {
            // A playlist without an end tag is read from its first segment, and is polled for more only once.
            options += " -live_start_index 0 -m3u8_hold_counters 2";
        }
        Self::new(path, &options)
    }

    fn from_raw_format(path: PathBuf, format: Format, frame_rate: Option<f64>) -> Self {
        let (Format { width, height, .. }, name) = (format, pixel_format::get_planar_name(format));
        let rate_option = frame_rate.map_or(String::new(), |rate| format!(" -framerate {rate}"));
        Self::new(
            path,
            &format!("-f rawvideo -video_size {width}x{height} -pixel_format {name}{rate_option}"),
        )
    }

    fn new(path: PathBuf, demuxer_options: &str) -> Self {
        Self {
            path,
            demuxer_options: demuxer_options.split(' ').map(Into::into).collect(),
            stdin_bytes: None,
        }
    }

    /// The explicit `file:` protocol keeps a path from being parsed as an option or a URL.
    fn build_arguments(&self) -> Vec<OsString> {
        if self.stdin_bytes.is_some() {
            return split_arguments(&format!("{} -i pipe:0", self.demuxer_options.join(" ")));
        }
        let mut url = OsString::from("file:");
        url.push(&self.path);
        let mut arguments = split_arguments("-protocol_whitelist file");
        arguments.extend(self.demuxer_options.iter().map(Into::into).chain(["-i".into(), url]));
        arguments
    }
}

fn split_arguments(text: &str) -> Vec<OsString> {
    text.split_whitespace().map(Into::into).collect()
}

/// Parses a positive `NUMERATOR/DENOMINATOR`.
fn parse_ratio(text: &str) -> Option<f64> {
    let (numerator, denominator) = text.split_once('/')?;
    let ratio = numerator.parse::<f64>().ok()? / denominator.parse::<f64>().ok()?;
    (ratio.is_normal() && ratio > 0.0).then_some(ratio)
}
