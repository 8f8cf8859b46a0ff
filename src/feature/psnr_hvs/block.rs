//! The DCT and contrast masking of 8x8 blocks, one block per SIMD lane.

use super::tables::{CoefficientWeights, LIFTING_FACTORS};
use crate::simd::*;

/// An 8x8 block in row-major order.
pub type Block<S> = [<S as Simd>::i32s; 64];

/// Divides by 2, rounding toward zero.
#[inline(always)]
fn halve<S: Simd>(value: S::i32s) -> S::i32s {
    (value - (value >> 31)) >> 1
}

#[inline(always)]
fn multiply_q15<S: Simd>(value: S::i32s, factor: i32) -> S::i32s {
    (value * factor + 16384) >> 15
}

/// A rotation as three lifting steps: subtract, add, subtract if `SUBTRACT_FIRST`, otherwise the opposite
/// signs.
#[inline(always)]
fn rotate<S: Simd, const SUBTRACT_FIRST: bool>(
    a: S::i32s,
    b: S::i32s,
    [first, second, third]: [i32; 3],
) -> [S::i32s; 2] {
    let a = if SUBTRACT_FIRST { a - multiply_q15::<S>(b, first) } else { a + multiply_q15::<S>(b, first) };
    let b = if SUBTRACT_FIRST { b + multiply_q15::<S>(a, second) } else { b - multiply_q15::<S>(a, second) };
    [if SUBTRACT_FIRST { a - multiply_q15::<S>(b, third) } else { a + multiply_q15::<S>(b, third) }, b]
}

/// Daala's reversible eight-point DCT.
#[inline(always)]
pub fn compute_dct<S: Simd>(x: [S::i32s; 8]) -> [S::i32s; 8] {
    // Butterflies: each mirrored pair gives a sum and a difference, one of them halved.
    let (difference_0, sum_1, difference_2, sum_3) = (x[0] - x[7], x[1] + x[6], x[2] - x[5], x[3] + x[4]);
    let (half_difference_0, mean_1, mean_3) =
        (halve::<S>(difference_0), halve::<S>(sum_1), halve::<S>(sum_3));
    let (even_outer, even_inner) =
        (x[0] - half_difference_0 + mean_3, mean_1 - (x[2] - halve::<S>(difference_2)));
    let [y0, y4] = rotate::<S, true>(even_outer, even_inner - sum_1, LIFTING_FACTORS[0]);
    let [y6, y2] = rotate::<S, true>(even_outer - sum_3, even_inner, LIFTING_FACTORS[1]);

    let odd_input = x[6] - mean_1;
    let odd_lifted_1 = difference_2 + multiply_q15::<S>(odd_input, LIFTING_FACTORS[2][0]);
    let odd_lifted_2 = odd_input + multiply_q15::<S>(odd_lifted_1, LIFTING_FACTORS[2][1]);
    let (odd_low, odd_high) = (
        halve::<S>(odd_lifted_2) - (mean_3 - x[4]),
        half_difference_0 - (odd_lifted_1 - multiply_q15::<S>(odd_lifted_2, LIFTING_FACTORS[2][2])),
    );
    let [y7, y1] = rotate::<S, false>(odd_low, difference_0 - odd_high, LIFTING_FACTORS[3]);
    let [y5, y3] = rotate::<S, false>(odd_lifted_2 - odd_low, odd_high, LIFTING_FACTORS[4]);
    [y0, y1, y2, y3, y4, y5, y6, y7]
}

/// The sum of the four quadrants' variances divided by the block's variance. The ratio is low at an edge,
/// which reduces masking.
#[inline(always)]
fn compute_variance_ratio<S: Simd>(s: S, block: &Block<S>) -> S::f32s {
    let quadrant = |i: usize| i / 32 + i % 8 / 4 * 2;
    let mut quadrant_sums = [S::i32s::splat(s, 0); 4];
    for (i, row) in block.as_chunks::<4>().0.iter().enumerate() {
        quadrant_sums[quadrant(4 * i)] += row[0] + row[1] + row[2] + row[3];
    }
    let mean = S::f32s::float_from(quadrant_sums[0] + quadrant_sums[1] + quadrant_sums[2] + quadrant_sums[3])
        * (1.0 / 64.0);
    let (mut block_variance, mut quadrant_variances) = (S::f32s::splat(s, 0.0), [S::f32s::splat(s, 0.0); 4]);
    for (half_index, rows) in block.as_chunks::<32>().0.iter().enumerate() {
        let quadrant_means = [
            S::f32s::float_from(quadrant_sums[half_index]) * (1.0 / 16.0),
            S::f32s::float_from(quadrant_sums[half_index + 2]) * (1.0 / 16.0),
        ];
        let mut squared_deviations = [S::f32s::splat(s, 0.0); 2];
        for row in rows.as_chunks::<8>().0 {
            for (x, &sample) in row.iter().enumerate() {
                let (block_deviation, quadrant_deviation) =
                    (S::f32s::float_from(sample) - mean, S::f32s::float_from(sample) - quadrant_means[x / 4]);
                block_variance += block_deviation * block_deviation;
                squared_deviations[x / 4] += quadrant_deviation * quadrant_deviation;
            }
        }
        (quadrant_variances[half_index], quadrant_variances[half_index + 2]) =
            (squared_deviations[0] * (1.0 / 15.0 * 16.0), squared_deviations[1] * (1.0 / 15.0 * 16.0));
    }
    let block_variance = block_variance * (1.0 / 63.0 * 64.0);
    block_variance.simd_gt(0.0).select(
        (quadrant_variances[0] + quadrant_variances[1] + quadrant_variances[2] + quadrant_variances[3])
            / block_variance,
        block_variance,
    )
}

/// Applies the 2-D DCT in place, and returns each block's masking strength.
#[simd]
pub fn transform_blocks<S: Simd>(s: S, block: &mut Block<S>, weights: &CoefficientWeights) -> S::f32s {
    let (variance_ratio, mut weighted_energy) = (compute_variance_ratio(s, block), S::f32s::splat(s, 0.0));
    for x in 0..8 {
        let column = compute_dct::<S>(std::array::from_fn(|y| block[8 * y + x]));
        (0..8).for_each(|y| block[8 * y + x] = column[y]);
    }
    for (y, (row, masking_weights)) in
        block.as_chunks_mut::<8>().0.iter_mut().zip(weights.masking_weights.as_chunks::<8>().0).enumerate()
    {
        *row = compute_dct::<S>(*row);
        for x in 0..8 {
            let coefficient = S::f32s::float_from(row[x]);
            weighted_energy += coefficient * coefficient * if x + y > 0 { masking_weights[x] } else { 0.0 };
        }
    }
    (weighted_energy * variance_ratio).sqrt() * (1.0 / 32.0)
}

/// Computes each coefficient's squared error after masking and CSF weighting.
#[simd]
pub fn compute_error_terms<S: Simd>(
    s: S,
    [reference, distorted]: [&Block<S>; 2],
    masking_strength: S::f32s,
    weights: &CoefficientWeights,
    terms: &mut [S::f32s; 64],
) {
    for y in 0..8 {
        for x in 0..y + 1 {
            let masking_threshold = if y > 0 {
                masking_strength / weights.masking_weights[8 * y + x]
            } else {
                S::f32s::splat(s, 0.0)
            };
            for i in [8 * y + x, 8 * x + y] {
                let error = (S::f32s::float_from(reference[i] - distorted[i]).abs() - masking_threshold)
                    .max(0.0)
                    * weights.csf[i];
                terms[i] = error * error;
            }
        }
    }
}
