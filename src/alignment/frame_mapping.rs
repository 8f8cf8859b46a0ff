//! Maps the frames of one whole video to those of another.
//!
//! A bounded number of frames of each video is searched for in the whole of the other, so the time is linear in their
//! lengths. The tracker then searches around the offsets that those frames suggest.

use std::sync::Arc;

use super::sequence::{FingerprintSequence, MatchError};
use super::significance::MAX_ERROR_TO_VARIANCE;
use super::{DetectedOffsets, Fingerprint, MAX_OFFSET_FRAMES, OffsetTracker};

/// Number of evenly spaced frames of each video that are searched for.
const EVEN_PROBE_COUNT: usize = 24;
/// Maximum ratio of the error to the variance, for a match at any offset to be more than chance.
const MAX_DISTANT_ERROR_TO_VARIANCE: f64 = 0.1;
/// A frame below this energy is flat, and matches any other flat frame.
const MIN_ENERGY: f64 = 16.0 * Fingerprint::ERROR_FLOOR;

/// Finds the start offset, at any distance, and every slip. Returns `None` if the videos match nowhere.
pub fn find_frame_mapping(
    reference: &[Arc<Fingerprint>],
    distorted: &[Arc<Fingerprint>],
) -> Option<DetectedOffsets> {
    let videos = [distorted, reference];
    let sequences = videos.map(|video| {
        let mut sequence = FingerprintSequence::default();
        video.iter().for_each(|fingerprint| sequence.push(fingerprint.clone()));
        sequence
    });
    let (mut distant_offsets, mut has_close_match) = (Vec::<i64>::new(), false);
    for (side, sign) in [(0, 1), (1, -1)] {
        for probe in select_probes(videos[side]) {
            let (target, probe) = (&videos[side][probe], probe as i64);
            let (frame, error) = sequences[1 - side].find_best_match(target, probe, i64::MAX / 2)?;
            let offset = sign * (frame - probe);
            has_close_match |= error < MAX_DISTANT_ERROR_TO_VARIANCE * target.energy;
            if error < MAX_ERROR_TO_VARIANCE * target.energy
                && distant_offsets.iter().all(|known| (known - offset).abs() > MAX_OFFSET_FRAMES / 2)
            {
                distant_offsets.push(offset);
            }
        }
    }
    let [distorted_sequence, reference_sequence] = sequences;
    let findings = OffsetTracker::evaluate_sequences(reference_sequence, distorted_sequence, distant_offsets);
    let is_matched =
        findings != DetectedOffsets::default() || has_close_match || matches_by_index(reference, distorted);
    is_matched.then_some(findings)
}

/// Returns the indices of evenly spaced frames, and of more near the start, that are not flat.
fn select_probes(video: &[Arc<Fingerprint>]) -> impl Iterator<Item = usize> {
    let early = (0..8).map(|exponent| 4_usize.pow(exponent) - 1).filter(|&frame| frame < video.len());
    let even = (0..video.len()).rev().step_by(video.len().div_ceil(EVEN_PROBE_COUNT).max(1));
    early.chain(even).filter(|&frame| video[frame].energy >= MIN_ENERGY)
}

/// Whether at least half of the distorted frames that are not flat resemble the reference frame with their index.
fn matches_by_index(reference: &[Arc<Fingerprint>], distorted: &[Arc<Fingerprint>]) -> bool {
    let pairs = distorted.iter().zip(reference).filter(|(distorted, _)| distorted.energy >= MIN_ENERGY);
    let count_vote = |(distorted, reference): (&Arc<Fingerprint>, &Arc<Fingerprint>)| {
        let error = MatchError::new(distorted, reference, distorted.dot(reference)).compensated;
        if error < MAX_ERROR_TO_VARIANCE * distorted.energy { 1 } else { -1 }
    };
    pairs.map(count_vote).sum::<i64>() >= 0
}
