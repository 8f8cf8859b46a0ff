//! Planes, filters and sums that the floating-point features share, rounded as in libvmaf.
//!
//! Samples are scaled to the 8-bit range and offset by -128. Filters accumulate in tap order without fused
//! multiply-add, vertically and then horizontally. A sum adds each row from left to right, and then the row
//! totals from top to bottom.

pub mod bands;
mod filter;
pub mod gpu;
mod logarithm;
mod row_window;
#[cfg(test)]
pub mod scalar;
mod sums;
pub mod tile_blur;

pub use filter::{BATCH_SIZE, PaddedRow, filter_horizontal, filter_horizontal_batch, filter_vertical};
pub use logarithm::{POLYNOMIAL_COEFFICIENTS, PolynomialCoefficients, approximate_log2, approximate_power};
pub use row_window::{FloatPlane, RowSource, RowWindow};
pub use sums::{RowSums, decode_f32_sum};

/// Returns the peak sample value in the 8-bit range, and the maximum PSNR in dB, for bit depth `depth`.
pub fn get_peak_and_max_psnr(depth: u32) -> (f64, f64) {
    (256.0 - 1.0 / f64::from(1 << (depth - 8)), super::psnr::cap(depth))
}
