//! A clip's worst segments, and the presentation times of its frames.

use super::Report;

/// A segment of consecutive listed frames.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Stretch {
    /// The first and last frame numbers, inclusive.
    pub frames: [u64; 2],
    /// Their mean score.
    pub score: f64,
}

impl Report {
    /// Returns up to `count` segments of `len` listed frames, the worst first, with at least `gap` frames between them.
    pub fn worst(&self, key: &str, count: usize, len: usize, gap: usize) -> Vec<Stretch> {
        let (scores, len, sign) =
            (self.scores(key).unwrap_or_default(), len.max(1), self.get_score_sign(key));
        let means = scores.windows(len).map(|scores| scores.iter().sum::<f64>() / len as f64);
        let mut candidates: Vec<_> = means.enumerate().filter(|(_, mean)| !mean.is_nan()).collect();
        let pop_worst = || {
            let (start, score) =
                candidates.iter().copied().min_by(|a, b| (sign * a.1).total_cmp(&(sign * b.1)))?;
            candidates.retain(|(other, _)| other.abs_diff(start) >= len + gap);
            Some(Stretch { frames: [self.frames[start], self.frames[start + len - 1]], score })
        };
        std::iter::from_fn(pop_worst).take(count).collect()
    }

    /// Returns the number and the score of up to `count` frames, the worst first. Frames that have the clip's best score
    /// are omitted, apart from the first if all do.
    pub fn list_worst_frames(&self, key: &str, count: usize) -> Vec<(u64, f64)> {
        let (scores, sign) = (self.scores(key).unwrap_or_default(), self.get_score_sign(key));
        let mut frames: Vec<_> = self
            .frames
            .iter()
            .copied()
            .zip(scores.iter().copied())
            .filter(|(_, score)| !score.is_nan())
            .collect();
        frames.sort_by(|a, b| (sign * a.1).total_cmp(&(sign * b.1)));
        let best_score = frames.last().map(|&(_, score)| score);
        frames.truncate(frames.partition_point(|&(_, score)| Some(score) != best_score).max(1).min(count));
        frames
    }

    /// The approximate number of listed frames per second of video, limited to an eighth of the clip.
    pub fn frames_a_second(&self) -> usize {
        let interval = self.frames.get(1).map_or(1, |second| second - self.frames[0]);
        let frame_count = (self.frame_rate().unwrap_or(25.0).min(1000.0) / interval as f64).round() as usize;
        frame_count.min(self.frames.len() / 8).max(1)
    }

    /// The presentation time of the report's `frame` in the distorted video, in seconds, or `None` if no input has a
    /// frame rate, as with raw video.
    pub fn time(&self, frame: u64) -> Option<f64> {
        let row = frame.checked_sub(self.first_timed_frame);
        row.and_then(|row| self.presentation_times.get(row as usize).copied()).or_else(|| {
            let input = self.get_timing_input()?;
            Some(frame.saturating_add(input.frames_skipped) as f64 / self.frame_rate()?)
        })
    }

    /// The input that has one frame for each frame of the report.
    fn get_timing_input(&self) -> Option<&super::Input> {
        let pairs_by_timestamp =
            self.provenance.alignment.as_ref().is_some_and(|alignment| alignment.pairs_by_timestamp);
        if pairs_by_timestamp { &self.provenance.reference } else { &self.provenance.distorted }.as_ref()
    }

    fn frame_rate(&self) -> Option<f64> {
        self.get_timing_input()
            .into_iter()
            .chain(&self.provenance.reference)
            .find_map(|input| input.frame_rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_worst_segments_come_first_and_do_not_overlap() {
        let scores = vec![9.0, 1.0, 2.0, 9.0, 8.0, 9.0, 4.0, 4.0];
        let columns = vec![("vmaf".into(), scores.clone()), ("cambi".into(), scores)];
        let report = Report { frames: (0..8).map(|row| 10 * row).collect(), columns, ..Report::default() };
        let find_worst = |key, len, gap| -> Vec<_> {
            report.worst(key, 3, len, gap).iter().map(|segment| (segment.frames, segment.score)).collect()
        };
        assert_eq!(find_worst("vmaf", 2, 0), [([10, 20], 1.5), ([60, 70], 4.0), ([30, 40], 8.5)]);
        assert_eq!(find_worst("cambi", 1, 3), [([0, 0], 9.0), ([50, 50], 9.0)]);
        assert_eq!(
            report.list_worst_frames("vmaf", 8),
            [(10, 1.0), (20, 2.0), (60, 4.0), (70, 4.0), (40, 8.0)]
        );
        assert_eq!(report.list_worst_frames("cambi", 2), [(0, 9.0), (30, 9.0)]);
    }
}
