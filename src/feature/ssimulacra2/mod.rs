//! SSIMULACRA 2 (Sneyers, 2023), with the VMAFx fork's conversion from Y'CbCr.
//!
//! Both pictures are converted to the XYB color space at up to six scales. A recursive Gaussian blur, whose
//! rounding affects the score, gives local moments, and those give three error maps: SSIM error, ringing and
//! detail loss. Each map is summed per column, and then over the columns.

mod blur;
mod color;
mod cpu;
mod gpu;
mod tables;
#[cfg(test)]
mod tests;

use self::tables::WEIGHTS;
use super::floats::decode_f32_sum;
use super::linear_rgb::{RgbConversion, get_luma_weights};
use super::{CpuKernel, Extractor, InputRequirements, Keys, LossMap, OptionSpec, Pass, PassInput};
use crate::gpu::CommandList;
use crate::picture::{Format, MatrixCoefficients};
use crate::simd::{Level, dispatch};

pub static SSIMULACRA2: Extractor = Extractor {
    name: "ssimulacra2",
    summary: "SSIMULACRA 2: multi-scale perceptual quality in the XYB color space; 100 means identical",
    options: &[OptionSpec::integer(
        "yuv_matrix",
        -1,
        [-1, 3],
        "Y'CbCr matrix: 0 BT.709 and 1 BT.601 at limited range, 2 BT.709 and 3 BT.601 at full range; \
         -1 is the tagged matrix and range, or BT.709 and limited range if untagged",
    )],
    smallest_side: 8,
    nanoseconds_per_pixel: 15.0,
    scratch_bytes_per_pixel: 16.0,
    parity_options: &["yuv_matrix=3"],
    lower_is_better_keys: &[],
    keys: |_, _| Keys { frame: vec!["ssimulacra2".into()], ..Keys::default() },
    pass_group: "ssimulacra2",
    create_pass: |requests, format| {
        let (matrix, is_full_range) = match requests[0].get_number("yuv_matrix") {
            -1.0 => (format.color.matrix.unwrap_or(MatrixCoefficients::Bt709), format.color.is_full_range()),
            index => {
                ([MatrixCoefficients::Bt709, MatrixCoefficients::Bt601][index as usize % 2], index >= 2.0)
            }
        };
        let luma_weights = get_luma_weights(format, Some(matrix))?;
        let halve_size = |&size: &[usize; 2]| Some(size.map(|side| side.div_ceil(2)));
        let scale_sizes =
            std::iter::successors(Some([format.width, format.height]), halve_size).take(MAX_SCALE_COUNT);
        let scale_sizes =
            scale_sizes.take_while(|size| size[0].min(size[1]) >= SSIMULACRA2.smallest_side).collect();
        Ok(Box::new(Ssimulacra2 {
            conversion: RgbConversion::new(luma_weights, is_full_range, format.depth),
            scale_sizes,
        }))
    },
};

const MAX_SCALE_COUNT: usize = 6;
/// The accumulators of one channel at one scale, in the order of [`WEIGHTS`].
const ACCUMULATORS_PER_CHANNEL: usize = 6;

/// The number of moments that a channel's nonzero weights require at a scale: 0, 2 (the means), or 5 (also
/// the means of both squares and of the product).
fn count_moments(channel: usize, scale: usize) -> usize {
    match WEIGHTS[channel][scale] {
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.0] => 0,
        [0.0, _, _, 0.0, _, _] => 2,
        _ => 5,
    }
}

fn get_accumulator_offset(channel: usize, scale: usize) -> usize {
    ACCUMULATORS_PER_CHANNEL * (3 * scale + channel)
}

#[derive(Clone)]
struct Ssimulacra2 {
    conversion: RgbConversion,
    scale_sizes: Vec<[usize; 2]>,
}

impl Pass for Ssimulacra2 {
    fn input_requirements(&self) -> InputRequirements {
        InputRequirements { reference_plane_count: 3, distorted_plane_count: 3, ..InputRequirements::LUMA }
    }

    fn accumulator_count(&self) -> usize {
        get_accumulator_offset(0, self.scale_sizes.len())
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel::new(s, self.clone())) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        gpu::record_launches(commands, format, self);
    }

    fn compute_loss_maps(&self, _: usize, level: Level, input: &PassInput) -> Vec<LossMap> {
        let maps = dispatch!(level, s => cpu::Kernel::new(s, self.clone()).compute_loss_maps(input));
        vec![LossMap::combine(maps.iter().map(|map| (map, 1.0)))]
    }

    fn compute_frame_scores(&self, _: usize, accumulators: &[u64]) -> Vec<f64> {
        let mut weighted_error = 0.0;
        for (channel, weights) in WEIGHTS.iter().enumerate() {
            for (scale, (weights, [width, height])) in weights.iter().zip(&self.scale_sizes).enumerate() {
                for (index, (weight, &sum)) in
                    weights.iter().zip(&accumulators[get_accumulator_offset(channel, scale)..]).enumerate()
                {
                    let mean = f64::from(decode_f32_sum(sum)) / (width * height) as f64;
                    weighted_error += weight * if index < 3 { mean } else { mean.sqrt().sqrt() };
                }
            }
        }
        vec![tables::compute_score(weighted_error)]
    }
}
