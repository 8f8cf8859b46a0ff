//! Parses the stream header and frame markers of YUV4MPEG2.

use std::io::{self, BufRead, Read};

use super::{StreamHeader, add_truncation_advice};
use crate::error::{Result, fail};
use crate::picture::ChromaLocation;
use crate::{Chroma, ColorDescription, ColorRange, ErrorKind, Format};

pub const SIGNATURE: &[u8] = b"YUV4MPEG2";
const MAX_LINE_BYTES: u64 = 1 << 16;

/// Reads through the next newline, stopping early at end of file or at [`MAX_LINE_BYTES`].
pub fn read_line(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    reader.take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
    Ok(line)
}

/// Parses what follows the signature on the first line.
pub fn parse_header(line: &[u8]) -> Result<StreamHeader> {
    if !line.ends_with(b"\n") {
        fail!(Input, "the Y4M header is truncated or longer than {MAX_LINE_BYTES} bytes");
    }
    let line = String::from_utf8_lossy(line);
    let find_tag =
        |name: &str| line.split_ascii_whitespace().rev().find_map(|token| token.strip_prefix(name));
    let parse_dimension = |name: &str| match find_tag(name).map(|digits| (digits, digits.parse())) {
        Some((_, Ok(size))) => Ok(size),
        Some((digits, _)) => fail!(Input, "invalid {name} tag in the Y4M header: {digits:?} is not a size"),
        None => fail!(Input, "the Y4M header has no {name} tag, so the frame size is unknown"),
    };
    // MJPEG Tools wrote the subsampling in an extension tag before the C tag existed.
    let colorspace = find_tag("C").or(find_tag("XYSCSS=")).unwrap_or("420");
    let (chroma, depth) = parse_colorspace(colorspace)?;
    let chroma_location = match colorspace.to_ascii_lowercase().as_str() {
        "420jpeg" => Some(ChromaLocation::Center),
        "420mpeg2" => Some(ChromaLocation::Left),
        "420paldv" => Some(ChromaLocation::TopLeft),
        _ => None,
    };
    let range = match find_tag("XCOLORRANGE=") {
        Some("FULL") => Some(ColorRange::Full),
        Some("LIMITED") => Some(ColorRange::Limited),
        _ => None,
    };
    let parse_ratio = |name: &str| {
        let (numerator, denominator) = find_tag(name)?.split_once(':')?;
        Some(f64::from(numerator.parse::<u32>().ok()?) / f64::from(denominator.parse::<u32>().ok()?))
            .filter(|ratio| ratio.is_normal())
    };
    let format = Format::new(parse_dimension("W")?, parse_dimension("H")?, chroma, depth)?;
    let color = ColorDescription { range, chroma_location, ..ColorDescription::UNSPECIFIED };
    let frame_rate = parse_ratio("F");
    Ok(StreamHeader {
        frame_rate,
        pixel_aspect_ratio: parse_ratio("A").unwrap_or(1.0),
        is_y4m: true,
        is_interlaced: matches!(find_tag("I"), Some("t" | "b" | "m")),
        has_timestamps: frame_rate.is_some(),
        ..StreamHeader::new(format.with_color(color))
    })
}

fn parse_colorspace(tag: &str) -> Result<(Chroma, u32)> {
    let lowercase_tag = tag.to_ascii_lowercase();
    let subsamplings = [
        ("420", Chroma::Yuv420),
        ("422", Chroma::Yuv422),
        ("444", Chroma::Yuv444),
        ("411", Chroma::Yuv411),
        ("mono", Chroma::Mono),
    ];
    let parsed =
        subsamplings.into_iter().find_map(|(name, chroma)| match lowercase_tag.strip_prefix(name)? {
            "" | "jpeg" | "mpeg2" | "paldv" => Some((chroma, 8)),
            depth => Some((chroma, depth.strip_prefix('p').unwrap_or(depth).parse().ok()?)),
        });
    match parsed {
        Some(parsed) => Ok(parsed),
        None => {
            fail!(
                Input,
                "unsupported Y4M color space {tag:?}; convert the video to 4:2:0, 4:2:2, 4:4:4, 4:1:1 or mono"
            )
        }
    }
}

/// Whether `line` is a `FRAME` marker, with or without parameters.
pub fn is_frame_marker(line: &[u8]) -> bool {
    let parameters = line.strip_prefix(b"FRAME").and_then(|rest| rest.strip_suffix(b"\n"));
    parameters.is_some_and(|parameters| parameters.first().is_none_or(|&first| first == b' '))
}

/// Reads the marker of frame `frame_index`. Returns its size in bytes, or `None` at a clean end of file.
pub fn read_frame_marker(reader: &mut impl BufRead, frame_index: u64) -> Result<Option<usize>> {
    let line = read_line(reader).map_err(super::convert_io_error)?;
    if is_frame_marker(&line) {
        return Ok(Some(line.len()));
    }
    let is_at_eof = reader.fill_buf().map_err(super::convert_io_error)?.is_empty();
    match line.trim_ascii() {
        b"" if is_at_eof => Ok(None),
        start if is_at_eof && b"FRAME".starts_with(&start[..start.len().min(5)]) => {
            let error =
                ErrorKind::Length.because(format!("frame {frame_index} is truncated in its FRAME marker"));
            Err(add_truncation_advice(error, frame_index, None))
        }
        start if start.starts_with(SIGNATURE) => {
            fail!(
                Input,
                "a second Y4M header follows {frame_index} frames; join videos with ffmpeg instead of concatenating files"
            )
        }
        _ => fail!(
            Input,
            "frame {frame_index} does not start with FRAME: the input is corrupt, or its header has the wrong \
             size or color space"
        ),
    }
}
