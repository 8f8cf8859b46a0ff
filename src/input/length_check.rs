//! Validates the frame counts of a reference and a distorted video.

use super::Pairing;
use super::frame_mapping::FrameMapping;
use super::video_reader::VideoReader;
use crate::error::{Result, fail};
use crate::{ErrorKind, Setting};

/// The reference (side 0) and a distorted video (side 1), as far as they have been read.
pub struct LengthCheck<'a> {
    pub videos: [&'a VideoReader; 2],
    pub skips: [u64; 2],
    pub mapping: &'a FrameMapping,
    pub pairing: &'a Pairing,
}

impl LengthCheck<'_> {
    /// Number of frames known so far on `side`, excluding skipped frames.
    fn count_own_frames(&self, side: usize) -> u64 {
        self.videos[side].length.frame_count.saturating_sub(self.skips[side])
    }

    /// The same in reference frames.
    fn count_frames(&self, side: usize) -> u64 {
        let count = self.count_own_frames(side);
        if side == 0 { count } else { self.mapping.count_paired_frames(count) }
    }

    fn get_ended_sides(&self) -> impl Iterator<Item = usize> {
        (0..2).filter(|&side| self.videos[side].length.is_final)
    }

    /// By how many frames `side` may be longer: skipping more frames of one input leaves trailing frames in the other.
    fn get_tolerance(&self, side: usize) -> u64 {
        self.skips[1 - side].saturating_sub(self.skips[side]) + self.mapping.get_length_tolerance(side)
    }

    /// Once one video has ended, how many reference frames of each side must be read to decide both checks.
    pub fn get_decisive_counts(&self) -> [u64; 2] {
        let is_tolerance_used =
            !self.pairing.shortest && self.videos.iter().all(|video| video.length.error.is_none());
        let shorter_count = self.get_ended_sides().map(|side| self.count_frames(side)).min().unwrap_or(0);
        [0, 1].map(|side| shorter_count + 1 + if is_tolerance_used { self.get_tolerance(side) } else { 0 })
    }

    /// Fails if an input is known to be corrupt or to have no frames to score.
    pub fn check_each_input(&self) -> Result<()> {
        let Some((shorter, longer, frame_count)) = self.find_shorter_side() else { return Ok(()) };
        // With `shortest`, an error at or after the other input's clean end is never reached.
        let has_more_data =
            |side: usize| self.count_frames(side) > frame_count || self.videos[side].length.error.is_some();
        let is_error_reached = |&side: &usize| {
            !self.pairing.shortest || (self.count_frames(side) == frame_count && has_more_data(1 - side))
        };
        for video in [shorter, longer].into_iter().filter(is_error_reached).map(|side| self.videos[side]) {
            if let Some(error) = &video.length.error {
                return Err(error.clone().with_context(&video.name));
            }
        }
        if frame_count == 0 {
            fail!(Length, "{}, so there is nothing to score", self.describe_length(shorter));
        }
        Ok(())
    }

    /// Fails if the frame counts are known to differ by more than the tolerance.
    pub fn check_lengths_match(&self) -> Result<()> {
        let Some((shorter, longer, frame_count)) = self.find_shorter_side() else { return Ok(()) };
        if self.pairing.shortest
            || self.count_frames(longer) <= frame_count.saturating_add(self.get_tolerance(longer))
        {
            return Ok(());
        }
        let [shorter_length, longer_length] = [shorter, longer].map(|side| self.describe_length(side));
        let mut error =
            ErrorKind::Length.because(format!("length mismatch: {shorter_length}, but {longer_length}"));
        if let [Some(reference_rate), Some(distorted_rate)] = self.videos.map(|video| video.header.frame_rate)
            && (reference_rate / distorted_rate - 1.0).abs() > 0.01
        {
            let [reference, distorted] =
                [reference_rate, distorted_rate].map(|rate| crate::score::format_significant_digits(rate, 5));
            error = error.with_detail(format!("frame rate mismatch: reference {reference} fps, distorted {distorted} fps, over different durations"));
        }
        Err(error.with_advice(|name| {
            let [shortest, skip_reference, skip_distorted] = [Setting::Shortest, Setting::SkipReference, Setting::SkipDistorted].map(name);
            format!(
                "use {shortest} if only trailing frames are missing, or {skip_reference} or {skip_distorted} if leading \
                 frames are"
            )
        }))
    }

    /// Returns the side that ends first, the other side, and the first one's frame count. `None` if neither has
    /// ended before the frame limit.
    fn find_shorter_side(&self) -> Option<(usize, usize, u64)> {
        let shorter = self.get_ended_sides().min_by_key(|&side| self.count_frames(side))?;
        let frame_count = self.count_frames(shorter);
        (frame_count < self.pairing.limit.unwrap_or(u64::MAX)).then_some((shorter, 1 - shorter, frame_count))
    }

    fn describe_length(&self, side: usize) -> String {
        let (video, skip_count) = (self.videos[side], self.skips[side]);
        let skip_note = if skip_count > 0 {
            format!(" after skipping {}", skip_count.min(video.length.frame_count))
        } else {
            String::new()
        };
        let qualifier = if video.length.is_final { "" } else { "at least " };
        format!("{} has {qualifier}{} frames{skip_note}", video.name, self.count_own_frames(side))
    }
}
