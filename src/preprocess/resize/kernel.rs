//! The continuous filter kernels. They use only basic arithmetic, which rounds identically on every platform.

use std::f64::consts::{LN_2, PI};

use crate::picture::{Scaler, ScalerAlgorithm};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FilterKernel {
    /// The nearest input sample.
    Nearest,
    /// Linear interpolation.
    Triangle,
    /// The mean of the input that an output sample covers. It upscales like `Triangle`.
    Area,
    /// The Mitchell-Netravali cubic with B = 0. Catmull-Rom has `c` = 0.5.
    Cubic { c: f64 },
    /// A sinc with a three-lobed sinc window.
    Lanczos3,
    /// Cubic spline interpolation, truncated where its lobes are below 0.0001.
    Spline,
    /// 2^(-3 x^2).
    Gaussian,
}

impl From<Scaler> for FilterKernel {
    fn from(scaler: Scaler) -> Self {
        match scaler.0 {
            ScalerAlgorithm::Bicubic => Self::Cubic { c: 0.6 },
            ScalerAlgorithm::Bilinear => Self::Triangle,
            ScalerAlgorithm::Lanczos => Self::Lanczos3,
            ScalerAlgorithm::Spline => Self::Spline,
            ScalerAlgorithm::Area => Self::Area,
            ScalerAlgorithm::Gauss => Self::Gaussian,
            ScalerAlgorithm::Neighbor => Self::Nearest,
        }
    }
}

impl FilterKernel {
    /// The distance in input samples from which the weight is zero. `stretch` is the downscaling ratio, or 1.
    pub fn get_radius(self, stretch: f64) -> f64 {
        match self {
            Self::Nearest => 0.5,
            Self::Area => 0.5 * stretch + 0.5,
            Self::Triangle => stretch,
            Self::Cubic { .. } | Self::Gaussian => 2.0 * stretch,
            Self::Lanczos3 => 3.0 * stretch,
            Self::Spline => 8.0 * stretch,
        }
    }

    /// The unnormalized weight of the input sample at `distance`, which is at most the radius.
    pub fn compute_weight(self, distance: f64, stretch: f64) -> f64 {
        let x = distance / stretch;
        match self {
            Self::Nearest => 1.0,
            Self::Area => (self.get_radius(stretch) - distance).min(1.0),
            Self::Triangle => 1.0 - x,
            Self::Cubic { c } if x < 1.0 => ((2.0 - c) * x + c - 3.0) * x * x + 1.0,
            Self::Cubic { c } => -c * (x - 1.0) * (x - 2.0) * (x - 2.0),
            Self::Lanczos3 => compute_sinc(x) * compute_sinc(x / 3.0),
            Self::Spline => compute_cardinal_spline(x),
            Self::Gaussian => 1.0 / compute_exponential(3.0 * LN_2 * x * x),
        }
    }
}

/// sin(pi x) / (pi x) by its Taylor series, for `x` up to 3.
fn compute_sinc(x: f64) -> f64 {
    let square = PI * x * PI * x;
    (1..24).rev().fold(1.0, |sum, n| 1.0 - sum * square / f64::from(2 * n * (2 * n + 1)))
}

/// e^x by its Taylor series, for `x` from 0 to 9.
fn compute_exponential(x: f64) -> f64 {
    (1..40).rev().fold(1.0, |sum, n| 1.0 + sum * x / f64::from(n))
}

/// The cubic spline that is 1 at 0 and 0 at every other integer, for `x` of at least 0.
fn compute_cardinal_spline(x: f64) -> f64 {
    // It is the sum of the cubic B-splines at all integers k, each times sqrt(3) (sqrt(3) - 2)^|k|.
    let root = 3f64.sqrt();
    let compute_term = |k: i32| {
        let distance = (x - f64::from(k)).abs();
        let [outer, inner] = [2.0, 1.0].map(|knot: f64| (knot - distance).max(0.0));
        let b_spline = (outer * outer * outer - 4.0 * inner * inner * inner) / 6.0;
        (0..k.abs()).fold(root * b_spline, |term, _| term * (root - 2.0))
    };
    (x as i32 - 1..=x as i32 + 2).map(compute_term).sum()
}
