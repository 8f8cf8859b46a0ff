//! Anti-noise signal-to-noise ratio (ANSNR), which blurs the distorted plane more than the reference.

mod cpu;
#[cfg(test)]
mod tests;

use super::floats::gpu::{DevicePlane, ITEMS_PER_GROUP, record_map_sums};
use super::floats::{decode_f32_sum, get_peak_and_max_psnr};
use super::{CpuKernel, Extractor, InputRequirements, Keys, Pass};
use crate::Format;
use crate::gpu::{Buffer, CommandList};
use crate::simd::{Level, dispatch};

pub static ANSNR: Extractor = Extractor {
    name: "float_ansnr",
    summary: "Anti-noise signal-to-noise ratio (ANSNR) and its peak form (ANPSNR), in dB",
    options: &[],
    smallest_side: 3,
    nanoseconds_per_pixel: 1.0,
    scratch_bytes_per_pixel: 0.0,
    parity_options: &[],
    lower_is_better_keys: &[],
    keys: |_, _| Keys { frame: vec!["float_ansnr".into(), "float_anpsnr".into()], ..Keys::default() },
    pass_group: "float_ansnr",
    create_pass: |_, format| Ok(Box::new(Ansnr(format))),
};

/// Returns the 3×3 reference window and the 5×5 distorted window, row-major. Coefficients by Netflix, see
/// NOTICE.
fn create_windows() -> ([[f32; 3]; 3], [[f32; 5]; 5]) {
    let [outer, inner, center] = [[2, 7, 12, 7, 2], [7, 31, 52, 31, 7], [12, 52, 127, 52, 12]]
        .map(|row| row.map(|tap| (f64::from(tap) / 571.0) as f32));
    (
        [1.0, 2.0, 1.0].map(|row| [1.0, 2.0, 1.0].map(|tap| row * tap / 16.0)),
        [outer, inner, center, inner, outer],
    )
}

/// Has two accumulators: the signal energy and the noise energy.
struct Ansnr(Format);

impl Pass for Ansnr {
    fn input_requirements(&self) -> InputRequirements {
        InputRequirements::LUMA
    }

    fn accumulator_count(&self) -> usize {
        2
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        let size = [self.0.width, self.0.height];
        dispatch!(level, s => Box::new(cpu::Kernel::new(s, size)) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        let [reference, distorted] = [Buffer::Reference, Buffer::Distorted]
            .map(|frame| DevicePlane::from_frame(commands, frame, format, 0, None));
        let (terms, (reference_window, distorted_window)) =
            (commands.allocate_scratch::<f32>(2 * reference.len()), create_windows());
        let buffers = [
            reference.buffer,
            distorted.buffer,
            commands.upload_table(&reference_window),
            commands.upload_table(&distorted_window),
            terms,
        ];
        commands.record_launch(
            ("ansnr", "ansnr"),
            reference.len().div_ceil(ITEMS_PER_GROUP),
            &buffers,
            reference.size.map(|length| length as u32),
        );
        record_map_sums(commands, terms, reference.size, 0..2);
    }

    fn compute_frame_scores(&self, _: usize, accumulators: &[u64]) -> Vec<f64> {
        let (Format { width, height, depth, .. }, [signal, noise]) =
            (self.0, [accumulators[0], accumulators[1]].map(decode_f32_sum));
        let (peak, max_psnr) = get_peak_and_max_psnr(depth);
        let ansnr = if noise == 0.0 { max_psnr } else { 10.0 * f64::from(signal / noise).log10() };
        let peak_ratio = peak * peak * width as f64 * height as f64 / f64::from(noise).max(1e-10);
        vec![ansnr, (10.0 * peak_ratio.log10()).min(max_psnr)]
    }
}
