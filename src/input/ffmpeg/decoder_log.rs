//! Turns a decoding ffmpeg's log into events.
//!
//! No muxer or structured output of ffmpeg carries each frame's size, pixel format and color tags, so they come from
//! the `key:value` fields of a `showinfo` filter. Threads log concurrently and `showinfo` writes a line in pieces, so
//! a field may be on any line and may be followed directly by other text.

use std::str::FromStr;

use super::parse_ratio;
use super::pixel_format::Repacking;
use crate::error::Result;
use crate::picture::{
    ColorDescription, ColorPrimaries, ColorRange, Format, MatrixCoefficients, TransferCharacteristics,
};

/// What the ffmpeg program logs for a packet that the decoder rejects, in versions before and after 6.1.
const REJECTED_PACKET_MESSAGES: [&str; 3] =
    ["Error while decoding stream #", "Error submitting packet to decoder", "Decoding error: "];
/// What a decoder's worker thread logs for a damaged picture.
const CONCEALMENT_MESSAGES: [&str; 2] = ["concealing ", "error while decoding MB"];
/// What the FFV1 decoder logs before it replaces a damaged slice with that of the previous frame.
const CHECKSUM_MESSAGE: &str = "slice CRC mismatch";
/// What the Matroska, MP4, HLS and DASH demuxers log when they skip data.
const DATA_LOSS_MESSAGES: [&str; 8] = [
    "File ended prematurely",
    "of an EBML number",
    "exceeds containing master element",
    "exceeds max length",
    "Invalid track number",
    "partial file",
    "Failed to open segment",
    "Failed to open fragment",
];

/// A frame as it leaves the decoder and the user's filter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FrameInfo {
    /// Its index since the filters were last initialized.
    pub filter_index: u64,
    /// Its presentation time in seconds.
    pub time: Option<f64>,
    pub frame_rate: Option<f64>,
    /// The pixel format for which the filters were initialized.
    pub pixel_format: String,
    /// Whether this frame or an earlier one does not have the layout of `pixel_format`.
    pub has_other_layout: bool,
    pub size: [usize; 2],
    pub pixel_aspect_ratio: Option<f64>,
    pub is_interlaced: bool,
    pub is_key_frame: bool,
    /// `None` if the picture type and `is_key_frame` are unset, as for ProRes with threads in FFmpeg 7.
    pub is_intra: Option<bool>,
    pub has_display_matrix: bool,
    pub color: ColorDescription,
}

impl FrameInfo {
    /// Returns its untagged format once it is planar, and the size of the alpha plane that follows.
    pub fn get_planar_format(&self) -> Result<(Format, usize)> {
        let layout = Repacking::select(&self.pixel_format)?.layout;
        let format = Format::new(self.size[0], self.size[1], layout.chroma, layout.depth)?;
        Ok((format, if layout.has_alpha { format.plane_offset(1) } else { 0 }))
    }

    /// The same with its tags. `default_color` has those that the stream has or implies where a frame has none.
    pub fn get_tagged_format(&self, default_color: ColorDescription) -> Result<(Format, usize)> {
        let mut color = self.color;
        if Repacking::select(&self.pixel_format)?.layout.is_rgb {
            (color.matrix, color.range) = (Some(MatrixCoefficients::Rgb), Some(ColorRange::Full));
        } else {
            color.matrix = color.matrix.filter(|&matrix| matrix != MatrixCoefficients::Rgb);
            color.range = color.range.or(self.pixel_format.starts_with("yuvj").then_some(ColorRange::Full));
            // Only some versions tag the output of a filter on untagged Y4M or raw video as limited.
            color.range.take_if(|range| *range == ColorRange::Limited && default_color.range.is_none());
            color = color.or(default_color);
        }
        self.get_planar_format().map(|(format, alpha_bytes)| (format.with_color(color), alpha_bytes))
    }
}

#[derive(Debug, PartialEq)]
pub enum LogEvent {
    Version(String),
    Frame(FrameInfo),
    /// The decoder rejected a packet after it had output this many frames.
    RejectedPacket(u64),
    /// The decoder flagged the frame with this index as corrupt.
    CorruptFrame(u64),
    /// The decoder concealed an error in some later frame.
    Concealment,
    /// The demuxer skipped data, for this reason.
    DataLoss(String),
    /// The demuxer found a discontinuity in the stream, which is also normal between joined segments.
    Discontinuity,
}

#[derive(Default)]
pub struct LogParser {
    /// A random name, so that a file's name or metadata cannot imitate the filter's first line.
    pub filter_name: String,
    discontinuity_message: String,
    is_decoding: bool,
    /// Whether the decoder's frames are discarded, and so are not counted.
    is_before_key_frame: bool,
    time_base: Option<f64>,
    decoded_frame_count: u64,
    frame: FrameInfo,
}

impl LogParser {
    pub fn new(stream_index: usize, skips_to_key_frame: bool) -> Self {
        Self {
            filter_name: format!("showinfo@{:016x}", fastrand::u64(..)),
            discontinuity_message: format!("Packet corrupt (stream = {stream_index},"),
            is_before_key_frame: skips_to_key_frame,
            ..Self::default()
        }
    }

    /// Another thread's message can share a line with the last field of a frame.
    pub fn parse_line(&mut self, line: &str) -> impl Iterator<Item = LogEvent> + use<> {
        let frame = self.is_decoding.then(|| self.parse_filter_fields(line)).flatten();
        self.parse_message(line).into_iter().chain(frame.map(LogEvent::Frame))
    }

    fn parse_message(&mut self, line: &str) -> Option<LogEvent> {
        let contains_any = |messages: &[&str]| messages.iter().any(|message| line.contains(message));
        if !self.is_decoding {
            // Until here, informational lines quote the file's name and metadata.
            self.is_decoding = line == "[info] Stream mapping:";
            if let Some(banner) = line.strip_prefix("[info] ffmpeg version ") {
                return Some(LogEvent::Version(format!("ffmpeg {}", banner.split(' ').next()?)));
            } else if !contains_any(&["] [error] ", "] [warning] "]) {
                return None;
            }
        } else if line.contains("decoder -> ") {
            // `-debug_ts` logs this for each frame, on the thread that also logs the next two messages.
            self.is_before_key_frame &= !line.contains(" keyframe:1");
            self.decoded_frame_count += u64::from(!self.is_before_key_frame);
            return None;
        } else if contains_any(&["corrupt decoded frame", CHECKSUM_MESSAGE]) {
            return (!self.is_before_key_frame).then_some(LogEvent::CorruptFrame(self.decoded_frame_count));
        } else if contains_any(&REJECTED_PACKET_MESSAGES) {
            return Some(LogEvent::RejectedPacket(self.decoded_frame_count));
        } else if contains_any(&CONCEALMENT_MESSAGES) {
            return Some(LogEvent::Concealment);
        }
        if contains_any(&DATA_LOSS_MESSAGES) {
            return Some(LogEvent::DataLoss(line.rsplit("] ").next()?.trim().into()));
        }
        line.contains(&self.discontinuity_message).then_some(LogEvent::Discontinuity)
    }

    /// Returns a frame once its last field has been logged.
    fn parse_filter_fields(&mut self, line: &str) -> Option<FrameInfo> {
        if line.contains("config in time_base:") && line.contains(&self.filter_name) {
            self.time_base =
                find_value(line, "time_base:").and_then(|text| parse_ratio(text.trim_end_matches(',')));
            self.frame.frame_rate = find_value(line, "frame_rate:").and_then(parse_ratio);
        }
        if let Some((expected, actual)) = line.split_once(", incoming frame - ") {
            self.frame.has_other_layout |= find_layout_number(expected) != find_layout_number(actual);
        }
        let (time_base, frame) = (self.time_base?, &mut self.frame);
        if let Some((before_key_flag, key_flag)) = line.split_once(" iskey:") {
            let (before_pts, fields) = before_key_flag.rsplit_once(" pts:")?;
            let (width, height) = find_value(fields, " s:")?.split_once('x')?;
            *frame = FrameInfo {
                filter_index: before_pts.rsplit_once("n:")?.1.trim().parse().ok()?,
                time: find_value(fields, "")?.parse::<i64>().ok().map(|pts| pts as f64 * time_base),
                frame_rate: frame.frame_rate,
                has_other_layout: frame.has_other_layout,
                pixel_format: find_value(fields, " fmt:")?.into(),
                size: [width.parse().ok()?, height.parse().ok()?],
                pixel_aspect_ratio: find_value(fields, " sar:").and_then(parse_ratio),
                is_interlaced: find_value(fields, " i:")? != "P",
                is_key_frame: key_flag.starts_with('1'),
                is_intra: (!key_flag.contains(" type:?")).then(|| key_flag.contains(" type:I")),
                has_display_matrix: false,
                color: ColorDescription::UNSPECIFIED,
            };
        }
        frame.has_display_matrix |= line.contains("rotation of ");
        let values = ["color_range:", "color_space:", "color_primaries:", "color_trc:"]
            .map(|key| find_value(line, key));
        frame.color = parse_color_tags(values.map(Option::unwrap_or_default)).or(frame.color);
        line.contains("color_trc:").then(|| frame.clone())
    }
}

fn find_value<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    line.split_once(key)?.1.split_whitespace().next()
}

/// Returns the `AVPixelFormat` that the buffer source logs when frames change. Each `yuvj` format has the layout of a
/// `yuv` format, and maps to that.
fn find_layout_number(fields: &str) -> Option<u32> {
    const FULL_RANGE_ALIASES: [(u32, u32); 3] = [(12, 0), (13, 4), (14, 5)];
    let number = find_value(fields, " fmt:")?.parse().ok()?;
    Some(FULL_RANGE_ALIASES.iter().find(|alias| alias.0 == number).map_or(number, |alias| alias.1))
}

/// Parses FFmpeg's names for a range, a matrix, primaries and a transfer function.
pub fn parse_color_tags([range, matrix, primaries, transfer]: [&str; 4]) -> ColorDescription {
    ColorDescription {
        range: parse_tag(range, None),
        matrix: parse_tag(matrix, Some(MatrixCoefficients::Other)),
        primaries: parse_tag(primaries, Some(ColorPrimaries::Other)),
        transfer: parse_tag(transfer, Some(TransferCharacteristics::Other)),
        chroma_location: None,
    }
}

/// Returns the tag with the longest name that starts `value`, or else `other`.
fn parse_tag<T: FromStr>(value: &str, other: Option<T>) -> Option<T> {
    if value.is_empty() || ["unknown", "reserved"].iter().any(|name| value.starts_with(name)) {
        return None;
    }
    let names = (1..=value.len()).rev().filter_map(|length| value.split_at_checked(length));
    names.filter(|(_, rest)| !rest.starts_with('-')).find_map(|(name, _)| name.parse().ok()).or(other)
}

/// Whether a demuxer's or a decoder's message, or its format string, reports lost data.
pub fn is_damage_message(text: &str) -> bool {
    CONCEALMENT_MESSAGES
        .iter()
        .chain(&DATA_LOSS_MESSAGES)
        .chain([&CHECKSUM_MESSAGE])
        .any(|message| text.contains(message))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_survive_interleaving_and_metadata_is_ignored() {
        let mut parser = LogParser::new(0, false);
        let log = format!(
            "[info]     title : corrupt decoded frame, partial file, color_trc:smpte2084\n\
             [info] Stream mapping:\n\
             [info] decoder -> pts:0\n\
             [{} @ 0x1] [info] config in time_base: 1/50, frame_rate: 25/1\n\
             [info]   Stream #0:0n:   7 pts:    100 pts_time:2 fmt:nv12 sar:4/3 s:96x64 i:T iskey:1 type:I muxer <- pts:3\n\
             color_range:pcdemuxer -> ist_index:0\n\
             [info]  color_space:ycgco-re color_primaries:unknown color_trc:bt2020-10decoder -> pts:1\n\
             [warning] corrupt decoded frame",
            parser.filter_name
        );
        let color = ColorDescription {
            range: Some(ColorRange::Full),
            matrix: Some(MatrixCoefficients::Other),
            transfer: Some(TransferCharacteristics::Bt709),
            ..ColorDescription::UNSPECIFIED
        };
        let frame = FrameInfo {
            filter_index: 7,
            time: Some(2.0),
            frame_rate: Some(25.0),
            pixel_format: "nv12".into(),
            has_other_layout: false,
            size: [96, 64],
            pixel_aspect_ratio: Some(4.0 / 3.0),
            is_interlaced: true,
            is_key_frame: true,
            is_intra: Some(true),
            has_display_matrix: false,
            color,
        };
        let events: Vec<_> = log.lines().flat_map(|line| parser.parse_line(line)).collect();
        assert_eq!(events, [LogEvent::Frame(frame), LogEvent::CorruptFrame(2)]);
    }
}
