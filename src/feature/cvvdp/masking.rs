//! Compares the contrasts of one band: weights them by the eye's sensitivity, masks their differences and sums those.

use super::power::raise_row;
use super::pyramid::Pyramid;
use super::tables::{MaskingModel, SensitivityLine, create_mask_blur, get_line_index};
use crate::feature::LossMap;
use crate::feature::floats::bands::{BAND_HEIGHT, BandFilter, RowRing, map_row};
use crate::simd::*;

/// The four channels' sensitivities along one row.
pub struct SensitivityRow {
    interleaved: AlignedRow<f32>,
    channels: [AlignedRow<f32>; 4],
}

impl SensitivityRow {
    pub fn new(width: usize) -> Self {
        Self { interleaved: AlignedRow::new(4 * width), channels: [width; 4].map(AlignedRow::new) }
    }

    #[simd]
    pub fn look_up<S: Simd>(&mut self, s: S, table: &[SensitivityLine], luminances: &[f32]) {
        let (lanes, interleaved) = (S::f32s::LEN, &mut self.interleaved[..]);
        for (pixel, &luminance) in interleaved.as_chunks_mut::<4>().0.iter_mut().zip(luminances) {
            let line = &table[get_line_index(luminance)];
            let [intercepts, slopes] = [0, 4].map(|start| load::<S, f32x4<S>>(s, line, start));
            store(slopes.mul_add_precise(luminance, intercepts), pixel, 0);
        }
        let length = luminances.len().next_multiple_of(lanes);
        let channels = self.channels.each_mut().map(|row| &mut row[..length]);
        for (x, block) in (0..length).step_by(lanes).zip(interleaved.chunks_exact(4 * lanes)) {
            let left = load::<S, S::f32s>(s, block, 0).deinterleave(load::<S, S::f32s>(s, block, lanes));
            let right =
                load::<S, S::f32s>(s, block, 2 * lanes).deinterleave(load::<S, S::f32s>(s, block, 3 * lanes));
            let (even, odd) = (left.0.deinterleave(right.0), left.1.deinterleave(right.1));
            for (channel, values) in [even.0, odd.0, even.1, odd.1].into_iter().enumerate() {
                store(values, channels[channel], x);
            }
        }
    }
}

/// The scratch memory and the result of one band of one distorted video.
pub struct BandComparer {
    filter: BandFilter,
    /// For each channel, the lesser magnitude of the two contrasts, and that of their difference.
    masks: [RowRing; 4],
    differences: [RowRing; 4],
    blurred_masks: [RowRing; 4],
    scratch: RowRing,
    pub column_sums: [AlignedRow<f32>; 4],
    pub loss_map: Option<LossMap>,
}

impl BandComparer {
    pub fn new(size: [usize; 2]) -> Self {
        let filter = BandFilter::new(create_mask_blur(size));
        let create_ring = |delay: usize| RowRing::new(size, delay, 0.0);
        Self {
            masks: [2 * filter.radius(); 4].map(create_ring),
            differences: [filter.radius(); 4].map(create_ring),
            blurred_masks: [0; 4].map(create_ring),
            scratch: create_ring(0),
            column_sums: [size[0]; 4].map(AlignedRow::new),
            loss_map: None,
            filter,
        }
    }

    /// Takes row `y` of the contrasts of the reference and of the distorted video. Rows must come in order.
    #[simd]
    pub fn add_row<S: Simd>(
        &mut self,
        s: S,
        model: &MaskingModel,
        [reference, distorted]: [&Pyramid; 2],
        sensitivities: &SensitivityRow,
        y: usize,
    ) {
        for (channel, (mask, difference)) in self.masks.iter_mut().zip(&mut self.differences).enumerate() {
            map_row(
                s,
                y,
                [
                    &reference.contrasts[channel],
                    &distorted.contrasts[channel],
                    &sensitivities.channels[channel],
                ],
                [mask, difference],
                #[inline(always)]
                |[reference, distorted, sensitivity]| {
                    [
                        reference.abs().min(distorted.abs()) * sensitivity,
                        (reference - distorted).abs() * sensitivity,
                    ]
                },
            );
        }
        if y == 0 {
            self.column_sums.iter_mut().for_each(|sums| sums.fill(0.0));
        }
        let (height, radius) = (self.scratch.size[1], self.filter.radius());
        let end = match y + 1 {
            row_count if row_count == height => height,
            row_count if row_count.is_multiple_of(BAND_HEIGHT) => row_count - radius,
            _ => return,
        };
        for top in ((y - y % BAND_HEIGHT).saturating_sub(radius)..end).step_by(BAND_HEIGHT) {
            let rows = top..end.min(top + BAND_HEIGHT);
            for (mask, output) in self.masks.iter().zip(&mut self.blurred_masks) {
                self.filter.apply(s, mask, rows.clone(), &mut self.scratch, output);
            }
            rows.for_each(|y| self.add_differences(s, model, y));
        }
    }

    #[simd]
    fn add_differences<S: Simd>(&mut self, s: S, model: &MaskingModel, y: usize) {
        let (model, lanes) = (*model, S::f32s::LEN);
        let length = self.scratch.size[0].next_multiple_of(lanes);
        for (mask, exponent) in self.blurred_masks.iter_mut().zip(model.mask_exponents) {
            raise_row(s, mask.row_mut(y), length, [model.mask_gain, model.epsilon], exponent);
        }
        let masks = self.blurred_masks.each_ref().map(|mask| &mask.row(y)[..length]);
        for (channel, difference) in self.differences.iter_mut().enumerate() {
            raise_row(s, difference.row_mut(y), length, [1.0, model.epsilon], model.difference_exponent);
            let row = &mut difference.row_mut(y)[..length];
            let weights = [0, 4, 8, 12].map(|first| model.mask_weights[first + channel]);
            let sums = &mut self.column_sums[channel][..length];
            for x in (0..length).step_by(lanes) {
                let mut masking = S::f32s::splat(s, 1.0);
                for source in 0..4 {
                    masking =
                        load::<S, S::f32s>(s, masks[source], x).mul_add_precise(weights[source], masking);
                }
                let power = (load::<S, S::f32s>(s, row, x) - model.difference_floor).max(0.0);
                let difference = power / power.mul_add_precise(model.max_difference_reciprocal, masking);
                let term = difference * (difference + 2.0 * model.epsilon);
                store(term, row, x);
                store(load::<S, S::f32s>(s, sums, x) + term, sums, x);
            }
            if let Some(map) = &mut self.loss_map {
                map.add_row(0, y, row.iter().copied());
            }
        }
    }
}
