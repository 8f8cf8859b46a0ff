//! Polynomial logarithms and powers that are bit-exact across backends.

use crate::gpu::kernel_struct;
use crate::simd::*;

kernel_struct! {
    /// Polynomial coefficients, highest power first.
    pub struct PolynomialCoefficients {
        /// `log2(1 + x) / x` for `x` in 0..1. Coefficients by Netflix, see NOTICE.
        pub logarithm: [f32; 8],
        /// The Taylor series of `(2^x - 1) / x` at 0.
        exponential: [f32; 7],
    }
}

#[allow(clippy::excessive_precision)]
pub const POLYNOMIAL_COEFFICIENTS: PolynomialCoefficients = PolynomialCoefficients {
    logarithm: [
        -0.012671635276421,
        0.064841182402670,
        -0.157048836463065,
        0.257167726303123,
        -0.353800560300520,
        0.480131410397451,
        -0.721314327952201,
        1.442694803896991,
    ],
    exponential: [
        1.52527338e-5,
        1.54035304e-4,
        1.33335581e-3,
        9.61812911e-3,
        0.0555041087,
        0.240226507,
        std::f32::consts::LN_2,
    ],
};

/// Evaluates `x * P(x)` by Horner's method.
#[inline(always)]
fn evaluate_polynomial<S: Simd>(x: S::f32s, coefficients: &[f32]) -> S::f32s {
    let mut sum = x * coefficients[0];
    for &coefficient in &coefficients[1..] {
        sum = (sum + coefficient) * x;
    }
    sum
}

/// The base-2 logarithm. Returns -127 for 0.
#[inline(always)]
pub fn approximate_log2<S: Simd>(x: S::f32s) -> S::f32s {
    let bits: S::i32s = x.bitcast();
    let fraction = ((bits & 0x7f_ffff) | 0x3f80_0000).bitcast::<S::f32s>() - 1.0;
    S::f32s::float_from((bits >> 23) - 127)
        + evaluate_polynomial::<S>(fraction, &POLYNOMIAL_COEFFICIENTS.logarithm)
}

/// `x` raised to `exponent`. A result outside the normal range is 0 or infinity. For an exponent below 1, the power of
/// 0 is not 0.
#[inline(always)]
pub fn approximate_power<S: Simd>(x: S::f32s, exponent: f32) -> S::f32s {
    let result_log2 = (approximate_log2::<S>(x) * exponent).max(-127.0).min(128.0);
    let biased_exponent: S::i32s = (result_log2 + 127.5).to_int();
    let fraction = result_log2 - S::f32s::float_from(biased_exponent - 127);
    (evaluate_polynomial::<S>(fraction, &POLYNOMIAL_COEFFICIENTS.exponential) + 1.0)
        * (biased_exponent << 23).bitcast::<S::f32s>()
}

#[test]
fn power_approximates_std_powf() {
    fn compute_scalar_power<S: Simd>(s: S, x: f32, exponent: f32) -> f32 {
        approximate_power::<S>(S::f32s::splat(s, x), exponent)[0]
    }
    let power = |x, exponent| dispatch!(Level::new(), s => compute_scalar_power(s, x, exponent));
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..10_000 {
        let (x, exponent) = ((12.0 * rng.f32() - 6.0).exp2(), 1.0 + 19.0 * rng.f32());
        assert!(
            (power(x, exponent) / x.powf(exponent) - 1.0).abs() < 1e-6 * exponent,
            "x = {x}, exponent = {exponent}"
        );
    }
    assert_eq!([power(0.0, 1.0), power(1e-9, 20.0), power(1e9, 20.0)], [0.0, 0.0, f32::INFINITY]);
}
