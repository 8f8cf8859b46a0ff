//! What a score's key means.

/// A metric's key, and the direction in which its scores improve.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MetricDescriptor {
    /// Its key in a report.
    pub name: String,
    /// False for a measure of error or impairment, such as `cambi`, `mse_y` or `integer_aim`.
    pub is_higher_better: bool,
}
