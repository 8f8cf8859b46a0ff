//! Conversions of range, matrix and primaries. The device code is kernels/color.c.
//!
//! The coefficients are derived in `f64` and the samples are converted in `f32`, with no operation but addition,
//! multiplication and division, so the results are the same on every platform.

mod affine;
mod colorimetry;
mod mapping;
mod power_curve;
mod primaries;
mod rows;

pub use self::affine::AffineConversion;
pub use self::colorimetry::{Matrix, get_gamut_matrix, get_rgb_to_planes};
pub use self::mapping::{ColorMapping, Levels, SampleLayout, create_affine_map};
pub use self::power_curve::PowerCurve;
pub use self::rows::{AffineMap, clip_value, store_sample_pairs, store_samples};

const ITEMS_PER_GROUP: usize = 4096;
