//! Stream parameters, from a Y4M header or from the caller's raw geometry.

use std::io::{BufRead, Read};
use std::ops::RangeInclusive;
use std::time::Duration;

use super::{add_truncation_advice, convert_io_error, signature, y4m};
use crate::error::{Error, Result, fail};
use crate::picture::{Crop, Frame, Orientation, PictureStorage};
use crate::{Chroma, ErrorKind, Format, Setting};

const FRAME_RATE_RANGE: RangeInclusive<f64> = 0.001..=100_000.0;
/// The relative difference within which two frame rates are the same, such as 30 and 29.97.
const FRAME_RATE_TOLERANCE: f64 = 0.002;

/// The format of raw video. A Y4M input needs no field, and must match every field that is set.
#[derive(Clone, Copy, Debug, Default)]
pub struct Geometry {
    /// Luma width in pixels.
    pub width: Option<usize>,
    /// Luma height in pixels.
    pub height: Option<usize>,
    /// Chroma subsampling.
    pub chroma: Option<Chroma>,
    /// Bit depth.
    pub depth: Option<u32>,
    /// Frames per second, for raw video and for Y4M whose header has no rate. It is optional.
    pub frame_rate: Option<f64>,
    /// Whether Y4M inputs are exempt from matching the other fields.
    pub is_raw_only: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct StreamHeader {
    /// The format of the first frame, with its color tags.
    pub format: Format,
    /// Frames per second.
    pub frame_rate: Option<f64>,
    /// Pixel width divided by pixel height.
    pub pixel_aspect_ratio: f64,
    /// Whether a `FRAME` marker precedes each frame.
    pub is_y4m: bool,
    /// How the frames are turned for display. It is not applied to them.
    pub orientation: Orientation,
    /// Whether ffmpeg has applied a rotation tag, which `orientation` then omits.
    pub is_rotated_by_decoder: bool,
    /// The container's aperture in the oriented picture. It is not applied to the frames.
    pub container_crop: Option<Crop>,
    /// Whether even and odd rows are separate fields.
    pub is_interlaced: bool,
    /// Whether the input is a container, a bitstream or an image, as opposed to Y4M or raw video.
    pub is_compressed: bool,
    /// False for raw video, for Y4M without a frame rate, and for a bitstream without timing.
    pub has_timestamps: bool,
}

impl StreamHeader {
    /// The header of raw video.
    pub fn new(format: Format) -> Self {
        Self {
            format,
            frame_rate: None,
            pixel_aspect_ratio: 1.0,
            is_y4m: false,
            orientation: Orientation::default(),
            is_rotated_by_decoder: false,
            container_crop: None,
            is_interlaced: false,
            is_compressed: false,
            has_timestamps: false,
        }
    }

    /// Creates frame `frame_index` of a video with a constant format and frame rate.
    pub fn create_frame(&self, frame_index: u64, storage: PictureStorage) -> Frame {
        let timestamp =
            self.frame_rate.and_then(|rate| Duration::try_from_secs_f64(frame_index as f64 / rate).ok());
        Frame::from_storage(self.format, storage).with_timestamp(timestamp)
    }

    /// Reads the header. For raw video, also returns the bytes of the first frame that were consumed.
    pub fn read(reader: &mut impl BufRead, geometry: Geometry) -> Result<(Self, Vec<u8>)> {
        let mut prefix = Vec::new();
        reader.take(y4m::SIGNATURE.len() as u64).read_to_end(&mut prefix).map_err(convert_io_error)?;
        if prefix.is_empty() {
            fail!(Length, "empty input: there are no frames to score");
        }
        if prefix != y4m::SIGNATURE {
            let format = geometry.to_raw_format();
            if signature::detect_signature(&prefix)
                .is_some_and(|signature| signature.is_unambiguous || format.is_err())
            {
                fail!(
                    Input,
                    "compressed video can be decoded only from a named regular file; pass its path, or pipe it \
                     through ffmpeg -i - -strict -1 -f yuv4mpegpipe -"
                );
            }
            return Ok((Self::new(format?).with_default_frame_rate(geometry), prefix));
        }
        let header = y4m::parse_header(&y4m::read_line(reader).map_err(convert_io_error)?)?;
        if !geometry.is_raw_only {
            geometry.check_matches(header.format)?;
        }
        Ok((header.with_default_frame_rate(geometry), Vec::new()))
    }

    fn with_default_frame_rate(self, geometry: Geometry) -> Self {
        let frame_rate = self.frame_rate.or(geometry.frame_rate);
        Self { frame_rate, has_timestamps: frame_rate.is_some(), ..self }
    }

    /// The error for a video that ends after `byte_count` bytes of frame `frame_index`.
    pub fn create_truncation_error(&self, frame_index: u64, byte_count: u64) -> Error {
        let Self { format, is_y4m, .. } = *self;
        let message =
            format!("frame {frame_index} is truncated: {byte_count} of {} bytes", format.frame_bytes());
        add_truncation_advice(ErrorKind::Length.because(message), frame_index, (!is_y4m).then_some(format))
    }
}

impl Geometry {
    /// Each setting with its value, if it is set.
    fn list_settings(self) -> [(Setting, Option<String>); 4] {
        [
            (Setting::Width, self.width.map(|width| width.to_string())),
            (Setting::Height, self.height.map(|height| height.to_string())),
            (Setting::Chroma, self.chroma.map(|chroma| chroma.to_string())),
            (Setting::Depth, self.depth.map(|depth| depth.to_string())),
        ]
    }

    pub(super) fn to_raw_format(self) -> Result<Format> {
        if let Self {
            width: Some(width),
            height: Some(height),
            chroma: Some(chroma),
            depth: Some(depth),
            ..
        } = self
        {
            return Format::new(width, height, chroma, depth);
        }
        let settings = self.list_settings().into_iter();
        let missing: Vec<_> =
            settings.filter_map(|(setting, value)| value.is_none().then_some(setting)).collect();
        if missing.len() < 4 {
            return Err(ErrorKind::Usage
                .because("incomplete format for raw video (no Y4M signature)")
                .with_advice(move |name| {
                    let names: Vec<_> = missing.iter().copied().map(name).collect();
                    format!("also set {}", names.join(" and "))
                }));
        }
        let message = "unsupported input format: not Y4M or a known container or bitstream";
        Err(ErrorKind::Input.because(message).with_advice(|name| {
            let [width, height, chroma, depth] =
                [Setting::Width, Setting::Height, Setting::Chroma, Setting::Depth].map(name);
            format!(
                "for raw video, set {width}, {height}, {chroma} and {depth}; otherwise decode it first \
                 with ffmpeg -i FILE -strict -1 FILE.y4m"
            )
        }))
    }

    /// Fails unless the frame rate, if it is set, is valid.
    pub(super) fn validate_frame_rate(self) -> Result<()> {
        match self.frame_rate.filter(|rate| !FRAME_RATE_RANGE.contains(rate)) {
            None => Ok(()),
            Some(rate) => {
                Err(ErrorKind::Usage.because(format!("invalid frame rate {rate}")).with_advice(|name| {
                    format!(
                        "set {} from {} to {}",
                        name(Setting::FrameRate),
                        FRAME_RATE_RANGE.start(),
                        FRAME_RATE_RANGE.end()
                    )
                }))
            }
        }
    }

    /// Fails if the frame rate is set and would be ignored: `input_rates` are all different from it.
    pub(super) fn check_frame_rate_is_used(self, input_rates: &[Option<f64>]) -> Result<()> {
        let is_used = |rate: &f64| {
            input_rates.iter().flatten().any(|own| (own / rate - 1.0).abs() < FRAME_RATE_TOLERANCE)
        };
        let Some(rate) = self.frame_rate.filter(|rate| !is_used(rate)) else { return Ok(()) };
        let own_rate = input_rates[0].map_or("none".into(), |rate| rate.to_string());
        let message = format!(
            "no input takes the frame rate {rate}: it is for raw video, and the reference's is {own_rate}"
        );
        Err(ErrorKind::Usage
            .because(message)
            .with_advice(|name| format!("remove {}", name(Setting::FrameRate))))
    }

    /// Fails if a field that is set differs from the Y4M header's `format`.
    fn check_matches(self, format: Format) -> Result<()> {
        let Format { width, height, chroma, depth, .. } = format;
        let actual = Self {
            width: Some(width),
            height: Some(height),
            chroma: Some(chroma),
            depth: Some(depth),
            ..self
        };
        for ((setting, expected), (_, actual)) in self.list_settings().into_iter().zip(actual.list_settings())
        {
            if let Some(expected) = expected.filter(|expected| Some(expected) != actual.as_ref()) {
                let error =
                    ErrorKind::Input.because(format!("format mismatch: the Y4M header specifies {format}"));
                return Err(
                    error.with_advice(move |name| format!("correct or remove {} {expected}", name(setting)))
                );
            }
        }
        Ok(())
    }
}
