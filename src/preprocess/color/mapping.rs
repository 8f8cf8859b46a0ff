//! Derives the color conversion between two formats from their tags.

use std::array::from_fn;

use super::AffineConversion;
use super::colorimetry::{Matrix, get_gamut_matrix, get_rgb_to_planes};
use super::primaries::PrimariesConversion;
use super::rows::AffineMap;
use crate::error::{Result, fail};
use crate::picture::{
    ColorDescription, ColorPrimaries, ColorRange, Format, MatrixCoefficients, TransferCharacteristics,
};
use crate::preprocess::PreprocessStage;

/// A buffer's format, with the bit depth that defines its black and white levels. The bits of `format` beyond
/// `nominal_depth` are a fraction, which keeps the precision of an intermediate result.
#[derive(Clone, Copy)]
pub struct SampleLayout {
    pub format: Format,
    pub nominal_depth: u32,
}

/// The tags of one side of a conversion, with defaults for those that are unspecified.
#[derive(Clone, Copy)]
struct Encoding {
    range: ColorRange,
    matrix: MatrixCoefficients,
}

impl Encoding {
    /// An unspecified tag has the value of `other`, unless only one of the two is RGB.
    fn resolve(tags: ColorDescription, other: ColorDescription) -> Self {
        let tags = if tags.is_rgb() == other.is_rgb() { tags.or(other) } else { tags };
        let default_range = if tags.is_rgb() { ColorRange::Full } else { ColorRange::Limited };
        Self {
            range: tags.range.unwrap_or(default_range),
            matrix: tags.matrix.unwrap_or(MatrixCoefficients::Bt709),
        }
    }

    fn get_levels(self, layout: SampleLayout) -> Levels {
        let fraction_bits = layout.format.depth - layout.nominal_depth;
        let peak = f64::from(((1 << layout.nominal_depth) - 1) << fraction_bits);
        let unit = f64::from(1 << (layout.format.depth - 8));
        let (black, luma_span, chroma_span) = match self.range {
            ColorRange::Limited => (16.0 * unit, 219.0 * unit, 224.0 * unit),
            ColorRange::Full => (0.0, peak, peak),
        };
        let (chroma_offset, chroma_span) = match self.matrix {
            MatrixCoefficients::Rgb => (black, luma_span),
            MatrixCoefficients::Ycgco => (128.0 * unit, luma_span),
            _ => (128.0 * unit, chroma_span),
        };
        Levels {
            spans: [luma_span, chroma_span, chroma_span],
            offsets: [black, chroma_offset, chroma_offset],
        }
    }
}

/// For each plane, a sample is `offset + span * signal`.
#[derive(Clone, Copy)]
pub struct Levels {
    pub spans: [f64; 3],
    pub offsets: [f64; 3],
}

impl Levels {
    pub const NORMALIZED: Self = Self { spans: [1.0; 3], offsets: [0.0; 3] };

    pub fn from_format(format: Format) -> Self {
        Encoding::resolve(format.color, format.color)
            .get_levels(SampleLayout { format, nominal_depth: format.depth })
    }
}

/// Returns the map that applies `matrix` to the signals of samples with the levels `input`.
pub fn create_affine_map(input: Levels, matrix: Matrix, output: Levels) -> AffineMap {
    let gains = Matrix(from_fn(|row| {
        from_fn(|column| matrix.0[row][column] * output.spans[row] / input.spans[column])
    }));
    let mapped_offsets = gains * input.offsets;
    AffineMap {
        gains: gains.0.map(|row| row.map(|gain| gain as f32)),
        offsets: from_fn(|row| (output.offsets[row] - mapped_offsets[row]) as f32),
    }
}

/// The matrices of a conversion that mixes the planes.
#[derive(Clone, Copy)]
struct Mixing {
    planes_to_rgb: Matrix,
    /// Between linear RGB spaces, if the primaries differ.
    gamut: Option<Matrix>,
    rgb_to_planes: Matrix,
}

/// The conversion between two sets of color tags.
pub struct ColorMapping {
    input: Encoding,
    output: Encoding,
    /// The input's and the output's, if they differ.
    primaries: Option<(ColorPrimaries, ColorPrimaries)>,
    mixing: Option<Mixing>,
}

impl ColorMapping {
    /// Fails if the tags differ in a way that cannot be converted.
    pub fn new(input_tags: ColorDescription, output_tags: ColorDescription) -> Result<Self> {
        if let Some((input, output)) = input_tags.transfer.zip(output_tags.transfer).filter(|(a, b)| a != b) {
            fail!(
                Input,
                "transfer function mismatch: {input} cannot be converted to {output}, or compared with it"
            );
        }
        let (input, output) =
            (Encoding::resolve(input_tags, output_tags), Encoding::resolve(output_tags, input_tags));
        let primaries = input_tags.primaries.zip(output_tags.primaries).filter(|(a, b)| a != b);
        let matrices = get_rgb_to_planes(input.matrix).zip(get_rgb_to_planes(output.matrix));
        if matrices.is_none() && input.matrix != output.matrix {
            fail!(Input, "color matrix mismatch: {} cannot be converted to {}", input.matrix, output.matrix);
        }
        let mut gamut = None;
        if let Some((from, to)) = primaries {
            let message = format!("color primaries mismatch: {from} cannot be converted to {to}");
            match input_tags.transfer.or(output_tags.transfer) {
                None | Some(TransferCharacteristics::Bt709) if matrices.is_some() => {}
                None | Some(TransferCharacteristics::Bt709) => {
                    fail!(Input, "{message} with the matrix {}", input.matrix)
                }
                Some(transfer) => fail!(Input, "{message} with the transfer function {transfer}"),
            }
            let Some(matrix) = get_gamut_matrix(from, to) else { fail!(Input, "{message}") };
            gamut = Some(matrix);
        }
        let mixing = matrices.filter(|_| gamut.is_some() || input.matrix != output.matrix).map(
            |(input_matrix, rgb_to_planes)| Mixing {
                planes_to_rgb: input_matrix.invert(),
                gamut,
                rgb_to_planes,
            },
        );
        Ok(Self { input, output, primaries, mixing })
    }

    pub fn describe_steps(&self) -> impl Iterator<Item = String> {
        let Self { input, output, .. } = self;
        let range =
            (input.range != output.range).then(|| format!("range {} to {}", input.range, output.range));
        let matrix =
            (input.matrix != output.matrix).then(|| format!("matrix {} to {}", input.matrix, output.matrix));
        let primaries = self.primaries.map(|(input, output)| format!("primaries {input} to {output}"));
        [range, matrix, primaries].into_iter().flatten()
    }

    /// Whether an output plane depends on the other input planes.
    pub fn mixes_planes(&self) -> bool {
        self.mixing.is_some()
    }

    /// Whether the output's chroma depends on the input's plane 0, so that the conversion needs 4:4:4.
    pub fn needs_full_chroma(&self) -> bool {
        let is_rgb = |encoding: Encoding| encoding.matrix == MatrixCoefficients::Rgb;
        self.primaries.is_some() || is_rgb(self.input) != is_rgb(self.output)
    }

    /// Whether the whole conversion between these depths is a left shift, possibly by 0.
    pub fn is_shift(&self, input_depth: u32, output_depth: u32) -> bool {
        let is_shifted = input_depth < output_depth && self.input.range == ColorRange::Limited;
        !self.mixes_planes()
            && self.input.range == self.output.range
            && (is_shifted || input_depth == output_depth)
    }

    /// Creates the stage between two layouts of one size and chroma subsampling.
    pub fn create_stage(&self, input: SampleLayout, output: SampleLayout) -> Box<dyn PreprocessStage> {
        let (input_levels, output_levels) = (self.input.get_levels(input), self.output.get_levels(output));
        let mut matrix = match self.mixing {
            None => Matrix::from_diagonal([1.0; 3]),
            Some(Mixing { planes_to_rgb, gamut: None, rgb_to_planes }) => rgb_to_planes * planes_to_rgb,
            Some(Mixing { planes_to_rgb, gamut: Some(gamut), rgb_to_planes }) => {
                let maps = [
                    create_affine_map(input_levels, planes_to_rgb, Levels::NORMALIZED),
                    create_affine_map(Levels::NORMALIZED, gamut, Levels::NORMALIZED),
                    create_affine_map(Levels::NORMALIZED, rgb_to_planes, output_levels),
                ];
                return Box::new(PrimariesConversion::new(input.format, output.format, maps));
            }
        };
        if !self.needs_full_chroma() {
            // Gray stays gray, so these elements are 0 but for rounding errors.
            [matrix.0[1][0], matrix.0[2][0]] = [0.0; 2];
        }
        let map = create_affine_map(input_levels, matrix, output_levels);
        Box::new(AffineConversion::new(input.format, output.format, map))
    }
}
