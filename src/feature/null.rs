//! libvmaf's feature that computes nothing, for timing everything else. It is accepted but not listed.

use super::{CpuKernel, Extractor, InputRequirements, Keys, Pass, PassInput};
use crate::Format;
use crate::gpu::CommandList;
use crate::simd::Level;

pub static NULL: Extractor = Extractor {
    name: "null",
    summary: "Nothing",
    options: &[],
    smallest_side: 1,
    nanoseconds_per_pixel: 0.0,
    scratch_bytes_per_pixel: 0.0,
    parity_options: &[],
    lower_is_better_keys: &[],
    keys: |_, _| Keys::default(),
    pass_group: "null",
    create_pass: |_, _| Ok(Box::new(NullPass)),
};

struct NullPass;

impl Pass for NullPass {
    fn input_requirements(&self) -> InputRequirements {
        InputRequirements::default()
    }

    fn accumulator_count(&self) -> usize {
        0
    }

    fn create_cpu_kernel(&self, _: Level) -> Box<dyn CpuKernel> {
        Box::new(Self)
    }

    fn record_launches(&self, _: &mut CommandList, _: Format) {}

    fn compute_frame_scores(&self, _: usize, _: &[u64]) -> Vec<f64> {
        Vec::new()
    }
}

impl CpuKernel for NullPass {
    fn run(&mut self, _: &PassInput, _: &mut [u64]) {}

    fn instruction_set(&self) -> &'static str {
        "none"
    }
}
