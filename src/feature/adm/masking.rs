//! Contrast masking: each component contributes only its excess over a masking threshold, which is a weighted
//! sum of the other component over the 3x3 neighborhood.

use super::geometry::{CubeSumFormat, get_rounding_offset};
use super::{DIAGONAL, SUBBAND_COUNT};
use crate::simd::*;

/// 1/30 and 1/15, the weights of a neighbor and of the center in the masking threshold, with 32 fraction
/// bits.
pub const MASKING_WEIGHTS_Q32: [u32; 2] = [143_165_577, 286_331_153];
/// 1/30 with 17 fraction bits, for scale 0.
pub const MASKING_WEIGHT_Q17: i32 = 4369;

/// One SIMD vector of columns of one component, weighted by the CSF.
#[derive(Clone, Copy)]
pub struct WeightedComponent<S: Simd> {
    pub magnitudes: [S::i32s; SUBBAND_COUNT],
    /// Each position's contribution to all nine thresholds of its 3x3 neighborhood, summed over subbands.
    neighbor_contribution: S::i32s,
    /// Its additional contribution to its own threshold.
    center_correction: S::i32s,
}

/// Returns the CSF-weighted magnitude, and its contributions to a neighbor's masking threshold and to its
/// own.
#[inline(always)]
fn apply_csf<S: Simd, const IS_SCALE_0: bool>(
    s: S,
    subband: usize,
    coefficient: S::i32s,
    csf_weight: u32,
) -> [S::i32s; 3] {
    if IS_SCALE_0 {
        let product = coefficient * csf_weight as i32;
        // libvmaf's rounding offset for the diagonal subband is 2^16 - 1, not 2^16.
        let rounded = if subband == DIAGONAL { (product + 65535) >> 17 } else { (product + 16384) >> 15 };
        let contribution = rounded.abs() * MASKING_WEIGHT_Q17;
        [product.abs(), (contribution + 2048) >> 12, (contribution + 1024) >> 11]
    } else {
        // The coefficient is biased by 2^31 for an unsigned multiplication, and `addend` cancels the bias.
        let addend = (1u64 << 27).wrapping_sub(u64::from(csf_weight) << 31);
        let product =
            mul_shift::<S, 28>((coefficient ^ i32::MIN).bitcast(), S::u32s::splat(s, csf_weight), addend);
        let magnitude = product.bitcast::<S::i32s>().abs();
        let neighbor = mul_high_rounded::<S>(magnitude.bitcast(), S::u32s::splat(s, MASKING_WEIGHTS_Q32[0]));
        let center = mul_high_rounded::<S>(magnitude.bitcast(), S::u32s::splat(s, MASKING_WEIGHTS_Q32[1]));
        // libvmaf's rounding offset overflows to a negative value here, which subtracts 1 from each
        // contribution.
        [magnitude, (neighbor - 1).bitcast(), (center - 1).bitcast()]
    }
}

/// A running sum of the rounded cubes of one row.
#[derive(Clone, Copy)]
struct CubeSum<S: Simd> {
    format: CubeSumFormat,
    total: S::u64s,
}

impl<S: Simd> CubeSum<S> {
    #[inline(always)]
    fn new(s: S, format: CubeSumFormat) -> Self {
        Self { format, total: S::u64s::splat(s, 0) }
    }

    #[inline(always)]
    fn add(&mut self, magnitudes: S::i32s) {
        let CubeSumFormat { square_offset, square_shift, cube_shift, .. } = self.format;
        for magnitude in widen_even_odd::<S>(magnitudes.bitcast()) {
            let square = (mul_wide::<S>(magnitude, magnitude) + square_offset) >> square_shift;
            self.total += (mul_wide::<S>(square, magnitude) + get_rounding_offset(cube_shift)) >> cube_shift;
        }
    }

    #[inline(always)]
    fn finish(self) -> u64 {
        self.format.round_row(self.total.reduce_sum())
    }
}

#[inline(always)]
fn finish_subbands<S: Simd>(
    [horizontal, vertical, diagonal]: [CubeSum<S>; SUBBAND_COUNT],
) -> [u64; SUBBAND_COUNT] {
    [horizontal.finish(), vertical.finish(), diagonal.finish()]
}

/// The sums of cubes over one row of each reference subband. `column_mask` has all bits set for scored
/// columns.
#[simd]
pub fn sum_reference_cubes<S: Simd, const IS_SCALE_0: bool>(
    s: S,
    subbands: [&[i32]; SUBBAND_COUNT],
    column_mask: &[S::i32s],
    format: CubeSumFormat,
) -> [u64; SUBBAND_COUNT] {
    // Scale 0 rounds only whole rows, and as constants the other roundings cost nothing.
    let format = if IS_SCALE_0 {
        CubeSumFormat { row_shift: format.row_shift, ..CubeSumFormat::default() }
    } else {
        format
    };
    let mut sums = [CubeSum::new(s, format); SUBBAND_COUNT];
    for (vector_index, &column_mask) in column_mask.iter().enumerate() {
        for (sum, subband) in sums.iter_mut().zip(subbands) {
            sum.add(load::<S, S::i32s>(s, subband, vector_index * S::i32s::LEN).abs() & column_mask);
        }
    }
    finish_subbands(sums)
}

impl<S: Simd> WeightedComponent<S> {
    pub fn zero(s: S) -> Self {
        let zero = S::i32s::splat(s, 0);
        Self { magnitudes: [zero; SUBBAND_COUNT], neighbor_contribution: zero, center_correction: zero }
    }

    #[inline(always)]
    pub fn new<const IS_SCALE_0: bool>(
        s: S,
        mut magnitudes: [S::i32s; SUBBAND_COUNT],
        csf_weights: &[u32; SUBBAND_COUNT],
    ) -> Self {
        let [mut neighbor_contribution, mut center_contribution] = [S::i32s::splat(s, 0); 2];
        for subband in 0..SUBBAND_COUNT {
            let [magnitude, neighbor, center] =
                apply_csf::<S, IS_SCALE_0>(s, subband, magnitudes[subband], csf_weights[subband]);
            (magnitudes[subband], neighbor_contribution, center_contribution) =
                (magnitude, neighbor_contribution + neighbor, center_contribution + center);
        }
        Self {
            magnitudes,
            neighbor_contribution,
            center_correction: center_contribution - neighbor_contribution,
        }
    }
}

/// The sums of cubes, over the middle row, of `component`'s excess over its masking threshold.
#[simd]
pub fn sum_masked_cubes<S: Simd, const IS_SCALE_0: bool>(
    s: S,
    rows: [&[[WeightedComponent<S>; 2]]; 3],
    component: usize,
    column_mask: &[S::i32s],
    formats: &[CubeSumFormat; SUBBAND_COUNT],
) -> [u64; SUBBAND_COUNT] {
    // The horizontal and vertical subbands have the same format, so they share its registers.
    let mut sums =
        [CubeSum::new(s, formats[0]), CubeSum::new(s, formats[0]), CubeSum::new(s, formats[DIAGONAL])];
    visit_excesses::<S, IS_SCALE_0>(
        s,
        rows,
        component,
        column_mask,
        #[inline(always)]
        |subband, excess| sums[subband].add(excess),
    );
    finish_subbands(sums)
}

/// Passes `visit` each subband of each vector of the middle row, with `component`'s excess over its masking threshold.
///
/// The rows are one vector longer than `column_mask`.
#[inline(always)]
pub fn visit_excesses<S: Simd, const IS_SCALE_0: bool>(
    s: S,
    [above, middle, below]: [&[[WeightedComponent<S>; 2]]; 3],
    component: usize,
    column_mask: &[S::i32s],
    mut visit: impl FnMut(usize, S::i32s),
) {
    let (component, masker) = (component % 2, 1 - component % 2);
    let mut previous_sums = S::i32s::splat(s, 0);
    let mut column_sums = above[0][masker].neighbor_contribution
        + middle[0][masker].neighbor_contribution
        + below[0][masker].neighbor_contribution;
    let next_vectors = above[1..].iter().zip(&middle[1..]).zip(&below[1..]);
    for ((components, &column_mask), ((above, middle), below)) in
        middle.iter().zip(column_mask).zip(next_vectors)
    {
        let next_sums = above[masker].neighbor_contribution
            + middle[masker].neighbor_contribution
            + below[masker].neighbor_contribution;
        let [left, right] = gather_neighbors::<S>(previous_sums, column_sums, next_sums);
        let threshold = left + column_sums + right + components[masker].center_correction;
        for subband in 0..SUBBAND_COUNT {
            // Scale 0 magnitudes are unshifted products, so the threshold, which needs 20 bits, is shifted
            // up.
            let shift = if subband == DIAGONAL { 12 } else { 10 };
            let threshold = if IS_SCALE_0 { threshold.min(i32::MAX >> shift) << shift } else { threshold };
            visit(subband, (components[component].magnitudes[subband] - threshold).max(0) & column_mask);
        }
        (previous_sums, column_sums) = (column_sums, next_sums);
    }
}
