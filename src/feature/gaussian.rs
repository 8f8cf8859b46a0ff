//! The Gaussian windows of the floating-point features, rounded as in libvmaf.

use crate::error::{Result, fail};

/// The window size factors that libvmaf accepts.
#[rustfmt::skip]
const KERNEL_SCALES: [f32; 21] = [
    0.444444, 0.5, 0.666667, 0.711111, 0.740741, 1.0, 1.06667, 1.11111, 1.16667, 1.25, 1.33333, 1.41667, 1.4746, 1.5,
    1.54, 1.6, 1.66667, 2.0, 2.4, 3.0, 3.71134,
];

/// Returns the tap count (odd, at least 3) of a window of `default_length` taps at kernel scale `scale`.
pub fn get_scaled_length(default_length: usize, scale: f64) -> Result<usize> {
    if !KERNEL_SCALES.iter().any(|supported| (scale as f32 - supported).abs() < 1e-3) {
        let supported = KERNEL_SCALES.map(|supported| supported.to_string());
        fail!(Unscorable, "unsupported kernel scale {scale}; use one of {}", supported.join(", "));
    }
    Ok(((default_length as f32 * scale as f32).ceil() as usize | 1).max(3))
}

/// Returns a normalized window of `length` taps with a standard deviation of `sigma_factor * length / 5`.
pub fn create_window(length: usize, sigma_factor: f32) -> Vec<f32> {
    let sigma = f64::from(sigma_factor * length as f32 / 5.0);
    let peak = (1.0 / (sigma * std::f64::consts::TAU.sqrt())) as f32;
    let offsets = (0..length).map(|i| i as f64 - (length / 2) as f64);
    let taps: Vec<f32> = offsets.map(|x| (-0.5 * x / sigma * x / sigma).exp() as f32 / peak).collect();
    let sum: f32 = taps.iter().sum();
    taps.iter().map(|tap| tap / sum).collect()
}
