//! The vertical and horizontal passes of a separable filter.

use super::RowWindow;
use crate::picture::Edge;
use crate::simd::*;

/// Number of vectors that are filtered together, to hide the latency of dependent additions.
pub const BATCH_SIZE: usize = 4;
/// Padding before a line's first value. No window's radius exceeds it.
pub(super) const MARGIN: usize = 32;

/// The initial value of a sum. Unlike 0.0, adding -0.0 changes no value, so the compiler can remove the first
/// addition.
const ADDITIVE_IDENTITY: f32 = -0.0;

/// The length of a line with both margins and whole batches. It is never a power of two, to avoid cache set
/// conflicts.
pub(super) fn get_padded_length(width: usize) -> usize {
    width.next_multiple_of(64) + 2 * MARGIN + 16
}

/// Mirrors `radius` samples of `line` into each margin.
#[inline(always)]
pub(super) fn mirror_margins(line: &mut [f32], width: usize, radius: usize, edge: Edge) {
    for distance in 1..radius + 1 {
        line[MARGIN - distance] = line[MARGIN + edge.mirror_index(distance as isize, width)];
        line[MARGIN + width - 1 + distance] =
            line[MARGIN + edge.mirror_index((width - 1 + distance) as isize, width)];
    }
}

/// A row with margins, which holds the output of a filter pass.
pub struct PaddedRow(AlignedRow<f32>);

impl PaddedRow {
    pub fn new(width: usize) -> Self {
        Self(AlignedRow::new(get_padded_length(width)))
    }

    #[inline(always)]
    pub fn values(&self) -> &[f32] {
        self.values_with_left_margin(0)
    }

    /// Filters one batch of this line horizontally, starting at column `x`.
    #[inline(always)]
    pub fn filter_horizontal_batch<S: Simd>(&self, s: S, taps: &[f32], x: usize) -> [S::f32s; BATCH_SIZE] {
        filter_horizontal_batch(s, &self.0, taps, x)
    }

    /// The values, starting `column_count` columns before the first.
    #[inline(always)]
    pub fn values_with_left_margin(&self, column_count: usize) -> &[f32] {
        &self.0[MARGIN - column_count..]
    }
}

/// Filters `compute_terms` of the samples of `inputs` vertically, at their center row. A window of even
/// length has its extra tap below.
#[inline(always)]
pub fn filter_vertical<S: Simd, const INPUT_COUNT: usize, const TERM_COUNT: usize>(
    s: S,
    inputs: [&RowWindow; INPUT_COUNT],
    taps: &[f32],
    mut output: [&mut PaddedRow; TERM_COUNT],
    compute_terms: impl Fn([S::f32s; INPUT_COUNT]) -> [S::f32s; TERM_COUNT],
) {
    let (lane_count, width, zero) = (S::f32s::LEN, inputs[0].size[0], S::f32s::splat(s, 0.0));
    let (row_offsets, rows) = (inputs[0].row_offsets(taps.len()), inputs.map(RowWindow::rows));
    for x in (MARGIN..MARGIN + width).step_by(BATCH_SIZE * lane_count) {
        let mut sums = [[S::f32s::splat(s, ADDITIVE_IDENTITY); TERM_COUNT]; BATCH_SIZE];
        for (&tap, &row_offset) in taps.iter().zip(row_offsets) {
            let rows = rows.map(|rows| &rows[row_offset + x..row_offset + x + BATCH_SIZE * lane_count]);
            for (i, sums) in sums.iter_mut().enumerate() {
                let mut samples = [zero; INPUT_COUNT];
                for (sample, row) in samples.iter_mut().zip(rows) {
                    *sample = load(s, row, i * lane_count);
                }
                for (sum, term) in sums.iter_mut().zip(compute_terms(samples)) {
                    *sum += term * tap;
                }
            }
        }
        for (term_index, output) in output.iter_mut().enumerate() {
            let output = &mut output.0[x..x + BATCH_SIZE * lane_count];
            for (i, sums) in sums.iter().enumerate() {
                store(sums[term_index], output, i * lane_count);
            }
        }
    }
    for output in output {
        mirror_margins(&mut output.0, width, taps.len() / 2, inputs[0].edge);
    }
}

/// Filters one batch of `line`, which includes its margins, horizontally, starting at column `x`.
#[inline(always)]
pub fn filter_horizontal_batch<S: Simd>(s: S, line: &[f32], taps: &[f32], x: usize) -> [S::f32s; BATCH_SIZE] {
    let lane_count = S::f32s::LEN;
    let mut sums = [S::f32s::splat(s, ADDITIVE_IDENTITY); BATCH_SIZE];
    for (&tap, window) in
        taps.iter().zip(line[MARGIN + x - taps.len() / 2..].windows(BATCH_SIZE * lane_count))
    {
        for (i, sum) in sums.iter_mut().enumerate() {
            *sum += load::<S, S::f32s>(s, window, i * lane_count) * tap;
        }
    }
    sums
}

/// Filters the first `width` columns of a vertical pass's output horizontally.
#[inline(always)]
pub fn filter_horizontal<S: Simd>(
    s: S,
    line: &PaddedRow,
    taps: &[f32],
    width: usize,
    output: &mut PaddedRow,
) {
    let lane_count = S::f32s::LEN;
    for x in (0..width).step_by(BATCH_SIZE * lane_count) {
        let output = &mut output.0[MARGIN + x..][..BATCH_SIZE * lane_count];
        for (i, sum) in filter_horizontal_batch(s, &line.0, taps, x).into_iter().enumerate() {
            store(sum, output, i * lane_count);
        }
    }
}
