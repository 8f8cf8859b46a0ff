//! Scans a pair before scoring, to detect or correct temporal offsets.

use std::sync::Arc;

use super::Pairing;
use super::frame_mapping::FrameMapping;
use super::ladder::Rung;
use super::pair_format::FrameAdapter;
use super::video_reader::VideoReader;
use crate::alignment::{DetectedOffsets, OffsetTracker, find_frame_mapping};
use crate::error::{Error, ErrorKind, Result, Setting};
use crate::picture::Fingerprint;
use crate::report::{Align, Slip, format_frame_count};

/// The maximum number of frames that a scan reads, unless it corrects whole files.
const MAX_SCAN_FRAMES: u64 = 4096;
/// A scan evaluates its frames at each power of two, and accepts an offset from this many on. A confirmed start needs fewer.
const FIRST_EVALUATION_FRAMES: u64 = 16;
/// Fewer scored frames than this do not suffice to detect an offset, so later ones are scanned too.
const MIN_TRACKED_FRAMES: u64 = 32;

/// What turns a detected offset into an error or a warning.
#[derive(Clone)]
pub(crate) struct OffsetPolicy {
    name: String,
    skips: [u64; 2],
    mode: Align,
    frames_per_pair: [f64; 2],
    /// True for Y4M or raw pairs with explicit skips, which libvmaf's own tests use to misalign a pair.
    pub accepts_start_offset: bool,
}

impl OffsetPolicy {
    /// Fails for a start offset, with the skip counts that correct it.
    pub fn check_start_offset(&self, offset: Option<i64>) -> Result<()> {
        let Some(offset) = offset.filter(|_| !self.accepts_start_offset) else { return Ok(()) };
        let long_side = usize::from(offset < 0);
        let count_frames =
            |side: usize| (offset.unsigned_abs() as f64 * self.frames_per_pair[side]).round() as u64;
        let mut skips = self.skips;
        // A skip of the other video that is too large is reduced instead.
        match skips[1 - long_side].checked_sub(count_frames(1 - long_side)) {
            Some(skip_count) => skips[1 - long_side] = skip_count,
            None => skips[long_side] += count_frames(long_side),
        }
        Err(self.create_offset_error(offset.signum() * count_frames(0) as i64, skips))
    }

    /// `offset` counts reference frames, and `skips` are the skip counts that correct it.
    pub fn create_offset_error(&self, offset: i64, skips: [u64; 2]) -> Error {
        let (frames, direction) =
            (format_frame_count(offset.abs()), if offset > 0 { "later" } else { "earlier" });
        let message =
            format!("{} is misaligned: it starts {frames} {direction} than the reference", self.name);
        let (mode, given_skips) = (self.mode, self.skips);
        ErrorKind::Alignment.because(message).with_advice(move |name| {
            let settings = (0..2).filter(|&side| skips[side] != given_skips[side]).map(|side| {
                format!("{} {}", name([Setting::SkipReference, Setting::SkipDistorted][side]), skips[side])
            });
            let (settings, align) = (settings.collect::<Vec<_>>().join(" "), name(Setting::Align));
            let alternative = if mode == Align::Check { format!(" or {align} auto") } else { String::new() };
            format!(
                "use {settings}{alternative} to correct the offset, or {align} off to pair frames by index"
            )
        })
    }

    pub fn create_slip_error(&self, slip: Slip) -> Error {
        let mode = self.mode;
        ErrorKind::Alignment.because(format!("{} is misaligned: {slip}", self.name)).with_advice(
            move |name| {
                let align = name(Setting::Align);
                let condition = if mode == Align::Auto { " on regular files of one frame rate" } else { "" };
                format!(
                    "use {align} auto{condition} to realign the frames, or {align} off to pair them by index"
                )
            },
        )
    }
}

/// The fingerprints of a whole reference, for each adapter and skip count that a rung has needed.
pub type ReferenceFingerprints = Vec<((FrameAdapter, u64), Vec<Arc<Fingerprint>>)>;

/// A read error ends the fingerprints. Scoring reports it when it reaches the frame.
fn read_fingerprint(video: &mut VideoReader, adapter: FrameAdapter) -> Option<Arc<Fingerprint>> {
    video.prefetch(video.position + 2, 3);
    Fingerprint::compute(&adapter.adapt_frame(video.read_frame(3)?)).ok().map(Arc::new)
}

/// Reads up to `max_count` fingerprints after the skip, and rewinds.
pub fn read_fingerprints(
    video: &mut VideoReader,
    adapter: FrameAdapter,
    skip_count: u64,
    max_count: u64,
) -> Vec<Arc<Fingerprint>> {
    video.prepare_rewind();
    video.skip_to(skip_count);
    let fingerprints = (0..max_count).map_while(|_| read_fingerprint(video, adapter)).collect();
    video.rewind();
    fingerprints
}

impl Rung {
    pub fn create_offset_policy(&self, pairing: &Pairing) -> OffsetPolicy {
        OffsetPolicy {
            name: self.input.video.name.clone(),
            skips: self.skips,
            mode: pairing.align,
            frames_per_pair: self.mapping.get_frames_per_pair(),
            accepts_start_offset: pairing.skips.is_some()
                && pairing.align != Align::Auto
                && self.formats.is_uncompressed(),
        }
    }

    /// Corrects the start offset and, in whole files, dropped and duplicated frames.
    pub fn correct_offsets(
        &mut self,
        reference: &mut VideoReader,
        cache: &mut ReferenceFingerprints,
    ) -> Result<()> {
        if !matches!(self.mapping, FrameMapping::Index) {
            return Ok(());
        }
        let offsets = if reference.is_pipe() || self.input.video.is_pipe() {
            DetectedOffsets { slips: Vec::new(), ..self.scan_offsets(reference, true) }
        } else {
            let key = (self.formats.adapters[0], self.skips[0]);
            let index = cache.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
                cache.push((key, read_fingerprints(reference, key.0, key.1, u64::MAX)));
                cache.len() - 1
            });
            let distorted =
                read_fingerprints(&mut self.input.video, self.formats.adapters[1], self.skips[1], u64::MAX);
            self.create_length_check(reference, &Pairing { shortest: true, ..Pairing::default() })
                .check_each_input()?;
            find_frame_mapping(&cache[index].1, &distorted).ok_or_else(|| {
                ErrorKind::Alignment
                    .because(format!("{} matches no part of {}", self.input.video.name, reference.name))
                    .with_advice(|name| {
                        format!(
                            "check the inputs, or use {} off to pair frames by index",
                            name(Setting::Align)
                        )
                    })
            })?
        };
        let start_offset = offsets.start_offset.unwrap_or(0);
        self.alignment.offset = start_offset;
        self.skips[usize::from(start_offset < 0)] += start_offset.unsigned_abs();
        let rebase = |slip: &Slip| Slip {
            frame: slip.frame.saturating_add_signed(start_offset.min(0)),
            offset: slip.offset - start_offset,
        };
        self.alignment.slips = offsets.slips.iter().map(rebase).collect();
        if let [first, ..] = self.alignment.slips[..] {
            self.mapping = FrameMapping::from_slips(&self.alignment.slips);
            let count = self.alignment.slips.len();
            let correction = format!(
                "realigned {count} run(s) of dropped or duplicated frames, the first at frame {}",
                first.frame
            );
            self.alignment.corrections.push(correction);
        }
        Ok(())
    }

    /// Validates the lengths that are known. It scans for an offset if one may explain a length mismatch, or if too few
    /// frames will be scored to show one.
    pub fn check_offsets_and_lengths(
        &mut self,
        reference: &mut VideoReader,
        pairing: &Pairing,
    ) -> Result<()> {
        let length_result = self.create_length_check(reference, pairing).check_lengths_match();
        let has_pipe = reference.is_pipe() || self.input.video.is_pipe();
        let is_short = pairing.limit.is_some_and(|limit| limit < MIN_TRACKED_FRAMES);
        let needs_scan = length_result.is_err() || !has_pipe && (is_short || pairing.selects_segment());
        if needs_scan && pairing.align == Align::Check && matches!(self.mapping, FrameMapping::Index) {
            let (offsets, policy) =
                (self.scan_offsets(reference, length_result.is_ok()), self.create_offset_policy(pairing));
            policy.check_start_offset(offsets.start_offset)?;
            if let (Some(&slip), Err(_)) = (offsets.slips.first(), &length_result) {
                return Err(policy.create_slip_error(slip));
            }
        }
        self.create_length_check(reference, pairing).check_each_input().and(length_result)
    }

    /// Scans until it finds an offset or a slip or, with `stops_if_aligned`, confirms the start. Then it rewinds.
    fn scan_offsets(&mut self, reference: &mut VideoReader, stops_if_aligned: bool) -> DetectedOffsets {
        let (max_count, adapters) = (self.get_scan_limit(reference, MAX_SCAN_FRAMES), self.formats.adapters);
        let (mut videos, mut tracker) = ([reference, &mut self.input.video], OffsetTracker::default());
        for (video, skip_count) in videos.iter_mut().zip(self.skips) {
            video.prepare_rewind();
            video.skip_to(skip_count);
        }
        let offsets = (1..=max_count).find_map(|frame_count| {
            let [reference, distorted] = [0, 1].map(|side| read_fingerprint(videos[side], adapters[side]));
            let is_end = reference.is_none() && distorted.is_none();
            tracker.push(reference, distorted);
            let is_last = is_end || frame_count == max_count;
            let is_due = is_last || frame_count.is_power_of_two();
            is_due.then(|| tracker.evaluate_all_frames(is_end)).filter(|offsets| {
                let has_offset = offsets.start_offset.is_some() || !offsets.slips.is_empty();
                is_last
                    || if has_offset {
                        frame_count >= FIRST_EVALUATION_FRAMES
                    } else {
                        stops_if_aligned && offsets.is_start_aligned
                    }
            })
        });
        videos.into_iter().for_each(VideoReader::rewind);
        offsets.unwrap_or_default()
    }
}
