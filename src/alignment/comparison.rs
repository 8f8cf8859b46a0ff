//! Compares a range of distorted frames with the reference at several offsets.
//!
//! The error alone misleads: a low-bitrate encode or a temporal denoiser mixes earlier frames into each frame, so its
//! error is lowest at a negative offset. Each change still begins at the right frame, so the correlation of the
//! temporal differences peaks at the true offset. A frame's score combines the two.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::sequence::{DIFFERENCE_FILTERS, FingerprintSequence, MatchError};

/// The weight of the motion correlation in a score, whose unit is the natural logarithm of the error.
const MOTION_WEIGHT: f64 = 2.0;
/// The score that a change of the offset costs.
const SWITCH_PENALTY: f64 = 4.0;
/// The pooled correlation by which the next offset must exceed that of the score's maximum to replace it.
const MIN_PEAK_MARGIN: f64 = 0.1;
/// A pooled correlation below this is noise.
const MIN_PEAK_CORRELATION: f64 = 0.2;
/// Frames before a range that its temporal differences read.
const HISTORY_FRAMES: i64 = 2;

/// How well one distorted frame matches at one offset.
#[derive(Clone, Copy)]
pub struct FrameMatch {
    /// Whether the reference has a frame at this offset. Otherwise its first or last frame substitutes for it.
    pub has_reference: bool,
    /// Whether both videos also have the earlier frames that the temporal differences read.
    pub has_history: bool,
    pub error: MatchError,
    /// The distorted fingerprint's energy.
    pub energy: f64,
    /// For the first and the second temporal difference, the dot product of the videos' and the product of their norms.
    pub motion_products: [[f64; 2]; 2],
    /// The mean correlation of the first and of the second differences.
    pub motion_correlation: f64,
    pub score: f64,
}

/// Distorted frames that share an offset.
pub struct Segment {
    pub frames: Range<i64>,
    pub offset: i64,
}

pub struct Comparison<'a> {
    reference: &'a FingerprintSequence,
    distorted: &'a FingerprintSequence,
    frames: Range<i64>,
    /// For each offset, the dot products of `frames` and their history with the reference.
    products: BTreeMap<i64, Rc<[f64]>>,
    matches: BTreeMap<i64, Vec<FrameMatch>>,
}

impl<'a> Comparison<'a> {
    pub fn new(
        reference: &'a FingerprintSequence,
        distorted: &'a FingerprintSequence,
        frames: Range<i64>,
    ) -> Self {
        Self { reference, distorted, frames, products: BTreeMap::new(), matches: BTreeMap::new() }
    }

    fn get_products(&mut self, offset: i64) -> Rc<[f64]> {
        let compute_product =
            |frame| self.distorted.get_fingerprint(frame).dot(self.reference.get_fingerprint(frame + offset));
        let frames = self.frames.start - HISTORY_FRAMES..self.frames.end;
        self.products.entry(offset).or_insert_with(|| frames.map(compute_product).collect()).clone()
    }

    fn compute_matches(&mut self, offset: i64) -> Vec<FrameMatch> {
        let products = [-2, -1, 0, 1, 2].map(|delta| self.get_products(offset + delta));
        let compute_match = |frame: i64| {
            let index = (frame - self.frames.start + HISTORY_FRAMES) as usize;
            let (distorted, reference) =
                (self.distorted.get_nearest(frame), self.reference.get_nearest(frame + offset));
            let has_reference = self.reference.frames().contains(&(frame + offset));
            let has_history = has_reference && frame.min(frame + offset) >= HISTORY_FRAMES;
            let motion_products = [0, 1].map(|order| {
                let (filter, mut product) = (DIFFERENCE_FILTERS[order], 0.0);
                for i in 0..filter.len() {
                    for j in 0..filter.len() {
                        product += filter[i] * filter[j] * products[2 + i - j][index - i];
                    }
                }
                let norm = (distorted.motion_energies[order] * reference.motion_energies[order]).sqrt();
                [if has_history { product } else { 0.0 }, norm]
            });
            let motion_correlation = motion_products.iter().map(|[product, norm]| product / norm / 2.0).sum();
            let error = MatchError::new(&distorted.fingerprint, &reference.fingerprint, products[2][index]);
            FrameMatch {
                has_reference,
                has_history,
                error,
                energy: distorted.fingerprint.energy,
                motion_products,
                motion_correlation,
                score: MOTION_WEIGHT * motion_correlation - error.compensated.ln(),
            }
        };
        self.frames.clone().map(compute_match).collect()
    }

    /// Returns the matches of `frames`, which must be within the compared range.
    pub fn get_matches(&mut self, frames: &Range<i64>, offset: i64) -> &[FrameMatch] {
        if !self.matches.contains_key(&offset) {
            let matches = self.compute_matches(offset);
            self.matches.insert(offset, matches);
        }
        &self.matches[&offset]
            [(frames.start - self.frames.start) as usize..(frames.end - self.frames.start) as usize]
    }

    pub fn sum_scores(&mut self, frames: &Range<i64>, offset: i64) -> f64 {
        self.get_matches(frames, offset).iter().map(|frame| frame.score).sum()
    }

    /// The correlation of the temporal difference with index `order` over all of `frames`, in which the largest
    /// changes dominate.
    pub fn compute_pooled_correlation(&mut self, frames: &Range<i64>, offset: i64, order: usize) -> f64 {
        let matches = self.get_matches(frames, offset).iter().filter(|frame| frame.has_history);
        let [product, norm] = matches
            .map(|frame| frame.motion_products[order])
            .fold([0.0, 1.0], |sums, [product, norm]| [sums[0] + product, sums[1] + norm]);
        product / norm
    }

    /// Returns the local maximum of the score of `frames` that is reached from `offset`, or the next offset if abrupt
    /// changes coincide there.
    pub fn refine_offset(&mut self, frames: &Range<i64>, mut offset: i64) -> i64 {
        for step in [1, -1] {
            while self.sum_scores(frames, offset + step) > self.sum_scores(frames, offset) {
                offset += step;
            }
        }
        let [correlation, next_correlation] =
            [offset, offset + 1].map(|offset| self.compute_pooled_correlation(frames, offset, 1));
        offset + i64::from(next_correlation > correlation.max(MIN_PEAK_CORRELATION) + MIN_PEAK_MARGIN)
    }

    /// Moves the start of `segment`, which follows frames at `previous_offset`, to where the errors cross. The motion
    /// correlation locates it only to within the frames that a temporal difference reads.
    pub fn refine_start(&mut self, segment: &mut Segment, previous_offset: i64) {
        let start = segment.frames.start;
        let frames =
            self.frames.start.max(start - HISTORY_FRAMES)..segment.frames.end.min(start + HISTORY_FRAMES);
        let previous = self.get_matches(&frames, previous_offset).to_vec();
        let (mut gain, mut max_gain) = (0.0, f64::NEG_INFINITY);
        for (index, new) in self.get_matches(&frames, segment.offset).iter().enumerate().rev() {
            gain += (previous[index].error.compensated / new.error.compensated).ln();
            if gain > max_gain {
                (max_gain, segment.frames.start) = (gain, frames.start + index as i64);
            }
        }
    }

    /// Assigns one of `offsets` to each frame by the Viterbi algorithm. Starting at any but the first costs
    /// [`SWITCH_PENALTY`], unless `is_start_free`.
    pub fn split_into_segments(&mut self, offsets: &[i64], is_start_free: bool) -> Vec<Segment> {
        let frames = self.frames.clone();
        let scores: Vec<Vec<f64>> = offsets
            .iter()
            .map(|&offset| self.get_matches(&frames, offset).iter().map(|frame| frame.score).collect())
            .collect();
        // The best total that ends in each state, and the index at which its last segment starts.
        let mut paths = vec![(if is_start_free { -0.1 } else { -SWITCH_PENALTY }, 0); offsets.len()];
        paths[0].0 = 0.0;
        // For each frame, the final state of the best path up to it, and that state's start.
        let mut best_segments = Vec::new();
        let mut best_total = 0.0;
        for index in 0..scores[0].len() {
            for (path, scores) in paths.iter_mut().zip(&scores) {
                // With equal totals the later switch wins, so a slip is reported at its first evidence.
                if best_total - SWITCH_PENALTY >= path.0 - 1e-9 {
                    *path = (best_total - SWITCH_PENALTY, index);
                }
                path.0 += scores[index];
            }
            let state = (0..paths.len()).fold(0, |best, i| if paths[i].0 > paths[best].0 { i } else { best });
            best_total = paths[state].0;
            best_segments.push((state, paths[state].1));
        }
        let (mut segments, mut end) = (Vec::new(), best_segments.len());
        while let Some(&(state, start)) = best_segments[..end].last() {
            let range = frames.start + start as i64..frames.start + end as i64;
            segments.push(Segment { frames: range, offset: offsets[state] });
            end = start;
        }
        segments.reverse();
        segments
    }
}
