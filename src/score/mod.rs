//! Per-frame scores, their storage and their pooling.

mod aggregate;
mod metric;
mod number_format;
pub mod pooling;
mod store;

pub(crate) use aggregate::{Aggregate, RootErrorSum, SquaredDistanceSum, SquaredErrorSum};
pub use metric::MetricDescriptor;
pub(crate) use number_format::format_significant_digits;
pub(crate) use pooling::compute_percentile;
pub use pooling::{Pool, Pooled};
pub(crate) use store::{FrameScores, ReorderingStore, ScoreStore};
