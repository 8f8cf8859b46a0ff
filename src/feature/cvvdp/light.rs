//! Converts rows of frames to the light that the display emits.

use std::marker::PhantomData;

use super::Cvvdp;
use super::display::{Eotf, LightConversion};
use super::temporal::{get_packed_length, pack_pixels};
use crate::feature::floats::approximate_power;
use crate::picture::{Plane, Planes, PooledBuffer, Samples};
use crate::simd::*;

/// The packed light of a whole frame, unless there was no memory for it. Its layout depends on the vector width.
pub struct FrameLight<S>(Option<PooledBuffer>, PhantomData<S>);

impl<S: Simd> FrameLight<S> {
    pub fn new(s: S, pass: &Cvvdp, signal_row: &mut SignalRow, frame: &Planes) -> Self {
        let buffer = pass.light_buffers.acquire().ok().map(|mut buffer| {
            let rows =
                bytemuck::cast_slice_mut(&mut buffer).chunks_exact_mut(get_packed_length(frame.format.width));
            rows.enumerate().for_each(|(y, row)| signal_row.convert(s, &pass.conversion, frame, y, row));
            buffer
        });
        Self(buffer, PhantomData)
    }

    pub fn get_words(&self) -> Option<&[u32]> {
        self.0.as_deref().map(bytemuck::cast_slice)
    }
}

/// One row of normalized luma and chroma, at the full width.
pub struct SignalRow {
    planes: [AlignedRow<f32>; 3],
    /// Chroma at its own width, with one more value at each end.
    chroma: AlignedRow<f32>,
}

#[inline(always)]
fn normalize_sample<T: Sample>(sample: T, [gain, offset]: [f32; 2], lower: f32) -> f32 {
    let value = f32::from(sample.into()) * gain + offset;
    let value = if value > lower { value } else { lower };
    if value < lower + 1.0 { value } else { lower + 1.0 }
}

impl SignalRow {
    pub fn new(width: usize) -> Self {
        Self { planes: [width; 3].map(AlignedRow::new), chroma: AlignedRow::new(width) }
    }

    /// Reads row `y`. Chroma is sited between its luma samples, and interpolated linearly.
    #[simd]
    fn read<S: Simd>(&mut self, s: S, conversion: &LightConversion, frame: &Planes, y: usize) {
        match frame.plane(0).samples {
            Samples::U8(_) => self.read_samples::<S, u8>(s, conversion, frame, y),
            Samples::U16(_) => self.read_samples::<S, u16>(s, conversion, frame, y),
        }
    }

    #[inline(always)]
    fn read_samples<S: Simd, T: Sample>(
        &mut self,
        s: S,
        conversion: &LightConversion,
        frame: &Planes,
        y: usize,
    ) {
        let ([luma_gain, luma_offset, gain, offset], luma) = (conversion.sample_map, frame.plane(0));
        for (value, &sample) in self.planes[0].iter_mut().zip(luma.get_row::<T>(y)) {
            *value = normalize_sample(sample, [luma_gain, luma_offset], 0.0);
        }
        for index in 1..3 {
            let plane @ Plane { width, height, .. } = frame.plane(index);
            let rows =
                if height < luma.height { [y / 2, (y / 2 + 2 * (y % 2)).saturating_sub(1)] } else { [y; 2] };
            let [near, far] = rows.map(|row| plane.get_row::<T>(row.min(height - 1)));
            let (line, output) = (&mut self.chroma[..], &mut self.planes[index][..]);
            let values = if width < luma.width { &mut line[1..] } else { &mut *output };
            for ((value, &near), &far) in values.iter_mut().zip(near).zip(far) {
                *value = normalize_sample(near, [gain, offset], -0.5) * 0.75
                    + normalize_sample(far, [gain, offset], -0.5) * 0.25;
            }
            if width < luma.width {
                (line[0], line[width + 1], line[width + 2]) = (line[1], line[width], line[width]);
                for x in (0..luma.width.div_ceil(2)).step_by(S::f32s::LEN) {
                    let center = load::<S, S::f32s>(s, line, x + 1) * 0.75;
                    let (first, second) = (center + load::<S, S::f32s>(s, line, x) * 0.25)
                        .interleave(center + load::<S, S::f32s>(s, line, x + 2) * 0.25);
                    store(first, output, 2 * x);
                    store(second, output, 2 * x + S::f32s::LEN);
                }
            }
        }
    }

    /// Writes the packed light of row `y` of `frame` to `output`.
    pub fn convert<S: Simd>(
        &mut self,
        s: S,
        conversion: &LightConversion,
        frame: &Planes,
        y: usize,
        output: &mut [u32],
    ) {
        const SRGB: u32 = Eotf::Srgb as u32;
        const PQ: u32 = Eotf::Pq as u32;
        self.read(s, conversion, frame, y);
        let output = &mut output[..get_packed_length(frame.format.width)];
        match conversion.eotf {
            SRGB => pack_light::<S, SRGB>(s, &self.planes, conversion, output),
            PQ => pack_light::<S, PQ>(s, &self.planes, conversion, output),
            _ => pack_light::<S, { Eotf::Hlg as u32 }>(s, &self.planes, conversion, output),
        }
    }
}

#[inline(always)]
fn apply_eotf<S: Simd, const EOTF: u32>(
    s: S,
    conversion: &LightConversion,
    mut signals: [S::f32s; 6],
) -> [S::f32s; 6] {
    let mut arguments = signals;
    for index in 0..6 {
        signals[index] = signals[index].max(conversion.signal_range[0]).min(conversion.signal_range[1]);
        let argument = if EOTF == Eotf::Pq as u32 { signals[index].sqrt() } else { signals[index] };
        arguments[index] = argument.mul_add_precise(conversion.argument_map[0], conversion.argument_map[1]);
    }
    let roots = evaluate_polynomial(s, arguments, &conversion.polynomial);
    for index in 0..6 {
        let (signal, square) = (signals[index], roots[index] * roots[index]);
        signals[index] = if EOTF == Eotf::Pq as u32 {
            (square * square) * (square * square)
        } else {
            let toe = if EOTF == Eotf::Hlg as u32 { signal * signal } else { signal } * conversion.toe_gain;
            signal.simd_gt(conversion.toe_limit).select(square, toe)
        };
    }
    signals
}

#[inline(always)]
fn mix_rgb<S: Simd>([r, g, b]: [S::f32s; 3], weights: &[f32], offset: f32) -> S::f32s {
    b.mul_add_precise(weights[2], g.mul_add_precise(weights[1], r.mul_add_precise(weights[0], offset)))
}

#[simd]
fn pack_light<S: Simd, const EOTF: u32>(
    s: S,
    planes: &[AlignedRow<f32>; 3],
    conversion: &LightConversion,
    output: &mut [u32],
) {
    let (length, conversion) = (output.len() / 2, &{ *conversion });
    let rows = planes.each_ref().map(|row| &row[..length]);
    let LightConversion { chroma_to_rgb, hlg_ootf, opponent_map, .. } = conversion;
    for (left, block) in (0..length).step_by(2 * S::f32s::LEN).zip(output.chunks_exact_mut(4 * S::f32s::LEN))
    {
        let mut signals = [S::f32s::splat(s, 0.0); 6];
        for index in 0..2 {
            let x = left + index * S::f32s::LEN;
            let [luma, cb, cr]: [S::f32s; 3] =
                [load(s, rows[0], x), load(s, rows[1], x), load(s, rows[2], x)];
            signals[3 * index] = cr.mul_add_precise(chroma_to_rgb[0], luma);
            signals[3 * index + 1] =
                cr.mul_add_precise(chroma_to_rgb[2], cb.mul_add_precise(chroma_to_rgb[1], luma));
            signals[3 * index + 2] = cb.mul_add_precise(chroma_to_rgb[3], luma);
        }
        let lights = apply_eotf::<S, EOTF>(s, conversion, signals);
        for index in 0..2 {
            let mut rgb = [lights[3 * index], lights[3 * index + 1], lights[3 * index + 2]];
            if EOTF == Eotf::Hlg as u32 {
                let gain = approximate_power::<S>(mix_rgb::<S>(rgb, hlg_ootf, 0.0), hlg_ootf[3]);
                rgb = [rgb[0] * gain, rgb[1] * gain, rgb[2] * gain];
            }
            let mut light = rgb;
            for (value, weights) in light.iter_mut().zip(opponent_map.as_chunks::<4>().0) {
                *value = mix_rgb::<S>(rgb, weights, weights[3]);
            }
            let [first, second] = pack_pixels::<S>(light);
            store(first, block, 2 * index * S::f32s::LEN);
            store(second, block, (2 * index + 1) * S::f32s::LEN);
        }
    }
}
