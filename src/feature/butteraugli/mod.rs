//! Butteraugli (Alakuijala), as in libjxl: a map of perceived differences, pooled by its maximum and by a norm.
//!
//! Each picture is converted to an opponent color space and split into four frequency bands. The bands' differences
//! are weighted, summed along lines, and masked by the reference's activity. That is done at full and at half size.

mod cpu;
mod formulas;
mod gpu;
mod pipeline;
mod tables;
#[cfg(test)]
mod tests;

use self::tables::Coefficients;
use super::linear_rgb::RgbConversion;
use super::{CpuKernel, Extractor, InputRequirements, Keys, LossMap, OptionSpec, Pass, PassInput};
use crate::Format;
use crate::gpu::CommandList;
use crate::simd::{Level, dispatch};

pub static BUTTERAUGLI: Extractor = Extractor {
    name: "butteraugli",
    summary: "Butteraugli: the perceived distance, whose maximum is about 1 where a difference becomes visible",
    options: &[
        OptionSpec::number("norm", 3.0, [1.0, 100.0], "The exponent of the norm, which is part of its key"),
        OptionSpec::number("intensity_target", 80.0, [1.0, 10000.0], "The luminance of white, in cd/m²"),
    ],
    smallest_side: 8,
    nanoseconds_per_pixel: 50.0,
    scratch_bytes_per_pixel: 11.0,
    parity_options: &[],
    lower_is_better_keys: &["butteraugli"],
    keys: |options, _| Keys {
        frame: vec!["butteraugli_max".into(), format!("butteraugli_{}norm", options.get_number("norm"))],
        ..Keys::default()
    },
    pass_group: "butteraugli",
    // No option adds a suffix, so all requests have been merged into one.
    create_pass: |requests, format| {
        let size = [format.width, format.height];
        let scale_sizes = [size, size.map(|side| side.div_ceil(2))].into_iter();
        Ok(Box::new(Butteraugli {
            conversion: RgbConversion::from_tags(format)?,
            coefficients: Coefficients::new(requests[0].get_number("intensity_target") as f32),
            norm: requests[0].get_number("norm") as f32,
            scale_sizes: scale_sizes
                .filter(|size| size[0].min(size[1]) >= BUTTERAUGLI.smallest_side)
                .collect(),
        }))
    },
};

/// Has two accumulators for each column of the map, which hold four floats: the column's maximum, and the sums of its
/// values over that maximum, raised to 1, 2 and 4 times the norm.
#[derive(Clone)]
struct Butteraugli {
    conversion: RgbConversion,
    coefficients: Coefficients,
    norm: f32,
    /// The full size, and half of it unless that is too small.
    scale_sizes: Vec<[usize; 2]>,
}

impl Pass for Butteraugli {
    fn input_requirements(&self) -> InputRequirements {
        InputRequirements { reference_plane_count: 3, distorted_plane_count: 3, ..InputRequirements::LUMA }
    }

    fn accumulator_count(&self) -> usize {
        2 * self.scale_sizes[0][0]
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel::new(s, self.clone())) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        gpu::record_launches(commands, format, self);
    }

    fn compute_loss_maps(&self, _: usize, level: Level, input: &PassInput) -> Vec<LossMap> {
        let map = dispatch!(level, s => cpu::Kernel::new(s, self.clone()).compute_loss_map(input));
        vec![map.clone(), map]
    }

    /// As in libjxl, the norm is the mean of the norms with 1, 2 and 4 times its exponent.
    fn compute_frame_scores(&self, _: usize, accumulators: &[u64]) -> Vec<f64> {
        let columns: &[[f32; 4]] = bytemuck::cast_slice(accumulators);
        let maximum = columns.iter().map(|column| f64::from(column[0])).fold(0.0, f64::max);
        let pixel_count = self.scale_sizes[0].iter().product::<usize>() as f64;
        let compute_norm = |index: i32| {
            let exponent = f64::from(self.norm) * 2f64.powi(index);
            let rescale_sum = |column: &[f32; 4]| {
                f64::from(column[1 + index as usize]) * (f64::from(column[0]) / maximum).powf(exponent)
            };
            maximum * (columns.iter().map(rescale_sum).sum::<f64>() / pixel_count).powf(exponent.recip())
        };
        vec![maximum, if maximum > 0.0 { (0..3).map(compute_norm).sum::<f64>() / 3.0 } else { 0.0 }]
    }
}
