//! The recursive Gaussian blur and the error maps of one channel, for one row per SIMD lane at a time.
//!
//! The rows are transposed so that each lane filters one of them horizontally. Each square tile of the result
//! is transposed back, filtered vertically and accumulated as errors, with no intermediate picture.

use super::ACCUMULATORS_PER_CHANNEL;
use super::tables::{IIR_COEFFICIENTS, SSIM_C2};
use crate::feature::LossMap;
use crate::simd::*;

/// The filter's output lags its newest input by this many samples.
pub const FILTER_DELAY: usize = 4;
/// The distance between the two input samples that each filter step adds.
const FILTER_SPAN: usize = 10;

/// The last two outputs of each second-order IIR section.
type IirState<S> = [[<S as Simd>::f32s; 2]; 3];

/// The state of one tile's columns, kept from one batch of rows to the next.
#[derive(Clone, Copy)]
struct ColumnStrip<S: Simd> {
    /// For each moment, the vertical filter's state and its last inputs.
    filters: [(IirState<S>, [S::f32s; FILTER_SPAN]); 5],
    sums: [S::f32s; ACCUMULATORS_PER_CHANNEL],
}

pub struct ChannelState<S: Simd> {
    strips: Vec<ColumnStrip<S>>,
    size: [usize; 2],
    moment_count: usize,
}

#[inline(always)]
fn step_filter<S: Simd>(state: &mut IirState<S>, input: S::f32s) -> S::f32s {
    for ([previous, second_previous], [gain, feedback]) in state.iter_mut().zip(IIR_COEFFICIENTS) {
        (*previous, *second_previous) = (input * gain - *previous * feedback - *second_previous, *previous);
    }
    state[0][0] + state[1][0] + state[2][0]
}

impl<S: Simd> ChannelState<S> {
    pub fn new() -> Self {
        Self { strips: Vec::new(), size: [0; 2], moment_count: 0 }
    }

    pub fn reset(&mut self, s: S, size: [usize; 2], moment_count: usize) {
        let zero = S::f32s::splat(s, 0.0);
        let strip = ColumnStrip {
            filters: [([[zero; 2]; 3], [zero; FILTER_SPAN]); 5],
            sums: [zero; ACCUMULATORS_PER_CHANNEL],
        };
        self.strips.clear();
        self.strips.resize(if moment_count > 0 { size[0].div_ceil(S::f32s::LEN) } else { 0 }, strip);
        (self.size, self.moment_count) = (size, moment_count);
    }

    /// Processes the batch of rows that starts at `top`. For each picture, `rows` holds the [`FILTER_DELAY`]
    /// preceding rows and then the batch, zero-padded outside the picture. `transposed` is scratch memory.
    #[simd]
    pub fn process_rows(
        &mut self,
        s: S,
        rows: [&[AlignedRow<f32>]; 2],
        top: usize,
        transposed: &mut [Vec<S::f32s>; 2],
        mut loss_map: Option<(&mut LossMap, &[f64; ACCUMULATORS_PER_CHANNEL])>,
    ) {
        if self.strips.is_empty() {
            return;
        }
        let (lanes, zero) = (S::f32s::LEN, S::f32s::splat(s, 0.0));
        let mut tile = [zero; TRANSPOSE_SIZE];
        for (transposed, rows) in transposed.iter_mut().zip(rows) {
            transposed.clear();
            transposed.resize(FILTER_SPAN, zero);
            for x in (0..self.size[0]).step_by(lanes) {
                for (vector, row) in tile.iter_mut().zip(&rows[FILTER_DELAY..][..lanes]) {
                    *vector = load(s, row, x);
                }
                transpose::<S>(&mut tile);
                transposed.extend_from_slice(&tile[..lanes]);
            }
            transposed.extend([zero; FILTER_DELAY]);
        }
        // Each moment is the product of two factors, or just the first.
        let factors = [(0, None), (1, None), (0, Some(0)), (1, Some(1)), (0, Some(1))];
        let mut horizontal_states = [[[zero; 2]; 3]; 5];
        let mut blurred = [tile; 5];
        for (strip_index, strip) in self.strips.iter_mut().enumerate() {
            let x = strip_index * lanes;
            for (moment, &(first, second)) in factors.iter().enumerate().take(self.moment_count) {
                let [a, b] = [first, second.unwrap_or(0)].map(|picture_index: usize| {
                    &transposed[picture_index][x..][..FILTER_SPAN + FILTER_DELAY + lanes]
                });
                let mut state = horizontal_states[moment];
                for index in 0..if strip_index == 0 { FILTER_DELAY } else { 0 } {
                    step_filter::<S>(&mut state, get_filter_input::<S>(a, b, second.is_some(), index));
                }
                for (i, output) in tile.iter_mut().enumerate().take(lanes) {
                    *output = step_filter::<S>(
                        &mut state,
                        get_filter_input::<S>(a, b, second.is_some(), FILTER_DELAY + i),
                    );
                }
                horizontal_states[moment] = state;
                transpose::<S>(&mut tile);
                let (mut state, history) = (strip.filters[moment].0, &mut strip.filters[moment].1);
                for (i, output) in blurred[moment].iter_mut().enumerate().take(lanes) {
                    let delayed = if i < FILTER_SPAN { history[i] } else { tile[i - FILTER_SPAN] };
                    *output = step_filter::<S>(&mut state, delayed + tile[i]);
                }
                for i in 0..FILTER_SPAN {
                    history[i] = if i + lanes < FILTER_SPAN {
                        history[i + lanes]
                    } else {
                        tile[i + lanes - FILTER_SPAN]
                    };
                }
                strip.filters[moment].0 = state;
            }
            let mut sums = strip.sums;
            for i in FILTER_DELAY.saturating_sub(top)..lanes.min(self.size[1] + FILTER_DELAY - top) {
                let moments = [blurred[0][i], blurred[1][i], blurred[2][i], blurred[3][i], blurred[4][i]];
                let errors = compute_errors(
                    s,
                    [load(s, &rows[0][i], x), load(s, &rows[1][i], x)],
                    moments,
                    self.moment_count > 2,
                );
                if let Some((map, weights)) = &mut loss_map {
                    record_errors::<S>(map, weights, [x, top + i - FILTER_DELAY], &errors);
                }
                for (map_index, error) in errors.into_iter().enumerate() {
                    sums[map_index] += error;
                    sums[3 + map_index] += error * error * (error * error);
                }
            }
            strip.sums = sums;
        }
    }

    pub fn sum_columns(&self) -> [u64; ACCUMULATORS_PER_CHANNEL] {
        std::array::from_fn(|index| {
            let columns = self.strips.iter().flat_map(|strip| strip.sums[index].as_slice());
            columns.take(self.size[0]).fold(0.0, |total, column| total + column).to_bits().into()
        })
    }
}

/// Adds each of `errors`, times the weights of both of its norms.
#[cold]
fn record_errors<S: Simd>(
    map: &mut LossMap,
    weights: &[f64; ACCUMULATORS_PER_CHANNEL],
    [x, y]: [usize; 2],
    errors: &[S::f32s; 3],
) {
    for (index, errors) in errors.iter().enumerate() {
        let weight = (weights[index] + weights[3 + index]) as f32;
        map.add_row(x, y, errors.as_slice().iter().map(|error| weight * error));
    }
}

#[inline(always)]
fn get_filter_input<S: Simd>(a: &[S::f32s], b: &[S::f32s], is_product: bool, index: usize) -> S::f32s {
    if is_product {
        a[index] * b[index] + a[index + FILTER_SPAN] * b[index + FILTER_SPAN]
    } else {
        a[index] + a[index + FILTER_SPAN]
    }
}

/// Returns the SSIM error, ringing (added edges) and detail loss (blurred edges).
#[inline(always)]
fn compute_errors<S: Simd>(
    s: S,
    samples: [S::f32s; 2],
    moments: [S::f32s; 5],
    has_second_moments: bool,
) -> [S::f32s; 3] {
    let [reference_mean, distorted_mean, reference_mean_square, distorted_mean_square, mean_product] =
        moments;
    let one = S::f32s::splat(s, 1.0);
    let edge_ratio =
        ((samples[1] - distorted_mean).abs() + 1.0) / ((samples[0] - reference_mean).abs() + 1.0);
    let ssim = if has_second_moments {
        (one - (reference_mean - distorted_mean) * (reference_mean - distorted_mean))
            * ((mean_product - reference_mean * distorted_mean) * 2.0 + SSIM_C2)
            / ((reference_mean_square - reference_mean * reference_mean)
                + (distorted_mean_square - distorted_mean * distorted_mean)
                + SSIM_C2)
    } else {
        one
    };
    [(one - ssim).max(0.0), (edge_ratio - 1.0).max(0.0), (one - edge_ratio).max(0.0)]
}
