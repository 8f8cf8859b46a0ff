//! One video's pyramid, a row at a time: the reduction to the next level, and the contrasts against its expansion.

use super::tables::MaskingModel;
use crate::feature::floats::bands::{Padding, RowRing};
use crate::simd::*;

/// The outer, inner and central taps of the reduction. The expansion's are twice these.
pub const TAPS: [f32; 3] = [0.05, 0.25, 0.4];
/// The index of the first value in a scratch line.
const MARGIN: usize = MAX_LANES / 2;

/// The weights of the last two columns of a level that stand in for the columns after them. As in the reference, they
/// depend on the parity of its `height`.
pub fn get_right_edge_taps(height: usize) -> [f32; 2] {
    if height % 2 == 1 { [TAPS[1], TAPS[0]] } else { [TAPS[0], 0.0] }
}

#[inline(always)]
fn apply_reduction<S: Simd>(values: [S::f32s; 5]) -> S::f32s {
    (values[0] + values[4])
        .mul_add_precise(TAPS[0], (values[1] + values[3]).mul_add_precise(TAPS[1], values[2] * TAPS[2]))
}

/// The value at the position of `center`, and the one between that and `next`.
#[inline(always)]
fn apply_expansion<S: Simd>([previous, center, next]: [S::f32s; 3]) -> [S::f32s; 2] {
    [
        (previous + next).mul_add_precise(2.0 * TAPS[0], center * (2.0 * TAPS[2])),
        (center + next) * (2.0 * TAPS[1]),
    ]
}

#[inline(always)]
fn load_each<S: Simd, const N: usize>(s: S, rows: [&[f32]; N], x: usize) -> [S::f32s; N] {
    let mut values = [S::f32s::splat(s, 0.0); N];
    for index in 0..N {
        values[index] = load(s, rows[index], x);
    }
    values
}

pub struct Pyramid {
    /// The latest rows of the four channels of each level. The last level has all of its rows.
    pub levels: Vec<[RowRing; 4]>,
    /// The results of [`Self::compute_contrasts`].
    pub contrasts: [AlignedRow<f32>; 4],
    pub luminances: AlignedRow<f32>,
    reciprocals: AlignedRow<f32>,
    lines: [AlignedRow<f32>; 2],
}

impl Pyramid {
    pub fn new(sizes: &[[usize; 2]]) -> Self {
        let create_level = |(index, &size): (usize, &[usize; 2])| {
            [if index + 1 == sizes.len() { size[1] } else { 0 }; 4]
                .map(|delay| RowRing::new(size, delay, 0.0))
        };
        let width = sizes[0][0];
        Self {
            levels: sizes.iter().enumerate().map(create_level).collect(),
            contrasts: [width; 4].map(AlignedRow::new),
            luminances: AlignedRow::new(width),
            reciprocals: AlignedRow::new(width),
            lines: [width / 2 + MARGIN; 2].map(AlignedRow::new),
        }
    }

    /// Computes row `y` of the level after `level`.
    #[simd]
    pub fn reduce_row<S: Simd>(&mut self, s: S, level: usize, y: usize) {
        let [inputs, outputs] =
            self.levels.get_disjoint_mut([level, level + 1]).expect("a band has a next level");
        let ([width, height], half_width, lanes) = (inputs[0].size, outputs[0].size[0], S::f32s::LEN);
        let (edge_taps, length) = (get_right_edge_taps(height), half_width.next_multiple_of(lanes));
        let [even, odd] = self.lines.each_mut().map(|line| &mut line[..MARGIN + length + 1]);
        for (input, output) in inputs.iter().zip(outputs) {
            let rows = [-2, -1, 0, 1, 2].map(|dy| {
                &input.row(Padding::Symmetric.map_index(2 * y as isize + dy, height) as usize)[..2 * length]
            });
            for x in (0..length).step_by(lanes) {
                let (first, second) = apply_reduction::<S>(load_each(s, rows, 2 * x))
                    .deinterleave(apply_reduction::<S>(load_each(s, rows, 2 * x + lanes)));
                store(first, even, MARGIN + x);
                store(second, odd, MARGIN + x);
            }
            (even[MARGIN - 1], odd[MARGIN - 1]) = (0.0, 0.0);
            (even[MARGIN + half_width], odd[MARGIN + width / 2]) = (0.0, 0.0);
            let columns = [
                &even[MARGIN - 1..],
                &odd[MARGIN - 1..],
                &even[MARGIN..],
                &odd[MARGIN..],
                &even[MARGIN + 1..],
            ];
            let (columns, row) = (columns.map(|column| &column[..length]), &mut output.row_mut(y)[..length]);
            for x in (0..length).step_by(lanes) {
                store(apply_reduction::<S>(load_each(s, columns, x)), row, x);
            }
            let get_column = |x: usize| columns[2 + x % 2][x / 2];
            row[0] += get_column(0) * TAPS[1] + get_column(1) * TAPS[0];
            row[half_width - 1] +=
                get_column(width - 1) * edge_taps[0] + get_column(width - 2) * edge_taps[1];
        }
    }

    /// Computes the contrasts of row `y` of `level`, and the local luminances to which they are relative.
    #[simd]
    pub fn compute_contrasts<S: Simd>(&mut self, s: S, model: &MaskingModel, level: usize, y: usize) {
        let ([width, height], lanes) = (self.levels[level + 1][0].size, S::f32s::LEN);
        let (length, &MaskingModel { luminance_range, max_contrast, .. }) =
            (width.next_multiple_of(lanes), model);
        let (luminances, reciprocals) =
            (&mut self.luminances[..2 * length], &mut self.reciprocals[..2 * length]);
        let line = &mut self.lines[0][..MARGIN + length + 1];
        for channel in 0..4 {
            let rows = [(y / 2).saturating_sub(1), y / 2, (y / 2 + 1).min(height - 1)]
                .map(|y| &self.levels[level + 1][channel].row(y)[..length]);
            for x in (0..length).step_by(lanes) {
                let [even, odd] = apply_expansion::<S>(load_each(s, rows, x));
                store(if y.is_multiple_of(2) { even } else { odd }, line, MARGIN + x);
            }
            (line[MARGIN - 1], line[MARGIN + width]) = (line[MARGIN], line[MARGIN + width - 1]);
            let columns = [MARGIN - 1, MARGIN, MARGIN + 1].map(|start| &line[start..][..length]);
            let (values, contrasts) = (
                &self.levels[level][channel].row(y)[..2 * length],
                &mut self.contrasts[channel][..2 * length],
            );
            for x in (0..length).step_by(lanes) {
                let [even, odd] = apply_expansion::<S>(load_each(s, columns, x));
                let (first, second) = even.interleave(odd);
                for (x, expanded) in [(2 * x, first), (2 * x + lanes, second)] {
                    if channel == 0 {
                        let luminance = expanded.max(luminance_range[0]);
                        store(luminance.min(luminance_range[1]), luminances, x);
                        store(S::f32s::splat(s, 1.0) / luminance, reciprocals, x);
                    }
                    let contrast =
                        (load::<S, S::f32s>(s, values, x) - expanded) * load::<S, S::f32s>(s, reciprocals, x);
                    store(contrast.min(max_contrast), contrasts, x);
                }
            }
        }
    }
}
