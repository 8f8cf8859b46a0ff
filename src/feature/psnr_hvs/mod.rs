//! PSNR-HVS-M (Ponomarenko et al., 2007), in Xiph.Org's form: the error of 8x8 DCT blocks at a stride of 7
//! samples, reduced by a contrast masking threshold and weighted by the contrast sensitivity function (CSF).
//!
//! libvmaf adds all terms of a plane into one `f32` sum, whose rounding affects the score. While that sum's
//! exponent is unchanged, a block increments it by an integer number of ULPs that depends only on the parity
//! of its mantissa. The increments are therefore computed in parallel for both parities, then applied in
//! order.

mod block;
mod cpu;
mod gpu;
mod tables;
#[cfg(test)]
mod tests;

use super::{CpuKernel, Extractor, InputRequirements, Keys, Pass};
use crate::Format;
use crate::error::{Result, fail};
use crate::gpu::CommandList;
use crate::simd::{Level, dispatch};

pub static PSNR_HVS: Extractor = Extractor {
    name: "psnr_hvs",
    summary: "PSNR-HVS-M: PSNR of DCT coefficients with contrast sensitivity weighting and contrast masking, in dB",
    options: &[],
    smallest_side: 8,
    nanoseconds_per_pixel: 2.5,
    scratch_bytes_per_pixel: 0.0,
    parity_options: &[],
    lower_is_better_keys: &[],
    keys: |_, _| Keys {
        frame: ["psnr_hvs_y", "psnr_hvs_cb", "psnr_hvs_cr", "psnr_hvs"].map(String::from).into(),
        ..Keys::default()
    },
    pass_group: "psnr_hvs",
    create_pass: |_, format| Ok(Box::new(PsnrHvs::new(format)?)),
};

/// The distance between adjacent blocks, in samples.
const BLOCK_STRIDE: usize = 7;

/// The horizontal and vertical block counts of `plane`.
fn count_blocks(format: Format, plane: usize) -> [usize; 2] {
    <[_; 2]>::from(format.plane_size(plane)).map(|side| side.saturating_sub(1) / BLOCK_STRIDE)
}

/// Each accumulator holds the bits of one plane's `f32` error sum.
struct PsnrHvs {
    format: Format,
}

impl PsnrHvs {
    fn new(format: Format) -> Result<Self> {
        match format.plane_size(1) {
            _ if format.depth > 12 => {
                fail!(
                    Unscorable,
                    "unsupported bit depth {}: convert the input to at most 12 bits",
                    format.depth
                )
            }
            (0, 0) => fail!(Unscorable, "chroma planes are required, but the input is monochrome"),
            (width, height) if width.min(height) < 8 => {
                fail!(Unscorable, "chroma plane size {width}x{height} is too small: the minimum is 8x8")
            }
            _ => Ok(Self { format }),
        }
    }
}

impl Pass for PsnrHvs {
    fn input_requirements(&self) -> InputRequirements {
        InputRequirements { reference_plane_count: 3, distorted_plane_count: 3, ..InputRequirements::LUMA }
    }

    fn accumulator_count(&self) -> usize {
        3
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel::new(s)) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        gpu::record_launches(commands, format);
    }

    fn compute_frame_scores(&self, _: usize, accumulators: &[u64]) -> Vec<f64> {
        let [y, cb, cr] = [0, 1, 2].map(|plane| {
            let (term_count, peak) = (
                64 * count_blocks(self.format, plane).iter().product::<usize>(),
                (1u32 << self.format.depth) - 1,
            );
            f64::from(f32::from_bits(accumulators[plane] as u32) / term_count as f32 / peak.pow(2) as f32)
        });
        [y, cb, cr, y * 0.8 + 0.1 * (cb + cr)].map(|mse| -10.0 * mse.log10()).into()
    }
}
