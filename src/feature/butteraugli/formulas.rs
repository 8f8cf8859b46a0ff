//! The per-pixel arithmetic. kernels/butteraugli.c has the same operations in the same order.
//!
//! A pair is the reference's value and then the distorted picture's.

use super::tables::Coefficients;
use crate::feature::floats::approximate_log2;
use crate::simd::*;

/// The distance from a pixel to the ends of the lines through it.
pub const LINE_RADIUS: usize = 4;
/// The distance between the values of the mask that are eroded together.
pub const EROSION_STEP: usize = 3;

type Vector<S> = <S as Simd>::f32s;

#[inline(always)]
fn clamp_magnitude<S: Simd>(value: Vector<S>, limit: f32) -> Vector<S> {
    value.max(-limit).min(limit)
}

/// The signed distance from the distorted value to the range of multiples `tolerance` of the reference's.
#[inline(always)]
fn compute_excess<S: Simd>([reference, distorted]: [Vector<S>; 2], tolerance: [f32; 2]) -> Vector<S> {
    let (a, b) = (reference * tolerance[0], reference * tolerance[1]);
    distorted.max(a.min(b)).min(a.max(b)) - distorted
}

#[inline(always)]
fn compute_line_term<S: Simd>(
    pair: [Vector<S>; 2],
    [bias, difference_gain, excess_gain]: [f32; 3],
    tolerance: [f32; 2],
) -> Vector<S> {
    ((pair[0] - pair[1]) * difference_gain + compute_excess::<S>(pair, tolerance) * excess_gain)
        / ((pair[0].abs() + pair[1].abs()) * 0.5 + bias)
}

#[inline(always)]
fn square<S: Simd>(value: Vector<S>) -> Vector<S> {
    value * value
}

impl Coefficients {
    #[inline(always)]
    pub fn compute_absorbance<S: Simd>(&self, cone: usize, [r, g, b]: [Vector<S>; 3]) -> Vector<S> {
        let gains = self.opsin_matrix[cone];
        r * gains[0] + g * gains[1] + b * gains[2] + self.opsin_bias[cone]
    }

    /// Scales an absorbance by the sensitivity to which its blurred surroundings adapt the cone.
    #[inline(always)]
    pub fn adapt_cone<S: Simd>(&self, cone: usize, absorbance: Vector<S>, blurred: Vector<S>) -> Vector<S> {
        let response =
            approximate_log2::<S>(blurred + self.response[1]) * self.response[0] + self.response[2];
        (absorbance * (response / blurred)).max(self.opsin_bias[cone])
    }

    /// `low` is X and Y of each picture, and the difference of their B.
    #[inline(always)]
    pub fn compute_low_error<S: Simd>(&self, low: [Vector<S>; 5]) -> Vector<S> {
        let (x, y) = (low[0] - low[2], low[1] - low[3]);
        square::<S>(x) * self.low_weights[0]
            + square::<S>(y) * self.low_weights[1]
            + square::<S>(low[4] + y * self.low_y_in_b) * self.low_weights[2]
    }

    /// `middle` is laid out like the low band. Returns its error, and the line terms of X and Y.
    #[inline(always)]
    pub fn compare_middle_band<S: Simd>(&self, middle: [Vector<S>; 5]) -> [Vector<S>; 3] {
        let [x_threshold, y_threshold] = self.middle_thresholds;
        let x = [
            middle[0] - clamp_magnitude::<S>(middle[0], x_threshold),
            middle[2] - clamp_magnitude::<S>(middle[2], x_threshold),
        ];
        let y = [
            middle[1] + clamp_magnitude::<S>(middle[1], y_threshold),
            middle[3] + clamp_magnitude::<S>(middle[3], y_threshold),
        ];
        [
            square::<S>(x[0] - x[1]) * self.middle_weights[0]
                + square::<S>(y[0] - y[1]) * self.middle_weights[1]
                + square::<S>(middle[4]) * self.middle_weights[2],
            compute_line_term::<S>(x, self.line_gains[0], self.line_tolerance),
            compute_line_term::<S>(y, self.line_gains[1], self.line_tolerance),
        ]
    }

    #[inline(always)]
    pub fn suppress_x<S: Simd>(&self, s: S, x: Vector<S>, y: Vector<S>) -> Vector<S> {
        let [midpoint, min_gain] = self.suppression;
        x * (S::f32s::splat(s, midpoint) / (y * y + midpoint) * (1.0 - min_gain) + min_gain)
    }

    #[inline(always)]
    fn compress_y<S: Simd>(&self, band: usize, y: Vector<S>) -> Vector<S> {
        let clamped = clamp_magnitude::<S>(y, self.compression_limits[band]);
        clamped + (y - clamped) * self.compression_slope
    }

    /// Returns X and Y of one picture's high band and of its ultra-high band, and its mask before the blur.
    #[inline(always)]
    pub fn split_high_bands<S: Simd>(&self, [x, y, blurred_x, blurred_y]: [Vector<S>; 4]) -> [Vector<S>; 5] {
        let high_x = blurred_x - clamp_magnitude::<S>(blurred_x, self.high_thresholds[0]);
        let ultra_x = (x - blurred_x) - clamp_magnitude::<S>(x - blurred_x, self.ultra_x_threshold);
        let compressed_y = self.compress_y::<S>(0, blurred_y);
        let ultra_y = self.compress_y::<S>(1, y - compressed_y) * self.y_gains[1];
        let high_y = compressed_y * self.y_gains[0];
        let high_y = high_y + clamp_magnitude::<S>(high_y, self.high_thresholds[1]);
        let activity = square::<S>((high_x + ultra_x) * self.activity_gains[0])
            + square::<S>((high_y + ultra_y) * self.activity_gains[1]);
        let mask = (activity.sqrt() * self.mask_curve[0] + self.mask_curve[1]).sqrt() - self.mask_curve[2];
        [high_x, high_y, ultra_x, ultra_y, mask]
    }

    /// `index` selects one of the first four results of [`Self::split_high_bands`].
    #[inline(always)]
    pub fn compute_high_line_term<S: Simd>(&self, index: usize, pair: [Vector<S>; 2]) -> Vector<S> {
        compute_line_term::<S>(pair, self.line_gains[2 + index], self.line_tolerance)
    }

    #[inline(always)]
    pub fn compute_high_error<S: Simd>(&self, channel: usize, pair: [Vector<S>; 2]) -> Vector<S> {
        (square::<S>(pair[0] - pair[1]) + square::<S>(compute_excess::<S>(pair, self.high_tolerance)))
            * self.high_weights[channel]
    }

    /// Returns a weighted mean of the three least among `center`, twice that, and `neighbors`.
    #[inline(always)]
    pub fn erode_mask<S: Simd>(&self, center: Vector<S>, neighbors: &[Vector<S>]) -> Vector<S> {
        let mut least = [center, center * 2.0, center * 2.0];
        for &neighbor in neighbors {
            let carry = least[0].max(neighbor);
            least = [least[0].min(neighbor), least[1].min(carry), least[2].min(least[1].max(carry))];
        }
        least[0] * self.erosion_weights[0]
            + least[1] * self.erosion_weights[1]
            + least[2] * self.erosion_weights[2]
    }

    /// `errors` are those of the low band and of the others.
    #[inline(always)]
    pub fn compute_distance<S: Simd>(
        &self,
        s: S,
        errors: [Vector<S>; 2],
        masks: [Vector<S>; 2],
        eroded_mask: Vector<S>,
    ) -> Vector<S> {
        let mut errors = [errors[0], errors[1] + square::<S>(masks[0] - masks[1]) * self.mask_error_weight];
        for (error, [a, b, c]) in errors.iter_mut().zip(self.masking) {
            *error *= square::<S>(S::f32s::splat(s, a) / (eroded_mask * b + c) + 1.0);
        }
        (errors[0] + errors[1]).sqrt() * self.distance_scale
    }
}

/// The line terms within [`LINE_RADIUS`] of a vector of pixels.
pub struct LineWindow<'a, S: Simd> {
    pub s: S,
    pub rows: [&'a [f32]; 2 * LINE_RADIUS + 1],
}

impl<S: Simd> LineWindow<'_, S> {
    #[inline(always)]
    fn load(&self, dx: isize, dy: isize) -> Vector<S> {
        load(self.s, self.rows[LINE_RADIUS.wrapping_add_signed(dy)], LINE_RADIUS.wrapping_add_signed(dx))
    }

    /// The terms at an offset and opposite to it, after one of four symmetries of the square.
    #[inline(always)]
    fn sum_pair<const SYMMETRY: usize>(&self, dx: isize, dy: isize) -> Vector<S> {
        let (dx, dy) = [(dx, dy), (-dy, dx), (dx, -dy), (dy, dx)][SYMMETRY];
        self.load(dx, dy) + self.load(-dx, -dy)
    }

    /// Adds the squared sums of the lines of one symmetry. The axes and the diagonals have only the first two.
    #[inline(always)]
    fn add_lines<const SYMMETRY: usize, const IS_DENSE: bool>(&self, total: Vector<S>) -> Vector<S> {
        let center = self.load(0, 0);
        let (oblique, diagonal) = (
            center + self.sum_pair::<SYMMETRY>(2, 1),
            center + self.sum_pair::<SYMMETRY>(2, 2) + self.sum_pair::<SYMMETRY>(3, 3),
        );
        let (shallow, steep, axis) = (
            oblique + self.sum_pair::<SYMMETRY>(4, 1),
            oblique + self.sum_pair::<SYMMETRY>(3, 2),
            center + self.sum_pair::<SYMMETRY>(2, 0) + self.sum_pair::<SYMMETRY>(4, 0),
        );
        let mut lines = [shallow, steep, oblique + self.sum_pair::<SYMMETRY>(4, 2), axis, diagonal];
        if IS_DENSE {
            let (adjacent, corner) = (self.sum_pair::<SYMMETRY>(1, 0), self.sum_pair::<SYMMETRY>(1, 1));
            let shallow = shallow + adjacent + self.sum_pair::<SYMMETRY>(3, 1);
            lines = [
                shallow,
                steep + corner,
                shallow,
                axis + adjacent + self.sum_pair::<SYMMETRY>(3, 0),
                diagonal + corner,
            ];
        }
        let mut total = total;
        for index in 0..if SYMMETRY < 2 { 5 } else { 3 } {
            total = lines[index].mul_add_precise(lines[index], total);
        }
        total
    }

    /// Adds the squared sums along 16 lines: of every pixel if `IS_DENSE`, and otherwise of five.
    #[inline(always)]
    pub fn add_line_energy<const IS_DENSE: bool>(&self, total: Vector<S>) -> Vector<S> {
        let total = self.add_lines::<1, IS_DENSE>(self.add_lines::<0, IS_DENSE>(total));
        self.add_lines::<3, IS_DENSE>(self.add_lines::<2, IS_DENSE>(total))
    }
}
