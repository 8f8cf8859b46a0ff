//! Derives, from metadata, the format that a pair is scored in and how each input is converted to it.

use super::{LadderOptions, StreamHeader};
use crate::error::{ErrorKind, Result, Setting};
use crate::picture::{
    Chroma, ColorDescription, ColorRange, Crop, Format, Frame, MatrixCoefficients, Preprocessing, Scaler,
    TransferCharacteristics,
};

/// The largest relative difference of aspect ratios at which an encode is scaled without a request.
const MAX_ASPECT_RATIO_ERROR: f64 = 0.05;
/// An encode may exceed the reference by less than this, from rounding its size up to whole macroblocks.
const MACROBLOCK_SIZE: usize = 16;

/// How the frames of one input are interpreted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct FrameAdapter {
    pub preprocessing: Preprocessing,
    /// Tags that replace a frame's own.
    pub forced_color: ColorDescription,
    /// Tags for a frame that has none.
    pub default_color: ColorDescription,
}

impl FrameAdapter {
    pub fn adapt_format(&self, format: Format) -> Format {
        format.with_color(self.forced_color.or(format.color).or(self.default_color))
    }

    pub fn adapt_frame(&self, mut frame: Frame) -> Frame {
        frame.format = self.adapt_format(frame.format);
        frame.with_preprocessing(self.preprocessing)
    }
}

/// The reference (side 0) and one distorted video (side 1). Content checks may adjust `adapters` before
/// [`Self::resolve`].
#[derive(Clone)]
pub struct PairFormat {
    pub names: [String; 2],
    pub headers: [StreamHeader; 2],
    pub adapters: [FrameAdapter; 2],
    pub requested_scaler: Option<Scaler>,
    pub ignores_range: bool,
}

impl PairFormat {
    pub fn new(names: [String; 2], headers: [StreamHeader; 2], options: &LadderOptions) -> Result<Self> {
        let create_adapter = |side: usize| {
            let (input, header) = ([&options.reference, &options.distorted][side], headers[side]);
            let orientation = if input.ignore_rotation { Default::default() } else { header.orientation };
            let preprocessing = Preprocessing {
                orientation,
                crop: input.crop,
                scaler: None,
                is_interlaced: header.is_interlaced,
            };
            FrameAdapter { preprocessing, ..FrameAdapter::default() }
        };
        let mut pair = Self {
            names,
            headers,
            adapters: [0, 1].map(create_adapter),
            requested_scaler: options.pairing.scaler,
            ignores_range: options.pairing.ignore_range,
        };
        for (side, setting) in [Setting::CropReference, Setting::CropDistorted].into_iter().enumerate() {
            pair.adapters[side].preprocessing.get_area(headers[side].format).map_err(|error| {
                error
                    .with_context(&pair.names[side])
                    .with_advice(move |name| format!("correct {}", name(setting)))
            })?;
        }
        pair.check_transfer()?;
        pair.apply_container_crops();
        Ok(pair)
    }

    /// The format of one side's first frame, with the tags that are in effect.
    pub fn get_format(&self, side: usize) -> Format {
        self.adapters[side].adapt_format(self.headers[side].format)
    }

    /// The width and height of the scored area of one side.
    pub fn get_size(&self, side: usize) -> [usize; 2] {
        let format = self.headers[side].format;
        let area = self.adapters[side].preprocessing.get_area(format);
        area.map_or([format.width, format.height], |area| [area.width, area.height])
    }

    pub fn sizes_differ(&self) -> bool {
        self.get_size(0) != self.get_size(1)
    }

    /// Whether both are Y4M or raw video, which libvmaf scores as they are.
    pub fn is_uncompressed(&self) -> bool {
        self.headers.iter().all(|header| !header.is_compressed)
    }

    /// Uses the containers' apertures only if the stored sizes differ, and only in a combination that makes them
    /// equal, so an aperture never causes scaling.
    fn apply_container_crops(&mut self) {
        let has_crop = self.adapters.iter().any(|adapter| adapter.preprocessing.crop.is_some());
        for sides in [&[0][..], &[1], &[0, 1]] {
            let mut candidate = self.clone();
            for &side in sides {
                let is_oriented =
                    self.adapters[side].preprocessing.orientation == self.headers[side].orientation;
                candidate.adapters[side].preprocessing.crop =
                    self.headers[side].container_crop.filter(|_| is_oriented);
            }
            if !has_crop && self.sizes_differ() && !candidate.sizes_differ() {
                *self = candidate;
            }
        }
    }

    /// An 8-bit encode without a transfer tag counts as SDR, since PQ and HLG need at least 10 bits.
    fn check_transfer(&self) -> Result<()> {
        let get_transfer = |header: StreamHeader| {
            let is_sdr = header.is_compressed && header.format.depth == 8;
            header.format.color.transfer.or(is_sdr.then_some(TransferCharacteristics::Bt709))
        };
        let [Some(reference), Some(distorted)] = self.headers.map(get_transfer) else { return Ok(()) };
        if reference == distorted {
            return Ok(());
        }
        let [reference, distorted] = [reference, distorted].map(|transfer| match transfer {
            TransferCharacteristics::Bt709 => "SDR".into(),
            other => other.to_string().to_uppercase(),
        });
        let [reference_name, distorted_name] = &self.names;
        Err(ErrorKind::Input
            .because(format!(
                "transfer function mismatch: {reference_name} is {reference}, but {distorted_name} is {distorted}, and \
                 a score would measure the tone mapping"
            ))
            .with_advice(|name| {
                let [reference, distorted] = [Setting::TransferReference, Setting::TransferDistorted].map(name);
                format!("use the encoder's own input as the reference, or {reference} or {distorted} if a tag is wrong")
            }))
    }

    /// The smaller relative error of the storage and of the display aspect ratio.
    pub fn get_aspect_ratio_error(&self) -> f64 {
        let get_aspect_ratios = |side: usize| {
            let ([width, height], pixel_ratio) = (self.get_size(side), self.headers[side].pixel_aspect_ratio);
            let is_transposed = self.adapters[side].preprocessing.orientation.is_transposed();
            let storage_ratio = width as f64 / height as f64;
            [storage_ratio, storage_ratio * if is_transposed { pixel_ratio.recip() } else { pixel_ratio }]
        };
        let [reference, distorted] = [0, 1].map(get_aspect_ratios);
        [0, 1]
            .map(|kind| (distorted[kind] / reference[kind] - 1.0).abs())
            .into_iter()
            .fold(f64::INFINITY, f64::min)
    }

    pub fn has_similar_aspect_ratio(&self) -> bool {
        self.get_aspect_ratio_error() <= MAX_ASPECT_RATIO_ERROR
    }

    /// Fails unless the distorted video may be scaled to the reference's size.
    pub fn check_scaling(&self) -> Result<()> {
        let ([reference, distorted], [reference_name, distorted_name]) =
            ([0, 1].map(|side| self.get_size(side)), &self.names);
        let is_smaller = (0..2).all(|axis| distorted[axis] < reference[axis] + MACROBLOCK_SIZE);
        let is_similar = self.has_similar_aspect_ratio();
        if !self.sizes_differ()
            || self.requested_scaler.is_some()
            || is_similar && is_smaller && self.headers[1].is_compressed
        {
            return Ok(());
        }
        let property = if is_similar { "size" } else { "size and aspect ratio" };
        let [reference, distorted] =
            [reference, distorted].map(|[width, height]| format!("{width}x{height}"));
        let message = format!(
            "{property} mismatch: {reference_name} is {reference}, but {distorted_name} is {distorted}"
        );
        Err(ErrorKind::Input.because(message).with_advice(move |name| {
            let scale = format!("{} {}", name(Setting::Scaler), Scaler::default());
            let [crop_reference, crop_distorted] = [Setting::CropReference, Setting::CropDistorted].map(name);
            match is_similar {
                true => format!("check which is the reference, or scale the distorted video with {scale}"),
                false => format!("use {crop_reference} or {crop_distorted} if one shows a larger area, or {scale} if one is stretched"),
            }
        }))
    }

    /// The side that is not RGB, if exactly one is and the other's matrix is unspecified.
    pub fn find_side_with_unknown_matrix(&self) -> Option<usize> {
        (0..2).find(|&side| {
            self.get_format(1 - side).color.is_rgb() && self.get_format(side).color.matrix.is_none()
        })
    }

    /// Completes `adapters`, and returns the scored format: the reference's, at the greater bit depth, unless it is
    /// RGB.
    pub fn resolve(&mut self) -> Result<Format> {
        // A model's target may scale any picture of a similar shape.
        if !self.has_similar_aspect_ratio() {
            self.check_scaling()?;
        }
        if let Some(side) = self.find_side_with_unknown_matrix() {
            // This is what ffmpeg uses when it converts RGB without a tag.
            self.adapters[side].default_color.matrix = Some(MatrixCoefficients::Bt601);
        }
        let formats = [0, 1].map(|side| self.get_format(side));
        let yuv_formats: Vec<_> = formats.into_iter().filter(|format| !format.color.is_rgb()).collect();
        let chroma = yuv_formats.iter().map(|format| format.chroma).find(|chroma| chroma.is_scorable());
        let yuv_color = yuv_formats.iter().map(|format| format.color).reduce(ColorDescription::or);
        let (yuv_color, depth) = match yuv_color {
            Some(color) => (color, formats[0].depth.max(formats[1].depth)),
            None => (ColorDescription { matrix: Some(MatrixCoefficients::Bt709), ..Default::default() }, 16),
        };
        let range = Some(yuv_color.range.unwrap_or(ColorRange::Limited));
        let color = ColorDescription {
            range,
            matrix: yuv_color.matrix,
            chroma_location: yuv_formats.first().and_then(|format| format.color.chroma_location),
            ..formats[0].color.or(formats[1].color)
        };

        for ((adapter, header), format) in self.adapters.iter_mut().zip(self.headers).zip(formats) {
            adapter.default_color.range = yuv_color.range;
            if self.ignores_range && !format.color.is_rgb() {
                adapter.forced_color.range = range;
            }
            // A compressed stream may change its size at any frame.
            adapter.preprocessing.scaler =
                self.requested_scaler.or(header.is_compressed.then(Scaler::default));
        }
        let [width, height] = self.get_size(0);
        Ok(Format::new(width, height, chroma.unwrap_or(Chroma::Yuv444), depth)?.with_color(color))
    }

    /// Restricts one side to `crop`.
    pub fn set_crop(&mut self, side: usize, crop: Crop) {
        self.adapters[side].preprocessing.crop = Some(crop);
    }
}
