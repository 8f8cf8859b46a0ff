//! The per-pixel transform from an input's color space to a target's.

use super::transfer::SIGNAL_LEVELS;
use crate::error::{Result, fail};
use crate::gpu::kernel_struct;
use crate::picture::{Chroma, ColorPrimaries, Format, MatrixCoefficients, TransferCharacteristics};
use crate::preprocess::color::{
    AffineMap, Levels, Matrix, PowerCurve, create_affine_map, get_gamut_matrix, get_rgb_to_planes,
};

/// The matrices of ITU-R BT.2100 for ICtCp with PQ, times 4096.
const RGB_TO_LMS: Matrix = Matrix([[1688.0, 2146.0, 262.0], [683.0, 2951.0, 462.0], [99.0, 309.0, 3688.0]]);
const LMS_TO_ICTCP: Matrix =
    Matrix([[2048.0, 2048.0, 0.0], [6610.0, -13613.0, 7003.0], [17933.0, -17390.0, -543.0]]);
/// The HLG OOTF of a 1000 cd/m² display multiplies scene light by 10 times its luminance to the power of 0.2. The
/// luminance is divided by 32 first, since the curve clips at 1, and the result is therefore doubled.
const HLG_LUMINANCE_SCALE: f64 = 1.0 / 32.0;
const HLG_GAIN: f64 = 20.0;
const HLG_OOTF: PowerCurve = PowerCurve { exponent: 0.2, min_input: 1e-17 };

kernel_struct! {
    pub struct ColorTransform {
        /// From the input's samples to table positions of its R'G'B' or L'M'S', or to the output's samples if `is_nonlinear` is 0.
        pub input_map: AffineMap,
        /// The weights of the scene luminance that `ootf` takes, if `is_hlg` is 1.
        pub luminance_weights: [f32; 3],
        pub ootf: PowerCurve,
        /// Between the linear spaces. Its offsets are not used.
        pub linear_map: AffineMap,
        /// From nonlinear R'G'B' or L'M'S' to the output's samples.
        pub output_map: AffineMap,
        pub is_nonlinear: u32,
        pub is_hlg: u32,
    }
}

/// The matrices of one side.
struct ColorSpace {
    /// From linear BT.2020 RGB to the linear components that the transfer function encodes.
    bt2020_to_components: Matrix,
    components_to_planes: Matrix,
}

impl ColorSpace {
    fn new(format: Format) -> Result<Self> {
        use {ColorPrimaries::Bt2020, MatrixCoefficients::Ictcp, TransferCharacteristics::*};
        let (color, scale) = (format.color, Matrix::from_diagonal([1.0 / 4096.0; 3]));
        let matrices = match (color.primaries, color.transfer, color.matrix) {
            (Some(Bt2020), Some(Pq), Some(Ictcp)) => Some((scale * RGB_TO_LMS, scale * LMS_TO_ICTCP)),
            (Some(primaries), Some(Bt709 | Pq | Hlg), Some(matrix)) => {
                get_gamut_matrix(Bt2020, primaries).zip(get_rgb_to_planes(matrix))
            }
            _ => None,
        };
        let Some((bt2020_to_components, components_to_planes)) = matrices.filter(|_| color.is_complete())
        else {
            fail!(Input, "the model's conversion does not support the color {}", color.format_tags());
        };
        Ok(Self { bt2020_to_components, components_to_planes })
    }
}

impl ColorTransform {
    /// Fails if a color is incomplete or unsupported. The chroma of a monochrome input is neutral, whatever its values.
    pub fn new(input: Format, output: Format) -> Result<Self> {
        let (from, to) = (ColorSpace::new(input)?, ColorSpace::new(output)?);
        if output.color.transfer == Some(TransferCharacteristics::Hlg) || output.color.is_rgb() {
            fail!(Model, "unsupported conversion_target {}", output.color.format_tags());
        }
        let [input_space, output_space] = [input.color, output.color]
            .map(|color| (color.primaries, color.transfer, color.matrix == Some(MatrixCoefficients::Ictcp)));
        let (is_nonlinear, is_hlg) =
            (input_space != output_space, input_space.1 == Some(TransferCharacteristics::Hlg));

        let chroma_gain = f64::from(input.chroma != Chroma::Mono);
        let mask = Matrix::from_diagonal([1.0, chroma_gain, chroma_gain]);
        let planes_to_components = from.components_to_planes.invert() * mask;
        let [input_levels, output_levels] = [input, output].map(Levels::from_format);
        let input_map = match (is_nonlinear, input.color.matrix == output.color.matrix) {
            (true, _) => create_affine_map(input_levels, planes_to_components, SIGNAL_LEVELS),
            (false, true) => create_affine_map(input_levels, mask, output_levels),
            (false, false) => {
                create_affine_map(input_levels, to.components_to_planes * planes_to_components, output_levels)
            }
        };
        let components_to_bt2020 = from.bt2020_to_components.invert();
        let gain = Matrix::from_diagonal([if is_hlg { HLG_GAIN } else { 1.0 }; 3]);
        let linear_matrix = gain * to.bt2020_to_components * components_to_bt2020;
        let bt2020_to_planes =
            get_rgb_to_planes(MatrixCoefficients::Bt2020Ncl).expect("the matrix is linear");
        let luminance_weights = (bt2020_to_planes * components_to_bt2020).0[0];
        Ok(Self {
            input_map,
            luminance_weights: luminance_weights.map(|weight| (weight * HLG_LUMINANCE_SCALE) as f32),
            ootf: HLG_OOTF,
            linear_map: create_affine_map(Levels::NORMALIZED, linear_matrix, Levels::NORMALIZED),
            output_map: create_affine_map(Levels::NORMALIZED, to.components_to_planes, output_levels),
            is_nonlinear: is_nonlinear.into(),
            is_hlg: is_hlg.into(),
        })
    }
}
