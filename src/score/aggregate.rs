//! Scores of a whole video, as integer sums that shards add exactly. All names are part of the shard format.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Aggregate {
    SquaredError(SquaredErrorSum),
    /// The weighted mean of these planes' scores.
    RootError(Vec<RootErrorSum>),
    SquaredDistance(SquaredDistanceSum),
}

impl Aggregate {
    pub fn compute_score(&self) -> f64 {
        match self {
            Self::SquaredError(sum) => sum.to_decibels(),
            Self::SquaredDistance(sum) => sum.to_jod(),
            Self::RootError(sums) => match &sums[..] {
                [sum] => sum.to_decibels(),
                _ => RootErrorSum::compute_weighted_mean(
                    sums.iter().map(|sum| (sum.to_decibels(), sum.weight)),
                ),
            },
        }
    }

    /// Whether `other` can be [added](Self::add).
    pub fn is_same_kind(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::SquaredError(_), Self::SquaredError(_))
            | (Self::SquaredDistance(_), Self::SquaredDistance(_)) => true,
            (Self::RootError(sums), Self::RootError(others)) => sums.len() == others.len(),
            _ => false,
        }
    }

    pub fn add(&mut self, other: Self) {
        match (self, other) {
            (Self::SquaredError(sum), Self::SquaredError(other)) => {
                sum.samples = sum.samples.saturating_add(other.samples);
                sum.squared_error = sum.squared_error.saturating_add(other.squared_error);
            }
            (Self::RootError(sums), Self::RootError(others)) => {
                for (sum, other) in sums.iter_mut().zip(others) {
                    sum.frames = sum.frames.saturating_add(other.frames);
                    sum.root_error = sum.root_error.saturating_add(other.root_error);
                }
            }
            (Self::SquaredDistance(sum), Self::SquaredDistance(other)) => {
                sum.frames = sum.frames.saturating_add(other.frames);
                sum.clip_frames = sum.clip_frames.saturating_add(other.clip_frames);
                sum.squared_distance = sum.squared_distance.saturating_add(other.squared_distance);
            }
            _ => unreachable!("only aggregates of the same kind are added"),
        }
    }
}

impl From<SquaredErrorSum> for Aggregate {
    fn from(sum: SquaredErrorSum) -> Self {
        Self::SquaredError(sum)
    }
}

/// The squared error of a whole video, from which APSNR is computed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct SquaredErrorSum {
    pub squared_peak: f64,
    pub samples: u64,
    pub squared_error: u128,
}

impl SquaredErrorSum {
    fn to_decibels(self) -> f64 {
        let (peak, samples) = (self.squared_peak, self.samples as f64);
        // The cap is the score of a squared error of 0.5 in the whole video.
        let cap = (10.0 * (peak * samples * 2.0).log10()).ceil();
        (10.0 * (peak.log10() + samples.log10() - (self.squared_error as f64).log10())).min(cap)
    }
}

/// The square roots of one plane's weighted squared errors, summed over frames, from which XPSNR is computed.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct RootErrorSum {
    pub weight: u32,
    /// The squared error of a frame that scores 0 dB.
    pub peak_error: f64,
    pub frames: u64,
    /// In units of 1 / [`Self::SCALE`].
    pub root_error: u128,
}

impl RootErrorSum {
    /// The root of the greatest weighted error is below 2^36, so a term fits 64 bits.
    const SCALE: f64 = (1 << 28) as f64;

    pub fn compute_term(squared_error: f64) -> u64 {
        (squared_error.sqrt() * Self::SCALE).round() as u64
    }

    pub fn compute_weighted_mean(scores: impl Iterator<Item = (f64, u32)> + Clone) -> f64 {
        let weight_sum: f64 = scores.clone().map(|(_, weight)| f64::from(weight)).sum();
        scores.map(|(score, weight)| score * f64::from(weight)).sum::<f64>() / weight_sum
    }

    /// Below a mean root of 1, XPSNR is the mean of the frames' scores. Errors are integers, so one of those is
    /// then infinite.
    fn to_decibels(self) -> f64 {
        let mean_root = self.root_error as f64 / Self::SCALE / self.frames as f64;
        if mean_root < 1.0 { f64::INFINITY } else { 10.0 * (self.peak_error / mean_root.powi(2)).log10() }
    }
}

/// The squares of ColorVideoVDP's distances, summed over frames.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct SquaredDistanceSum {
    /// The number of frames in the sum, and that of the clip, which is greater if it is subsampled.
    pub frames: u64,
    pub clip_frames: u64,
    /// In units of 1 / [`Self::SCALE`].
    pub squared_distance: u128,
}

impl SquaredDistanceSum {
    const SCALE: f64 = (1u64 << 30) as f64;
    /// A still image's distance is this fraction of that of a video that repeats it.
    const IMAGE_GAIN: f64 = 0.577918291091919;

    pub fn compute_term(distance: f64) -> u64 {
        (distance.powi(2) * Self::SCALE).round() as u64
    }

    /// Converts a distance to just-objectionable differences, of which 10 mean no distortion.
    pub fn convert_to_jod(distance: f64) -> f64 {
        const GAIN: f64 = 0.0439569391310215;
        const EXPONENT: f64 = 0.9302042722702026;
        const LINEAR_LIMIT: f64 = 0.1;
        10.0 - GAIN * distance * distance.max(LINEAR_LIMIT).powf(EXPONENT - 1.0)
    }

    /// The reference's regularized root: `sqrt(value + epsilon) - sqrt(epsilon)`.
    pub fn compute_root(value: f64) -> f64 {
        const EPSILON: f64 = 1e-5;
        (value + EPSILON).sqrt() - EPSILON.sqrt()
    }

    fn to_jod(self) -> f64 {
        let mean = self.squared_distance as f64 / Self::SCALE / self.frames as f64;
        Self::convert_to_jod(if self.clip_frames == 1 {
            Self::IMAGE_GAIN * mean.sqrt()
        } else {
            Self::compute_root(mean)
        })
    }
}
