//! Records the launches of kernels/adm.c.

use std::ops::Range;

use super::decoupling::COS_1_DEGREE_SQUARED;
use super::dwt::{DWT_SHIFTS, DWT_TAPS};
use super::geometry::{Axis, CubeSumFormat, Scale};
use super::masking::{MASKING_WEIGHT_Q17, MASKING_WEIGHTS_Q32};
use super::{AdmConfig, RESTORED, SUBBAND_COUNT};
use crate::Format;
use crate::gpu::{Buffer, CommandList, kernel_struct};

const DWT_TILE_SIZE: [usize; 2] = [32, 16];
const MASKING_TILE_SIZE: [usize; 2] = [30, 14];

kernel_struct! {
    /// A subband axis of `len` coefficients, and a range within it.
    struct AxisRange {
        len: u32,
        start: u32,
        end: u32,
    }
}

kernel_struct! {
    struct DwtParams {
        input_width: u32,
        input_height: u32,
        depth: u32,
        input_offset: u32,
        output_offset: u32,
        columns: AxisRange,
        rows: AxisRange,
        shifts: [u32; 2],
        taps: [[i32; 4]; 2],
    }
}

kernel_struct! {
    struct CubeParams {
        square_offset: u32,
        square_shift: u32,
        cube_shift: u32,
    }
}

kernel_struct! {
    struct MaskingParams {
        gain_limit: f64,
        integer_gain_limit: u32,
        cos_1_degree_squared: f32,
        first_group: u32,
        end_group: u32,
        is_scale_0: u32,
        subband_offset: u32,
        columns: AxisRange,
        rows: AxisRange,
        reference_totals_offset: u32,
        component_totals_offset: u32,
        accumulates_reference: u32,
        component_count: u32,
        csf_weights: [u32; SUBBAND_COUNT],
        masking_weights: [u32; 2],
        reference_format: CubeParams,
        /// One [`CubeParams`] per subband. bytemuck accepts only arrays of `Pod` types.
        masked_formats: [[u32; 3]; SUBBAND_COUNT],
        padding: u32,
    }
}

kernel_struct! {
    /// The row totals of one accumulator, and their rounding shift.
    struct RowTotalRange {
        start: u32,
        row_count: u32,
        shift: u32,
    }
}

kernel_struct! {
    struct ReductionParams {
        first_accumulator: u32,
    }
}

fn to_cube_params(format: CubeSumFormat) -> CubeParams {
    let CubeSumFormat { square_offset, square_shift, cube_shift, .. } = format;
    CubeParams { square_offset: square_offset as u32, square_shift, cube_shift }
}

/// Returns `range` of both axes, and the number of tiles that cover that region.
fn get_tiled_region(
    axes: [&Axis; 2],
    range: fn(&Axis) -> &Range<usize>,
    tile_size: [usize; 2],
) -> ([AxisRange; 2], usize) {
    let ranges = axes.map(|axis| AxisRange {
        len: axis.len as u32,
        start: range(axis).start as u32,
        end: range(axis).end as u32,
    });
    (ranges, range(axes[0]).len().div_ceil(tile_size[0]) * range(axes[1]).len().div_ceil(tile_size[1]))
}

pub fn record_launches(commands: &mut CommandList, format: Format, config: &AdmConfig) {
    let (mut row_total_ranges, mut row_total_count) = (Vec::new(), 0);
    for (scale, accumulator) in config
        .scales
        .iter()
        .flat_map(|scale| (0..config.accumulators_per_scale()).map(move |accumulator| (scale, accumulator)))
    {
        let sum_format = if accumulator < SUBBAND_COUNT {
            scale.reference_format
        } else {
            scale.masked_formats[accumulator % SUBBAND_COUNT]
        };
        let row_count = scale.rows.scored.len();
        row_total_ranges.push(RowTotalRange {
            start: row_total_count as u32,
            row_count: row_count as u32,
            shift: sum_format.row_shift,
        });
        row_total_count += row_count;
    }
    let row_totals = commands.upload_table(&vec![0u64; row_total_count]);

    let count_coefficients = |scale: &Scale| (1 + SUBBAND_COUNT) * scale.columns.len * scale.rows.len;
    let subbands = [(); 2]
        .map(|()| commands.allocate_scratch::<i32>(config.scales.iter().map(count_coefficients).sum()));
    let (mut input_size, mut input_offset, mut output_offset) = ([format.width, format.height], 0, 0);
    let (mut masking_params, mut masking_group_count) = (Vec::new(), 0);
    for (scale_index, scale) in config.scales.iter().enumerate() {
        let axes = [&scale.columns, &scale.rows];
        let ([columns, rows], group_count) = get_tiled_region(axes, |axis| &axis.computed, DWT_TILE_SIZE);
        let params = DwtParams {
            input_width: input_size[0] as u32,
            input_height: input_size[1] as u32,
            depth: format.depth,
            input_offset,
            output_offset,
            columns,
            rows,
            shifts: DWT_SHIFTS[scale_index],
            taps: DWT_TAPS.map(|taps| taps.map(i32::from)),
        };
        let kernel = if scale_index == 0 { "adm_dwt_scale_0" } else { "adm_dwt" };
        commands.record_launch(
            ("adm", kernel),
            group_count,
            &[Buffer::Reference, Buffer::Distorted, subbands[0], subbands[1]],
            params,
        );
        (input_size, input_offset, output_offset) =
            (axes.map(|axis| axis.len), output_offset, output_offset + count_coefficients(scale) as u32);

        let ([columns, rows], group_count) = get_tiled_region(axes, |axis| &axis.scored, MASKING_TILE_SIZE);
        let get_totals_offset = |accumulator: usize| {
            row_total_ranges[scale_index * config.accumulators_per_scale() + accumulator].start
        };
        let variants =
            config.variants.iter().enumerate().filter(|(_, variant)| scale_index >= variant.first_scale);
        for (position, (variant_index, variant)) in variants.enumerate() {
            masking_params.push(MaskingParams {
                gain_limit: variant.gain_limit,
                integer_gain_limit: if variant.gain_limit.fract() == 0.0 {
                    variant.gain_limit as u32
                } else {
                    0
                },
                cos_1_degree_squared: COS_1_DEGREE_SQUARED,
                first_group: masking_group_count as u32,
                end_group: (masking_group_count + group_count) as u32,
                is_scale_0: (scale_index == 0).into(),
                subband_offset: input_offset,
                columns,
                rows,
                reference_totals_offset: get_totals_offset(0),
                component_totals_offset: get_totals_offset(AdmConfig::get_component_offset(
                    variant_index,
                    RESTORED,
                )),
                accumulates_reference: (position == 0).into(),
                component_count: variant.component_count as u32,
                csf_weights: variant.csf_weights[scale_index],
                masking_weights: if scale_index == 0 {
                    [MASKING_WEIGHT_Q17 as u32, 0]
                } else {
                    MASKING_WEIGHTS_Q32
                },
                reference_format: to_cube_params(scale.reference_format),
                masked_formats: scale.masked_formats.map(to_cube_params).map(bytemuck::cast),
                padding: 0,
            });
            masking_group_count += group_count;
        }
    }
    let masking_params = commands.upload_table(&masking_params);
    let params = ReductionParams { first_accumulator: commands.accumulator_index(0) };
    let buffers = [subbands[0], subbands[1], row_totals, masking_params];
    commands.record_launch(("adm", "adm_mask"), masking_group_count, &buffers, params);
    let range_table = commands.upload_table(&row_total_ranges);
    commands.record_launch(
        ("adm", "adm_reduce_rows"),
        row_total_ranges.len(),
        &[row_totals, range_table],
        params,
    );
}
