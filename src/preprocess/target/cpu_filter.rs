//! The passes of a resampler on the CPU. A vertical pass works on rows, and a horizontal one on transposed columns.

use std::ops::Range;

use super::filter::Filter;
use crate::simd::{Simd, SimdBase, TRANSPOSE_SIZE, load, store, transpose};

/// Applies `round` with `max_sample`, if that is set.
#[inline(always)]
pub fn round_samples(values: &mut [f32], max_sample: Option<f32>, round: impl Fn(f32, f32) -> f32) {
    if let Some(max_sample) = max_sample {
        for value in values {
            *value = round(*value, max_sample);
        }
    }
}

/// Computes output row `y` of a vertical filter.
#[inline(always)]
pub fn filter_rows<'a, T: Copy + Into<f32> + 'a>(
    filter: &Filter,
    y: usize,
    get_row: impl Fn(usize) -> &'a [T],
    sums: &mut [f32],
) {
    let (first, weights) = (filter.first_indices[y], filter.get_weights(y));
    // The leading taps initialize the sums, and the others follow four at a time.
    let (leading, others) = weights.split_at((weights.len() - 1) % 4 + 1);
    match *leading {
        [a] => add_rows::<_, 1, true>([a], first, &get_row, sums),
        [a, b] => add_rows::<_, 2, true>([a, b], first, &get_row, sums),
        [a, b, c] => add_rows::<_, 3, true>([a, b, c], first, &get_row, sums),
        _ => add_rows::<_, 4, true>(leading.as_chunks().0[0], first, &get_row, sums),
    }
    for (index, &weights) in others.as_chunks().0.iter().enumerate() {
        add_rows::<_, 4, false>(weights, first + leading.len() + 4 * index, &get_row, sums);
    }
}

#[inline(always)]
fn add_rows<'a, T: Copy + Into<f32> + 'a, const COUNT: usize, const IS_FIRST: bool>(
    weights: [f32; COUNT],
    first_row: usize,
    get_row: &impl Fn(usize) -> &'a [T],
    sums: &mut [f32],
) {
    let rows: [_; COUNT] = std::array::from_fn(|index| &get_row(first_row + index)[..sums.len()]);
    for x in 0..sums.len() {
        let first_term = weights[0] * rows[0][x].into();
        let mut sum = if IS_FIRST { first_term } else { sums[x] + first_term };
        for index in 1..COUNT {
            sum += weights[index] * rows[index][x].into();
        }
        sums[x] = sum;
    }
}

/// Computes `outputs` of a horizontal filter, from transposed columns that start at index `input_start`.
#[inline(always)]
pub fn filter_columns<S: Simd>(
    s: S,
    filter: &Filter,
    outputs: &Range<usize>,
    input_start: usize,
    input: &[f32],
    output: &mut [f32],
) {
    // A constant tap count unrolls the inner loop.
    match filter.tap_count {
        2 => filter_columns_with_taps(s, filter, 2, outputs, input_start, input, output),
        3 => filter_columns_with_taps(s, filter, 3, outputs, input_start, input, output),
        4 => filter_columns_with_taps(s, filter, 4, outputs, input_start, input, output),
        12 => filter_columns_with_taps(s, filter, 12, outputs, input_start, input, output),
        count => filter_columns_with_taps(s, filter, count, outputs, input_start, input, output),
    }
}

#[inline(always)]
fn filter_columns_with_taps<S: Simd>(
    s: S,
    filter: &Filter,
    tap_count: usize,
    outputs: &Range<usize>,
    input_start: usize,
    input: &[f32],
    output: &mut [f32],
) {
    let lanes = S::f32s::LEN;
    let (first_indices, output) =
        (&filter.first_indices[outputs.clone()], &mut output[..outputs.len() * lanes]);
    let weights = &filter.weights[outputs.start * tap_count..][..outputs.len() * tap_count];
    // Clamping to this has no effect, and replaces the bounds checks.
    let max_offset = input.len().checked_sub(tap_count * lanes).expect("the input covers the taps");
    let columns = weights.chunks_exact(tap_count).zip(output.chunks_exact_mut(lanes));
    for (first, (weights, output)) in first_indices.iter().zip(columns) {
        let taps = &input[(first.wrapping_sub(input_start) * lanes).min(max_offset)..][..tap_count * lanes];
        let mut sum = load::<S, S::f32s>(s, taps, 0) * weights[0];
        for (column, &weight) in taps[lanes..].chunks_exact(lanes).zip(&weights[1..]) {
            sum += load::<S, S::f32s>(s, column, 0) * weight;
        }
        store(sum, output, 0);
    }
}

/// Transposes square tiles that cover `column_count` columns. Each buffer has the distance between its tiles, and that
/// between the vectors of a tile.
#[inline(always)]
pub fn transpose_tiles<S: Simd>(
    s: S,
    column_count: usize,
    (input, input_steps): (&[f32], [usize; 2]),
    (output, output_steps): (&mut [f32], [usize; 2]),
) {
    let (lanes, mut tile) = (S::f32s::LEN, [S::f32s::splat(s, 0.0); TRANSPOSE_SIZE]);
    for tile_index in 0..column_count.div_ceil(lanes) {
        let input = &input[tile_index * input_steps[0]..][..(lanes - 1) * input_steps[1] + lanes];
        for index in 0..lanes {
            tile[index] = load(s, input, index * input_steps[1]);
        }
        transpose::<S>(&mut tile);
        let output = &mut output[tile_index * output_steps[0]..][..(lanes - 1) * output_steps[1] + lanes];
        for index in 0..lanes {
            store(tile[index], output, index * output_steps[1]);
        }
    }
}
