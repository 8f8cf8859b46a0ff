//! The trained coefficients of the built-in models.

pub mod hd_v0_6_1;
pub mod hdr_v1_1_8;
pub mod uhd_v0_6_1;
#[allow(clippy::excessive_precision)]
pub mod v1_0_16;

/// A support vector regression with an RBF kernel, and the normalization of its features and score.
pub struct Regression {
    pub gamma: f64,
    pub rho: f64,
    /// The score's, then each feature's.
    pub slopes: &'static [f64],
    pub intercepts: &'static [f64],
    /// Each support vector's coefficient, followed by its coordinates.
    pub vectors: &'static [f64],
}
