//! Y'CbCr to CIELAB conversion and the CIEDE2000 difference, in `f32` without math library calls.
//!
//! Hues are unit vectors instead of angles. The polynomials were interpolated at Chebyshev nodes, and their
//! coefficients start with the highest power.

use crate::gpu::kernel_struct;
use crate::simd::*;

kernel_struct! {
    /// The bias of a root's initial estimate from the float's bits, and the polynomial that corrects a power
    /// of that estimate.
    pub struct RootApproximation {
        estimate_bias: f32,
        coefficients: [f32; 6],
    }
}

kernel_struct! {
    pub struct ColorConstants {
        /// libvmaf's coefficients of Cr in R, of Cb and Cr in G, and of Cb in B.
        chroma_to_rgb: [f32; 4],
        /// Linear sRGB to XYZ, normalized to the D65 white point.
        rgb_to_xyz: [[f32; 3]; 3],
        fifth_root: RootApproximation,
        cube_root: RootApproximation,
        /// The coefficients of `cos(k h)` and `sin(k h)`, for k from 1 to 4, in the hue weighting function T.
        hue_harmonics: [[f32; 2]; 4],
        /// The unit vector of the hue 275°, the center of the rotation term R_T.
        blue_hue: [f32; 2],
        /// The eighth root of the Gaussian in Δθ, as a polynomial in `1 - cos(h - 275°)`.
        gaussian_coefficients: [f32; 7],
        /// `-2 sin(60° * x) / x`, as a polynomial in `x^2`.
        sine_coefficients: [f32; 4],
        /// k_L and k_H, the divisors of the lightness and hue differences.
        pub parametric_factors: [f32; 2],
    }
}

#[allow(clippy::excessive_precision)]
pub const CONSTANTS: ColorConstants = ColorConstants {
    chroma_to_rgb: [1.28033, -0.21482, -0.38059, 2.12798],
    rgb_to_xyz: [
        [
            (0.4124564390896921 / 0.95047) as f32,
            (0.357576077643909 / 0.95047) as f32,
            (0.18043748326639894 / 0.95047) as f32,
        ],
        [0.21267285140562248, 0.715152155287818, 0.07217499330655958],
        [
            (0.019333895582329317 / 1.08883) as f32,
            (0.119192025881303 / 1.08883) as f32,
            (0.9503040785363677 / 1.08883) as f32,
        ],
    ],
    fifth_root: RootApproximation {
        estimate_bias: 1277903744.0,
        coefficients: [0.332363725, 0.355881095, 0.37429902, 0.415894121, 0.480000138, 0.600000143],
    },
    cube_root: RootApproximation {
        estimate_bias: 1419900544.0,
        coefficients: [0.0, 0.427608877, 0.458031893, 0.493813485, 0.555541277, 0.666666687],
    },
    hue_harmonics: [
        [-0.147224319, -0.085],
        [0.24, 0.0],
        [0.318247007, -0.0334491082],
        [-0.0907980999, -0.178201305],
    ],
    blue_hue: [0.0871557427, -0.996194698],
    gaussian_coefficients: [
        2.0745465e-5,
        -0.00095789443,
        0.0170071833,
        -0.148338825,
        0.643289924,
        -1.31312239,
        1.0,
    ],
    sine_coefficients: [0.000531557424, -0.0209787562, 0.382791489, -2.09439492],
    parametric_factors: [0.65, 4.0],
};

/// Estimates `x^exponent` to within a few percent.
#[inline(always)]
fn estimate_power<S: Simd>(x: S::f32s, exponent: f32, root: &RootApproximation) -> S::f32s {
    let bits: S::i32s =
        S::f32s::float_from(x.bitcast::<S::i32s>()).mul_add_precise(exponent, root.estimate_bias).to_int();
    bits.bitcast()
}

/// The sRGB EOTF, with libvmaf's threshold for the linear segment.
#[inline(always)]
fn linearize_srgb<S: Simd>(signal: S::f32s) -> S::f32s {
    let x = signal.max(0.0).mul_add_precise((1.0 / 1.055f64) as f32, (0.055 / 1.055f64) as f32);
    let root = estimate_power::<S>(x, -0.2, &CONSTANTS.fifth_root);
    let (square, product) = (root * root, x * root);
    let (residual, power) = ((square * square).mul_add_precise(-product, 1.0), product * product * product);
    let power = (evaluate_polynomial(residual.token(), [residual], &CONSTANTS.fifth_root.coefficients)[0]
        * residual)
        .mul_add_precise(power, power);
    signal.simd_gt(10.0 / 255.0).select(power, signal * (1.0 / 12.92))
}

/// CIELAB's f(t): a cube root with a linear segment near zero.
#[inline(always)]
fn apply_lab_nonlinearity<S: Simd>(tristimulus: S::f32s) -> S::f32s {
    const LINEAR_THRESHOLD: f32 = 216.0 / 24389.0;
    let x = tristimulus.max(LINEAR_THRESHOLD);
    let root = estimate_power::<S>(x, -1.0 / 3.0, &CONSTANTS.cube_root);
    let power = x * root * root;
    let residual = power.mul_add_precise(-root, 1.0);
    let power = (evaluate_polynomial(residual.token(), [residual], &CONSTANTS.cube_root.coefficients[1..])
        [0]
        * residual)
        .mul_add_precise(power, power);
    tristimulus
        .simd_gt(LINEAR_THRESHOLD)
        .select(power, tristimulus.mul_add_precise(24389.0 / 3132.0, 16.0 / 116.0))
}

/// Converts limited-range 8-bit-scale samples, minus 16 (luma) or 128 (chroma), to linear RGB.
#[inline(always)]
pub fn convert_to_linear_rgb<S: Simd>([y, cb, cr]: [S::f32s; 3]) -> [S::f32s; 3] {
    let ([y, cb, cr], chroma_to_rgb) =
        ([y * (1.0 / 219.0), cb * (1.0 / 224.0), cr * (1.0 / 224.0)], CONSTANTS.chroma_to_rgb);
    let green = cr.mul_add_precise(chroma_to_rgb[2], cb.mul_add_precise(chroma_to_rgb[1], y));
    [
        linearize_srgb::<S>(cr.mul_add_precise(chroma_to_rgb[0], y)),
        linearize_srgb::<S>(green),
        linearize_srgb::<S>(cb.mul_add_precise(chroma_to_rgb[3], y)),
    ]
}

#[inline(always)]
pub fn convert_to_lab<S: Simd>([r, g, b]: [S::f32s; 3]) -> [S::f32s; 3] {
    let mut xyz = [r; 3];
    for (output, row) in xyz.iter_mut().zip(CONSTANTS.rgb_to_xyz) {
        *output =
            apply_lab_nonlinearity::<S>(r.mul_add_precise(row[0], g.mul_add_precise(row[1], b * row[2])));
    }
    [xyz[1].mul_add_precise(116.0, -16.0), (xyz[0] - xyz[1]) * 500.0, (xyz[1] - xyz[2]) * 200.0]
}

#[inline(always)]
fn compute_hypot<S: Simd>(x: S::f32s, y: S::f32s) -> S::f32s {
    x.mul_add_precise(x, y * y).sqrt()
}

/// `sqrt(C^7 / (C^7 + 25^7))` of the mean chroma C, as in G and R_C. The lower bound avoids slow subnormals.
#[inline(always)]
fn compute_chroma_weight<S: Simd>(chroma_sum: S::f32s) -> S::f32s {
    let x = (chroma_sum * 0.02).max(0.001);
    let (square, cube) = (x * x, x * x * x);
    let seventh_power = square * square * cube;
    (seventh_power / (seventh_power + 1.0)).sqrt()
}

#[inline(always)]
pub fn compute_delta_e<S: Simd>(
    [l1, a1, b1]: [S::f32s; 3],
    [l2, a2, b2]: [S::f32s; 3],
    parametric_factors: [f32; 2],
) -> S::f32s {
    const MIN_DIVISOR: f32 = 1e-12;
    let a_scale = compute_chroma_weight::<S>(compute_hypot::<S>(a1, b1) + compute_hypot::<S>(a2, b2))
        .mul_add_precise(-0.5, 1.5);
    let (a1_prime, a2_prime) = (a1 * a_scale, a2 * a_scale);
    let (c1_prime, c2_prime) = (compute_hypot::<S>(a1_prime, b1), compute_hypot::<S>(a2_prime, b2));

    // Both hues as vectors of length `C1' * C2'`. Their sum, and their difference rotated by 90°, both point
    // at the mean hue.
    let ([hue1_x, hue1_y], [hue2_x, hue2_y]) =
        ([a1_prime * c2_prime, b1 * c2_prime], [a2_prime * c1_prime, b2 * c1_prime]);
    let (delta_x, delta_y, cross_product) = (hue2_x - hue1_x, hue2_y - hue1_y, a1 * b2 - a2 * b1);
    // For hues 180° apart, the mean is the arithmetic mean of their angles in [0°, 360°).
    let is_clockwise =
        cross_product.simd_eq(0.0).select(b1.simd_eq(0.0).select(a1, b1), cross_product).simd_lt(0.0);
    let (mean_x, mean_y) = (
        hue1_x + hue2_x + is_clockwise.select(-delta_y, delta_y),
        hue1_y + hue2_y + is_clockwise.select(delta_x, -delta_x),
    );
    let mean_length = compute_hypot::<S>(mean_x, mean_y).max(MIN_DIVISOR);
    let (mean_hue_cos, mean_hue_sin) = (mean_x / mean_length, mean_y / mean_length);
    let scaled_delta_hue = mean_hue_cos.mul_add_precise(delta_y, -(mean_hue_sin * delta_x));

    let (mut harmonic, mut hue_weighting) = (
        [mean_hue_cos, mean_hue_sin],
        mean_hue_cos.mul_add_precise(
            CONSTANTS.hue_harmonics[0][0],
            mean_hue_sin.mul_add_precise(CONSTANTS.hue_harmonics[0][1], 1.0),
        ),
    );
    for [cos_weight, sin_weight] in &CONSTANTS.hue_harmonics[1..] {
        let [harmonic_cos, harmonic_sin] = harmonic;
        harmonic = [
            harmonic_cos.mul_add_precise(mean_hue_cos, -(harmonic_sin * mean_hue_sin)),
            harmonic_sin.mul_add_precise(mean_hue_cos, harmonic_cos * mean_hue_sin),
        ];
        hue_weighting =
            harmonic[0].mul_add_precise(*cos_weight, harmonic[1].mul_add_precise(*sin_weight, hue_weighting));
    }
    let blue_distance = mean_hue_cos
        .mul_add_precise(-CONSTANTS.blue_hue[0], mean_hue_sin.mul_add_precise(-CONSTANTS.blue_hue[1], 1.0));
    let mut gaussian = evaluate_polynomial(
        blue_distance.token(),
        [blue_distance.min(1.25)],
        &CONSTANTS.gaussian_coefficients,
    )[0];
    for _ in 0..3 {
        gaussian *= gaussian;
    }
    let rotation_term =
        evaluate_polynomial(gaussian.token(), [gaussian * gaussian], &CONSTANTS.sine_coefficients)[0]
            * gaussian
            * compute_chroma_weight::<S>(c1_prime + c2_prime);

    let lightness_offset = (l1 + l2).mul_add_precise(0.5, -50.0);
    let lightness_root = lightness_offset.mul_add_precise(lightness_offset, 20.0).sqrt();
    let lightness_term = (l2 - l1) * lightness_root
        / ((lightness_offset * lightness_offset).mul_add_precise(0.015, lightness_root)
            * parametric_factors[0]);
    let chroma_term = (c2_prime - c1_prime) / (c1_prime + c2_prime).mul_add_precise(0.0225, 1.0);
    let hue_term = scaled_delta_hue
        / (((c1_prime + c2_prime) * hue_weighting).mul_add_precise(0.0075, 1.0)
            * parametric_factors[1]
            * (c1_prime * c2_prime).sqrt().max(MIN_DIVISOR));
    let chromatic_sum = rotation_term
        .mul_add_precise(chroma_term, hue_term)
        .mul_add_precise(hue_term, chroma_term * chroma_term);
    lightness_term.mul_add_precise(lightness_term, chromatic_sum).max(0.0).sqrt()
}
