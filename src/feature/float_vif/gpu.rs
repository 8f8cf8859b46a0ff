//! Records the launches of kernels/float_vif.c.

use super::FloatVifConfig;
use crate::Format;
use crate::feature::floats::gpu::{DevicePlane, record_map_sums};
use crate::feature::floats::{POLYNOMIAL_COEFFICIENTS, PolynomialCoefficients};
use crate::gpu::{Buffer, CommandList, kernel_struct};

/// Tile width and height. The width includes the padding columns that only the window reads.
const PADDED_TILE_SIZE: [usize; 2] = [128, 8];

kernel_struct! {
    struct FloatVifParams {
        width: u32,
        height: u32,
        tap_count: u32,
        gain_limit_count: u32,
        neural_noise_variance: f32,
        flat_penalty_slope: f32,
        series: PolynomialCoefficients,
    }
}

pub fn record_launches(commands: &mut CommandList, format: Format, config: &FloatVifConfig) {
    let (gain_limits, map_count) = (commands.upload_table(&config.gain_limits), 1 + config.gain_limits.len());
    let max_pixel_count = config
        .variants
        .iter()
        .map(|variant| variant.size_at_scale(variant.first_scale).iter().product())
        .max();
    let terms = commands.allocate_scratch::<f32>(map_count * max_pixel_count.unwrap_or(0));
    for (variant_index, variant) in config.variants.iter().enumerate() {
        let [mut reference, mut distorted] = [Buffer::Reference, Buffer::Distorted]
            .map(|frame| DevicePlane::from_frame(commands, frame, format, 0, Some(&variant.prescaling)));
        for (scale, window) in variant.windows.iter().enumerate() {
            if scale > 0 {
                [reference, distorted] = [reference, distorted].map(|plane| plane.blur(commands, window, 2));
            }
            if scale < variant.first_scale {
                continue;
            }
            let (size, first_index) =
                (variant.size_at_scale(scale), config.first_accumulator_index(variant_index, scale));
            let params = FloatVifParams {
                width: size[0] as u32,
                height: size[1] as u32,
                tap_count: window.len() as u32,
                gain_limit_count: config.gain_limits.len() as u32,
                neural_noise_variance: variant.neural_noise_variance,
                flat_penalty_slope: variant.flat_penalty_slope(),
                series: POLYNOMIAL_COEFFICIENTS,
            };
            let group_count = size[0].div_ceil(PADDED_TILE_SIZE[0] + 1 - window.len())
                * size[1].div_ceil(PADDED_TILE_SIZE[1]);
            let buffers =
                [reference.buffer, distorted.buffer, commands.upload_table(window), gain_limits, terms];
            commands.record_launch(("float_vif", "float_vif"), group_count, &buffers, params);
            record_map_sums(commands, terms, size, first_index..first_index + map_count);
        }
    }
}
