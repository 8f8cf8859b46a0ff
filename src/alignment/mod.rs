//! Detects temporal and spatial misalignment between distorted frames and the reference frames that they are paired with.
//!
//! Each frame is reduced to a [`Fingerprint`], and an [`OffsetTracker`] compares the two sequences. An offset of `k` means
//! that distorted frame `n` shows reference frame `n + k`. A [`SpatialDetector`] compares a few whole frames.

mod comparison;
mod frame_mapping;
mod sequence;
mod significance;
mod spatial;
#[cfg(test)]
mod tests;
mod tracker;

pub use frame_mapping::find_frame_mapping;
pub use spatial::{Levels, SpatialDetector, SpatialFindings, SpatialMatch};
pub use tracker::{DetectedOffsets, MAX_OFFSET_FRAMES, OffsetTracker};

pub use crate::picture::Fingerprint;
pub use crate::report::{Align, Slip};
