//! Row-wise conversion from linear RGB to XYB.

use super::tables::{OPSIN_BIAS, OPSIN_MATRIX};
use crate::simd::*;

/// Two Newton iterations from an initial estimate derived from the bits of `x`.
#[inline(always)]
fn approximate_cube_root<S: Simd>(s: S, x: S::f32s) -> S::f32s {
    let third_of_bits = mul_shift::<S, 32>(x.bitcast(), S::u32s::splat(s, 0xaaaa_aaab), 0) >> 1;
    let mut root: S::f32s = (third_of_bits + 0x2a51_37a0).bitcast();
    for _ in 0..2 {
        root = (root + root + x / (root * root)) * (1.0 / 3.0);
    }
    root
}

/// Converts a row to XYB, offset and scaled to approximately [0, 1].
#[simd]
pub fn convert_to_xyb<S: Simd>(
    s: S,
    linear_rgb: &[AlignedRow<f32>; 3],
    width: usize,
    mut output: [&mut [f32]; 3],
) {
    let bias_cube_root = approximate_cube_root(s, S::f32s::splat(s, OPSIN_BIAS));
    for x in (0..width).step_by(S::f32s::LEN) {
        let [r, g, b]: [S::f32s; 3] =
            [load(s, &linear_rgb[0], x), load(s, &linear_rgb[1], x), load(s, &linear_rgb[2], x)];
        let mut lms = [r; 3];
        for (response, opsin_row) in lms.iter_mut().zip(OPSIN_MATRIX) {
            *response =
                approximate_cube_root(s, r * opsin_row[0] + g * opsin_row[1] + b * opsin_row[2] + OPSIN_BIAS)
                    - bias_cube_root;
        }
        let y = (lms[0] + lms[1]) * 0.5;
        for (value, output) in
            [(lms[0] - lms[1]) * 0.5 * 14.0 + 0.42, y + 0.01, lms[2] - y + 0.55].into_iter().zip(&mut output)
        {
            store(value, output, x);
        }
    }
}
