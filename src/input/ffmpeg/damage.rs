//! Decides from a decoder's events which frames are damaged or missing.

use std::collections::VecDeque;
use std::ops::Range;

use super::decoder_log::{FrameInfo, LogEvent};
use crate::error::{Error, ErrorKind, Result};

/// A step between timestamps of more than this many frame periods leaves room for a missing frame.
const MIN_GAP_PERIODS: f64 = 1.75;

#[derive(Default)]
pub struct DamageTracker {
    /// Whether packets that are rejected before the first frame are the undecodable start of a cut.
    allows_leading_errors: bool,
    /// Whether frames pass through a filter, so that their indices are not the decoder's.
    is_filtered: bool,
    /// Whether the decoder has reported any damage. Which frame it affects is exact only with one decoding thread.
    pub has_decoder_report: bool,
    /// The damaged frames that have not been reached.
    damaged_indices: VecDeque<u64>,
    /// The first damaged frame since the last key frame, from which the current frame may be predicted.
    active_index: Option<u64>,
    data_loss_reason: Option<String>,
    has_discontinuity: bool,
    previous_time: Option<f64>,
}

impl DamageTracker {
    pub fn new(allows_leading_errors: bool, is_filtered: bool) -> Self {
        Self { allows_leading_errors, is_filtered, ..Self::default() }
    }

    pub fn record_event(&mut self, event: LogEvent) {
        match event {
            LogEvent::RejectedPacket(0) if self.allows_leading_errors => {}
            LogEvent::RejectedPacket(index) | LogEvent::CorruptFrame(index) => {
                self.has_decoder_report = true;
                self.damaged_indices.push_back(index);
            }
            LogEvent::Concealment => self.has_decoder_report = true,
            LogEvent::DataLoss(reason) => _ = self.data_loss_reason.get_or_insert(reason),
            LogEvent::Discontinuity => self.has_discontinuity = true,
            LogEvent::Version(_) | LogEvent::Frame(_) => {}
        }
    }

    /// Advances to the frame with `frame_index`. After a gap, returns the times that a missing frame could have.
    pub fn record_frame(&mut self, frame_index: u64, frame: &FrameInfo) -> Option<Range<f64>> {
        if frame.is_key_frame && !self.is_filtered {
            self.active_index = None;
        }
        while let Some(index) =
            self.damaged_indices.pop_front_if(|index| *index <= frame_index || self.is_filtered)
        {
            self.active_index.get_or_insert(index);
        }
        let previous_time = std::mem::replace(&mut self.previous_time, frame.time)?;
        let (time, period) = (frame.time?, frame.frame_rate?.recip());
        if time - previous_time <= MIN_GAP_PERIODS * period {
            return None;
        }
        // A gap alone is a variable frame rate, and a demuxer's message alone may concern another stream.
        if self.has_discontinuity || self.data_loss_reason.is_some() {
            self.record_missing_frame(frame_index);
        }
        Some(previous_time + 0.75 * period..time - 0.25 * period)
    }

    /// Records that a frame is missing before the current one, which has `frame_index`.
    pub fn record_missing_frame(&mut self, frame_index: u64) {
        self.active_index.get_or_insert(frame_index);
    }

    /// Advances past the last of `frame_count` frames.
    pub fn record_end(&mut self, frame_count: u64) {
        let lost_index = self.data_loss_reason.is_some().then_some(frame_count);
        self.active_index = self.damaged_indices.pop_front().or(lost_index);
    }

    /// Fails if the current frame is damaged, or is predicted from one that is.
    pub fn check_current_frame(&self) -> Result<()> {
        let Some(index) = self.active_index else { return Ok(()) };
        let reason = self.data_loss_reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
        Err(create_damage_error(index, &reason))
    }
}

pub fn create_damage_error(frame_index: u64, suffix: &str) -> Error {
    ErrorKind::Input.because(format!("cannot decode frame {frame_index}: it is damaged or missing{suffix}"))
}
