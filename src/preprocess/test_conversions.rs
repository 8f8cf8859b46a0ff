//! Conversions that cover every stage and kernel, for comparing a device with the CPU.

use super::Preprocessor;
use crate::error::Result;
use crate::picture::{
    Chroma, ChromaLocation, ColorDescription, ColorPrimaries, ColorRange, ConversionTarget, Crop, Format,
    Frame, MatrixCoefficients, Orientation, Preprocessing, Scaler, TransferCharacteristics, synthetic,
};

const OUTPUT_TAGS: ColorDescription = ColorDescription {
    range: Some(ColorRange::Limited),
    matrix: Some(MatrixCoefficients::Bt709),
    primaries: Some(ColorPrimaries::Bt709),
    ..ColorDescription::UNSPECIFIED
};

pub struct TestConversion {
    /// The stage that it covers.
    pub stage_name: &'static str,
    pub input_format: Format,
    pub preprocessing: Preprocessing,
    pub output_format: Format,
    pub target: Option<ConversionTarget>,
}

impl TestConversion {
    /// An output format for which [`Self::list_all`] launches every kernel.
    pub const SMALL_FORMAT: Format = Format {
        width: 70,
        height: 38,
        chroma: Chroma::Yuv420,
        depth: 10,
        color: OUTPUT_TAGS,
        has_truncated_chroma: false,
    };

    /// The target of the HDR models, at the reference's size.
    pub const HDR_TARGET: ConversionTarget = ConversionTarget {
        color: ColorDescription {
            matrix: Some(MatrixCoefficients::Ictcp),
            primaries: Some(ColorPrimaries::Bt2020),
            transfer: Some(TransferCharacteristics::Pq),
            ..OUTPUT_TAGS
        },
        chroma: Some(Chroma::Yuv420),
        depth: Some(16),
        display_size: None,
        assumed_color: None,
    };

    /// Lists conversions to the size, chroma subsampling and depth of `format`.
    pub fn list_all(format: Format) -> Vec<Self> {
        Self::list_plain_conversions(format)
            .into_iter()
            .chain(Self::list_target_conversions(format))
            .collect()
    }

    fn list_target_conversions(format: Format) -> Vec<Self> {
        use {
            MatrixCoefficients::*,
            TransferCharacteristics::{Hlg, Pq},
        };
        let target =
            ConversionTarget { chroma: Some(format.chroma), depth: Some(format.depth), ..Self::HDR_TARGET };
        let (Format { width, height, .. }, sdr) = (format, TransferCharacteristics::Bt709);
        let inputs = [
            (width, height, Chroma::Yuv420, 10, Pq, Bt2020Ncl),
            (2 * width + 1, height / 2 + 1, Chroma::Yuv422, 12, Hlg, Bt2020Ncl),
            (width / 3 + 1, height / 2 + 1, Chroma::Yuv444, 8, sdr, Bt709),
            (width + 9, 2 * height, Chroma::Yuv420, 16, Pq, Ictcp),
        ];
        let create_conversion = |(width, height, chroma, depth, transfer, matrix)| {
            let color = ColorDescription { transfer: Some(transfer), matrix: Some(matrix), ..target.color };
            Self {
                stage_name: "target",
                input_format: Format { width, height, chroma, depth, color, has_truncated_chroma: false },
                preprocessing: Preprocessing { scaler: Some(Scaler::default()), ..Preprocessing::default() },
                output_format: format.with_color(target.color),
                target: Some(target),
            }
        };
        inputs.map(create_conversion).into()
    }

    fn list_plain_conversions(format: Format) -> Vec<Self> {
        let (output_format, mut conversions) = (format.with_color(OUTPUT_TAGS), Vec::new());
        let mut add = |stage_name, input_format, preprocessing| {
            conversions.push(Self { stage_name, input_format, preprocessing, output_format, target: None });
        };
        let (Format { width, height, .. }, default) = (format, Preprocessing::default());

        for depth in [8, 9, 16].into_iter().filter(|&depth| depth != format.depth) {
            add("depth", Format { depth, ..format }, default);
        }
        let area = Crop { width, height, x: 4, y: 2 };
        let larger = Format { width: width + 8, height: height + 6, ..format };
        add("crop", larger, Preprocessing { crop: Some(area), ..default });
        for (is_mirrored, quarter_turns) in [(false, 1), (true, 2), (true, 3)] {
            let orientation = Orientation { is_mirrored, quarter_turns };
            let input = if orientation.is_transposed() {
                Format { width: height, height: width, ..format }
            } else {
                format
            };
            add("orientation", input, Preprocessing { orientation, ..default });
        }
        let resize = Preprocessing { scaler: Some(Scaler::default()), ..default };
        let smaller = Format { width: width / 3 + 1, height: height / 2 + 1, depth: 8, ..format };
        add("resize", smaller, resize);
        add(
            "resize",
            Format { width: 2 * width + 1, ..larger },
            Preprocessing { is_interlaced: true, ..resize },
        );
        add("range", format.with_full_range(true), default);
        add("range", smaller.with_full_range(true), resize);
        if format.chroma == Chroma::Mono {
            return conversions;
        }

        add("chroma", Format { chroma: Chroma::Yuv411, ..format }, default);
        let tag_matrix = |matrix| ColorDescription { matrix: Some(matrix), ..ColorDescription::UNSPECIFIED };
        for chroma_location in [None, Some(ChromaLocation::Center)] {
            let tags = ColorDescription { chroma_location, ..tag_matrix(MatrixCoefficients::Bt601) };
            add("matrix", format.with_color(tags), default);
        }
        let rgb = Format {
            chroma: Chroma::Yuv444,
            depth: 8,
            ..format.with_color(tag_matrix(MatrixCoefficients::Rgb))
        };
        add("matrix", rgb, default);
        let primaries = Some(ColorPrimaries::Bt2020);
        add(
            "primaries",
            format.with_color(ColorDescription { primaries, ..tag_matrix(MatrixCoefficients::Bt2020Ncl) }),
            default,
        );
        conversions
    }

    /// Returns endless pairs of a frame that the CPU has converted and the frame that it was converted from. The
    /// squared error of a pair is 0 only if every sample of a device's conversion is the CPU's.
    pub fn generate_pairs(&self, first_pattern: usize) -> Result<impl Iterator<Item = Result<[Frame; 2]>>> {
        let preprocessor = Preprocessor::with_target(
            self.input_format,
            self.preprocessing,
            self.output_format,
            self.target.as_ref(),
        )?;
        Ok(synthetic::generate_clip(self.input_format, first_pattern).map(move |[samples, _]| {
            let input = Frame::new(self.input_format, samples).with_preprocessing(self.preprocessing);
            Ok([Frame::new(self.output_format, preprocessor.convert_frame(&input)?), input])
        }))
    }
}
