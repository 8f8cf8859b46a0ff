//! Derives a decoder's configuration and a stream's header from a file's metadata.

use std::fs::File;
use std::path::PathBuf;

use super::aperture::{self, Margins};
use super::decode::{DecoderConfig, Timing};
use super::decoder_log::FrameInfo;
use super::image_item::{Grid, ImageItem};
use super::packets::DecodingInfo;
use super::pixel_format::Repacking;
use super::{InputFile, probe};
use crate::error::{Result, fail};
use crate::input::open_input::InputSettings;
use crate::input::signature::{FileKind, Signature};
use crate::input::{DecoderKind, InputOptions, StreamHeader, convert_io_error};
use crate::picture::{ChromaLocation, ColorDescription, ColorRange, MatrixCoefficients, Orientation};
use crate::{CancellationToken, Format};

/// How a file stores its video.
#[derive(Clone, Copy)]
pub enum StoredVideo {
    Compressed(Signature),
    /// Y4M or raw video, which needs ffmpeg only for a filter.
    Uncompressed(StreamHeader),
}

impl StoredVideo {
    pub fn is_bitstream(&self) -> bool {
        matches!(self, Self::Compressed(Signature { kind: FileKind::Bitstream, .. }))
    }
}

#[derive(Clone)]
pub struct OpenRequest {
    pub path: PathBuf,
    pub stored: StoredVideo,
    pub options: InputOptions,
    pub settings: InputSettings,
    pub decoder: DecoderKind,
    /// The number of threads of each decoder.
    pub thread_count: usize,
}

/// What is known of a video before it is decoded.
#[derive(Default)]
pub struct StreamMetadata {
    pub codec: Option<String>,
    pub orientation: Orientation,
    /// `Some` if the orientation is unknown for lack of ffprobe, and then whether the stream has a display matrix.
    pub has_unknown_matrix: Option<bool>,
    pub size: [usize; 2],
    /// The container's cropping of a picture of `size`.
    pub margins: Option<Margins>,
}

impl StreamMetadata {
    /// Creates a header without timing. If `is_oriented`, ffmpeg has applied the orientation. The aperture is kept only
    /// if the picture has the expected size.
    pub fn create_header(&self, first_frame: &FrameInfo, format: Format, is_oriented: bool) -> StreamHeader {
        let (mut stored_size, mut orientation) = (first_frame.size, self.orientation);
        if is_oriented && std::mem::take(&mut orientation).is_transposed() {
            stored_size.reverse();
        }
        let has_unknown_matrix =
            self.has_unknown_matrix.is_some_and(|has_matrix| has_matrix || first_frame.has_display_matrix);
        let margins =
            self.margins.filter(|_| self.size == stored_size && self.has_unknown_matrix != Some(true));
        StreamHeader {
            orientation,
            is_rotated_by_decoder: is_oriented
                && (has_unknown_matrix || self.orientation != Orientation::default()),
            container_crop: margins
                .and_then(|margins| aperture::compute_oriented_crop(margins, stored_size, self.orientation)),
            pixel_aspect_ratio: first_frame.pixel_aspect_ratio.unwrap_or(1.0),
            is_interlaced: first_frame.is_interlaced,
            is_compressed: self.codec.is_some(),
            ..StreamHeader::new(format)
        }
    }

    /// `first_frame` must be unfiltered.
    pub fn describe_decoding(&self, first_frame: &FrameInfo, frame_rate: Option<f64>) -> DecodingInfo {
        let is_h264 = self.codec.as_deref() == Some("h264");
        DecodingInfo {
            non_key_start_time: first_frame.time.filter(|_| !first_frame.is_key_frame),
            frame_rate,
            ignores_timestamps: false,
            may_have_field_packets: is_h264 && first_frame.is_interlaced,
            allows_field_packets: is_h264,
        }
    }
}

pub fn create_config(file: InputFile, request: &OpenRequest) -> DecoderConfig {
    DecoderConfig {
        file,
        stream_index: 0,
        decoder_options: String::new(),
        thread_count: request.thread_count,
        image_filters: String::new(),
        filter: request.options.filter.clone(),
        filter_setting: request.settings.filter,
        applies_rotation: request.options.filter.is_some() && !request.options.ignore_rotation,
        repacking_filters: String::new(),
        allows_leading_errors: false,
        skips_to_key_frame: false,
        can_trim: false,
        is_image: false,
        hides_damaged_packets: false,
        default_color: ColorDescription::UNSPECIFIED,
        timing: Timing::Unknown,
    }
}

pub fn probe_compressed_file(
    request: &OpenRequest,
    signature: Signature,
    cancellation: &CancellationToken,
) -> Result<(DecoderConfig, StreamMetadata)> {
    let container = File::open(&request.path).map_err(convert_io_error)?;
    if signature.demuxers == "mov"
        && request.options.stream_index.unwrap_or(0) == 0
        && let Some(item) = ImageItem::find_primary(&container)
    {
        return describe_image_item(&item, request, signature, cancellation);
    }
    describe_stream(&container, request, signature, cancellation)
}

/// Describes the picture of an AVIF file.
fn describe_image_item(
    item: &ImageItem,
    request: &OpenRequest,
    signature: Signature,
    cancellation: &CancellationToken,
) -> Result<(DecoderConfig, StreamMetadata)> {
    let (mut config, mut metadata) = if item.is_grid() {
        let Some(Grid { tile_counts: [columns, rows], size: size @ [width, height], bitstream }) =
            item.read_grid()
        else {
            fail!(Input, "unsupported image grid: it is malformed, or its tiles are not AV1");
        };
        let file = InputFile {
            stdin_bytes: Some(bitstream.into()),
            ..InputFile::new(request.path.clone(), "-f obu")
        };
        let config = DecoderConfig {
            image_filters: format!("tile={columns}x{rows},crop={width}:{height}:0:0:exact=1,"),
            default_color: get_default_color("av1", None),
            ..create_config(file, request)
        };
        (config, StreamMetadata { codec: Some("av1".into()), size, ..StreamMetadata::default() })
    } else {
        describe_stream(
            &File::open(&request.path).map_err(convert_io_error)?,
            request,
            signature,
            cancellation,
        )?
    };
    (config.is_image, metadata.orientation, metadata.margins) =
        (true, item.read_orientation(), item.read_margins(metadata.size));
    metadata.has_unknown_matrix = None;
    if std::mem::take(&mut config.applies_rotation) {
        config.image_filters += if metadata.orientation.is_mirrored { "hflip," } else { "" };
        config.image_filters += &"transpose=clock,".repeat(metadata.orientation.quarter_turns.into());
    }
    Ok((config, metadata))
}

fn describe_stream(
    container: &File,
    request: &OpenRequest,
    signature: Signature,
    cancellation: &CancellationToken,
) -> Result<(DecoderConfig, StreamMetadata)> {
    let OpenRequest { path, options, settings, .. } = request;
    let file = InputFile::from_signature(path.clone(), signature);
    let probe = probe::probe_file(&file, options.stream_index, settings.stream, cancellation)?;
    let (stream, is_unfiltered) = (probe.stream, options.filter.is_none());
    let is_h264 = stream.codec_name == "h264";
    let decoder_options = [
        (needs_strict_errors(&stream.codec_name), "-err_detect explode "),
        (probe.applies_aperture, "-apply_cropping codec "),
    ];
    let repacking = Repacking::select(&stream.pix_fmt).ok().filter(|_| is_unfiltered);
    let config = DecoderConfig {
        stream_index: stream.index,
        decoder_options: decoder_options.iter().filter(|option| option.0).map(|option| option.1).collect(),
        repacking_filters: repacking.map(|repacking| repacking.filters).unwrap_or_default(),
        allows_leading_errors: is_h264 || probe.starts_with_key_frame != Some(true),
        skips_to_key_frame: !is_h264 && probe.starts_with_key_frame == Some(false),
        can_trim: is_unfiltered && !probe.has_frame_orientation,
        hides_damaged_packets: is_unfiltered && signature.demuxers == "mpegts",
        is_image: signature.kind == FileKind::Image,
        default_color: get_default_color(&stream.codec_name, stream.chroma_location.parse().ok()),
        ..create_config(file, request)
    };
    let size = [stream.width, stream.height];
    let margins = aperture::read_margins(container, signature.demuxers, probe.video_index, size);
    let track_orientation = (stream.has_unknown_matrix && signature.demuxers == "mov")
        .then(|| aperture::read_track_orientation(container, probe.video_index))
        .flatten();
    let metadata = StreamMetadata {
        codec: Some(stream.codec_name),
        has_unknown_matrix: (probe.lacks_orientation && track_orientation.is_none())
            .then_some(stream.has_unknown_matrix),
        orientation: track_orientation.unwrap_or(probe.orientation),
        size,
        margins,
    };
    Ok((config, metadata))
}

/// Whether the decoder reports damage only with `err_detect=explode`. The H.264 decoder flags the frames that it repairs,
/// and with `explode` it would reject the valid start of an open GOP, as the TIFF decoder would an unknown tag.
pub fn needs_strict_errors(codec: &str) -> bool {
    !["h264", "tiff"].contains(&codec)
}

/// Returns the tags that `codec` defines for an untagged stream.
pub fn get_default_color(codec: &str, chroma_location: Option<ChromaLocation>) -> ColorDescription {
    let (range, matrix, chroma_location) = match codec {
        "mjpeg" => (ColorRange::Full, Some(MatrixCoefficients::Bt601), Some(ChromaLocation::Center)),
        "png" | "tiff" => (ColorRange::Full, None, chroma_location),
        _ => (ColorRange::Limited, None, chroma_location),
    };
    ColorDescription { range: Some(range), matrix, chroma_location, ..ColorDescription::UNSPECIFIED }
}
