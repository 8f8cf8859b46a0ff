//! Power sums (Σ|x| and Σx²) of luma samples or errors, for `float_moment` and `float_psnr`.
//!
//! libvmaf rounds each square to single precision. A rounded square is still an integer, so the sums are
//! exact.

mod cpu;
pub mod gpu;
#[cfg(test)]
mod tests;

use super::floats::get_peak_and_max_psnr;
use super::{CpuKernel, Extractor, InputRequirements, Keys, Pass};
use crate::Format;
use crate::gpu::{Buffer, CommandList};
use crate::simd::{Level, dispatch};

pub static MOMENT: Extractor = Extractor {
    name: "float_moment",
    summary: "First and second moments (mean, mean square) of the reference and distorted luma",
    options: &[],
    smallest_side: 1,
    nanoseconds_per_pixel: 0.2,
    scratch_bytes_per_pixel: 0.0,
    parity_options: &[],
    lower_is_better_keys: &[],
    keys: |_, _| Keys {
        frame: ["ref1st", "dis1st", "ref2nd", "dis2nd"].map(|part| format!("float_moment_{part}")).into(),
        ..Keys::default()
    },
    pass_group: "float_moment",
    create_pass: |_, format| Ok(Box::new(PowerSums { format, sums_error: false })),
};

pub static PSNR: Extractor = Extractor {
    name: "float_psnr",
    summary: "Peak signal-to-noise ratio (PSNR) of luma scaled to the 8-bit range, in dB",
    keys: |_, _| Keys { frame: vec!["float_psnr".into()], ..Keys::default() },
    pass_group: "float_psnr",
    create_pass: |_, format| Ok(Box::new(PowerSums { format, sums_error: true })),
    ..MOMENT
};

/// Accumulates `[magnitudes, squares]` of the error if `sums_error`; otherwise of the reference and then of
/// the distorted frame.
struct PowerSums {
    format: Format,
    sums_error: bool,
}

impl Pass for PowerSums {
    fn input_requirements(&self) -> InputRequirements {
        InputRequirements::LUMA
    }

    fn accumulator_count(&self) -> usize {
        if self.sums_error { 2 } else { 4 }
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel { s, sums_error: self.sums_error }) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        let subtrahend = self.sums_error.then_some(Buffer::Distorted);
        for (index, frame) in
            (0..self.accumulator_count()).step_by(2).zip([Buffer::Reference, Buffer::Distorted])
        {
            gpu::record_power_sums(
                commands,
                format,
                0,
                frame,
                subtrahend,
                gpu::Terms::MagnitudesAndRoundedSquares(index),
            );
        }
    }

    fn compute_frame_scores(&self, _: usize, accumulators: &[u64]) -> Vec<f64> {
        let (depth_scale, (peak, max_psnr)) =
            (f64::from(1 << (self.format.depth - 8)), get_peak_and_max_psnr(self.format.depth));
        let compute_mean = |index: usize| {
            accumulators[index] as f64
                / [depth_scale, depth_scale * depth_scale][index % 2]
                / self.format.plane_sample_count(0) as f64
        };
        if self.sums_error {
            vec![(10.0 * (peak * peak / compute_mean(1).max(1e-10)).log10()).min(max_psnr)]
        } else {
            [0, 2, 1, 3].map(compute_mean).into()
        }
    }
}
