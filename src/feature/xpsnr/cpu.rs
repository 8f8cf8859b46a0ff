//! The CPU kernel. Each term is added to the sum of its column, and those are reduced once per row of blocks.

use std::ops::Range;

use super::grid::{BlockGrid, FIRST_ERROR_INDEX, SPATIAL_INDEX, TEMPORAL_INDEX};
use crate::feature::{CpuKernel, PassInput};
use crate::picture::{Plane, Samples};
use crate::simd::*;

pub struct Kernel<S: Simd> {
    s: S,
    grid: BlockGrid,
    temporal_order: usize,
    column_sums: Vec<u32>,
    /// The results of the vertical filters.
    filtered_rows: [Vec<i32>; 3],
    /// Stands in for the rows of frames before the first.
    zero_row: Vec<u16>,
}

impl<S: Simd> CpuKernel for Kernel<S> {
    fn run(&mut self, input: &PassInput, accumulators: &mut [u64]) {
        match input.reference.plane(0).samples {
            Samples::U8(_) => process_frames::<S, u8>(self.s, self, input, accumulators),
            Samples::U16(_) => process_frames::<S, u16>(self.s, self, input, accumulators),
        }
    }

    fn instruction_set(&self) -> &'static str {
        get_instruction_set_name(self.s)
    }
}

#[simd]
fn process_frames<S: Simd, T: Sample>(
    s: S,
    kernel: &mut Kernel<S>,
    input: &PassInput,
    accumulators: &mut [u64],
) {
    let (grid, _) = (kernel.grid, s);
    let (row_length, frame_length) =
        (grid.column_count * grid.sum_count(), grid.block_count() * grid.sum_count());
    let mut activities = vec![0; row_length];
    for block_row in 0..grid.block_count() / grid.column_count {
        activities.fill(0);
        kernel.sum_spatial_activity::<T>(&input.reference.plane(0), block_row, &mut activities);
        kernel.sum_temporal_activity::<T>(input, block_row, &mut activities);
        for (distorted, sums) in input.distorted.iter().zip(accumulators.chunks_exact_mut(frame_length)) {
            let sums = &mut sums[block_row * row_length..][..row_length];
            sums.copy_from_slice(&activities);
            for plane in 0..grid.format.planes() {
                let planes = [input.reference.plane(plane), distorted.plane(plane)];
                kernel.sum_squared_errors::<T>(&planes, plane, block_row, sums);
            }
        }
    }
}

impl<S: Simd> Kernel<S> {
    pub fn new(s: S, grid: BlockGrid, temporal_order: usize) -> Self {
        let width = grid.format.width;
        let filtered_rows = [(); 3].map(|()| vec![0; width]);
        Self { s, grid, temporal_order, column_sums: vec![0; width], filtered_rows, zero_row: vec![0; width] }
    }

    /// The first row of each cell in `block_row` that is at least `margin` from the top and the bottom.
    #[inline(always)]
    fn iterate_cell_rows(&self, block_row: usize, margin: usize) -> std::iter::StepBy<Range<usize>> {
        let (top, end) =
            (block_row * self.grid.block_size, self.grid.get_cell_area()[1].saturating_sub(margin));
        (top.max(margin)..end.min(top + self.grid.block_size)).step_by(self.grid.cell_size)
    }

    /// Adds every `step`th column sum to element `sum_index` of its block in `sums`, and clears the column sums.
    #[inline(always)]
    fn reduce_columns(&mut self, block_width: usize, step: usize, sum_index: usize, sums: &mut [u64]) {
        for (columns, sums) in
            self.column_sums.chunks(block_width).zip(sums.chunks_exact_mut(self.grid.sum_count()))
        {
            for (x, &sum) in columns.iter().enumerate() {
                sums[sum_index] += if x & (step - 1) == 0 { u64::from(sum) } else { 0 };
            }
        }
        self.column_sums.fill(0);
    }

    #[inline(always)]
    fn sum_spatial_activity<T: Sample>(&mut self, luma: &Plane, block_row: usize, sums: &mut [u64]) {
        let (cell_size, width) = (self.grid.cell_size, self.grid.get_cell_area()[0]);
        if width < 3 * cell_size {
            return;
        }
        for y in self.iterate_cell_rows(block_row, cell_size) {
            let column_sums = &mut self.column_sums[..width];
            if cell_size == 1 {
                add_highpass_3x3::<T>([y - 1, y, y + 1].map(|y| luma.get_row(y)), column_sums);
            } else {
                let rows = [y - 2, y - 1, y, y + 1, y + 2, y + 3].map(|y| luma.get_row(y));
                add_highpass_6x6::<T>(rows, &mut self.filtered_rows, column_sums);
            }
        }
        self.reduce_columns(self.grid.block_size, cell_size, SPATIAL_INDEX, sums);
    }

    /// The first difference is computed as a second difference with the previous frame in both earlier positions.
    #[inline(always)]
    fn sum_temporal_activity<T: Sample>(&mut self, input: &PassInput, block_row: usize, sums: &mut [u64]) {
        let (cell_size, width) = (self.grid.cell_size, self.grid.get_cell_area()[0]);
        let frames =
            [Some(&input.reference), input.history.first(), input.history.get(self.temporal_order - 1)];
        let planes = frames.map(|frame| frame.map(|frame| frame.plane(0)));
        for y in self.iterate_cell_rows(block_row, 0) {
            let zero_row: &[T] = bytemuck::cast_slice(&self.zero_row);
            let get_rows = |y: usize| {
                planes
                    .each_ref()
                    .map(|plane| &plane.as_ref().map_or(zero_row, |plane| plane.get_row(y))[..width])
            };
            let (top, column_sums) = (get_rows(y), &mut self.column_sums[..width]);
            if cell_size == 1 {
                add_second_differences(top, column_sums);
            } else {
                add_cell_second_differences([top, get_rows(y + 1)], &mut self.filtered_rows[0], column_sums);
            }
        }
        self.reduce_columns(self.grid.block_size, cell_size, TEMPORAL_INDEX, sums);
    }

    #[inline(always)]
    fn sum_squared_errors<T: Sample>(
        &mut self,
        planes: &[Plane; 2],
        plane: usize,
        block_row: usize,
        sums: &mut [u64],
    ) {
        let ([block_width, block_height], [reference, distorted]) = (self.grid.get_block_size(plane), planes);
        let (end, max_row_count) =
            (reference.height.min((block_row + 1) * block_height), 1 << (32 - 2 * reference.depth));
        for top in (block_row * block_height..end).step_by(max_row_count) {
            for y in top..end.min(top + max_row_count) {
                add_squared_errors::<T>(reference.get_row(y), distorted.get_row(y), &mut self.column_sums);
            }
            self.reduce_columns(block_width, 1, FIRST_ERROR_INDEX + plane, sums);
        }
    }
}

/// As in FFmpeg, activity is measured on samples that are read as signed 16-bit numbers.
#[inline(always)]
fn to_signed<T: Sample>(sample: T) -> i32 {
    (sample.into() as i16).into()
}

#[inline(always)]
fn add_squared_errors<T: Sample>(reference: &[T], distorted: &[T], column_sums: &mut [u32]) {
    for ((sum, &reference), &distorted) in column_sums.iter_mut().zip(reference).zip(distorted) {
        let error = u32::from(reference.into().abs_diff(distorted.into()));
        *sum = sum.wrapping_add(error.wrapping_mul(error));
    }
}

/// The filter is 16 times the center, minus the binomial window.
#[inline(always)]
fn add_highpass_3x3<T: Sample>(rows: [&[T]; 3], column_sums: &mut [u32]) {
    let length = column_sums.len() - 2;
    let ([above, center, below], column_sums) = (rows, &mut column_sums[1..][..length]);
    let (above, center, below) = (&above[..length + 2], &center[..length + 2], &below[..length + 2]);
    for x in 0..length {
        let window = apply_binomial(above, x) + 2 * apply_binomial(center, x) + apply_binomial(below, x);
        column_sums[x] += (16 * to_signed(center[x + 1]) - window).unsigned_abs();
    }
}

#[inline(always)]
fn apply_binomial<T: Sample>(row: &[T], left: usize) -> i32 {
    to_signed(row[left]) + 2 * to_signed(row[left + 1]) + to_signed(row[left + 2])
}

/// The filter is symmetric, so its six columns have three sets of taps. It is evaluated at odd columns too.
#[inline(always)]
fn add_highpass_6x6<T: Sample>(rows: [&[T]; 6], filtered_rows: &mut [Vec<i32>; 3], column_sums: &mut [u32]) {
    let (width, [inner, middle, outer]) = (column_sums.len(), filtered_rows);
    filter_columns(rows, &mut inner[..width], &mut middle[..width], &mut outer[..width]);
    let (length, (inner, middle, outer)) = (width - 5, (&inner[..width], &middle[..width], &outer[..width]));
    let column_sums = &mut column_sums[2..][..length];
    let (inner, middle, outer) =
        (&inner[2..][..length + 1], &middle[1..][..length + 3], &outer[..length + 5]);
    for x in 0..length {
        column_sums[x] +=
            (inner[x] + inner[x + 1] - middle[x] - middle[x + 3] - outer[x] - outer[x + 5]).unsigned_abs();
    }
}

#[inline(always)]
fn filter_columns<T: Sample>(rows: [&[T]; 6], inner: &mut [i32], middle: &mut [i32], outer: &mut [i32]) {
    let width = inner.len();
    let (far, near, center) = (
        [&rows[0][..width], &rows[5][..width]],
        [&rows[1][..width], &rows[4][..width]],
        [&rows[2][..width], &rows[3][..width]],
    );
    let (middle, outer) = (&mut middle[..width], &mut outer[..width]);
    for x in 0..width {
        let (far, near, center) = (sum_pair(far, x), sum_pair(near, x), sum_pair(center, x));
        inner[x] = 12 * center - 3 * near - far;
        middle[x] = 3 * center + 2 * near + far;
        outer[x] = center + near;
    }
}

#[inline(always)]
fn sum_pair<T: Sample>(rows: [&[T]; 2], x: usize) -> i32 {
    to_signed(rows[0][x]) + to_signed(rows[1][x])
}

/// `rows` are the same row of three frames.
#[inline(always)]
fn compute_second_difference<T: Sample>(rows: [&[T]; 3], x: usize) -> i32 {
    to_signed(rows[0][x]) - 2 * to_signed(rows[1][x]) + to_signed(rows[2][x])
}

#[inline(always)]
fn truncate_rows<T>([first, second, third]: [&[T]; 3], length: usize) -> [&[T]; 3] {
    [&first[..length], &second[..length], &third[..length]]
}

#[inline(always)]
fn add_second_differences<T: Sample>(rows: [&[T]; 3], column_sums: &mut [u32]) {
    let rows = truncate_rows(rows, column_sums.len());
    for x in 0..column_sums.len() {
        column_sums[x] += compute_second_difference(rows, x).unsigned_abs();
    }
}

#[inline(always)]
fn add_cell_second_differences<T: Sample>(
    rows: [[&[T]; 3]; 2],
    differences: &mut [i32],
    column_sums: &mut [u32],
) {
    let width = column_sums.len();
    let (top, bottom, differences) =
        (truncate_rows(rows[0], width), truncate_rows(rows[1], width), &mut differences[..width]);
    for x in 0..width {
        differences[x] = compute_second_difference(top, x) + compute_second_difference(bottom, x);
    }
    for ((sum, left), right) in column_sums.iter_mut().zip(&*differences).zip(&differences[1..]) {
        *sum += (left + right).unsigned_abs();
    }
}
