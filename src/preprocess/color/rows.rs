//! The row operations that the CPU kernels of the color stages share. Each loop is vectorized by the compiler.

use crate::gpu::kernel_struct;
use crate::picture::{Format, Plane, Samples};
use crate::simd::ROUNDING_BIAS;

kernel_struct! {
    /// Output `i` is `offsets[i]`, plus `gains[i][j]` times input `j` for each `j` in order.
    pub struct AffineMap {
        pub gains: [[f32; 3]; 3],
        pub offsets: [f32; 3],
    }
}

/// Adds `gain` times row `y` of `plane` to `sums`.
#[inline(always)]
pub fn add_scaled_row(plane: Plane, y: usize, gain: f32, sums: &mut [f32]) {
    let row = y * plane.width..(y + 1) * plane.width;
    match plane.samples {
        Samples::U8(samples) => add_scaled_values(&samples[row], gain, sums),
        Samples::U16(samples) => add_scaled_values(&samples[row], gain, sums),
    }
}

#[inline(always)]
pub fn add_scaled_values<T: Copy + Into<f32>>(values: &[T], gain: f32, sums: &mut [f32]) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum += gain * value.into();
    }
}

/// Writes `values` to row `y` of a plane of a packed frame.
#[inline(always)]
pub fn store_row(values: &[f32], format: Format, plane: usize, y: usize, frame: &mut [u8]) {
    let values = &values[..format.plane_size(plane).0];
    store_samples(
        values,
        format.depth,
        &mut frame[format.plane_offset(plane) + y * format.row_bytes(plane)..],
    );
}

/// Clips `values`, rounds them to nearest with ties to even, and writes them to the start of `bytes`.
#[inline(always)]
pub fn store_samples(values: &[f32], depth: u32, bytes: &mut [u8]) {
    let max_value = ((1 << depth) - 1) as f32;
    if depth == 8 {
        for (sample, &value) in bytes.iter_mut().zip(values) {
            *sample = quantize_sample(value, max_value) as u8;
        }
    } else {
        for (sample, &value) in bytes.as_chunks_mut().0.iter_mut().zip(values) {
            *sample = (quantize_sample(value, max_value) as u16).to_le_bytes();
        }
    }
}

/// Like [`store_samples`], for the values at even and at odd indices.
#[inline(always)]
pub fn store_sample_pairs(even: &[f32], odd: &[f32], depth: u32, bytes: &mut [u8]) {
    let max_value = ((1 << depth) - 1) as f32;
    let pairs = even.iter().zip(odd).map(|(&even, &odd)| {
        quantize_sample(even, max_value) & 0xffff | quantize_sample(odd, max_value) << 16
    });
    if depth == 8 {
        for (samples, pair) in bytes.as_chunks_mut().0.iter_mut().zip(pairs) {
            *samples = ((pair | pair >> 8) as u16).to_le_bytes();
        }
    } else {
        for (samples, pair) in bytes.as_chunks_mut().0.iter_mut().zip(pairs) {
            *samples = pair.to_le_bytes();
        }
    }
}

/// Returns the sample in the low 16 bits.
#[inline(always)]
fn quantize_sample(value: f32, max_value: f32) -> u32 {
    (clip_value(value, 0.0, max_value) + ROUNDING_BIAS).to_bits()
}

/// Unlike `f32::clamp`, it does not check its bounds.
#[inline(always)]
pub fn clip_value(value: f32, min: f32, max: f32) -> f32 {
    let value = if value > min { value } else { min };
    if value < max { value } else { max }
}
