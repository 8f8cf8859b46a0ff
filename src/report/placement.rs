//! The backend that computed each feature.

use serde::{Deserialize, Serialize};

use crate::Backend;

/// The backend that computed one feature.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Placement {
    /// The feature's name.
    pub extractor: String,
    /// The backend that ran it.
    pub backend: Backend,
}

/// A feature that the CPU computes because the requested backend has no kernel for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skip {
    /// The feature's name.
    pub extractor: String,
    /// The backend that was requested.
    pub backend: Backend,
    /// What is missing, and how to build or install it.
    pub reason: String,
}
