//! Computes motion2 and motion3 from the frame differences.

use crate::feature::{Options, TemporalWindow};

pub struct TemporalFilter {
    /// The distance between the compared frames.
    pub frame_distance: usize,
    pub fps_weight: f64,
    pub max_value: f64,
    blend_factor: f64,
    blend_offset: f64,
    uses_moving_average: bool,
}

impl TemporalFilter {
    pub fn new(options: &Options) -> Self {
        Self {
            frame_distance: 1 + usize::from(options.get("motion_five_frame_window") == Some(1.0)),
            fps_weight: options.get_number("motion_fps_weight"),
            max_value: options.get_number("motion_max_val"),
            blend_factor: options.get_number("motion_blend_factor"),
            blend_offset: options.get_number("motion_blend_offset"),
            uses_moving_average: options.get("motion_moving_average") == Some(1.0),
        }
    }

    /// The number of earlier differences that a frame's scores depend on.
    fn earlier_difference_count(&self) -> u64 {
        (self.frame_distance - 1 + usize::from(self.uses_moving_average)) as u64
    }

    /// A frame needs the next frame's difference, and the first frames need the first real difference.
    pub fn window(&self) -> TemporalWindow {
        let distance = self.frame_distance as u64;
        TemporalWindow {
            history: self.earlier_difference_count() + distance,
            lookahead: 1,
            min_frame_count: distance + 1,
        }
    }

    /// Whether a listed frame depends on the difference at `frame_index`.
    pub fn requires_frame(&self, frame_index: u64, subsample: u64) -> bool {
        let mut dependents =
            frame_index.saturating_sub(1)..=frame_index.saturating_add(self.earlier_difference_count());
        dependents.any(|dependent| dependent.is_multiple_of(subsample))
    }

    /// Returns motion2 and motion3 at index `row` of `differences`.
    pub fn compute_scores(&self, differences: &[f64], row: usize) -> [f64; 2] {
        let distance = self.frame_distance;
        let compute_motion2 = |row: usize| match differences.get(row + 1) {
            _ if row < distance => 0.0,
            None => differences[row],
            Some(&next) if row + 1 < 2 * distance => next,
            Some(&next) => next.min(differences[row + 1 - distance]),
        };
        let blend = |motion: f64| {
            let blended =
                motion * self.blend_factor + (1.0 - self.blend_factor) * motion.min(self.blend_offset);
            blended.min(self.max_value)
        };
        // Frames without an earlier frame to compare with take the first real difference.
        let compute_blended = |row: usize| match row < distance {
            true => differences.get(distance).map_or(0.0, |&first| blend(first)),
            false => blend(compute_motion2(row)),
        };
        let motion3 = match self.uses_moving_average && row >= distance {
            true => (compute_blended(row) + compute_blended(row - 1)) / 2.0,
            false => compute_blended(row),
        };
        [compute_motion2(row), motion3]
    }
}
