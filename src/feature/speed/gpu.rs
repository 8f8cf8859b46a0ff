//! Records the launches of kernels/speed.c.

use super::algebra::{EPSILON, MAX_QR_STEPS};
use super::entropy::{EXPONENT_CARRY, LOG2_2_PI_E, LOG2_SERIES};
use super::{BLOCK_AREA, SpeedPlan};
use crate::Format;
use crate::feature::resample::ResamplingParams;
use crate::gpu::{Buffer, CommandList, kernel_struct};

/// Samples, blocks or matrix entries per work-group.
const ITEMS_PER_GROUP: usize = 128;
/// Number of floats in the kernels' `CovarianceModel`.
const MODEL_LEN: usize = 3 * BLOCK_AREA * BLOCK_AREA + BLOCK_AREA;

kernel_struct! {
    struct SpeedParams {
        epsilon: f64,
        log2_2_pi_e: f64,
        exponent_carry: u64,
        log2_series: [f64; 11],
        accumulator_index: u32,
        is_temporal: u32,
        plane: ResamplingParams,
        antialias_len: u32,
        local_mean_len: u32,
        width: u32,
        height: u32,
        block_columns: u32,
        block_rows: u32,
        max_qr_steps: u32,
        noise_variance: f32,
        entropy_floor: f32,
        variance_blends: [f32; 2],
        padding: u32,
    }
}

pub fn record_launches(commands: &mut CommandList, format: Format, plan: &SpeedPlan) {
    let planes = plan.plane_range();
    let picture_count = 2 * planes.len();
    for (index, variant) in plan.variants.iter().enumerate() {
        let ([width, height], [block_columns, block_rows]) =
            (variant.downsampled_size(), variant.block_counts());
        let params = SpeedParams {
            epsilon: EPSILON,
            log2_2_pi_e: LOG2_2_PI_E,
            exponent_carry: EXPONENT_CARRY,
            log2_series: LOG2_SERIES,
            accumulator_index: commands.accumulator_index(index * planes.len()),
            is_temporal: plan.is_temporal.into(),
            plane: ResamplingParams::from_format(format, planes.start, Some(&variant.resampling)),
            antialias_len: variant.antialias_window.len() as u32,
            local_mean_len: variant.local_mean_window.len() as u32,
            width: width as u32,
            height: height as u32,
            block_columns: block_columns as u32,
            block_rows: block_rows as u32,
            max_qr_steps: MAX_QR_STEPS as u32,
            noise_variance: variant.noise_variance,
            entropy_floor: variant.entropy_floor,
            variance_blends: variant.variance_blends,
            padding: 0,
        };
        let (sample_count, block_count) = (width * height, block_columns * block_rows);
        let [downsampled, residual, models, block_statistics] =
            [sample_count, sample_count, MODEL_LEN, 2 * block_count]
                .map(|len| commands.allocate_scratch::<f32>(picture_count * len));
        let taps = commands.upload_table(&variant.resampling.axis_taps.concat());
        let windows =
            commands.upload_table(&[&variant.antialias_window[..], &variant.local_mean_window].concat());

        let current_frames = [
            Buffer::Reference,
            if variant.uses_reference_difference { Buffer::Reference } else { Buffer::Distorted },
        ];
        let frames = if plan.is_temporal {
            [Buffer::PreviousReference(1), Buffer::PreviousDistorted(1)]
        } else {
            current_frames
        };
        let count_groups = |item_count: usize| picture_count * item_count.div_ceil(ITEMS_PER_GROUP);
        let launches = [
            (
                "speed_downsample",
                count_groups(sample_count),
                vec![frames[0], frames[1], current_frames[0], current_frames[1], taps, windows, downsampled],
            ),
            ("speed_subtract_mean", count_groups(sample_count), vec![downsampled, windows, residual]),
            ("speed_covariance", count_groups(BLOCK_AREA * (BLOCK_AREA + 1) / 2), vec![residual, models]),
            ("speed_eigenvalues", picture_count, vec![models]),
            ("speed_decompose_qr", picture_count, vec![models]),
            ("speed_block_entropies", count_groups(block_count), vec![residual, models, block_statistics]),
            ("speed_score", planes.len(), vec![models, block_statistics]),
        ];
        for (kernel, group_count, buffers) in launches {
            commands.record_launch(("speed", kernel), group_count, &buffers, params);
        }
    }
}
