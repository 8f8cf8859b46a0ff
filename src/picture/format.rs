//! The size, chroma subsampling, bit depth and color tags of a picture.

use std::fmt;
use std::ops::Range;

use super::{ColorDescription, ColorRange};
use crate::error::{Result, fail};

const MAX_SIDE: usize = 32768;
pub const MAX_PIXELS: usize = 1 << 28;

/// The chroma subsampling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[non_exhaustive]
pub enum Chroma {
    /// Half the width and half the height, rounded up.
    #[strum(serialize = "4:2:0")]
    Yuv420,
    /// Half the width, rounded up.
    #[strum(serialize = "4:2:2")]
    Yuv422,
    /// Full size.
    #[strum(serialize = "4:4:4")]
    Yuv444,
    /// Luma only.
    #[strum(serialize = "mono")]
    Mono,
    /// A quarter of the width, rounded up. It is converted before it is scored.
    #[strum(serialize = "4:1:1")]
    Yuv411,
    /// Half the height, rounded up. It is converted before it is scored.
    #[strum(serialize = "4:4:0")]
    Yuv440,
    /// A quarter of the width and of the height, rounded up. It is converted before it is scored.
    #[strum(serialize = "4:1:0")]
    Yuv410,
}

impl Chroma {
    /// The horizontal and vertical subsampling factors.
    pub(crate) fn factors(self) -> [usize; 2] {
        match self {
            Self::Yuv420 => [2, 2],
            Self::Yuv422 => [2, 1],
            Self::Yuv444 | Self::Mono => [1, 1],
            Self::Yuv411 => [4, 1],
            Self::Yuv440 => [1, 2],
            Self::Yuv410 => [4, 4],
        }
    }

    /// Whether the features accept it.
    pub(crate) fn is_scorable(self) -> bool {
        matches!(self, Self::Yuv420 | Self::Yuv422 | Self::Yuv444 | Self::Mono)
    }
}

/// The size, chroma subsampling, bit depth and color tags of planar frames.
///
/// Above 8 bits a sample takes two bytes, little-endian and low-aligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub(crate) width: usize,
    pub(crate) height: usize,
    pub(crate) chroma: Chroma,
    pub(crate) depth: u32,
    pub(crate) color: ColorDescription,
    /// Whether the size of a chroma plane is rounded down, where that differs from rounding up.
    pub(crate) has_truncated_chroma: bool,
}

impl Format {
    /// Accepts 8 to 16 bits, and up to 32768 pixels per side and 2^28 in total.
    pub fn new(width: usize, height: usize, chroma: Chroma, depth: u32) -> Result<Self> {
        if width == 0 || height == 0 {
            fail!(Input, "a frame of {width}x{height} has no pixels");
        }
        if width > MAX_SIDE || height > MAX_SIDE || width * height > MAX_PIXELS {
            fail!(
                Input,
                "{width}x{height} is too large: the limit is {MAX_SIDE} pixels per side and {MAX_PIXELS} in total"
            );
        }
        if !(8..=16).contains(&depth) {
            fail!(Input, "{depth}-bit samples cannot be scored; convert the video to between 8 and 16 bits");
        }
        Ok(Self {
            width,
            height,
            chroma,
            depth,
            color: ColorDescription::UNSPECIFIED,
            has_truncated_chroma: false,
        })
    }

    /// Returns this format with or without the full-range tag.
    pub fn with_full_range(self, full_range: bool) -> Self {
        let range = self.color.range.filter(|&range| range != ColorRange::Full);
        let range = if full_range { Some(ColorRange::Full) } else { range };
        self.with_color(ColorDescription { range, ..self.color })
    }

    /// Returns this format with the color tags `color`.
    pub fn with_color(self, color: ColorDescription) -> Self {
        Self { color, ..self }
    }

    /// Returns this format with the chroma size of an odd-sized frame rounded down, to at least 1, as in libvmaf's
    /// pictures. Frames in such a format cannot be converted, except to a model's conversion target.
    pub fn with_truncated_chroma(self) -> Self {
        let [rounded_up, rounded_down] =
            [false, true].map(|has_truncated_chroma| Self { has_truncated_chroma, ..self });
        if rounded_down.plane_size(1) == rounded_up.plane_size(1) { rounded_up } else { rounded_down }
    }

    /// The color tags.
    pub fn color(&self) -> ColorDescription {
        self.color
    }

    /// Width of the luma plane.
    pub fn width(&self) -> usize {
        self.width
    }

    /// Height of the luma plane.
    pub fn height(&self) -> usize {
        self.height
    }

    /// The chroma subsampling.
    pub fn chroma(&self) -> Chroma {
        self.chroma
    }

    /// Bits in a sample.
    pub fn depth(&self) -> u32 {
        self.depth
    }

    /// 1 for mono, otherwise 3.
    pub fn planes(&self) -> usize {
        if self.chroma == Chroma::Mono { 1 } else { 3 }
    }

    /// Width and height of plane 0 (Y), 1 (Cb) or 2 (Cr).
    pub fn plane_size(&self, plane: usize) -> (usize, usize) {
        let [horizontal, vertical] = self.chroma.factors();
        match (plane, self.chroma) {
            (0, _) => (self.width, self.height),
            (_, Chroma::Mono) => (0, 0),
            _ if self.has_truncated_chroma => {
                ((self.width / horizontal).max(1), (self.height / vertical).max(1))
            }
            _ => (self.width.div_ceil(horizontal), self.height.div_ceil(vertical)),
        }
    }

    /// Bytes in a whole frame without padding.
    pub fn frame_bytes(&self) -> usize {
        self.plane_offset(3)
    }

    pub(crate) fn bytes_per_sample(&self) -> usize {
        if self.depth > 8 { 2 } else { 1 }
    }

    pub(crate) fn plane_sample_count(&self, plane: usize) -> usize {
        let (width, height) = self.plane_size(plane);
        width * height
    }

    pub(crate) fn row_bytes(&self, plane: usize) -> usize {
        self.plane_size(plane).0 * self.bytes_per_sample()
    }

    /// The byte range of `planes` in a packed frame.
    pub(crate) fn plane_bytes(&self, planes: Range<usize>) -> Range<usize> {
        self.plane_offset(planes.start)..self.plane_offset(planes.end)
    }

    /// The byte offset of `plane` in a packed frame, which is also the size of the planes before it.
    pub(crate) fn plane_offset(&self, plane: usize) -> usize {
        (0..plane).map(|plane| self.plane_sample_count(plane)).sum::<usize>() * self.bytes_per_sample()
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}x{} {} {}-bit", self.width, self.height, self.chroma, self.depth)
    }
}
