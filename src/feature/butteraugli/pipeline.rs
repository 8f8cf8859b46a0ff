//! One scale as a chain of stages over bands of rows. Each stage lags the one before it by the radius of its filter.
//!
//! Up to the middle band, the planes are X and Y of the reference, X and Y of the distorted picture, and the difference
//! of their B, which enters the distance only linearly.

use std::ops::Range;

use super::formulas::{EROSION_STEP, LINE_RADIUS, LineWindow};
use super::tables::{Coefficients, create_blur};
use crate::feature::floats::bands::{BAND_HEIGHT, BandFilter, RowRing, map_row};
use crate::simd::*;

pub struct Pipeline {
    coefficients: Coefficients,
    filters: [BandFilter; 5],
    /// The input: the three absorbances of the reference, then those of the distorted picture.
    pub absorbances: [RowRing; 6],
    opponent: [RowRing; 5],
    /// What remains after the low band, and after the middle band.
    above_low: [RowRing; 5],
    above_middle: [RowRing; 4],
    activities: [RowRing; 2],
    masks: [RowRing; 2],
    /// X and Y of the middle, high and ultra-high bands.
    line_terms: [RowRing; 6],
    /// Of the low, middle and high bands.
    errors: [RowRing; 3],
    blurred: [RowRing; 6],
    scratch: RowRing,
    /// The output.
    pub distances: RowRing,
}

impl Pipeline {
    pub fn new(coefficients: Coefficients, size: [usize; 2]) -> Self {
        let filters: [_; 5] = std::array::from_fn(|index| BandFilter::new(create_blur(index, size)));
        let radii = filters.each_ref().map(BandFilter::radius);
        let create_ring = |delay: usize| RowRing::new(size, delay, 0.0);
        // The rows by which the last stage lags the stage that applies filter `index`.
        let get_delay = |index: usize| radii[index + 1..].iter().sum::<usize>() + EROSION_STEP;
        Self {
            coefficients,
            filters,
            absorbances: [2 * radii[0]; 6].map(create_ring),
            opponent: [2 * radii[1]; 5].map(create_ring),
            above_low: [2 * radii[2]; 5].map(create_ring),
            above_middle: [2 * radii[3]; 4].map(create_ring),
            activities: [2 * radii[4]; 2].map(create_ring),
            masks: [(); 2].map(|()| RowRing::new(size, 2 * EROSION_STEP, f32::MAX)),
            line_terms: [2, 2, 3, 3, 3, 3].map(|index| create_ring(get_delay(index) + LINE_RADIUS)),
            errors: [1, 2, 3].map(|index| create_ring(get_delay(index))),
            blurred: [0; 6].map(create_ring),
            scratch: create_ring(0),
            distances: RowRing::new(size, size[1], 0.0),
        }
    }

    /// Fills [`Self::distances`]. `load_row` must set the given row of the absorbances.
    pub fn run<S: Simd>(&mut self, s: S, mut load_row: impl FnMut(usize, &mut [RowRing; 6])) {
        let (height, radii) = (self.distances.size[1], self.filters.each_ref().map(BandFilter::radius));
        for top in (0..height + radii.iter().sum::<usize>() + EROSION_STEP).step_by(BAND_HEIGHT) {
            let mut lag = 0;
            let mut get_next_rows = |radius: usize| {
                lag += radius;
                top.saturating_sub(lag).min(height)..(top + BAND_HEIGHT).saturating_sub(lag).min(height)
            };
            get_next_rows(0).for_each(|y| load_row(y, &mut self.absorbances));
            self.adapt_cones(s, get_next_rows(radii[0]));
            self.compare_low_band(s, get_next_rows(radii[1]));
            self.compare_middle_band(s, get_next_rows(radii[2]));
            self.compare_high_bands(s, get_next_rows(radii[3]));
            blur_planes(
                s,
                &self.filters[4],
                &self.activities,
                &get_next_rows(radii[4]),
                &mut self.scratch,
                &mut self.masks,
            );
            get_next_rows(EROSION_STEP).for_each(|y| self.compute_distances(s, y));
        }
    }

    #[simd]
    fn adapt_cones<S: Simd>(&mut self, s: S, rows: Range<usize>) {
        blur_planes(s, &self.filters[0], &self.absorbances, &rows, &mut self.scratch, &mut self.blurred);
        let coefficients = &self.coefficients;
        for y in rows {
            let [reference_x, reference_y, distorted_x, distorted_y, b_difference] = &mut self.opponent;
            let get_inputs = |first: usize, second: usize| {
                [
                    &self.absorbances[first],
                    &self.blurred[first],
                    &self.absorbances[second],
                    &self.blurred[second],
                ]
                .map(|ring| ring.row(y))
            };
            for (first, outputs) in [(0, [reference_x, reference_y]), (3, [distorted_x, distorted_y])] {
                map_row(
                    s,
                    y,
                    get_inputs(first, first + 1),
                    outputs,
                    #[inline(always)]
                    |[long, blurred_long, medium, blurred_medium]| {
                        let (long, medium) = (
                            coefficients.adapt_cone::<S>(0, long, blurred_long),
                            coefficients.adapt_cone::<S>(1, medium, blurred_medium),
                        );
                        [long - medium, long + medium]
                    },
                );
            }
            map_row(
                s,
                y,
                get_inputs(2, 5),
                [b_difference],
                #[inline(always)]
                |values| {
                    [coefficients.adapt_cone::<S>(2, values[0], values[1])
                        - coefficients.adapt_cone::<S>(2, values[2], values[3])]
                },
            );
        }
    }

    #[simd]
    fn compare_low_band<S: Simd>(&mut self, s: S, rows: Range<usize>) {
        blur_planes(s, &self.filters[1], &self.opponent, &rows, &mut self.scratch, &mut self.blurred);
        let coefficients = &self.coefficients;
        for y in rows {
            let low: [_; 5] = std::array::from_fn(|index| self.blurred[index].row(y));
            map_row(
                s,
                y,
                low,
                [&mut self.errors[0]],
                #[inline(always)]
                |low| [coefficients.compute_low_error::<S>(low)],
            );
            for ((input, low), output) in self.opponent.iter().zip(low).zip(&mut self.above_low) {
                map_row(
                    s,
                    y,
                    [input.row(y), low],
                    [output],
                    #[inline(always)]
                    |[input, low]| [input - low],
                );
            }
        }
    }

    #[simd]
    fn compare_middle_band<S: Simd>(&mut self, s: S, rows: Range<usize>) {
        blur_planes(s, &self.filters[2], &self.above_low, &rows, &mut self.scratch, &mut self.blurred);
        let coefficients = &self.coefficients;
        for y in rows {
            let middle: [_; 5] = std::array::from_fn(|index| self.blurred[index].row(y));
            let [x_terms, y_terms, ..] = &mut self.line_terms;
            map_row(
                s,
                y,
                middle,
                [&mut self.errors[1], x_terms, y_terms],
                #[inline(always)]
                |middle| coefficients.compare_middle_band::<S>(middle),
            );
            for (first, outputs) in [0, 2].into_iter().zip(self.above_middle.as_chunks_mut::<2>().0) {
                let inputs = [
                    self.above_low[first].row(y),
                    self.above_low[first + 1].row(y),
                    middle[first],
                    middle[first + 1],
                ];
                map_row(
                    s,
                    y,
                    inputs,
                    outputs.each_mut(),
                    #[inline(always)]
                    |values| {
                        let (high_x, high_y) = (values[0] - values[2], values[1] - values[3]);
                        [coefficients.suppress_x(s, high_x, high_y), high_y]
                    },
                );
            }
        }
    }

    #[simd]
    fn compare_high_bands<S: Simd>(&mut self, s: S, rows: Range<usize>) {
        blur_planes(s, &self.filters[3], &self.above_middle, &rows, &mut self.scratch, &mut self.blurred);
        let coefficients = &self.coefficients;
        for y in rows {
            let inputs: [_; 8] = std::array::from_fn(|index| {
                let planes = if index % 4 < 2 { &self.above_middle[..] } else { &self.blurred[..] };
                planes[index / 4 * 2 + index % 2].row(y)
            });
            let ([.., high_x, high_y, ultra_x, ultra_y], [reference_activity, distorted_activity]) =
                (&mut self.line_terms, &mut self.activities);
            let outputs = [
                high_x,
                high_y,
                ultra_x,
                ultra_y,
                reference_activity,
                distorted_activity,
                &mut self.errors[2],
            ];
            map_row(
                s,
                y,
                inputs,
                outputs,
                #[inline(always)]
                |values| {
                    let reference =
                        coefficients.split_high_bands::<S>([values[0], values[1], values[2], values[3]]);
                    let distorted =
                        coefficients.split_high_bands::<S>([values[4], values[5], values[6], values[7]]);
                    let (high_x, high_y) = ([reference[0], distorted[0]], [reference[1], distorted[1]]);
                    [
                        coefficients.compute_high_line_term::<S>(0, high_x),
                        coefficients.compute_high_line_term::<S>(1, high_y),
                        coefficients.compute_high_line_term::<S>(2, [reference[2], distorted[2]]),
                        coefficients.compute_high_line_term::<S>(3, [reference[3], distorted[3]]),
                        reference[4],
                        distorted[4],
                        coefficients.compute_high_error::<S>(0, high_x)
                            + coefficients.compute_high_error::<S>(1, high_y),
                    ]
                },
            );
        }
    }

    #[simd]
    fn compute_distances<S: Simd>(&mut self, s: S, y: usize) {
        let (coefficients, total) = (&self.coefficients, &mut self.blurred[0]);
        map_row(
            s,
            y,
            [self.errors[1].row(y), self.errors[2].row(y)],
            [&mut *total],
            #[inline(always)]
            |[middle, high]| [middle + high],
        );
        for terms in &self.line_terms[..4] {
            add_line_energy::<S, false>(s, terms, y, total.row_mut(y));
        }
        for terms in &self.line_terms[4..] {
            add_line_energy::<S, true>(s, terms, y, total.row_mut(y));
        }
        let get_mask = |dx: isize, dy: isize| {
            self.masks[0].get_shifted_row(y, [dx, dy].map(|step| step * EROSION_STEP as isize))
        };
        let inputs: [_; 12] = std::array::from_fn(|index| match index {
            0 => self.errors[0].row(y),
            1 => total.row(y),
            2 => self.masks[1].row(y),
            // The center, and then its eight neighbors.
            _ => get_mask((index as isize + 1) % 3 - 1, (index as isize / 3) % 3 - 1),
        });
        map_row(
            s,
            y,
            inputs,
            [&mut self.distances],
            #[inline(always)]
            |values| {
                let eroded_mask = coefficients.erode_mask::<S>(values[3], &values[4..]);
                [coefficients.compute_distance(
                    s,
                    [values[0], values[1]],
                    [values[3], values[2]],
                    eroded_mask,
                )]
            },
        );
    }
}

fn blur_planes<S: Simd>(
    s: S,
    filter: &BandFilter,
    inputs: &[RowRing],
    rows: &Range<usize>,
    scratch: &mut RowRing,
    outputs: &mut [RowRing],
) {
    for (input, output) in inputs.iter().zip(outputs) {
        filter.apply(s, input, rows.clone(), scratch, output);
    }
}

#[simd]
fn add_line_energy<S: Simd, const IS_DENSE: bool>(s: S, terms: &RowRing, y: usize, totals: &mut [f32]) {
    let (lanes, radius) = (S::f32s::LEN, LINE_RADIUS as isize);
    let length = terms.size[0].next_multiple_of(lanes);
    let rows: [_; 2 * LINE_RADIUS + 1] = std::array::from_fn(|index| {
        &terms.get_shifted_row(y, [-radius, index as isize - radius])[..length + 2 * LINE_RADIUS]
    });
    for x in (0..length).step_by(lanes) {
        let mut window = LineWindow { s, rows };
        for row in &mut window.rows {
            *row = &row[x..x + lanes + 2 * LINE_RADIUS];
        }
        store(window.add_line_energy::<IS_DENSE>(load(s, totals, x)), totals, x);
    }
}
