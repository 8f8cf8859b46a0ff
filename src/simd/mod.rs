//! SIMD support for the CPU kernels. This is the only module that names instruction sets.

mod float;
mod lanes;
mod level;

pub use fearless_simd::{Level, Simd, dispatch, f32x4, f32x8, f32x16, f64x8, prelude::*, u8x16, u16x8};
pub use fearless_simd_macros::simd;
pub use float::*;
pub use lanes::*;
pub use level::*;
