//! Reads a ladder's videos together and pairs their frames. Each reference frame is read once.

use super::frame_mapping::MAX_FRAME_INDEX;
use super::ladder::Rung;
use super::video_reader::VideoReader;
use super::{Ladder, Pairing};
use crate::error::{Result, fail};
use crate::picture::Frame;

/// Maximum extra read-ahead on one pipe, so that a writer shared with another pipe can write that pipe's skipped
/// frames.
const MAX_LEAD_FRAMES: u64 = 16;

pub enum RungState {
    Reading,
    /// One of the two videos has ended. The other is read on, to find whether it is too long.
    Draining,
    Finished(Result<()>),
}

/// A reference frame and the distorted frames paired with it.
pub struct FrameSet {
    /// The index in the reference, counting skipped frames.
    pub reference_index: u64,
    pub reference: Frame,
    /// Indexed by rung. `None` if the rung has no frame for this reference frame.
    pub distorted: Vec<Option<Frame>>,
}

/// The frames that were last read again from one video.
#[derive(Default)]
pub struct RecentFrames {
    /// The latest first.
    frames: Vec<Frame>,
    next_index: u64,
}

impl RecentFrames {
    /// Returns frame `index` and up to `history` earlier ones. `read_frame` gets increasing indices.
    fn advance(
        &mut self,
        index: u64,
        history: usize,
        mut read_frame: impl FnMut(u64) -> Option<Frame>,
    ) -> Option<Vec<Frame>> {
        for index in self.next_index.max(index.saturating_sub(history as u64))..=index {
            self.frames.insert(0, read_frame(index)?);
            self.frames.truncate(history + 1);
            self.next_index = index + 1;
        }
        Some(self.frames.clone())
    }
}

impl Rung {
    /// Index of the first frame to read from the reference and from the distorted video.
    fn get_start_indices(&self) -> [u64; 2] {
        let start = self.read_range.start;
        [self.skips[0] + start, self.skips[1] + self.mapping.get_distorted_index(start)]
    }

    fn is_active(&self) -> bool {
        !matches!(self.state, RungState::Finished(_))
    }

    /// Reads the frame that is paired with reference frame `index`, counted after the skip. Indices must increase.
    pub fn read_paired_frame(&mut self, index: u64, plane_count: usize) -> Option<Frame> {
        let (video, position) =
            (&mut self.input.video, self.skips[1] + self.mapping.get_distorted_index(index));
        let frame = if position < video.position {
            self.held_frame.take()
        } else {
            video.skip_to(position);
            video.read_frame(plane_count)
        };
        self.held_frame = frame.clone().filter(|_| self.mapping.is_repeat(index + 1));
        frame
    }

    pub fn rewind(&mut self) {
        self.held_frame = None;
        self.input.video.rewind();
    }

    /// Validates the lengths and finishes the rung, once enough frames of both videos have been read.
    fn check_end_of_input(&mut self, reference: &VideoReader, pairing: &Pairing) {
        let [reference_count, paired_count] =
            self.create_length_check(reference, pairing).get_decisive_counts();
        self.input.video.skip_to(self.skips[1] + self.mapping.get_distorted_index(paired_count - 1) + 1);
        if reference.length.is_final || reference.length.frame_count >= self.skips[0] + reference_count {
            let length_check = self.create_length_check(reference, pairing);
            let result = length_check.check_each_input().and_then(|()| length_check.check_lengths_match());
            self.state = RungState::Finished(result);
        }
    }

    /// `reference_index` counts skipped frames, and is `None` after the reference's end.
    fn advance(
        &mut self,
        reference: &VideoReader,
        reference_index: Option<u64>,
        plane_count: usize,
        pairing: &Pairing,
    ) -> Option<Frame> {
        let mut frame = None;
        if matches!(self.state, RungState::Reading)
            && reference_index.is_none_or(|index| index >= self.get_start_indices()[0])
        {
            let index = reference_index.map(|index| index - self.skips[0]);
            frame = index.and_then(|index| self.read_paired_frame(index, plane_count));
            if frame.is_none() {
                self.state = RungState::Draining;
            } else if index.is_some_and(|index| index + 1 == self.read_range.end) {
                self.state = RungState::Finished(Ok(()));
            }
        }
        if matches!(self.state, RungState::Draining) {
            self.check_end_of_input(reference, pairing);
        }
        frame
    }
}

impl Ladder {
    /// Reads the next frame set, with `plane_counts` planes of the reference and of the distorted videos. Pipes and
    /// decoders are prefetched by `read_ahead` more frames. After `None`, [`Self::get_rung_result`] distinguishes a
    /// clean end from an error or a cancellation.
    pub(crate) fn read_frame_set(&mut self, plane_counts: [usize; 2], read_ahead: u64) -> Option<FrameSet> {
        if !std::mem::replace(&mut self.has_started, true) {
            self.announce_read_ends();
            self.skip_leading_frames(plane_counts);
        }
        while self.rungs.iter().flatten().any(Rung::is_active) && !self.cancellation.is_cancelled() {
            let videos = self.get_active_videos(plane_counts);
            let max_pipe_start =
                videos.iter().filter(|(video, ..)| video.is_pipe()).map(|&(_, start, _)| start).max();
            for (video, start, plane_count) in videos {
                let lead = max_pipe_start
                    .filter(|_| video.is_pipe())
                    .map_or(0, |max_start| (max_start - start).min(MAX_LEAD_FRAMES));
                video.prefetch(video.position + 1 + read_ahead + lead, plane_count);
            }

            let video = &mut self.reference.video;
            let (reference_index, reference) = (video.position, video.read_frame(plane_counts[0]));
            let index = reference.as_ref().map(|_| reference_index);
            let advance = |rung: &mut Result<Rung>| {
                rung.as_mut().ok()?.advance(video, index, plane_counts[1], &self.options.pairing)
            };
            let distorted: Vec<_> = self.rungs.iter_mut().map(advance).collect();
            if let Some(reference) = reference
                && distorted.iter().any(Option::is_some)
                && !self.cancellation.is_cancelled()
            {
                return Some(FrameSet { reference_index, reference, distorted });
            }
        }
        None
    }

    /// Prepares [`Self::read_pair`], after all frames have been read.
    pub(crate) fn restart(&mut self) -> Result<()> {
        if let Some(input) = self.iter_inputs().find(|input| input.video.is_pipe()) {
            fail!(Usage, "{} is a pipe, so its frames cannot be read again", input.video.name);
        }
        self.reference.video.restart();
        self.recent_reference_frames = RecentFrames::default();
        for rung in self.rungs.iter_mut().flatten() {
            (rung.held_frame, rung.recent_frames) = Default::default();
            rung.input.video.restart();
        }
        Ok(())
    }

    /// Reads the adapted frames that a rung's report numbers `frame_index`, each followed by up to `history` earlier
    /// ones of its video. No call may precede an earlier one in the reference.
    pub(crate) fn read_pair(
        &mut self,
        rung_index: usize,
        frame_index: u64,
        history: [usize; 2],
    ) -> Result<[Vec<Frame>; 2]> {
        let (rung, video) =
            (self.rungs[rung_index].as_mut().map_err(|error| error.clone())?, &mut self.reference.video);
        let references =
            self.recent_reference_frames.advance(rung.skips[0] + frame_index, history[0], |position| {
                video.skip_to(position);
                video.read_frame(3)
            });
        let mut recent_frames = std::mem::take(&mut rung.recent_frames);
        let distorted =
            recent_frames.advance(frame_index, history[1], |index| rung.read_paired_frame(index, 3));
        rung.recent_frames = recent_frames;
        let Some((references, distorted)) = references.zip(distorted) else {
            self.cancellation.check()?;
            fail!(
                Input,
                "frame {frame_index} of {} or of its reference cannot be read again",
                rung.input.video.name
            );
        };
        Ok([(references, rung.formats.adapters[0]), (distorted, rung.formats.adapters[1])].map(
            |(frames, adapter)| {
                frames.into_iter().zip(0..=frame_index).map(|(frame, _)| adapter.adapt_frame(frame)).collect()
            },
        ))
    }

    fn announce_read_ends(&mut self) {
        let mut reference_end = 0;
        for rung in self.rungs.iter_mut().flatten() {
            let end = rung.read_range.end.min(MAX_FRAME_INDEX);
            reference_end = reference_end.max(rung.skips[0] + end);
            rung.input.video.set_expected_end(rung.skips[1] + rung.mapping.get_distorted_index(end));
        }
        self.reference.video.set_expected_end(reference_end);
    }

    /// Stops reading a distorted video, with `result` as its result.
    pub(crate) fn close_rung(&mut self, rung_index: usize, result: Result<()>) {
        if let Ok(rung) = &mut self.rungs[rung_index]
            && (rung.is_active() || result.is_err())
        {
            rung.state = RungState::Finished(result);
            rung.rewind();
        }
    }

    /// Returns the error of a distorted video or of its length, if any. After a cancellation, every video that was
    /// opened has the `Cancelled` error.
    pub(crate) fn get_rung_result(&self, rung_index: usize) -> Result<()> {
        let rung = self.rungs[rung_index].as_ref().map_err(Clone::clone)?;
        self.cancellation.check()?;
        match &rung.state {
            RungState::Finished(result) => result.clone(),
            _ => Ok(()),
        }
    }

    /// Each video that is still being read, with its start index and its plane count.
    pub(super) fn get_active_videos(
        &mut self,
        plane_counts: [usize; 2],
    ) -> Vec<(&mut VideoReader, u64, usize)> {
        let reference_start =
            self.rungs.iter().flatten().map(|rung| rung.get_start_indices()[0]).min().unwrap_or(0);
        let active_rungs = self.rungs.iter_mut().flatten().filter(|rung| rung.is_active());
        let distorted = active_rungs
            .map(|rung| (rung.get_start_indices()[1], rung))
            .map(|(start, rung)| (&mut rung.input.video, start, plane_counts[1]));
        [(&mut self.reference.video, reference_start, plane_counts[0])].into_iter().chain(distorted).collect()
    }

    /// Discards each video's frames before its start index. Pipes are read round-robin, since they may share one writer.
    pub(super) fn skip_leading_frames(&mut self, plane_counts: [usize; 2]) {
        let mut videos = self.get_active_videos(plane_counts);
        videos
            .iter_mut()
            .filter(|(video, ..)| !video.is_pipe())
            .for_each(|(video, start, _)| video.skip_to(*start));
        videos.retain(|(video, ..)| video.is_pipe());
        let is_behind = |video: &VideoReader, start: u64| video.position < start && !video.is_at_end();
        let first_round = videos.iter().map(|(video, ..)| video.position + 1).min().unwrap_or(1);
        for round in first_round.. {
            if !videos.iter().any(|(video, start, _)| is_behind(video, *start)) {
                break;
            }
            for (video, start, plane_count) in &mut videos {
                video.prefetch(round.min(*start), 0);
                video.prefetch(round.min(*start + 1 + MAX_LEAD_FRAMES), *plane_count);
            }
            videos.iter_mut().for_each(|(video, start, _)| video.skip_to(round.min(*start)));
        }
    }
}
