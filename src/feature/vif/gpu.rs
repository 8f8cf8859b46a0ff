//! Records the launches of kernels/vif.c.

use super::{EPSILON, NUMERATORS, VifConfig, WINDOWS, compute_log2_fraction};
use crate::Format;
use crate::gpu::{Buffer, CommandList, kernel_struct};

const TILE_SIZE: [usize; 2] = [112, 8];
/// Maximum number of gain limits per launch.
const MAX_GAIN_LIMITS: usize = 4;

kernel_struct! {
    struct VifParams {
        epsilon: f64,
        gain_limits: [f64; MAX_GAIN_LIMITS],
        accumulator_index: u32,
        numerator_index: u32,
        gain_limit_count: u32,
        width: u32,
        height: u32,
        depth: u32,
        taps: [u32; 9],
        next_taps: [u32; 5],
    }
}

/// Returns the taps of the window of `scale` from the center outward, padded with zeros.
fn get_half_window<const N: usize>(scale: usize) -> [u32; N] {
    let window = WINDOWS.get(scale).copied().unwrap_or_default();
    std::array::from_fn(|i| window.get(window.len() / 2 + i).map_or(0, |&tap| tap.into()))
}

pub fn record_launches(commands: &mut CommandList, format: Format, config: &VifConfig) {
    let log2_table = commands
        .upload_table(&(0..32768).map(|mantissa| compute_log2_fraction(mantissa) as u16).collect::<Vec<_>>());
    let scale0_kernel = if format.depth == 8 { "vif_0_8bit" } else { "vif_0" };
    let mut inputs = [Buffer::Reference, Buffer::Distorted];
    for (scale, kernel) in [scale0_kernel, "vif_1", "vif_2", "vif_3"].into_iter().enumerate() {
        let (width, height) = (format.width >> scale, format.height >> scale);
        let next_scale =
            commands.allocate_scratch::<u32>(if scale < 3 { (width / 2) * (height / 2) } else { 0 });
        let accumulator_index = commands.accumulator_index(scale * config.accumulators_per_scale());
        let batches = if scale < config.first_scale {
            vec![&[][..]]
        } else {
            config.gain_limits.chunks(MAX_GAIN_LIMITS).collect()
        };
        for (batch_index, gain_limits) in batches.into_iter().enumerate() {
            let params = VifParams {
                epsilon: EPSILON,
                gain_limits: std::array::from_fn(|i| gain_limits.get(i).copied().unwrap_or(0.0)),
                accumulator_index: if batch_index == 0 { accumulator_index } else { 0 },
                numerator_index: accumulator_index + (NUMERATORS + batch_index * MAX_GAIN_LIMITS) as u32,
                gain_limit_count: gain_limits.len() as u32,
                width: width as u32,
                height: height as u32,
                depth: format.depth,
                taps: get_half_window(scale),
                next_taps: get_half_window(scale + 1),
            };
            let group_count = width.div_ceil(TILE_SIZE[0]) * height.div_ceil(TILE_SIZE[1]);
            commands.record_launch(
                ("vif", kernel),
                group_count,
                &[inputs[0], inputs[1], next_scale, log2_table],
                params,
            );
        }
        inputs = [next_scale; 2];
    }
}
