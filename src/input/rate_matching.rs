//! Decides whether videos of different frame rates are paired by timestamp, and from which frames.

use std::sync::Arc;

use super::Pairing;
use super::frame_mapping::{FrameMapping, Timeline, TimingMatch};
use super::ladder::Rung;
use super::open_input::OpenInput;
use super::temporal_check::read_fingerprints;
use super::video_reader::VideoReader;
use crate::alignment::MAX_OFFSET_FRAMES;
use crate::error::Result;
use crate::picture::Fingerprint;
use crate::report::Align;

/// The number of reference frames over which a candidate is evaluated.
const WINDOW_FRAMES: u64 = 64;
/// The fewest frame pairs that can establish an offset.
const MIN_PAIR_COUNT: usize = 8;
/// A candidate replaces a simpler one only if its error is below this fraction of that one's.
const MAX_ERROR_RATIO: f64 = 0.5;

/// The leading fingerprints of the reference and of the distorted video, and their mapping by timestamp.
struct RateSearch<'a> {
    fingerprints: [Vec<Arc<Fingerprint>>; 2],
    mapping: &'a FrameMapping,
}

impl RateSearch<'_> {
    fn compute_error(&self, reference_index: u64, distorted_index: u64) -> Option<f64> {
        let reference = self.fingerprints[0].get(reference_index as usize)?;
        let distorted = self.fingerprints[1].get(distorted_index as usize)?;
        Some(Fingerprint::ERROR_FLOOR + reference.energy - 2.0 * reference.dot(distorted) + distorted.energy)
    }

    /// Returns the error of `candidate` after `skips`, relative to that of the same distorted frames when they are
    /// paired by timestamp with no skip.
    fn compute_error_ratio(&self, candidate: &FrameMapping, skips: [u64; 2]) -> Option<f64> {
        let indices = (0..WINDOW_FRAMES).filter(|&index| !candidate.is_repeat(index));
        let errors = indices.filter_map(|index| {
            let distorted_index = skips[1] + candidate.get_distorted_index(index);
            let baseline_index = self.mapping.count_paired_frames(distorted_index);
            self.compute_error(skips[0] + index, distorted_index)
                .zip(self.compute_error(baseline_index, distorted_index))
        });
        let (pair_count, error, baseline_error) =
            errors.fold((0, 0.0, 0.0), |sums, errors| (sums.0 + 1, sums.1 + errors.0, sums.2 + errors.1));
        (pair_count >= if skips == [0; 2] { 1 } else { MIN_PAIR_COUNT }).then(|| error / baseline_error)
    }

    /// Returns the skips under which `candidate` matches best, and their error ratio.
    fn find_best_skips(&self, candidate: &FrameMapping) -> Option<([u64; 2], f64)> {
        let [reference_step, distorted_step] = candidate.get_frames_per_pair().map(|step| step.ceil() as u64);
        let max_skip = MAX_OFFSET_FRAMES as u64;
        // Skipping a whole frame interval of both videos would not change the offset.
        let all_skips =
            (0..=max_skip).flat_map(|reference| (0..=max_skip).map(move |distorted| [reference, distorted]));
        all_skips
            .filter(|skips| skips[0] < reference_step || skips[1] < distorted_step)
            .filter_map(|skips| Some((skips, self.compute_error_ratio(candidate, skips)?)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Returns the skips that align the videos by timestamp, or `None` if that is not clearly better than by index.
    fn find_skips(&self) -> Option<[u64; 2]> {
        let (skips, ratio) = self.find_best_skips(self.mapping)?;
        let [reference_step, distorted_step] = self.mapping.get_frames_per_pair();
        // A rate conversion may pick any source frame within one frame interval of the slower video.
        let offset = skips[0] as f64 / reference_step - skips[1] as f64 / distorted_step;
        let skips = if ratio < MAX_ERROR_RATIO && offset.abs() > 0.99 { skips } else { [0; 2] };
        let index_ratio = self.find_best_skips(&FrameMapping::Index)?.1;
        (ratio < MAX_ERROR_RATIO * index_ratio).then_some(skips)
    }
}

impl Rung {
    /// Pairs by timestamp if the frame counts differ over the same duration, or if the rates differ and the content
    /// confirms it. An offset that the content then shows is an error, or with [`Align::Auto`] is skipped.
    pub fn select_frame_mapping(&mut self, reference: &mut OpenInput, pairing: &Pairing) -> Result<()> {
        let mapping = match self.match_timing(reference)? {
            TimingMatch::Timestamps(mapping) => {
                self.mapping = mapping.clone();
                // The check during scoring finds an offset without a scan.
                if pairing.align != Align::Auto {
                    return Ok(());
                }
                mapping
            }
            TimingMatch::Ambiguous(mapping) if pairing.align != Align::Off => mapping,
            _ => return Ok(()),
        };
        let Some(extra_skips) = self.search_rates(&mut reference.video, &mapping) else { return Ok(()) };
        self.mapping = mapping;
        if extra_skips == [0; 2] || self.create_offset_policy(pairing).accepts_start_offset {
            return Ok(());
        }
        let skips = [0, 1].map(|side| self.skips[side] + extra_skips[side]);
        let offset = extra_skips[0] as i64 - self.mapping.count_paired_frames(extra_skips[1]) as i64;
        if pairing.align == Align::Check {
            return Err(self.create_offset_policy(pairing).create_offset_error(offset, skips));
        }
        (self.skips, self.alignment.offset) = (skips, offset);
        if let TimingMatch::Timestamps(mapping) | TimingMatch::Ambiguous(mapping) =
            self.match_timing(reference)?
        {
            self.mapping = mapping;
        }
        Ok(())
    }

    fn match_timing(&self, reference: &OpenInput) -> Result<TimingMatch> {
        let frame_counts = [reference.get_frame_count()?, self.input.get_frame_count()?];
        if frame_counts[0].is_some() && frame_counts[0] == frame_counts[1] {
            return Ok(TimingMatch::Index);
        }
        let timelines =
            Timeline::read(reference, self.skips[0])?.zip(Timeline::read(&self.input, self.skips[1])?);
        Ok(timelines.map_or(TimingMatch::Index, |timelines| TimingMatch::new(timelines.into())))
    }

    fn search_rates(&mut self, reference: &mut VideoReader, mapping: &FrameMapping) -> Option<[u64; 2]> {
        let has_pipe = reference.is_pipe() || self.input.video.is_pipe();
        let lead_count = if has_pipe { 0 } else { MAX_OFFSET_FRAMES as u64 };
        let max_count = self.get_scan_limit(reference, WINDOW_FRAMES + lead_count);
        let fingerprints = [
            read_fingerprints(reference, self.formats.adapters[0], self.skips[0], max_count),
            read_fingerprints(&mut self.input.video, self.formats.adapters[1], self.skips[1], max_count),
        ];
        RateSearch { fingerprints, mapping }.find_skips()
    }
}
