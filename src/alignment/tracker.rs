//! Tracks the temporal offset between two videos.
//!
//! A frame that clearly matches best at the current offset costs a few dot products. Any other frame starts a search,
//! at a limited rate: a few frames propose offsets, the surrounding frames are split into segments among those, and
//! the first segment with a significantly better offset is reported.

use std::ops::Range;
use std::sync::Arc;

use super::comparison::{Comparison, Segment};
use super::sequence::{FingerprintSequence, MatchError};
use super::significance::{MAX_ERROR_TO_VARIANCE, MIN_FRAME_COUNT, is_offset_significant};
use super::{Fingerprint, Slip};

/// Largest offset change that is searched for, in frames.
pub const MAX_OFFSET_FRAMES: i64 = 120;
/// Frames that a search compares after and before the frame that starts it.
const LOOKAHEAD_FRAMES: i64 = 64;
const LOOKBACK_FRAMES: i64 = 48;
/// Frames from an unsuccessful search to the next, unless the error doubles. It is coprime to common cadences.
const SEARCH_INTERVAL_FRAMES: i64 = 43;
/// The frames that propose offsets, relative to the one that starts the search.
const PROBE_DISTANCES: [i64; 4] = [0, 3, 13, 38];
/// A frame confirms its offset if its error is below this fraction of both neighboring offsets' errors.
const MAX_NEIGHBOR_ERROR_RATIO: f64 = 0.7;
/// Maximum ratio of such a frame's error to its variance.
const MAX_CONFIRMED_ERROR_TO_VARIANCE: f64 = 0.2;
/// Number of confirming frames that establish the start offset.
const MIN_CONFIRMATION_COUNT: usize = 4;
/// Score by which the frames before a segment must prefer the current offset, for the segment to be a slip.
const MIN_PREFIX_SCORE: f64 = 2.0;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DetectedOffsets {
    /// The start offset, if it is not 0.
    pub start_offset: Option<i64>,
    pub slips: Vec<Slip>,
    /// Whether an offset of 0 has been confirmed at the start.
    pub is_start_aligned: bool,
}

/// No search runs before `end_frame` while the error stays below `max_error`.
#[derive(Clone, Default)]
struct SearchBackoff {
    end_frame: i64,
    max_error: f64,
}

enum SearchResult {
    Found {
        segment: Segment,
        is_start: bool,
    },
    /// Nothing is significant before this frame.
    NotBefore(i64),
}

#[derive(Clone, Default)]
pub struct OffsetTracker {
    reference: FingerprintSequence,
    distorted: FingerprintSequence,
    /// Offsets around which to search too, besides the current one.
    distant_offsets: Vec<i64>,
    /// Whether no more frames follow.
    is_end_of_clip: bool,
    /// The next distorted frame to evaluate.
    next_frame: i64,
    offset: i64,
    /// The first frame at which `offset` may change.
    first_open_frame: i64,
    /// Number of frames that have confirmed an offset.
    confirmation_count: usize,
    backoff: SearchBackoff,
    findings: DetectedOffsets,
}

impl OffsetTracker {
    /// Tracks two whole videos, and also searches around each of `distant_offsets`.
    pub(super) fn evaluate_sequences(
        reference: FingerprintSequence,
        distorted: FingerprintSequence,
        distant_offsets: Vec<i64>,
    ) -> DetectedOffsets {
        Self { reference, distorted, distant_offsets, is_end_of_clip: true, ..Self::default() }
            .into_findings()
    }

    /// Adds the next fingerprint of each video that has not ended.
    pub fn push(&mut self, reference: Option<Arc<Fingerprint>>, distorted: Option<Arc<Fingerprint>>) {
        reference.into_iter().for_each(|fingerprint| self.reference.push(fingerprint));
        distorted.into_iter().for_each(|fingerprint| self.distorted.push(fingerprint));
        while self.next_frame + LOOKAHEAD_FRAMES < self.distorted.frames().end
            && (self.next_frame + self.offset).max(0) + MAX_OFFSET_FRAMES + LOOKAHEAD_FRAMES / 2
                < self.reference.frames().end
        {
            self.evaluate_next_frame();
        }
        self.distorted.discard_before(self.next_frame - 2 * LOOKBACK_FRAMES);
        self.reference
            .discard_before(self.next_frame + self.offset - MAX_OFFSET_FRAMES - 2 * LOOKBACK_FRAMES);
    }

    /// The findings that are final. They lag the input by a little over [`MAX_OFFSET_FRAMES`] frames.
    pub fn detected_offsets(&self) -> &DetectedOffsets {
        &self.findings
    }

    /// Evaluates all frames pushed so far. With `is_end_of_clip`, a very short clip needs less evidence.
    pub fn evaluate_all_frames(&self, is_end_of_clip: bool) -> DetectedOffsets {
        Self { is_end_of_clip, ..self.clone() }.into_findings()
    }

    fn into_findings(mut self) -> DetectedOffsets {
        while self.next_frame < self.distorted.frames().end && !self.reference.frames().is_empty() {
            self.evaluate_next_frame();
        }
        self.findings
    }

    /// Whether a better offset can still be the start offset.
    fn is_start_open(&self) -> bool {
        self.first_open_frame == 0 && !self.findings.is_start_aligned
    }

    fn evaluate_next_frame(&mut self) {
        let frame = self.next_frame;
        self.next_frame += 1;
        let is_past_reference = frame + self.offset >= self.reference.frames().end;
        if frame < self.first_open_frame || is_past_reference && !self.is_start_open() {
            return;
        }
        let distorted = self.distorted.get_fingerprint(frame);
        let [before, error, after] = [-1, 0, 1].map(|delta| {
            let reference = self.reference.get_fingerprint(frame + self.offset + delta);
            MatchError::new(distorted, reference, distorted.dot(reference)).compensated
        });
        let is_confirmed = error < MAX_NEIGHBOR_ERROR_RATIO * before.min(after)
            && error < MAX_CONFIRMED_ERROR_TO_VARIANCE * distorted.energy;
        if is_confirmed {
            self.confirmation_count += 1;
            self.findings.is_start_aligned |=
                self.first_open_frame == 0 && self.confirmation_count >= MIN_CONFIRMATION_COUNT;
        } else if frame >= self.backoff.end_frame || error > self.backoff.max_error {
            match self.search(frame) {
                SearchResult::Found { segment, is_start } => self.switch_offset(&segment, is_start),
                SearchResult::NotBefore(end_frame) => {
                    self.backoff = SearchBackoff { end_frame, max_error: 2.0 * error };
                }
            }
        }
    }

    /// Returns the current offset, followed by the others that may apply near `frame`.
    fn propose_offsets(&self, frame: i64) -> Vec<i64> {
        let mut offsets = vec![self.offset, self.offset + 1, self.offset - 1];
        let probes = PROBE_DISTANCES.map(|distance| (frame + distance).min(self.distorted.frames().end - 1));
        for probe in probes {
            let target = self.distorted.get_fingerprint(probe);
            let search_around =
                |offset: &i64| self.reference.find_best_match(target, probe + offset, MAX_OFFSET_FRAMES);
            let nearby = search_around(&self.offset);
            // A repetition elsewhere must be clearly better.
            let max_error = nearby.map_or(f64::INFINITY, |(_, error)| error / 2.0);
            let distant =
                self.distant_offsets.iter().filter_map(search_around).filter(|&(_, error)| error < max_error);
            let matches = nearby.into_iter().chain(distant.min_by(|a, b| a.1.total_cmp(&b.1)));
            for offset in matches.map(|(reference_frame, _)| reference_frame - probe) {
                if !offsets.contains(&offset) {
                    offsets.push(offset);
                }
            }
        }
        offsets
    }

    fn search(&self, frame: i64) -> SearchResult {
        let end_frame = self.distorted.frames().end;
        let frames =
            self.first_open_frame.max(frame - LOOKBACK_FRAMES)..end_frame.min(frame + LOOKAHEAD_FRAMES);
        let mut comparison = Comparison::new(&self.reference, &self.distorted, frames.clone());
        for mut segment in comparison.split_into_segments(&self.propose_offsets(frame), self.is_start_open())
        {
            // Lag can hide a small positive start offset until it is refined.
            if segment.offset == self.offset && !(self.is_start_open() && segment.frames.start == 0) {
                continue;
            }
            if segment.frames.start > frame + LOOKAHEAD_FRAMES / 2 && frames.end < end_frame {
                return SearchResult::NotBefore(segment.frames.start.min(frame + SEARCH_INTERVAL_FRAMES));
            }
            segment.offset = comparison.refine_offset(&segment.frames, segment.offset);
            if segment.offset == self.offset {
                continue;
            }
            let prefix = frames.start..segment.frames.start;
            let is_start =
                self.is_start_open() && !self.is_prefix_aligned(&mut comparison, &prefix, segment.offset);
            let min_frame_count = match is_start && self.is_end_of_clip {
                true => ((end_frame - segment.offset.abs()) as f64 / 2.0).clamp(1.8, MIN_FRAME_COUNT),
                false => MIN_FRAME_COUNT,
            };
            if is_offset_significant(&mut comparison, &segment, self.offset, is_start, min_frame_count) {
                if !is_start {
                    comparison.refine_start(&mut segment, self.offset);
                }
                return SearchResult::Found { segment, is_start };
            }
        }
        SearchResult::NotBefore(frame + SEARCH_INTERVAL_FRAMES)
    }

    /// Whether the frames of `prefix` match better at the current offset than at `offset`.
    fn is_prefix_aligned(&self, comparison: &mut Comparison, prefix: &Range<i64>, offset: i64) -> bool {
        let current = comparison.get_matches(prefix, self.offset).to_vec();
        let pairs = current.iter().zip(comparison.get_matches(prefix, offset));
        let matched = pairs.filter(|(old, _)| old.error.compensated < MAX_ERROR_TO_VARIANCE * old.energy);
        matched.map(|(old, new)| old.score - new.score).sum::<f64>() > MIN_PREFIX_SCORE
    }

    fn switch_offset(&mut self, segment: &Segment, is_start: bool) {
        if is_start {
            self.findings.start_offset = Some(segment.offset);
        } else {
            self.findings.is_start_aligned |= self.first_open_frame == 0;
            self.findings.slips.push(Slip { frame: segment.frames.start as u64, offset: segment.offset });
        }
        (self.offset, self.first_open_frame) = (segment.offset, segment.frames.start + 1);
        self.backoff = SearchBackoff::default();
    }
}
