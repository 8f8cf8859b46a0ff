//! The conversions of a scorer, for callers that need the converted samples.

use std::sync::Arc;

use super::PreprocessChain;
use crate::error::{Result, catch_panic, fail};
use crate::picture::{BufferPool, ConversionTarget, Format, Frame, Picture, PictureStorage, Preprocessing};
use crate::simd::select_level;

/// Converts pictures on the CPU, with the same result as a [`Scorer`](crate::Scorer) on any backend.
///
/// It rotates, crops and resizes as [`Preprocessing`] requests, and converts chroma subsampling and bit depth. Range,
/// matrix and SDR primaries are converted if both formats specify them and they differ. RGB is full range unless it
/// is tagged otherwise, and the Y'CbCr side of a conversion from or to RGB defaults to BT.709 at limited range.
///
/// ```
/// use vmaf::{Chroma, ColorDescription, ColorRange, Format, Picture, Preprocessing, Preprocessor};
///
/// let tag_range = |range| ColorDescription { range: Some(range), ..ColorDescription::default() };
/// let input = Format::new(2, 2, Chroma::Mono, 8)?.with_color(tag_range(ColorRange::Full));
/// let output = Format::new(2, 1, Chroma::Mono, 8)?.with_color(tag_range(ColorRange::Limited));
/// let preprocessing = Preprocessing { crop: Some("2:1:0:1".parse()?), ..Preprocessing::default() };
///
/// let preprocessor = Preprocessor::new(input, preprocessing, output)?;
/// assert_eq!(preprocessor.describe_steps(), ["crop 2:1:0:1", "range full to limited"]);
/// assert_eq!(preprocessor.convert_picture(Picture::Packed(&[9, 9, 0, 255]))?, [16, 235]);
/// # Ok::<(), vmaf::Error>(())
/// ```
pub struct Preprocessor {
    chain: PreprocessChain,
    read_buffers: Arc<BufferPool>,
}

impl Preprocessor {
    /// Fails if the sizes differ and `preprocessing` has no scaler, if the crop exceeds the picture, if chroma is to be
    /// created from monochrome, or if the color tags differ in a way that cannot be converted.
    pub fn new(input_format: Format, preprocessing: Preprocessing, output_format: Format) -> Result<Self> {
        Self::with_target(input_format, preprocessing, output_format, None)
    }

    /// Converts as a model with `target` prescribes, to its [format](ConversionTarget::get_format) for a reference of
    /// `reference_format`. Fails if the input's color is unknown.
    pub fn for_target(
        input_format: Format,
        preprocessing: Preprocessing,
        target: &ConversionTarget,
        reference_format: Format,
    ) -> Result<Self> {
        Self::with_target(input_format, preprocessing, target.get_format(reference_format)?, Some(target))
    }

    pub(super) fn with_target(
        input_format: Format,
        preprocessing: Preprocessing,
        output_format: Format,
        target: Option<&ConversionTarget>,
    ) -> Result<Self> {
        let chain = PreprocessChain::new(input_format, output_format, preprocessing, 0..3, target)?;
        Ok(Self { read_buffers: BufferPool::new(chain.input_bytes()), chain })
    }

    /// Returns a short phrase for each conversion, such as "range full to limited".
    pub fn describe_steps(&self) -> Vec<String> {
        self.chain.describe_steps()
    }

    /// Converts a picture in the input format to the packed planes of the output format.
    pub fn convert_picture(&self, picture: Picture) -> Result<Vec<u8>> {
        let (format, mut buffer) = (self.chain.input_format, self.read_buffers.acquire()?);
        picture.read(format, 0, &mut buffer)?;
        self.convert_frame(&Frame::from_storage(format, PictureStorage::Memory(Arc::new(buffer))))
    }

    /// Like [`Self::convert_picture`]. The frame must have the input format. Its own preprocessing is ignored.
    pub fn convert_frame(&self, frame: &Frame) -> Result<Vec<u8>> {
        let expected = self.chain.input_format;
        if frame.format != expected {
            fail!(Usage, "the frame's format is {:?}, but the input format is {expected:?}", frame.format);
        }
        catch_panic(|| {
            frame.validate_layout(self.chain.input_planes())?;
            let converted = self.chain.convert_frame(select_level(0), frame, &self.read_buffers, |_| ())?;
            Ok(self.chain.get_output_planes(frame, converted.as_deref()).bytes.concat())
        })
    }
}
