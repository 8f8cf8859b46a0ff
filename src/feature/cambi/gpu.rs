//! Records the launches of kernels/cambi.c.

use super::{ACCUMULATORS_PER_VARIANT, SCALE_COUNT, Variant, get_map_length};
use crate::Format;
use crate::gpu::{Buffer, CommandList, kernel_struct};

const MASK_TILE: [usize; 2] = [56, 32];
const FILTER_TILE: [usize; 2] = [128, 32];
const TILE_COLUMNS: usize = 128;
/// C-values per work-group in top-k selection.
const ITEMS_PER_GROUP: usize = 8192;
/// The radix selection uses three 10-bit digits.
const DIGIT_COUNT: usize = 3;

kernel_struct! {
    struct CambiParams {
        frame_width: u32,
        depth: u32,
        width: u32,
        height: u32,
        uses_anti_dithering: u32,
        is_decimated: u32,
        mask_threshold: u32,
        radius: u32,
        step_count: u32,
        min_level: u32,
        max_level: u32,
        rows_per_thread: u32,
        accumulator_index: u32,
        /// The scale index or the digit index, depending on the kernel.
        launch_argument: u32,
    }
}

kernel_struct! {
    struct ScaleLayout {
        width: u32,
        height: u32,
        offset: u32,
        topk_count: u32,
        /// The scale's first work-group in `cambi_c_values` and in `cambi_select_topk`.
        first_groups: [u32; 2],
    }
}

kernel_struct! {
    struct HeatmapParams {
        offset: u32,
        length: u32,
    }
}

fn count_tiles(size: [usize; 2], tile: [usize; 2]) -> usize {
    size[0].div_ceil(tile[0]) * size[1].div_ceil(tile[1])
}

pub fn record_launches(commands: &mut CommandList, format: Format, variants: &[Variant]) {
    let map_length = get_map_length(variants);
    let distortion_map = (map_length > 0).then(|| commands.allocate_distortion_map(map_length));
    for (index, variant @ Variant { config, .. }) in variants.iter().enumerate() {
        // A thread must fill its window before its first row. That cost is amortized over about as many rows.
        let rows_per_thread = config.window_size.clamp(16, 48);
        let params = CambiParams {
            frame_width: format.width as u32,
            depth: format.depth,
            width: config.size[0] as u32,
            height: config.size[1] as u32,
            uses_anti_dithering: config.uses_anti_dithering.into(),
            is_decimated: config.is_decimated.into(),
            mask_threshold: config.mask_threshold(),
            radius: config.window_size as u32 / 2,
            step_count: config.steps.len() as u32,
            min_level: *config.visible_levels().start(),
            max_level: *config.visible_levels().end(),
            rows_per_thread: rows_per_thread as u32,
            accumulator_index: commands.accumulator_index(ACCUMULATORS_PER_VARIANT * index),
            launch_argument: 0,
        };

        let (mut group_counts, total_pixel_count) = ([0; 2], config.scale_offset(SCALE_COUNT));
        let scales: [ScaleLayout; SCALE_COUNT] = std::array::from_fn(|scale| {
            let (size, first_groups) =
                (config.scale_size(scale), group_counts.map(|group: usize| group as u32));
            group_counts = [
                group_counts[0] + count_tiles(size, [TILE_COLUMNS, rows_per_thread]),
                group_counts[1] + config.pixel_count(scale).div_ceil(ITEMS_PER_GROUP),
            ];
            let [offset, topk_count] =
                [config.scale_offset(scale), config.topk_count(scale)].map(|count| count as u32);
            ScaleLayout { width: size[0] as u32, height: size[1] as u32, offset, topk_count, first_groups }
        });
        let source_indices = commands.upload_table(
            &[
                config.compute_source_indices(0, format.width),
                config.compute_source_indices(1, format.height),
            ]
            .concat(),
        );
        let (scales, steps, reciprocals) = (
            commands.upload_table(&scales),
            commands.upload_table(&config.steps),
            commands.upload_table(&config.compute_reciprocals()),
        );
        let [masked, filtered, runs] = [config.pixel_count(0), total_pixel_count, total_pixel_count]
            .map(|len| commands.allocate_scratch::<u16>(len));
        let (c_values, histograms) = (
            commands.allocate_scratch::<f32>(total_pixel_count),
            commands.allocate_scratch::<u32>((SCALE_COUNT * DIGIT_COUNT) << 10),
        );

        let frame = if variant.is_reference { Buffer::Reference } else { Buffer::Distorted };
        let mut record_launch = |kernel, group_count, buffers: &[Buffer], launch_argument: usize| {
            commands.record_launch(
                ("cambi", kernel),
                group_count,
                buffers,
                CambiParams { launch_argument: launch_argument as u32, ..params },
            );
        };
        record_launch(
            "cambi_spatial_mask",
            count_tiles(config.size, MASK_TILE),
            &[frame, source_indices, masked],
            0,
        );
        for scale in 0..SCALE_COUNT {
            record_launch(
                "cambi_mode_filter",
                count_tiles(config.scale_size(scale), FILTER_TILE),
                &[scales, masked, filtered, runs, histograms],
                scale,
            );
        }
        record_launch("cambi_c_values", group_counts[0], &[scales, runs, steps, reciprocals, c_values], 0);
        for digit in 0..=DIGIT_COUNT {
            record_launch("cambi_select_topk", group_counts[1], &[scales, c_values, histograms], digit);
        }
        if let Some(distortion_map) = distortion_map.filter(|_| variant.has_heatmap) {
            let [offset, length] =
                [get_map_length(&variants[..index]), total_pixel_count].map(|count| count as u32);
            commands.record_launch(
                ("cambi", "cambi_export_heatmap"),
                total_pixel_count.div_ceil(ITEMS_PER_GROUP),
                &[c_values, distortion_map],
                HeatmapParams { offset, length },
            );
        }
    }
}
