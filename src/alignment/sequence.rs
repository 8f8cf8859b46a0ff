//! A video's fingerprints, and the error between two of them.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::Fingerprint;

/// The filters of the first and second temporal difference, from the current frame backward.
pub const DIFFERENCE_FILTERS: [&[f64]; 2] = [&[1.0, -1.0], &[1.0, -2.0, 1.0]];

/// About the energy of the rounding errors in a difference.
const MOTION_ENERGY_FLOOR: f64 = Fingerprint::ERROR_FLOOR / 32.0;

#[derive(Clone)]
pub struct SequenceEntry {
    pub fingerprint: Arc<Fingerprint>,
    /// The energy of each of [`DIFFERENCE_FILTERS`] at this frame, plus [`MOTION_ENERGY_FLOOR`].
    pub motion_energies: [f64; 2],
    /// The dot product with the previous frame.
    previous_product: f64,
}

/// A sliding window of one video's fingerprints.
#[derive(Clone, Default)]
pub struct FingerprintSequence {
    entries: VecDeque<SequenceEntry>,
    first_frame: i64,
}

impl FingerprintSequence {
    pub fn push(&mut self, fingerprint: Arc<Fingerprint>) {
        let mut entry = SequenceEntry { fingerprint, motion_energies: [0.0; 2], previous_product: 0.0 };
        if !self.entries.is_empty() {
            let [previous, second] = [1, 2].map(|distance| self.get_nearest(self.frames().end - distance));
            let (a, b, c) = (&entry.fingerprint, &previous.fingerprint, &second.fingerprint);
            let (ab, bc) = (a.dot(b), previous.previous_product);
            entry.motion_energies = [
                a.energy - 2.0 * ab + b.energy,
                a.energy + 4.0 * (b.energy - ab - bc) + c.energy + 2.0 * a.dot(c),
            ];
            entry.previous_product = ab;
        } else {
            entry.previous_product = entry.fingerprint.energy;
        }
        entry.motion_energies = entry.motion_energies.map(|energy| energy + MOTION_ENERGY_FLOOR);
        self.entries.push_back(entry);
    }

    pub fn frames(&self) -> Range<i64> {
        self.first_frame..self.first_frame + self.entries.len() as i64
    }

    /// Returns `frame`, or the first or last frame if it is out of range. The sequence must not be empty.
    pub fn get_nearest(&self, frame: i64) -> &SequenceEntry {
        &self.entries[(frame - self.first_frame).clamp(0, self.entries.len() as i64 - 1) as usize]
    }

    pub fn get_fingerprint(&self, frame: i64) -> &Fingerprint {
        &self.get_nearest(frame).fingerprint
    }

    /// Keeps the last two frames in any case.
    pub fn discard_before(&mut self, frame: i64) {
        while self.first_frame < frame && self.entries.len() > 2 {
            self.entries.pop_front();
            self.first_frame += 1;
        }
    }

    /// Returns the frame within `radius` of `center` that matches `target` best, with its compensated error. In
    /// looping content, that is the nearest repetition.
    pub fn find_best_match(&self, target: &Fingerprint, center: i64, radius: i64) -> Option<(i64, f64)> {
        let frames = self.frames();
        let compute_cost = |frame: i64| {
            let candidate = self.get_fingerprint(frame);
            let error = MatchError::new(target, candidate, target.dot(candidate)).compensated;
            let distance = (frame - center).abs() as f64;
            (error * (1.0 + 0.5 * distance / (distance + 100.0)), frame, error)
        };
        let candidates =
            (frames.start.max(center - radius)..frames.end.min(center + radius + 1)).map(compute_cost);
        candidates.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, frame, error)| (frame, error))
    }
}

/// The squared errors of a distorted frame against a reference frame.
#[derive(Clone, Copy)]
pub struct MatchError {
    pub direct: f64,
    /// The error after the least-squares contrast adjustment, which is independent of fades and range mismatches.
    pub compensated: f64,
}

impl MatchError {
    /// `product` is the dot product of `distorted` and `reference`.
    pub fn new(distorted: &Fingerprint, reference: &Fingerprint, product: f64) -> Self {
        let base = Fingerprint::ERROR_FLOOR + distorted.energy;
        Self {
            direct: base - 2.0 * product + reference.energy,
            compensated: base - product.max(0.0).powi(2) / reference.energy.max(1.0),
        }
    }
}
