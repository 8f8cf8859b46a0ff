//! Pooling of per-frame scores.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, ErrorKind, Result};

/// A pooling method, parsed from its name in a report.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pool(Method);

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum Method {
    Min,
    Max,
    Mean,
    HarmonicMean,
    Median,
    Stddev,
    #[strum(disabled)]
    Percentile(f64),
}

impl Pool {
    /// The arithmetic mean.
    pub const MEAN: Self = Self(Method::Mean);

    /// Pools `scores`.
    pub fn apply(self, scores: &[f64]) -> f64 {
        apply_methods(&[self], scores)[0].1
    }

    /// The methods that every report has.
    pub(crate) const DEFAULT_METHODS: [Self; 4] =
        [Self(Method::Min), Self(Method::Max), Self(Method::Mean), Self(Method::HarmonicMean)];

    pub(crate) fn is_default(self) -> bool {
        Self::DEFAULT_METHODS.contains(&self)
    }
}

impl FromStr for Pool {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let percent = text.strip_prefix('p').and_then(|number| number.parse::<f64>().ok());
        let percentile =
            percent.filter(|percent| (0.0..=100.0).contains(percent)).map(|p| Method::Percentile(p.abs()));
        let method = text.parse().ok().or(percentile);
        method.map(Self).ok_or_else(|| {
            ErrorKind::Usage.because(
                "expected min, max, mean, harmonic_mean, median, stddev, or a percentile from p0 to p100",
            )
        })
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Method::Percentile(percent) => write!(f, "p{percent}"),
            method => f.write_str(method.into()),
        }
    }
}

/// Pools `scores` with each of `methods`, and returns each method's name and result.
pub(crate) fn apply_methods(methods: &[Pool], scores: &[f64]) -> Vec<(String, f64)> {
    let pooled = Pooled::new(scores);
    let sorted = std::cell::LazyCell::new(|| {
        let mut sorted: Vec<_> = scores.iter().copied().filter(|score| !score.is_nan()).collect();
        sorted.sort_by(f64::total_cmp);
        sorted
    });
    let get_percentile =
        |percent| if sorted.is_empty() { f64::NAN } else { compute_percentile(&sorted, percent) };
    let sum_squared_deviations = || scores.iter().map(|score| (score - pooled.mean).powi(2)).sum::<f64>();
    let apply_method = |method: &Pool| match method.0 {
        Method::Min => pooled.min,
        Method::Max => pooled.max,
        Method::Mean => pooled.mean,
        Method::HarmonicMean => pooled.harmonic_mean,
        Method::Median => get_percentile(50.0),
        Method::Stddev => (sum_squared_deviations() / scores.len() as f64).sqrt(),
        Method::Percentile(percent) => get_percentile(percent),
    };
    methods.iter().map(|method| (method.to_string(), apply_method(method))).collect()
}

/// A score pooled over the listed frames.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pooled {
    /// The minimum.
    pub min: f64,
    /// The maximum.
    pub max: f64,
    /// The arithmetic mean.
    pub mean: f64,
    /// `n / Σ 1/(x+1) − 1`, which gives low scores more weight.
    pub harmonic_mean: f64,
}

impl Pooled {
    pub(crate) fn new(scores: &[f64]) -> Self {
        let (iterate_scores, count) = (|| scores.iter().copied(), scores.len() as f64);
        Self {
            min: iterate_scores().fold(f64::NAN, f64::min),
            max: iterate_scores().fold(f64::NAN, f64::max),
            mean: iterate_scores().sum::<f64>() / count,
            harmonic_mean: count / iterate_scores().map(|value| 1.0 / (value + 1.0)).sum::<f64>() - 1.0,
        }
    }
}

/// Interpolates linearly between the two nearest ranks of `sorted`.
pub(crate) fn compute_percentile(sorted: &[f64], percent: f64) -> f64 {
    let rank = percent * (sorted.len() - 1) as f64 / 100.0;
    let (low, high) = (rank.floor(), rank.ceil());
    if low == high {
        sorted[low as usize]
    } else {
        sorted[low as usize] * (high - rank) + sorted[high as usize] * (rank - low)
    }
}
