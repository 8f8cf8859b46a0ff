//! The launches of kernels/target.c.

use std::ops::Range;

use super::color_transform::ColorTransform;
use super::filter::Filter;
use super::{PlaneGroup, TargetConversion};
use crate::gpu::{Buffer, CommandList, kernel_struct};

/// The luma columns and rows that one work group writes.
const TILE_SIZE: [usize; 2] = [64, 24];
/// The most columns and rows of the working grid that fit in local memory.
const MAX_WORKING_SIZE: [usize; 2] = [72, 32];

kernel_struct! {
    /// Where a filter is in the table: the first input index of every output, then every output's first weight, and
    /// so on.
    #[derive(Default)]
    struct FilterLayout {
        start: u32,
        output_length: u32,
        tap_count: u32,
    }
}

kernel_struct! {
    /// The luma plane, or the two chroma planes. `input_start` and `output_start` are in samples.
    #[derive(Default)]
    struct PlaneLayout {
        input_start: u32,
        input_width: u32,
        input_height: u32,
        output_start: u32,
        tile_width: u32,
        tile_height: u32,
        /// The `max_sample` of each resampler, or 0.
        max_input_sample: f32,
        max_output_sample: f32,
        to_working_columns: FilterLayout,
        to_working_rows: FilterLayout,
        to_output_columns: FilterLayout,
        to_output_rows: FilterLayout,
    }
}

kernel_struct! {
    /// The table starts with the first index and the length on the working grid of each column of tiles, and then of
    /// each row of tiles.
    struct TargetParams {
        transform: ColorTransform,
        luma: PlaneLayout,
        chroma: PlaneLayout,
        tiles_per_row: u32,
        input_depth: u32,
        output_depth: u32,
        first_input_plane: u32,
        end_input_plane: u32,
        first_output_plane: u32,
        end_output_plane: u32,
    }
}

fn append_filter(table: &mut Vec<u32>, filter: &Filter) -> FilterLayout {
    let start = table.len() as u32;
    table.extend(filter.first_indices.iter().map(|&index| index as u32));
    let weights =
        (0..filter.tap_count).flat_map(|tap| filter.weights[tap..].iter().step_by(filter.tap_count));
    table.extend(weights.map(|weight| weight.to_bits()));
    FilterLayout { start, output_length: filter.output_length() as u32, tap_count: filter.tap_count as u32 }
}

pub fn record_group(
    commands: &mut CommandList,
    conversion: &TargetConversion,
    group: &PlaneGroup,
    [input_planes, output_planes]: [Range<usize>; 2],
    [input, output]: [Buffer; 2],
) {
    let (input_format, output_format) = (conversion.input_format, conversion.output_format);
    let spans = [0, 1].map(|axis| group.list_spans(output_format, &output_planes, axis, TILE_SIZE[axis]));
    let mut table = Vec::new();
    for (spans, max_length) in spans.iter().zip(MAX_WORKING_SIZE) {
        assert!(
            spans.iter().all(|span| span.working.len() <= max_length),
            "the working grid is never denser than the output"
        );
        table.extend(spans.iter().flat_map(|span| [span.working.start as u32, span.working.len() as u32]));
    }
    let [luma, chroma] = [0, 1].map(|plane| {
        let Some(filters) = &group.filters[plane] else { return PlaneLayout::default() };
        let (input_width, input_height) = input_format.plane_size(plane);
        let factors = if plane == 0 { [1, 1] } else { output_format.chroma.factors() };
        PlaneLayout {
            input_start: (plane * input_format.plane_sample_count(0)) as u32,
            input_width: input_width as u32,
            input_height: input_height as u32,
            output_start: (plane * output_format.plane_sample_count(0)) as u32,
            tile_width: (TILE_SIZE[0] / factors[0]) as u32,
            tile_height: (TILE_SIZE[1] / factors[1]) as u32,
            max_input_sample: filters.to_working_grid.max_sample.unwrap_or(0.0),
            max_output_sample: filters.to_output.max_sample.unwrap_or(0.0),
            to_working_columns: append_filter(&mut table, &filters.to_working_grid.horizontal),
            to_working_rows: append_filter(&mut table, &filters.to_working_grid.vertical),
            to_output_columns: append_filter(&mut table, &filters.to_output.horizontal),
            to_output_rows: append_filter(&mut table, &filters.to_output.vertical),
        }
    });
    let params = TargetParams {
        transform: conversion.transform,
        luma,
        chroma,
        tiles_per_row: spans[0].len() as u32,
        input_depth: input_format.depth,
        output_depth: output_format.depth,
        first_input_plane: input_planes.start as u32,
        end_input_plane: input_planes.end as u32,
        first_output_plane: output_planes.start as u32,
        end_output_plane: output_planes.end as u32,
    };
    let [linearizing, encoding] = conversion.get_tables().map(|table| commands.upload_table(table));
    let buffers = [input, output, commands.upload_table(&table), linearizing, encoding];
    commands.record_launch(
        ("target", "convert_to_target"),
        spans[0].len() * spans[1].len(),
        &buffers,
        params,
    );
}
