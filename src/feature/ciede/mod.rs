//! The CIEDE2000 color difference ΔE (Luo, Cui and Rigg, 2001), averaged over the picture, on a logarithmic
//! scale.

mod color;
mod cpu;
mod gpu;
#[cfg(test)]
mod tests;

use super::{CpuKernel, Extractor, InputRequirements, Keys, Pass};
use crate::Format;
use crate::error::fail;
use crate::gpu::CommandList;
use crate::simd::{Level, dispatch};

pub static CIEDE: Extractor = Extractor {
    name: "ciede",
    summary: "CIEDE2000 color difference, as 45 - 20 log10(mean Delta E)",
    options: &[],
    smallest_side: 1,
    nanoseconds_per_pixel: 6.0,
    scratch_bytes_per_pixel: 0.0,
    parity_options: &[],
    lower_is_better_keys: &[],
    keys: |_, _| Keys { frame: vec!["ciede2000".into()], ..Keys::default() },
    pass_group: "ciede",
    create_pass: |_, format| {
        if format.planes() == 1 {
            fail!(Unscorable, "chroma planes are required, but the input is monochrome");
        }
        Ok(Box::new(Ciede { pixel_count: format.plane_sample_count(0) as f64 }))
    },
};

/// ΔE is accumulated in fixed point with 22 fraction bits. It is always below 512.
const FIXED_POINT_SCALE: f32 = (1 << 22) as f32;

struct Ciede {
    pixel_count: f64,
}

impl Pass for Ciede {
    fn input_requirements(&self) -> InputRequirements {
        InputRequirements { reference_plane_count: 3, distorted_plane_count: 3, ..InputRequirements::LUMA }
    }

    fn accumulator_count(&self) -> usize {
        1
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel(s)) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        gpu::record_launches(commands, format);
    }

    fn compute_frame_scores(&self, _: usize, accumulators: &[u64]) -> Vec<f64> {
        vec![45.0 - 20.0 * (accumulators[0] as f64 / f64::from(FIXED_POINT_SCALE) / self.pixel_count).log10()]
    }
}
