//! Records the launches of kernels/float_adm.c.

use super::{
    ACCUMULATORS_PER_SCALE, COS_1_DEGREE_SQUARED, DWT_TAPS, FloatAdmConfig, SUBBAND_COUNT, ScaleParams,
    get_accumulator_offset,
};
use crate::Format;
use crate::feature::floats::gpu::{DevicePlane, ITEMS_PER_GROUP, record_map_sums};
use crate::feature::floats::{POLYNOMIAL_COEFFICIENTS, PolynomialCoefficients};
use crate::gpu::{Buffer, CommandList, kernel_struct};

/// The width and height, in scored coefficients, of one work group's tile.
const MASKING_TILE_SIZE: [usize; 2] = [62, 14];

kernel_struct! {
    struct DwtParams {
        input_width: u32,
        input_height: u32,
        taps: [[f32; 4]; 2],
    }
}

kernel_struct! {
    struct MaskingParams {
        width: u32,
        height: u32,
        scored_left: u32,
        scored_top: u32,
        scored_width: u32,
        scored_height: u32,
        scale_params: ScaleParams,
        cos_1_degree_squared: f32,
        series: PolynomialCoefficients,
    }
}

pub fn record_launches(commands: &mut CommandList, format: Format, config: &FloatAdmConfig) {
    let mut pair = [Buffer::Reference, Buffer::Distorted]
        .map(|frame| DevicePlane::from_frame(commands, frame, format, 0, None));
    let terms = commands.allocate_scratch::<f32>(ACCUMULATORS_PER_SCALE * config.scales[0].scored_area());
    for (scale_index, scale) in config.scales.iter().enumerate() {
        let axes = [&scale.columns, &scale.rows];
        let (size, scored_size) = (axes.map(|axis| axis.len), axes.map(|axis| axis.scored.len()));
        // One buffer holds the approximation subband, then the detail subbands.
        pair = pair.map(|input| {
            let subbands = DevicePlane {
                buffer: commands.allocate_scratch::<f32>((1 + SUBBAND_COUNT) * size[0] * size[1]),
                size,
            };
            let (kernel, params) = (
                ("float_adm", "float_adm_dwt"),
                DwtParams {
                    input_width: input.size[0] as u32,
                    input_height: input.size[1] as u32,
                    taps: DWT_TAPS,
                },
            );
            commands.record_launch(
                kernel,
                subbands.len().div_ceil(ITEMS_PER_GROUP),
                &[input.buffer, subbands.buffer],
                params,
            );
            subbands
        });
        for (variant_index, variant) in config.variants.iter().enumerate() {
            let Some(scale_params) = variant[scale_index] else { continue };
            let params = MaskingParams {
                width: size[0] as u32,
                height: size[1] as u32,
                scored_left: scale.columns.scored.start as u32,
                scored_top: scale.rows.scored.start as u32,
                scored_width: scored_size[0] as u32,
                scored_height: scored_size[1] as u32,
                scale_params,
                cos_1_degree_squared: COS_1_DEGREE_SQUARED,
                series: POLYNOMIAL_COEFFICIENTS,
            };
            let (group_count, first_accumulator) = (
                scored_size[0].div_ceil(MASKING_TILE_SIZE[0]) * scored_size[1].div_ceil(MASKING_TILE_SIZE[1]),
                get_accumulator_offset(variant_index, scale_index),
            );
            commands.record_launch(
                ("float_adm", "float_adm_mask"),
                group_count,
                &[pair[0].buffer, pair[1].buffer, terms],
                params,
            );
            record_map_sums(
                commands,
                terms,
                scored_size,
                first_accumulator..first_accumulator + ACCUMULATORS_PER_SCALE,
            );
        }
    }
}
