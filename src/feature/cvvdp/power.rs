//! A vectorized `powf` for the masking model, with a relative error below 1e-4.

use crate::gpu::kernel_struct;
use crate::simd::*;

const ONE_BITS: i32 = 0x3f80_0000;
const MANTISSA_STEP: f32 = 1.0 / (1 << 23) as f32;
/// Keeps sums and products of powers finite.
const MAX_RESULT_LOG2: f32 = 100.0;

kernel_struct! {
    /// Minimax polynomials, the highest power first.
    pub struct PowerSeries {
        /// `log2(x) - (x - 1)` for `x` in 1..2.
        logarithm: [f32; 6],
        /// `2^x` for `x` in -0.5..0.5.
        exponential: [f32; 5],
    }
}

pub const POWER_SERIES: PowerSeries = PowerSeries {
    logarithm: [0.04487392, -0.41656686, 1.6311608, -3.5508144, 4.091729, -1.8003701],
    exponential: [0.009570119, 0.055917916, 0.24024745, 0.6931218, 0.9999993],
};

/// The number of vectors whose polynomials advance together.
const BATCH_SIZE: usize = 4;

/// Applies `formula` to the first `width` values of `row`, which must have room for a whole last batch.
#[inline(always)]
fn map_batches<S: Simd>(
    s: S,
    row: &mut [f32],
    width: usize,
    formula: impl Fn([S::f32s; BATCH_SIZE]) -> [S::f32s; BATCH_SIZE],
) {
    let lanes = S::f32s::LEN;
    for values in row[..width.next_multiple_of(BATCH_SIZE * lanes)].chunks_exact_mut(BATCH_SIZE * lanes) {
        let mut batch = [S::f32s::splat(s, 0.0); BATCH_SIZE];
        for index in 0..BATCH_SIZE {
            batch[index] = load(s, values, index * lanes);
        }
        let results = formula(batch);
        for index in 0..BATCH_SIZE {
            store(results[index], values, index * lanes);
        }
    }
}

/// Replaces each value with `value * gain + offset`, raised to `exponent`. No result may be below 2^-126.
///
/// The logarithms and the exponentials have a loop each, since their constants do not fit in the registers together.
#[simd]
pub fn raise_row<S: Simd>(s: S, row: &mut [f32], width: usize, [gain, offset]: [f32; 2], exponent: f32) {
    map_batches(
        s,
        row,
        width,
        #[inline(always)]
        |mut bases| {
            let mut mantissas = bases;
            for index in 0..BATCH_SIZE {
                bases[index] = bases[index].mul_add_precise(gain, offset);
                mantissas[index] = ((bases[index].bitcast::<S::i32s>() & 0x7f_ffff) | ONE_BITS).bitcast();
            }
            let mut logarithms = evaluate_polynomial(s, mantissas, &POWER_SERIES.logarithm);
            for index in 0..BATCH_SIZE {
                let linear_term = S::f32s::float_from(bases[index].bitcast::<S::i32s>() - ONE_BITS);
                logarithms[index] = linear_term.mul_add_precise(MANTISSA_STEP, logarithms[index]);
            }
            logarithms
        },
    );
    map_batches(
        s,
        row,
        width,
        #[inline(always)]
        |logarithms| {
            let (mut integers, mut fractions) = (logarithms, logarithms);
            for index in 0..BATCH_SIZE {
                let logarithm = (logarithms[index] * exponent).min(MAX_RESULT_LOG2);
                integers[index] = logarithm + ROUNDING_BIAS;
                fractions[index] = logarithm - (integers[index] - ROUNDING_BIAS);
            }
            let mut powers = evaluate_polynomial(s, fractions, &POWER_SERIES.exponential);
            for index in 0..BATCH_SIZE {
                powers[index] = (powers[index].bitcast::<S::i32s>()
                    + (integers[index].bitcast::<S::i32s>() << 23))
                    .bitcast();
            }
            powers
        },
    );
}

#[test]
fn powers_approximate_std_powf() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..10_000 {
        let (base, exponent) = ((40.0 * rng.f32() - 17.0).exp2(), 1.0 + 3.0 * rng.f32());
        let mut row = [base; 2 * MAX_LANES];
        dispatch!(Level::new(), s => raise_row(s, &mut row, 1, [1.0, 0.0], exponent));
        assert!((row[0] / base.powf(exponent) - 1.0).abs() < 1e-4, "base = {base}, exponent = {exponent}");
    }
}
