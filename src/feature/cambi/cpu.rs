//! The CPU kernel: a row pipeline through preprocessing, the spatial mask and the five scales.

use super::c_values::{CValueTables, CValues};
use super::{ACCUMULATORS_PER_VARIANT, CambiConfig, MASK_BIT, SCALE_COUNT, Variant, get_map_length};
use crate::feature::{CpuKernel, PassInput};
use crate::picture::{Plane, Samples};
use crate::simd::*;

/// Radius of the spatial mask's 7x7 neighborhood.
const MASK_RADIUS: usize = 3;

/// Converts a frame to 10 bits, resizes it, applies the anti-dithering filter and computes the spatial mask.
struct SpatialMask {
    /// The frame's column and row for each resized one.
    source_indices: [Vec<u32>; 2],
    /// Row rings: after resizing, after anti-dithering, and 1 where a pixel equals its right and lower neighbors.
    resized: [AlignedRow<u16>; 2],
    levels: [AlignedRow<u16>; 8],
    zero_derivative: [AlignedRow<u8>; 7],
    /// Column sums of the seven `zero_derivative` rows, after `MASK_RADIUS` zeros of padding.
    column_sums: AlignedRow<u8>,
    masked_row: AlignedRow<u16>,
}

struct ScaleState<S: Simd> {
    size: [usize; 2],
    /// Row rings: the input, and its levels after the horizontal mode filter, without mask bits.
    rows: [AlignedRow<u16>; 2],
    horizontal_modes: [AlignedRow<u16>; 3],
    filtered: AlignedRow<u16>,
    c_values: CValues<S>,
}

struct Pipeline<S: Simd> {
    variant: Variant,
    tables: CValueTables,
    spatial_mask: SpatialMask,
    scales: Vec<ScaleState<S>>,
}

pub struct Kernel<S: Simd> {
    s: S,
    pipelines: Vec<Pipeline<S>>,
    map_length: usize,
    /// One for each distorted frame of the last run.
    distortion_maps: Vec<Vec<f32>>,
}

fn allocate_rows<T: Copy + Default, const N: usize>(len: usize) -> [AlignedRow<T>; N] {
    std::array::from_fn(|_| AlignedRow::new(len))
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, variants: &[Variant], frame_size: [usize; 2]) -> Self {
        let create_pipeline = |variant: &Variant| {
            let (config, width) = (&variant.config, variant.config.size[0]);
            let tables = CValueTables::new::<S>(config);
            let create_scale = |size @ [width, _]: [usize; 2]| ScaleState {
                size,
                rows: allocate_rows(width),
                horizontal_modes: allocate_rows(width),
                filtered: AlignedRow::new(width),
                c_values: CValues::new(s, &tables, width),
            };
            Pipeline {
                variant: variant.clone(),
                spatial_mask: SpatialMask {
                    source_indices: [0, 1].map(|axis| config.compute_source_indices(axis, frame_size[axis])),
                    resized: allocate_rows(width),
                    levels: allocate_rows(width),
                    zero_derivative: allocate_rows(width),
                    column_sums: AlignedRow::new(width),
                    masked_row: AlignedRow::new(width),
                },
                scales: (0..SCALE_COUNT).map(|scale| create_scale(config.scale_size(scale))).collect(),
                tables,
            }
        };
        Self {
            s,
            pipelines: variants.iter().map(create_pipeline).collect(),
            map_length: get_map_length(variants),
            distortion_maps: Vec::new(),
        }
    }
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, input: &PassInput, accumulators: &mut [u64]) {
        let variant_count = self.pipelines.len();
        let sums = accumulators.as_chunks_mut::<ACCUMULATORS_PER_VARIANT>().0;
        self.distortion_maps = vec![vec![0.0; self.map_length]; input.distorted.len()];
        for (distorted_index, (distorted, map)) in
            input.distorted.iter().zip(&mut self.distortion_maps).enumerate()
        {
            let mut map = &mut map[..];
            for (variant_index, pipeline) in self.pipelines.iter_mut().enumerate() {
                let heatmap = map
                    .split_off_mut(..pipeline.variant.heatmap_length())
                    .expect("the map holds all heatmaps");
                let index = distorted_index * variant_count + variant_index;
                match (pipeline.variant.is_reference, distorted_index) {
                    (false, _) => pipeline.run(self.s, &distorted.plane(0), &mut sums[index], heatmap),
                    (true, 0) => pipeline.run(self.s, &input.reference.plane(0), &mut sums[index], heatmap),
                    (true, _) => sums[index] = sums[variant_index],
                }
            }
        }
    }

    fn take_distortion_map(&mut self, distorted_index: usize) -> Vec<f32> {
        std::mem::take(&mut self.distortion_maps[distorted_index])
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

impl<S: Simd> Pipeline<S> {
    fn run(&mut self, s: S, plane: &Plane, sums: &mut [u64], heatmaps: &mut [f32]) {
        let Self { variant: Variant { config, .. }, tables, spatial_mask, scales } = self;
        let heatmaps = bytemuck::cast_slice_mut(heatmaps);
        for y in 0..config.size[1] + MASK_RADIUS + 2 {
            spatial_mask.advance_row(s, config, plane, y);
            if let Some(y) = y.checked_sub(MASK_RADIUS + 2).filter(|y| !config.is_decimated || y % 2 == 0) {
                spatial_mask.compute_masked_row(s, config, y);
                push_scale_row(
                    s,
                    tables,
                    scales,
                    y >> u32::from(config.is_decimated),
                    &spatial_mask.masked_row,
                    config.is_decimated,
                    heatmaps,
                );
            }
        }
        for (scale_index, (scale, sums)) in scales.iter_mut().zip(sums.as_chunks_mut().0).enumerate() {
            *sums = scale.c_values.pool_topk(s, config.topk_count(scale_index));
        }
    }
}

impl SpatialMask {
    /// Resizes row `y`, anti-dithers row `y - 1`, and computes the derivative of row `y - 2`.
    #[simd]
    fn advance_row<S: Simd>(&mut self, s: S, config: &CambiConfig, plane: &Plane, y: usize) {
        let [width, height] = config.size;
        if y < height {
            let (row_offset, out) =
                (self.source_indices[1][y] as usize * plane.width, &mut self.resized[y % 2]);
            match plane.samples {
                Samples::U8(samples) => {
                    resize_row(&samples[row_offset..][..plane.width], &self.source_indices[0], out, 8)
                }
                Samples::U16(samples) => resize_row(
                    &samples[row_offset..][..plane.width],
                    &self.source_indices[0],
                    out,
                    plane.depth,
                ),
            }
            // Replicating the last column and row avoids special cases at the borders.
            out[width] = out[width - 1];
        }
        if let Some(y) = y.checked_sub(1).filter(|&y| y < height) {
            let (top, bottom) =
                (&self.resized[y % 2][..=width], &self.resized[(y + 1).min(height - 1) % 2][..=width]);
            let out = &mut self.levels[y % 8][..=width];
            if config.uses_anti_dithering {
                (0..width).for_each(|x| out[x] = (top[x] + top[x + 1] + bottom[x] + bottom[x + 1]) >> 2);
                out[width] = out[width - 1];
            } else {
                out.copy_from_slice(top);
            }
        }
        let Some(y) = y.checked_sub(2) else {
            self.column_sums.fill(0);
            return self.zero_derivative.iter_mut().for_each(|row| row.fill(0));
        };
        let (top, bottom) =
            (&self.levels[y % 8][..=width], &self.levels[(y + 1).min(height - 1) % 8][..width]);
        let (zero_derivative, sums) =
            (&mut self.zero_derivative[y % 7][..width], &mut self.column_sums[MASK_RADIUS..][..width]);
        for x in 0..width {
            let is_zero = u8::from((top[x] == top[x + 1]) & (top[x] == bottom[x]) & (y < height));
            sums[x] = sums[x] + is_zero - std::mem::replace(&mut zero_derivative[x], is_zero);
        }
    }

    /// Fills `masked_row` with row `y`, the center of the seven `zero_derivative` rows.
    #[simd]
    fn compute_masked_row<S: Simd>(&mut self, s: S, config: &CambiConfig, y: usize) {
        let (width, mask_threshold) = (config.size[0], config.mask_threshold() as u8);
        let (sums, levels, out) = (
            &self.column_sums[..width + 2 * MASK_RADIUS],
            &self.levels[y % 8][..width],
            &mut self.masked_row[..width],
        );
        for x in 0..width {
            let zero_derivative_count =
                sums[x] + sums[x + 1] + sums[x + 2] + sums[x + 3] + sums[x + 4] + sums[x + 5] + sums[x + 6];
            out[x] = levels[x] | if zero_derivative_count > mask_threshold { MASK_BIT } else { 0 };
        }
    }
}

/// Converts a frame row to 10 bits and samples it at `source_indices`.
#[inline(always)]
fn resize_row<T: Sample>(row: &[T], source_indices: &[u32], out: &mut [u16], depth: u32) {
    let (left_shift, right_shift) = (10u32.saturating_sub(depth) & 15, depth.saturating_sub(10) & 15);
    let to_10_bits = |sample: T| {
        (sample.into() << left_shift >> right_shift)
            + (sample.into() << 1 >> right_shift & u16::from(right_shift > 0))
    };
    if row.len() == source_indices.len() {
        out.iter_mut().zip(row).for_each(|(out, &sample)| *out = to_10_bits(sample));
    } else {
        out.iter_mut().zip(source_indices).for_each(|(out, &x)| *out = to_10_bits(row[x as usize]));
    }
}

/// The value that occurs at least twice, or else the minimum.
#[inline(always)]
fn compute_mode(a: u16, b: u16, c: u16) -> u16 {
    let fallback = if b == c { b } else { a.min(b).min(c) };
    if (a == b) | (a == c) { a } else { fallback }
}

/// Pushes row `y` into the first of `scales`, and its output into the coarser ones. With `should_decimate`, only
/// every second pixel of `row` is used.
fn push_scale_row<S: Simd>(
    s: S,
    tables: &CValueTables,
    scales: &mut [ScaleState<S>],
    y: usize,
    row: &[u16],
    should_decimate: bool,
    heatmaps: &mut [u32],
) {
    let Some((scale, coarser_scales)) = scales.split_first_mut() else { return };
    let [width, height] = scale.size;
    let (heatmap, heatmaps) = heatmaps.split_at_mut(heatmaps.len().min(width * height));
    scale.filter_horizontal(s, y, row, should_decimate);
    for output_y in y.saturating_sub(1)..if y + 1 == height { height } else { y } {
        scale.filter_vertical(s, output_y);
        scale.c_values.push_row(s, tables, output_y, Some(&scale.filtered[..width]), heatmap);
        if output_y % 2 == 0 {
            push_scale_row(s, tables, coarser_scales, output_y / 2, &scale.filtered, true, heatmaps);
        }
    }
    if y + 1 == height {
        (height..=height + tables.window_size())
            .for_each(|y| scale.c_values.push_row(s, tables, y, None, heatmap));
    }
}

impl<S: Simd> ScaleState<S> {
    #[simd]
    fn filter_horizontal(&mut self, s: S, y: usize, input: &[u16], should_decimate: bool) {
        let width = self.size[0];
        let (row, horizontal_modes) =
            (&mut self.rows[y % 2][..width], &mut self.horizontal_modes[y % 3][..width]);
        if should_decimate {
            row.iter_mut()
                .zip(bytemuck::cast_slice(&input[..2 * width]))
                .for_each(|(out, &pair): (_, &u32)| *out = pair as u16);
        } else {
            row.copy_from_slice(&input[..width]);
        }
        for (out, [left, center, right]) in
            horizontal_modes[1.min(width)..].iter_mut().zip(row.array_windows())
        {
            *out = compute_mode(left & !MASK_BIT, center & !MASK_BIT, right & !MASK_BIT);
        }
        (horizontal_modes[0], horizontal_modes[width - 1]) = (row[0] & !MASK_BIT, row[width - 1] & !MASK_BIT);
    }

    /// The first and last rows stay unfiltered.
    #[simd]
    fn filter_vertical(&mut self, s: S, y: usize) {
        let [width, height] = self.size;
        let (row, out) = (&self.rows[y % 2][..width], &mut self.filtered[..width]);
        if y == 0 || y + 1 == height {
            return out.copy_from_slice(row);
        }
        let [a, b, c] = [
            &self.horizontal_modes[0][..width],
            &self.horizontal_modes[1][..width],
            &self.horizontal_modes[2][..width],
        ];
        (0..width).for_each(|x| out[x] = compute_mode(a[x], b[x], c[x]) | row[x] & MASK_BIT);
    }
}
