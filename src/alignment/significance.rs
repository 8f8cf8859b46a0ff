//! Decides whether a segment's offset is significantly better than the current one.
//!
//! A gain is the natural logarithm of an error ratio. The thresholds come from `benches/alignment_accuracy.py`.

use super::Fingerprint;
use super::comparison::{Comparison, FrameMatch, Segment};

/// Maximum ratio of the error to the picture's variance, for two frames to count as the same picture.
pub const MAX_ERROR_TO_VARIANCE: f64 = 0.6;
/// Minimum correlation of the frame differences. Frozen video and noise are below it.
const MIN_MOTION_CORRELATION: f64 = 0.2;
/// Minimum increase of the motion correlation that establishes an offset even if the error is a little higher there.
const MIN_MOTION_GAIN: f64 = 0.25;
/// The same for the pooled correlation at the start.
const MIN_POOLED_MOTION_GAIN: f64 = 0.5;
/// An offset is located to within a frame by this correlation of the second differences, or by this mean gain over the
/// offsets two frames to either side. Any other offset needs [`MIN_BROAD_GAIN`].
const MIN_LOCATING_CORRELATION: f64 = 0.4;
const MIN_LOCATING_GAIN: f64 = 0.2;
/// If the second differences correlate this much at the current offset, an earlier offset must exceed that by
/// [`MIN_CORRELATION_MARGIN`] or gain [`MIN_AMBIGUOUS_GAIN`].
const MIN_AMBIGUOUS_CORRELATION: f64 = 0.25;
const MIN_CORRELATION_MARGIN: f64 = 0.15;
const MIN_AMBIGUOUS_GAIN: f64 = 1.0;
/// The most that temporal lag raises one frame's error at the true offset.
const MAX_LAG_ERROR_RATIO: f64 = 3.0;
/// The most that temporal lag lowers the error at a wrong offset with a sharp minimum.
const MAX_LAG_GAIN: f64 = 0.3;
/// The largest temporal lag that is expected, in frames.
const MAX_LAG_FRAMES: i64 = 8;
/// Added to the errors of an earlier offset, since a denoiser lags wherever frames differ by a few 8-bit steps.
const LAG_ERROR_FLOOR: f64 = 32.0 * Fingerprint::ERROR_FLOOR;
/// Minimum gain of a negative start offset, per frame of that offset. It is twice what lag reaches.
const MIN_GAIN_PER_EARLIER_FRAME: f64 = 0.15;
/// Lag varies more over fewer frames than this, which therefore need a higher gain.
const LAG_AVERAGING_FRAME_COUNT: f64 = 48.0;
/// Minimum gain of a positive start offset, which lag cannot explain.
const MIN_LEAD_GAIN: f64 = 0.05;
/// Minimum gain in mid-clip, and of fewer than [`MIN_WEAK_FRAME_COUNT`] frames.
const MIN_STRONG_GAIN: f64 = 0.7;
/// Minimum gain of a maximum that is not sharp, whose offset is only approximate.
const MIN_BROAD_GAIN: f64 = 1.9;
/// A maximum is sharp if the scores two frames to either side are lower by this much on average.
const MIN_SHARPNESS: f64 = 0.25;
/// Limits the influence of scene cuts.
const MAX_FRAME_GAIN: f64 = 3.0;
/// Minimum ratio of the sum of the gains to the sum of their magnitudes. Frame rate conversion is below it.
const MIN_CONSISTENCY: f64 = 0.6;
/// Minimum number of frames that contribute to a gain.
pub const MIN_FRAME_COUNT: f64 = 3.5;
const MIN_WEAK_FRAME_COUNT: f64 = 12.0;

/// A summary of per-frame gains that static frames, whose gain is near 0, do not dilute.
struct Gains {
    sum: f64,
    magnitude_sum: f64,
    square_sum: f64,
}

impl Gains {
    fn new(gains: impl Iterator<Item = f64>) -> Self {
        let add_gain = |sums: Self, gain: f64| Self {
            sum: sums.sum + gain,
            magnitude_sum: sums.magnitude_sum + gain.abs(),
            square_sum: sums.square_sum + gain * gain,
        };
        gains.fold(Self { sum: 0.0, magnitude_sum: 0.0, square_sum: 0.0 }, add_gain)
    }

    /// Whether about `min_frame_count` frames or more consistently gain `min_gain` or more.
    fn exceeds(&self, min_gain: f64, min_frame_count: f64) -> bool {
        self.sum > MIN_CONSISTENCY * self.magnitude_sum
            && self.square_sum >= min_gain * self.magnitude_sum
            && self.magnitude_sum.powi(2) >= min_frame_count * self.square_sum
    }
}

/// `is_start` tells whether the segment would set the start offset.
pub fn is_offset_significant(
    comparison: &mut Comparison,
    segment: &Segment,
    current_offset: i64,
    is_start: bool,
    min_frame_count: f64,
) -> bool {
    let Segment { frames, offset } = segment;
    let current = comparison.get_matches(frames, current_offset).to_vec();
    let candidate = comparison.get_matches(frames, *offset).iter().copied();
    let pairs: Vec<(FrameMatch, FrameMatch)> =
        candidate.zip(current).filter(|(new, _)| new.has_reference).collect();
    let sum = |get_value: fn(&FrameMatch) -> f64| pairs.iter().map(|(new, _)| get_value(new)).sum::<f64>();
    if sum(|new| new.error.compensated) >= MAX_ERROR_TO_VARIANCE * sum(|new| new.energy)
        || comparison.compute_pooled_correlation(frames, *offset, 0) <= MIN_MOTION_CORRELATION
    {
        return false;
    }
    let frame_count = pairs.len() as f64;
    let motion_pairs =
        pairs.iter().filter(|(new, old)| new.has_history && (old.has_history || !old.has_reference));
    let motion =
        Gains::new(motion_pairs.clone().map(|(new, old)| new.motion_correlation - old.motion_correlation));
    let [new_correlation, old_correlation] =
        [*offset, current_offset].map(|offset| comparison.compute_pooled_correlation(frames, offset, 1));
    let abrupt_changes =
        Gains::new(motion_pairs.map(|(new, old)| new.motion_products[1][0] - old.motion_products[1][0]));
    let has_better_motion = motion.exceeds(MIN_MOTION_GAIN, 2.0 * MIN_FRAME_COUNT)
        || is_start
            && new_correlation - old_correlation.max(0.0) >= MIN_POOLED_MOTION_GAIN
            && abrupt_changes.exceeds(0.0, MIN_FRAME_COUNT);
    let has_later_peak = has_later_peak(comparison, segment, new_correlation);
    let is_located = new_correlation >= MIN_LOCATING_CORRELATION
        || compute_neighbor_gain(comparison, segment) >= MIN_LOCATING_GAIN;
    if has_better_motion
        && frame_count >= MIN_WEAK_FRAME_COUNT
        && !has_later_peak
        && is_located
        && pairs.iter().all(|(new, old)| new.error.compensated < MAX_LAG_ERROR_RATIO * old.error.compensated)
    {
        return true;
    }
    // In a fade, only one of the two errors is lower at a wrong offset.
    let floor = if *offset < current_offset { LAG_ERROR_FLOOR } else { 0.0 };
    let error = Gains::new(pairs.iter().map(|(new, old)| {
        let ratio = ((old.error.compensated + floor) / (new.error.compensated + floor))
            .min((old.error.direct + floor) / (new.error.direct + floor));
        ratio.ln().clamp(-MAX_FRAME_GAIN, MAX_FRAME_GAIN)
    }));
    let [before, peak, after] = [-2, 0, 2].map(|delta| comparison.sum_scores(frames, offset + delta));
    let is_sharp =
        peak - (before + after) / 2.0 >= MIN_SHARPNESS * frame_count && is_located && !has_later_peak;
    let is_ambiguous = *offset < current_offset
        && old_correlation >= MIN_AMBIGUOUS_CORRELATION
        && new_correlation < old_correlation + MIN_CORRELATION_MARGIN;
    let min_gain = match (is_sharp, is_start) {
        (false, _) => MIN_BROAD_GAIN,
        (true, _) if is_ambiguous => MIN_AMBIGUOUS_GAIN,
        (true, false) => MIN_STRONG_GAIN,
        (true, true) if *offset < current_offset => {
            let uncertainty = (LAG_AVERAGING_FRAME_COUNT / frame_count).max(1.0).sqrt();
            MIN_STRONG_GAIN.min(uncertainty * MIN_GAIN_PER_EARLIER_FRAME * (current_offset - offset) as f64)
        }
        (true, true) => MIN_LEAD_GAIN,
    };
    let is_lag = *offset < current_offset
        && (motion.sum < -0.25 * motion.magnitude_sum || new_correlation < old_correlation - 0.1);
    !is_lag
        && (error.exceeds(min_gain, MIN_WEAK_FRAME_COUNT)
            || error.exceeds(min_gain.max(MIN_STRONG_GAIN), min_frame_count))
}

/// Returns the mean gain of the segment's offset over the offsets two frames to either side.
fn compute_neighbor_gain(comparison: &mut Comparison, Segment { frames, offset }: &Segment) -> f64 {
    let [before, center, after] = [-2, 0, 2].map(|delta| {
        comparison
            .get_matches(frames, offset + delta)
            .iter()
            .map(|frame| frame.error.compensated.ln())
            .sum::<f64>()
    });
    ((before + after) / 2.0 - center) / (frames.end - frames.start) as f64
}

/// Whether a later offset has a motion correlation near `correlation`, and an error that lag can explain. With periodic
/// motion, lag gives a sharp maximum one period early.
fn has_later_peak(comparison: &mut Comparison, segment: &Segment, correlation: f64) -> bool {
    let Segment { frames, offset } = segment;
    let mut sum_errors = |offset: i64| {
        let matches = comparison.get_matches(frames, offset).iter();
        matches.map(|frame| frame.error.compensated + LAG_ERROR_FLOOR).sum::<f64>()
    };
    let max_error = sum_errors(*offset) * MAX_LAG_GAIN.exp();
    let later_offsets: Vec<i64> =
        (offset + 2..=offset + MAX_LAG_FRAMES).filter(|&offset| sum_errors(offset) < max_error).collect();
    let min_correlation = (0.7 * correlation).max(MIN_MOTION_CORRELATION);
    later_offsets
        .into_iter()
        .any(|offset| comparison.compute_pooled_correlation(frames, offset, 1) > min_correlation)
}
