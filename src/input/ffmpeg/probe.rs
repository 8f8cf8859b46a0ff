//! Selects a file's video stream and reads its metadata, from ffprobe's JSON.

use std::io;

use serde::Deserialize;

use super::process::Process;
use super::{InputFile, split_arguments, summary_probe};
use crate::error::{Result, fail};
use crate::input::convert_io_error;
use crate::picture::Orientation;
use crate::{CancellationToken, ErrorKind, Setting};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ProbeOutput {
    pub streams: Vec<Stream>,
    /// The first video packet, and the frame that it decodes to.
    pub packets_and_frames: Vec<PacketOrFrame>,
    pub format: Container,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Container {
    pub tags: ContainerTags,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ContainerTags {
    pub major_brand: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Stream {
    /// An index among all of the file's streams.
    pub index: usize,
    pub codec_name: String,
    pub width: usize,
    pub height: usize,
    pub pix_fmt: String,
    pub chroma_location: String,
    pub nb_frames: String,
    pub disposition: Disposition,
    /// Whether it has a display matrix that only ffprobe could describe.
    #[serde(skip)]
    pub has_unknown_matrix: bool,
    pub side_data_list: Vec<SideData>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Disposition {
    pub default: u8,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PacketOrFrame {
    pub stream_index: usize,
    /// Only a packet has flags.
    pub flags: String,
    /// Only a frame has it.
    pub chroma_location: String,
    pub side_data_list: Vec<SideData>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct SideData {
    pub side_data_type: String,
    pub displaymatrix: Option<String>,
    pub dv_profile: Option<u32>,
}

pub struct ProbeResult {
    pub stream: Stream,
    /// The stream's index among the video streams that are not cover pictures.
    pub video_index: usize,
    pub orientation: Orientation,
    /// Whether the first frame has a display matrix that later frames may lack.
    pub has_frame_orientation: bool,
    /// Whether this version of ffmpeg crops to the container's aperture by default.
    pub applies_aperture: bool,
    /// Whether the first packet is a key frame. `None` if another stream has the first packet.
    pub starts_with_key_frame: Option<bool>,
    /// Whether ffprobe is missing, so that `orientation` is unknown.
    pub lacks_orientation: bool,
}

/// `requested_index` counts the video streams that are not cover pictures, and is set by `stream_setting`.
pub fn probe_file(
    file: &InputFile,
    requested_index: Option<usize>,
    stream_setting: Setting,
    cancellation: &CancellationToken,
) -> Result<ProbeResult> {
    if which::which("ffprobe").is_err() {
        let result = summarize_output(
            &summary_probe::describe_streams(file, cancellation)?,
            requested_index,
            stream_setting,
        );
        return result.map(|result| ProbeResult { lacks_orientation: true, ..result });
    }
    let mut arguments = split_arguments(
        "-select_streams V -read_intervals %+#1 -show_format -show_streams -show_packets -show_frames -of json",
    );
    arguments.extend(file.build_arguments());
    let process = Process::start("ffprobe", "error", arguments, None, |_| (), cancellation)?;
    parse_probe_output(
        &io::read_to_string(process).map_err(convert_io_error)?,
        requested_index,
        stream_setting,
    )
}

pub(super) fn parse_probe_output(
    json: &str,
    requested_index: Option<usize>,
    stream_setting: Setting,
) -> Result<ProbeResult> {
    let output: ProbeOutput = serde_json::from_str(json)
        .map_err(|error| ErrorKind::Input.because("cannot parse ffprobe's output").with_source(error))?;
    summarize_output(&output, requested_index, stream_setting)
}

pub fn check_dolby_vision_profile(profile: Option<u32>) -> Result<()> {
    if profile == Some(5) {
        fail!(
            Input,
            "Dolby Vision profile 5 is unsupported: its samples are not YCbCr until its metadata is applied; \
             convert it to HDR10 first"
        );
    }
    Ok(())
}

fn summarize_output(
    output: &ProbeOutput,
    requested_index: Option<usize>,
    stream_setting: Setting,
) -> Result<ProbeResult> {
    let (video_index, stream) = select_stream(output, requested_index, stream_setting)?;
    check_dolby_vision_profile(stream.side_data_list.iter().find_map(|side_data| side_data.dv_profile))?;
    let first_entries =
        || output.packets_and_frames.iter().filter(|entry| entry.stream_index == stream.index);
    let find_orientation = |list: &[SideData]| {
        list.iter().find_map(|side_data| parse_display_matrix(side_data.displaymatrix.as_ref()?))
    };
    let stream_orientation = find_orientation(&stream.side_data_list);
    let frame_orientation = first_entries().find_map(|entry| find_orientation(&entry.side_data_list));
    Ok(ProbeResult {
        video_index,
        orientation: frame_orientation.or(stream_orientation).unwrap_or_default(),
        has_frame_orientation: frame_orientation.is_some() && frame_orientation != stream_orientation,
        applies_aperture: stream
            .side_data_list
            .iter()
            .any(|side_data| side_data.side_data_type == "Frame Cropping"),
        starts_with_key_frame: first_entries()
            .find(|entry| !entry.flags.is_empty())
            .map(|packet| packet.flags.starts_with('K')),
        lacks_orientation: false,
        // From version 8, the stream has the container's location even if the codec specifies another.
        stream: Stream {
            chroma_location: first_entries()
                .map(|entry| &entry.chroma_location)
                .find(|location| !location.is_empty())
                .unwrap_or(&stream.chroma_location)
                .clone(),
            ..stream.clone()
        },
    })
}

fn select_stream(
    output: &ProbeOutput,
    requested_index: Option<usize>,
    setting: Setting,
) -> Result<(usize, &Stream)> {
    let mut streams: Vec<_> = output.streams.iter().collect();
    if output.format.tags.major_brand == "avis" && streams.iter().any(|stream| stream.nb_frames != "1") {
        streams.retain(|stream| stream.nb_frames != "1");
    }
    // Of equal streams, `max_by_key` returns the last.
    let get_rank = |&index: &usize| {
        (streams[index].disposition.default, streams[index].width.saturating_mul(streams[index].height))
    };
    let Some(default_index) = (0..streams.len()).rev().max_by_key(get_rank) else {
        fail!(Input, "no video stream");
    };
    let (index, count) = (requested_index.unwrap_or(default_index), streams.len());
    streams.get(index).map(|&stream| (index, stream)).ok_or_else(|| {
        ErrorKind::Input
            .because(format!("no video stream has index {index}"))
            .with_advice(move |name| format!("set {} to at most {}", name(setting), count - 1))
    })
}

/// Parses three rows of `OFFSET: A B C`.
fn parse_display_matrix(text: &str) -> Option<Orientation> {
    let values: Vec<i32> = text.split_whitespace().filter_map(|token| token.parse().ok()).collect();
    values.try_into().ok().map(convert_display_matrix)
}

/// The matrix maps a pixel (x, y) to (ax + cy, bx + dy), where its first rows start with (a, b) and (c, d). The result
/// is the nearest multiple of 90 degrees.
pub fn convert_display_matrix(matrix: [i32; 9]) -> Orientation {
    let [a, b, _, c, d, ..] = matrix.map(f64::from);
    // Mirroring leaves the y axis unchanged, so its image gives the rotation.
    let quarter_turns = ((-c).atan2(d).to_degrees() / 90.0).round().rem_euclid(4.0) as u8;
    Orientation { is_mirrored: a * d < b * c, quarter_turns }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &str) -> Result<ProbeResult> {
        parse_probe_output(json, None, Setting::StreamReference)
    }

    #[test]
    fn only_dolby_vision_profile_5_is_refused() {
        let parse_profile =
            |profile| parse(&format!(r#"{{"streams":[{{"side_data_list":[{{"dv_profile":{profile}}}]}}]}}"#));
        assert!(
            parse_profile(5).err().unwrap().to_string().starts_with("Dolby Vision profile 5 is unsupported")
        );
        assert!(parse_profile(8).is_ok());
    }

    #[test]
    fn an_avif_animation_is_preferred_to_its_still() {
        let json = r#"{"format":{"tags":{"major_brand":"avis"}},"streams":[
            {"index":0,"nb_frames":"1","disposition":{"default":1}},{"index":1,"nb_frames":"9"},{"index":2,"nb_frames":"9"}]}"#;
        let result = parse(json).unwrap();
        assert_eq!((result.stream.index, result.video_index), (1, 0));
    }
}
