//! Which distorted frame each reference frame is paired with. All indices count from the first frame after the skip.

use std::sync::Arc;

use super::open_input::OpenInput;
use crate::error::Result;
use crate::report::Slip;

/// An upper bound on frame indices, for binary searches.
pub const MAX_FRAME_INDEX: u64 = 1 << 40;

/// The presentation times of a video, in seconds from its first frame after the skip.
#[derive(Clone, Debug)]
pub struct Timeline {
    /// The times that the container lists. Later frames follow at `interval`, from `listed_duration`.
    listed_times: Arc<[f64]>,
    listed_duration: f64,
    /// The mean time between frames.
    interval: f64,
    /// `None` for a pipe.
    pub frame_count: Option<u64>,
}

impl Timeline {
    /// Returns `None` if `input` has no timing.
    pub fn read(input: &OpenInput, skip_count: u64) -> Result<Option<Self>> {
        let (header, frame_count) = (input.video.header, input.get_frame_count()?);
        let frame_count = frame_count.map(|count| count.saturating_sub(skip_count));
        if let Some(listed) = input.get_frame_times()?
            && let Some(times @ [start, ..]) = listed.times.get(skip_count as usize..)
        {
            return Ok(Self::from_times(
                times.iter().map(|time| time - start).collect(),
                listed.duration - start,
            ));
        }
        let frame_rate = header.frame_rate.filter(|_| header.has_timestamps);
        Ok(frame_rate.map(|rate| Self::from_frame_rate(rate, frame_count)))
    }

    fn from_times(times: Arc<[f64]>, duration: f64) -> Option<Self> {
        let (interval, frame_count) = (duration / times.len() as f64, Some(times.len() as u64));
        (interval > 0.0).then_some(Self {
            listed_times: times,
            listed_duration: duration,
            interval,
            frame_count,
        })
    }

    fn from_frame_rate(frame_rate: f64, frame_count: Option<u64>) -> Self {
        Self { listed_times: Arc::default(), listed_duration: 0.0, interval: frame_rate.recip(), frame_count }
    }

    fn get_time(&self, index: u64) -> f64 {
        let extrapolate =
            || self.listed_duration + (index - self.listed_times.len() as u64) as f64 * self.interval;
        self.listed_times.get(index as usize).copied().unwrap_or_else(extrapolate)
    }

    /// Returns the frame that is on screen at `time`.
    pub fn find_frame(&self, time: f64) -> u64 {
        if time < self.listed_duration {
            return self.listed_times.partition_point(|&start| start <= time).saturating_sub(1) as u64;
        }
        let extra_count = ((time - self.listed_duration) / self.interval) as u64;
        extra_count.saturating_add(self.listed_times.len() as u64).min(MAX_FRAME_INDEX)
    }

    pub fn get_duration(&self) -> Option<f64> {
        self.frame_count.map(|count| self.get_time(count))
    }
}

/// A run of frames with one offset.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    first_reference_index: u64,
    /// Distorted frame `n` shows reference frame `n + offset`.
    offset: i64,
    /// It is held over any reference frames that were dropped before the next segment.
    last_distorted_index: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum FrameMapping {
    #[default]
    Index,
    /// The timelines of the reference and of the distorted video.
    Timestamps([Timeline; 2]),
    /// By index, but corrected for dropped and duplicated frames.
    Segments(Arc<[Segment]>),
}

/// What the timelines say about a pair.
pub enum TimingMatch {
    /// Pairing by timestamp is ruled out, or would change nothing.
    Index,
    /// Different frame counts span the same duration.
    Timestamps(FrameMapping),
    /// The frame rates differ, and only the content can tell whether a rate tag is wrong.
    Ambiguous(FrameMapping),
}

impl TimingMatch {
    pub fn new(timelines: [Timeline; 2]) -> Self {
        let [reference, distorted] = &timelines;
        if reference.frame_count.is_some() && reference.frame_count == distorted.frame_count {
            Self::Index
        } else if have_same_duration(&timelines) {
            Self::Timestamps(FrameMapping::Timestamps(timelines))
        } else if (reference.interval / distorted.interval - 1.0).abs() > 0.01 {
            Self::Ambiguous(FrameMapping::Timestamps(timelines))
        } else {
            Self::Index
        }
    }
}

/// The tolerance allows for the slower video's last frame, but not for a missing frame at equal rates.
fn have_same_duration([reference, distorted]: &[Timeline; 2]) -> bool {
    let tolerance =
        reference.interval.max(distorted.interval) - reference.interval.min(distorted.interval) / 2.0;
    reference.get_duration().zip(distorted.get_duration()).is_some_and(|(a, b)| (a - b).abs() < tolerance)
}

impl FrameMapping {
    /// Each of `slips` gives the distorted frame from which its offset holds. The offset starts at 0.
    pub fn from_slips(slips: &[Slip]) -> Self {
        let mut segments =
            vec![Segment { first_reference_index: 0, offset: 0, last_distorted_index: MAX_FRAME_INDEX }];
        for &Slip { frame, offset } in slips {
            let previous = segments.last_mut().expect("there is a first segment");
            previous.last_distorted_index = frame.saturating_sub(1);
            // After a duplicate, the earlier copy stays paired.
            let first_reference_index =
                frame.saturating_add_signed(offset.max(previous.offset)).max(previous.first_reference_index);
            segments.push(Segment { first_reference_index, offset, last_distorted_index: MAX_FRAME_INDEX });
        }
        Self::Segments(segments.into())
    }

    /// The result never decreases with `reference_index`. It may be past the end of the distorted video.
    pub fn get_distorted_index(&self, reference_index: u64) -> u64 {
        match self {
            Self::Index => reference_index,
            Self::Timestamps(timelines @ [reference, distorted]) => {
                // A rate conversion moves each frame to the nearest output time.
                let rounding = 0.49 * reference.interval.min(distorted.interval);
                let index = distorted.find_frame(reference.get_time(reference_index) + rounding);
                match reference
                    .frame_count
                    .zip(distorted.frame_count)
                    .filter(|_| have_same_duration(timelines))
                {
                    Some((reference_count, count)) if reference_index < reference_count => {
                        index.min(count.saturating_sub(1))
                    }
                    Some((_, count)) => index.max(count),
                    None => index,
                }
            }
            Self::Segments(segments) => {
                let segment = segments[segments
                    .partition_point(|segment| segment.first_reference_index <= reference_index)
                    - 1];
                reference_index.saturating_add_signed(-segment.offset).min(segment.last_distorted_index)
            }
        }
    }

    /// Whether a reference frame has the same distorted frame as its predecessor.
    pub fn is_repeat(&self, reference_index: u64) -> bool {
        reference_index > 0
            && self.get_distorted_index(reference_index) == self.get_distorted_index(reference_index - 1)
    }

    /// The number of reference frames that are paired with the first `distorted_count` frames.
    pub fn count_paired_frames(&self, distorted_count: u64) -> u64 {
        let (mut low, mut high) = (0, MAX_FRAME_INDEX);
        while low < high {
            let middle = low.midpoint(high);
            if self.get_distorted_index(middle) < distorted_count { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// By how many reference frames the video on `side` may be longer than the other.
    pub fn get_length_tolerance(&self, side: usize) -> u64 {
        match self {
            Self::Index => 0,
            Self::Timestamps(_) => {
                if side == 1 {
                    self.get_frames_per_pair()[0].ceil() as u64
                } else {
                    0
                }
            }
            // An encoder that drops or duplicates frames may compensate at the end.
            Self::Segments(segments) => segments.last().map_or(0, |segment| segment.offset.unsigned_abs()),
        }
    }

    /// The mean number of reference and of distorted frames from one pair that is no repeat to the next.
    pub fn get_frames_per_pair(&self) -> [f64; 2] {
        let Self::Timestamps([reference, distorted]) = self else { return [1.0; 2] };
        [distorted.interval / reference.interval, reference.interval / distorted.interval]
            .map(|ratio| ratio.max(1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_indices(mapping: &FrameMapping, count: u64) -> Vec<u64> {
        (0..count).map(|index| mapping.get_distorted_index(index)).collect()
    }

    fn match_rates(rates: [f64; 2], counts: [u64; 2]) -> TimingMatch {
        TimingMatch::new([0, 1].map(|side| Timeline::from_frame_rate(rates[side], Some(counts[side]))))
    }

    #[test]
    fn different_counts_over_one_duration_pair_by_timestamp() {
        for (rates, counts, expected) in [
            ([50.0, 25.0], [5, 3], &[0, 0, 1, 1, 2][..]),
            ([50.0, 25.0], [5, 2], &[0, 0, 1, 1, 1]),
            ([25.0, 50.0], [3, 6], &[0, 2, 4]),
            ([60.0, 24.0], [5, 2], &[0, 0, 0, 1, 1]),
        ] {
            let TimingMatch::Timestamps(mapping) = match_rates(rates, counts) else {
                panic!("{rates:?} {counts:?}")
            };
            assert_eq!(list_indices(&mapping, counts[0]), expected);
            assert_eq!(mapping.count_paired_frames(counts[1]), counts[0]);
        }
    }

    #[test]
    fn equal_counts_and_missing_frames_do_not_pair_by_timestamp() {
        assert!(matches!(match_rates([50.0, 25.0], [6, 6]), TimingMatch::Index));
        assert!(matches!(match_rates([25.0, 25.0], [600, 599]), TimingMatch::Index));
        assert!(matches!(match_rates([50.0, 25.0], [6, 2]), TimingMatch::Ambiguous(_)));
    }

    #[test]
    fn a_jittered_timestamp_meets_the_nearest_constant_rate_frame() {
        let reference = Timeline::from_times([0.0, 0.045, 0.068, 0.197].into(), 0.24).unwrap();
        let TimingMatch::Timestamps(mapping) =
            TimingMatch::new([reference, Timeline::from_frame_rate(25.0, Some(6))])
        else {
            panic!("the durations are equal")
        };
        assert_eq!(list_indices(&mapping, 4), [0, 1, 2, 5]);
    }

    #[test]
    fn a_drop_holds_the_last_frame_and_a_duplicate_is_skipped() {
        let mapping = FrameMapping::from_slips(&[Slip { frame: 2, offset: 2 }, Slip { frame: 4, offset: 1 }]);
        assert_eq!(list_indices(&mapping, 8), [0, 1, 1, 1, 2, 3, 5, 6]);
        assert_eq!((0..8).filter(|&index| mapping.is_repeat(index)).collect::<Vec<_>>(), [2, 3]);
    }
}
