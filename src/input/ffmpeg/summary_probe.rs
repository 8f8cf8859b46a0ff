//! Describes a file's streams where ffprobe is not installed, from the summary that ffmpeg logs of its input.

use std::io;

use crossbeam_channel::unbounded;

use super::probe::{PacketOrFrame, ProbeOutput, SideData, Stream};
use super::process::Process;
use super::{InputFile, split_arguments};
use crate::CancellationToken;
use crate::error::Result;
use crate::input::convert_io_error;
use crate::picture::ChromaLocation;

pub fn describe_streams(file: &InputFile, cancellation: &CancellationToken) -> Result<ProbeOutput> {
    let mut arguments = split_arguments("-nostdin -nostats");
    arguments.extend(file.build_arguments());
    arguments.extend(split_arguments("-map 0:V? -c copy -copyinkf -frames:v 2 -f framecrc pipe:1"));
    let (line_sender, lines) = unbounded();
    let send_line =
        move |line: &str| _ = line.strip_prefix("[info] ").map(|line| line_sender.send(line.to_owned()));
    let packets =
        io::read_to_string(Process::start("ffmpeg", "verbose", arguments, None, send_line, cancellation)?);
    let lines: Vec<_> = lines.iter().skip_while(|line| !line.starts_with("Input #0")).collect();
    // With a summary, ffmpeg fails only because there is no video stream, which the caller reports.
    let packets =
        if lines.is_empty() { packets.map_err(convert_io_error)? } else { packets.unwrap_or_default() };
    cancellation.check().map(|()| parse_summary(&lines, &packets))
}

/// `packets` lists the first two packets of each video stream.
pub(super) fn parse_summary(lines: &[String], packets: &str) -> ProbeOutput {
    let (mut output, mut is_in_video_stream) = (ProbeOutput::default(), false);
    for line in lines.iter().skip(1).take_while(|line| line.starts_with(' ')).map(|line| line.trim()) {
        if let Some(description) = line.strip_prefix("Stream #0:") {
            let stream = parse_video_stream(description);
            let stream =
                stream.filter(|stream| output.streams.iter().all(|known| known.index != stream.index));
            is_in_video_stream = stream.is_some();
            output.streams.extend(stream);
        } else if line.starts_with("major_brand ") && line.ends_with(": avis") {
            output.format.tags.major_brand = "avis".into();
        } else if let Some(stream) = output.streams.last_mut().filter(|_| is_in_video_stream) {
            // A metadata key is padded with spaces.
            let Some((kind, value)) = line.split_once(": ").filter(|(kind, _)| !kind.ends_with(' ')) else {
                continue;
            };
            let profile = value.split_once("profile: ").filter(|_| kind.starts_with("DOVI"));
            stream.has_unknown_matrix |= value.starts_with("rotation of ");
            stream.side_data_list.push(SideData {
                side_data_type: if kind.eq_ignore_ascii_case("Frame Cropping") {
                    "Frame Cropping"
                } else {
                    kind
                }
                .into(),
                dv_profile: profile.and_then(|(_, rest)| rest.split(',').next()?.parse().ok()),
                displaymatrix: None,
            });
        }
    }
    output.streams.sort_by_key(|stream| stream.index);
    for (video_index, stream) in output.streams.iter_mut().enumerate() {
        let packets: Vec<_> =
            packets.lines().filter(|line| line.starts_with(&format!("{video_index},"))).collect();
        stream.nb_frames = packets.len().to_string();
        output.packets_and_frames.extend(packets.first().map(|packet| {
            PacketOrFrame {
                stream_index: stream.index,
                flags: if super::packets::parse_flags(packet) & super::packets::KEY_FLAG != 0 {
                    "K"
                } else {
                    "_"
                }
                .into(),
                ..PacketOrFrame::default()
            }
        }));
    }
    output
}

/// Parses `INDEX[ID](LANGUAGE): Video: CODEC (…), PIXEL_FORMAT(TAGS), WIDTHxHEIGHT … (default)`.
fn parse_video_stream(line: &str) -> Option<Stream> {
    let (identifier, description) =
        line.split_once(": Video: ").filter(|_| !line.contains("(attached pic)"))?;
    let words: Vec<_> = description.split([' ', ',', '(', ')']).collect();
    let parse_size = |word: &&str| {
        let (width, height) = word.split_once('x')?;
        Some((width.parse().ok().filter(|&width| width > 0)?, height.parse().ok()?))
    };
    let (width, height) = words.iter().find_map(parse_size).unwrap_or_default();
    let mut stream = Stream {
        index: identifier.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()?,
        codec_name: words[0].into(),
        width,
        height,
        chroma_location: words
            .iter()
            .find(|word| word.parse::<ChromaLocation>().is_ok())
            .unwrap_or(&"")
            .to_string(),
        ..Stream::default()
    };
    stream.disposition.default = description.contains("(default)").into();
    Some(stream)
}
