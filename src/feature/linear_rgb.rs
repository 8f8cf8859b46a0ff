//! Row-wise conversion from Y'CbCr to linear RGB, for the metrics that are defined on sRGB pictures.

use crate::error::{Result, fail};
use crate::gpu::kernel_struct;
use crate::picture::{Format, MatrixCoefficients, Planes, TransferCharacteristics};
use crate::simd::*;
use crate::{ErrorKind, Setting};

const EOTF_TABLE_LEN: usize = 1024;

kernel_struct! {
    /// The Y'CbCr to R'G'B' conversion, for samples in the range 0 to 255.
    pub struct YcbcrMatrix {
        sample_scale: f32,
        black_level: f32,
        chroma_center: f32,
        /// The range expansion factors of luma and of chroma.
        range_gains: [f32; 2],
        /// The coefficients of Cr in R, of Cb and Cr in G, and of Cb in B.
        chroma_to_rgb: [f32; 4],
    }
}

#[derive(Clone)]
pub struct RgbConversion {
    pub matrix: YcbcrMatrix,
    /// The sRGB EOTF at uniform intervals, as `[value, difference to the next value]`.
    pub eotf_table: Box<[[f32; 2]; EOTF_TABLE_LEN]>,
}

impl RgbConversion {
    /// The conversion that the tags of `format` define, with BT.709 and limited range for missing ones.
    pub fn from_tags(format: Format) -> Result<Self> {
        let (is_full_range, depth) = (format.color.is_full_range(), format.depth);
        let mut conversion = Self::new(get_luma_weights(format, format.color.matrix)?, is_full_range, depth);
        if !is_full_range {
            conversion.matrix.sample_scale = 1.0 / 255.0;
        }
        conversion.matrix.chroma_center = 128.0 * conversion.matrix.sample_scale;
        Ok(conversion)
    }

    /// The conversion of VMAFx, which centers chroma on half the greatest sample and scales every depth as full range.
    pub fn new(luma_weights: [f64; 3], is_full_range: bool, depth: u32) -> Self {
        let [red_weight, green_weight, blue_weight] = luma_weights.map(|weight| weight as f32);
        let get_green_coefficient =
            |luma_weight: f32| -(2.0 * luma_weight * (1.0 - luma_weight)) / green_weight;
        let (black_level, range_gains) =
            if is_full_range { (0.0, [1.0; 2]) } else { (16.0 / 255.0, [255.0 / 219.0, 255.0 / 224.0]) };
        let eotf = |index: usize| match index.min(EOTF_TABLE_LEN - 1) as f64 / (EOTF_TABLE_LEN - 1) as f64 {
            signal @ ..=0.04045 => (signal / 12.92) as f32,
            signal => ((signal + 0.055) / 1.055).powf(2.4) as f32,
        };
        Self {
            matrix: YcbcrMatrix {
                sample_scale: 1.0 / ((1 << depth) - 1) as f32 * (1 << (depth - 8)) as f32,
                black_level,
                chroma_center: 0.5,
                range_gains,
                chroma_to_rgb: [
                    2.0 * (1.0 - red_weight),
                    get_green_coefficient(blue_weight),
                    get_green_coefficient(red_weight),
                    2.0 * (1.0 - blue_weight),
                ],
            },
            eotf_table: Box::new(std::array::from_fn(|index| [eotf(index), eotf(index + 1) - eotf(index)])),
        }
    }

    /// Converts row `y` of `frame` to linear RGB. Chroma is upsampled by replication.
    #[simd]
    pub fn convert_row<S: Simd>(&self, s: S, frame: &Planes, y: usize, rows: &mut [AlignedRow<f32>; 3]) {
        const SEGMENT_WIDTH: usize = 256;
        let (
            YcbcrMatrix { sample_scale, black_level, chroma_center, range_gains, chroma_to_rgb },
            width,
            lanes,
        ) = (self.matrix, frame.format.width, S::f32s::LEN);
        let (mut samples, mut indices, mut entries) =
            ([[0.0; SEGMENT_WIDTH]; 3], [0i32; SEGMENT_WIDTH], [[0.0; 2]; SEGMENT_WIDTH]);
        for left in (0..width).step_by(SEGMENT_WIDTH) {
            let len = SEGMENT_WIDTH.min(width - left);
            samples.iter_mut().enumerate().for_each(|(plane, output)| {
                frame.read_upsampled_floats(plane, left, y, 0.0, &mut output[..len])
            });
            for x in (0..len).step_by(lanes) {
                let luma =
                    (load::<S, S::f32s>(s, &samples[0], x) * sample_scale - black_level) * range_gains[0];
                let cb =
                    (load::<S, S::f32s>(s, &samples[1], x) * sample_scale - chroma_center) * range_gains[1];
                let cr =
                    (load::<S, S::f32s>(s, &samples[2], x) * sample_scale - chroma_center) * range_gains[1];
                let signals = [
                    luma + cr * chroma_to_rgb[0],
                    luma + cb * chroma_to_rgb[1] + cr * chroma_to_rgb[2],
                    luma + cb * chroma_to_rgb[3],
                ];
                for (signal, output) in signals.into_iter().zip(&mut samples) {
                    store(signal.max(0.0).min(1.0) * (EOTF_TABLE_LEN - 1) as f32, output, x);
                }
            }
            for (positions, output) in samples.iter().zip(&mut *rows) {
                for x in (0..len).step_by(lanes) {
                    store(load::<S, S::f32s>(s, positions, x).to_int::<S::i32s>(), &mut indices, x);
                }
                entries
                    .iter_mut()
                    .zip(&indices[..len])
                    .for_each(|(entry, &index)| *entry = self.eotf_table[index as usize % EOTF_TABLE_LEN]);
                for x in (0..len).step_by(lanes) {
                    let pairs = entries.as_flattened();
                    let (start, slope) = load::<S, S::f32s>(s, pairs, 2 * x)
                        .deinterleave(load::<S, S::f32s>(s, pairs, 2 * x + lanes));
                    let fraction = load::<S, S::f32s>(s, positions, x)
                        - S::f32s::float_from(load::<S, S::i32s>(s, &indices, x));
                    store(start + slope * fraction, output, left + x);
                }
            }
        }
    }
}

/// Returns the luma weights of `matrix`, by default BT.709. Fails unless frames of `format` can be read as sRGB with it.
pub fn get_luma_weights(format: Format, matrix: Option<MatrixCoefficients>) -> Result<[f64; 3]> {
    if format.planes() == 1 {
        fail!(Unscorable, "chroma planes are required, but the input is monochrome");
    }
    if let Some(transfer @ (TransferCharacteristics::Pq | TransferCharacteristics::Hlg)) =
        format.color.transfer
    {
        fail!(Unscorable, "SDR is required, but the input has the transfer function {transfer}");
    }
    get_matrix_weights(matrix.unwrap_or(MatrixCoefficients::Bt709))
}

/// Returns the luma weights of a tagged `matrix`. Fails if it is not a linear map of R'G'B' with such weights.
pub fn get_matrix_weights(matrix: MatrixCoefficients) -> Result<[f64; 3]> {
    matrix.luma_weights().ok_or_else(|| {
        ErrorKind::Unscorable.because(format!("the tagged matrix {matrix} is not supported")).with_advice(
            |name| {
                format!(
                    "if the tag is wrong, set {} and {}",
                    name(Setting::MatrixReference),
                    name(Setting::MatrixDistorted)
                )
            },
        )
    })
}
