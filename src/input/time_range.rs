//! Selects the frames to score by their presentation times.

use std::ops::Range;
use std::time::Duration;

use super::frame_mapping::Timeline;
use super::ladder::Rung;
use super::open_input::OpenInput;
use crate::error::{ErrorKind, Result, Setting};
use crate::report::clock;

/// Matroska rounds timestamps to milliseconds, and so do users.
const TOLERANCE_SECONDS: f64 = 0.0006;

/// A part of the reference, timed from its first frame. Its frames keep the numbers and scores of a full run.
#[derive(Clone, Copy, Debug, Default)]
pub struct TimeRange {
    /// The first frame is the first at or after this time.
    pub start: Duration,
    /// The last frame is the last before `start` plus this. `None` extends to the end.
    pub duration: Option<Duration>,
    /// The greatest number of frames.
    pub max_frame_count: Option<u64>,
}

impl TimeRange {
    /// The error for a range without frames, in a video of `seconds` if that is known.
    pub(crate) fn create_empty_error(self, seconds: Option<f64>) -> crate::Error {
        let length =
            seconds.map(|seconds| format!(": the video ends at {}", clock(seconds))).unwrap_or_default();
        let message =
            format!("the time range from {} has no frame to score{length}", clock(self.start.as_secs_f64()));
        ErrorKind::Length.because(message).with_advice(|name| format!("correct {}", name(Setting::TimeRange)))
    }
}

impl Rung {
    /// Returns the reference frames in `range`, counted after the skip. A raw reference is timed by the distorted video.
    pub fn find_frames(&self, reference: &OpenInput, range: TimeRange) -> Result<Range<u64>> {
        let (timeline, skip_count) = match (Timeline::read(reference, 0)?, Timeline::read(&self.input, 0)?) {
            (Some(timeline), _) => (timeline, self.skips[0]),
            (None, Some(timeline)) => (timeline, self.skips[1]),
            (None, None) => {
                let error =
                    ErrorKind::Usage.because("neither input has a frame rate, so a time selects no frame");
                return Err(error.with_advice(|name| {
                    let [range, reference, distorted, limit] = [
                        Setting::TimeRange,
                        Setting::SkipReference,
                        Setting::SkipDistorted,
                        Setting::FrameLimit,
                    ]
                    .map(name);
                    format!("replace {range} with {reference}, {distorted} and {limit}")
                }));
            }
        };
        let count_frames_before = |time: Duration| match time.as_secs_f64() - TOLERANCE_SECONDS {
            ..0.0 => 0,
            seconds => (timeline.find_frame(seconds) + 1).saturating_sub(skip_count),
        };
        let start = count_frames_before(range.start);
        let end = range
            .duration
            .map_or(u64::MAX, |duration| count_frames_before(range.start.saturating_add(duration)));
        let end =
            end.min(start.saturating_add(range.max_frame_count.unwrap_or(u64::MAX))).min(self.read_range.end);
        if start >= end || timeline.frame_count.is_some_and(|count| start + skip_count >= count) {
            return Err(range.create_empty_error(timeline.get_duration()));
        }
        Ok(start..end)
    }
}
