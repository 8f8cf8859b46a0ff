//! Opens a reference and its distorted videos, and determines how each pair is converted and aligned.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::frame_mapping::{FrameMapping, MAX_FRAME_INDEX};
use super::frame_pairing::RecentFrames;
use super::frame_pairing::RungState;
use super::length_check::LengthCheck;
use super::open_input::{Decoding, InputSettings, OpenInput, PendingInput};
use super::pair_format::{FrameAdapter, PairFormat};
use super::segment_queue::DecodingBudget;
use super::temporal_check::{OffsetPolicy, ReferenceFingerprints};
use super::video_reader::VideoReader;
use super::{Geometry, InputOptions, LadderOptions, Pairing};
use crate::alignment::MAX_OFFSET_FRAMES;
use crate::cancellation::{CancellationGuard, CancellationToken};
use crate::error::{Error, ErrorKind, Result, Setting, fail};
use crate::picture::{Format, Frame};
use crate::platform;
use crate::report::{Align, Alignment, Input};

/// The maximum size of the frames that a scan buffers from pipes, to be scored afterwards.
const MAX_SCAN_BUFFER_BYTES: u64 = 1 << 30;
/// A scan may buffer this many frames whatever their size.
const MIN_SCAN_BUFFER_FRAMES: u64 = 8;

/// One distorted video.
pub(super) struct Rung {
    pub input: OpenInput,
    pub formats: PairFormat,
    scored_format: Format,
    pub skips: [u64; 2],
    pub mapping: FrameMapping,
    pub alignment: Alignment,
    /// The reference frames to score, counted after the skip.
    scored_range: Range<u64>,
    /// The reference frames to read. A segment has a margin on both sides, for temporal features and offset tracking.
    pub read_range: Range<u64>,
    /// The frame before the read position, if `mapping` may pair it again.
    pub held_frame: Option<Frame>,
    pub recent_frames: RecentFrames,
    pub state: RungState,
}

/// Describes one input of a pair to a scorer.
#[derive(Clone)]
pub(crate) struct StreamInfo {
    /// The format of its first frame, before `adapter` is applied.
    pub format: Format,
    pub adapter: FrameAdapter,
    pub provenance: Input,
}

/// Describes one pair of reference and distorted video to a scorer.
pub(crate) struct StreamPairInfo {
    /// The reference and the distorted video.
    pub streams: [StreamInfo; 2],
    pub scored_format: Format,
    pub is_image: bool,
    /// Why the distorted video may not be scaled to that format, unless a model prescribes the scaling.
    pub scaling_error: Option<Error>,
    pub mapping: FrameMapping,
    pub alignment: Alignment,
    pub offset_policy: OffsetPolicy,
    /// The frames to score, numbered as in the report.
    pub scored_range: Range<u64>,
    /// The first frame that is read, numbered as in the report.
    pub first_read_index: u64,
}

/// A reference and any number of distorted videos, open and validated as far as is possible without reading all
/// their frames. A [`Run`](crate::Run) scores it.
pub struct Ladder {
    pub(super) reference: OpenInput,
    pub(super) rungs: Vec<Result<Rung>>,
    pub(super) options: LadderOptions,
    pub(super) has_started: bool,
    /// Those that [`Self::read_pair`] has read.
    pub(super) recent_reference_frames: RecentFrames,
    /// This ladder's own token. Cancelling it affects no other user of the caller's token.
    pub(crate) cancellation: CancellationToken,
    /// Forwards the caller's cancellation. It is the last field, so it stays registered until every process is reaped.
    _cancellation_guard: CancellationGuard,
}

impl Ladder {
    /// Opens the inputs. Each is Y4M or compressed video if it has such a signature, and otherwise raw. `-` is
    /// standard input.
    ///
    /// Only an error in the reference fails the call. An error in a distorted video becomes that video's result.
    pub fn open(reference: &Path, distorted: &[impl AsRef<Path>], pairing: &Pairing) -> Result<Self> {
        Self::open_with(reference, distorted, &LadderOptions { pairing: *pairing, ..Default::default() })
    }

    /// Like [`Self::open`], with settings for each input and a cancellation token.
    pub fn open_with(
        reference: &Path,
        distorted: &[impl AsRef<Path>],
        options: &LadderOptions,
    ) -> Result<Self> {
        let ladder =
            Self::open_inputs(reference, &distorted.iter().map(AsRef::as_ref).collect::<Vec<_>>(), options);
        // An interrupted open can also end in another error, or in a ladder whose rungs have all failed.
        options.cancellation.check().and(ladder)
    }

    fn open_inputs(reference: &Path, distorted: &[&Path], options: &LadderOptions) -> Result<Self> {
        let cancellation = CancellationToken::new();
        let cancellation_guard = options.cancellation.forward_to(cancellation.clone());
        cancellation.check()?;
        check_pipes_are_distinct(&[&[reference], distorted].concat())?;
        options.pairing.geometry.validate_frame_rate()?;
        let has_crop = options.reference.crop.or(options.distorted.crop).is_some();
        let geometry = Geometry {
            is_raw_only: options.pairing.scaler.is_some() || has_crop,
            ..options.pairing.geometry
        };
        let budget = Arc::new(DecodingBudget::new(platform::resolve_thread_count(options.threads)));
        let start_input = |path: &Path, input: &InputOptions, settings, share_count| {
            let geometry = Geometry {
                width: input.width.or(geometry.width),
                height: input.height.or(geometry.height),
                ..geometry
            };
            let thread_count = budget.get_decoder_thread_count(share_count);
            let decoding = Decoding { kind: options.decoder, thread_count, budget: budget.clone() };
            PendingInput::start(path, geometry, input, settings, &decoding, &cancellation)
        };
        // The reference usually has the highest bitrate, and gets as many threads as all rungs together.
        let mut reference = start_input(reference, &options.reference, InputSettings::REFERENCE, 1)?;
        let start_distorted =
            |path: &&Path| start_input(path, &options.distorted, InputSettings::DISTORTED, distorted.len());
        let mut pending_inputs: Vec<_> = distorted.iter().map(start_distorted).collect();
        PendingInput::link_pipes([&mut reference].into_iter().chain(pending_inputs.iter_mut().flatten()));
        let reference = reference.wait()?;
        let rungs = pending_inputs
            .into_iter()
            .map(|pending| Rung::new(&reference.video, pending?.wait()?, options))
            .collect();

        let mut ladder = Self {
            reference,
            rungs,
            options: options.clone(),
            has_started: false,
            recent_reference_frames: RecentFrames::default(),
            cancellation,
            _cancellation_guard: cancellation_guard,
        };
        if ladder.rungs.iter().all(Result::is_ok) {
            let frame_rates: Vec<_> =
                ladder.iter_inputs().map(|input| input.video.header.frame_rate).collect();
            geometry.check_frame_rate_is_used(&frame_rates)?;
        }
        if let Some(input) =
            ladder.iter_inputs().find(|input| options.pairing.shard.is_some() && input.path.is_none())
        {
            let error = ErrorKind::Usage.because(format!("{} is not a named regular file", input.video.name));
            return Err(error.with_advice(|name| {
                format!("{} requires inputs that can be read from any frame", name(Setting::Shard))
            }));
        }
        ladder.skip_leading_frames([3; 2]);
        // All decoders start together.
        ladder
            .get_active_videos([3; 2])
            .into_iter()
            .for_each(|(video, ..)| video.prefetch(video.position + 1, 3));
        let mut reference_fingerprints = ReferenceFingerprints::new();
        for slot in &mut ladder.rungs {
            let prepare =
                |rung: &mut Rung| rung.prepare(&mut ladder.reference, options, &mut reference_fingerprints);
            if let Some(Err(error)) = slot.as_mut().ok().map(prepare) {
                *slot = Err(error);
            }
        }
        Ok(ladder)
    }

    /// Estimated number of frames to read, if a file or the frame limit gives one.
    pub fn expected_frames(&self) -> Option<u64> {
        let count_frames = |input: &OpenInput, skip_count: u64| {
            Some(input.estimate_frame_count()?.saturating_sub(skip_count))
        };
        let count_rung_frames = |rung: &Rung| {
            let paired_count =
                count_frames(&rung.input, rung.skips[1]).map(|count| rung.mapping.count_paired_frames(count));
            let counts = [count_frames(&self.reference, rung.skips[0]), paired_count];
            let end = counts.into_iter().flatten().fold(rung.read_range.end, u64::min);
            (end != u64::MAX).then(|| end.saturating_sub(rung.read_range.start))
        };
        self.rungs.iter().flatten().filter_map(count_rung_frames).max()
    }

    /// The format of the reference's first frame, as it is stored, with any overridden color tags.
    pub fn reference_format(&self) -> Format {
        self.reference.video.header.format
    }

    pub(super) fn iter_inputs(&self) -> impl Iterator<Item = &OpenInput> {
        [&self.reference].into_iter().chain(self.rungs.iter().flatten().map(|rung| &rung.input))
    }

    /// Makes each rung also read `get_required_range` of its scored frames, up to the frame limit.
    pub(crate) fn extend_read_ranges(&mut self, get_required_range: impl Fn(&Range<u64>) -> Range<u64>) {
        for Rung { scored_range, read_range, .. } in self.rungs.iter_mut().flatten() {
            let required = get_required_range(scored_range);
            let end = read_range.end.max(required.end).min(self.options.pairing.limit.unwrap_or(u64::MAX));
            *read_range = read_range.start.min(required.start)..end;
        }
    }

    /// Number of inputs that can only be read sequentially: pipes and decoders.
    pub(crate) fn count_sequential_inputs(&self) -> usize {
        self.iter_inputs().filter(|input| !input.video.is_file()).count()
    }

    /// Whether every input can be opened again.
    pub(crate) fn can_reopen(&self) -> bool {
        self.iter_inputs().all(|input| !input.video.is_pipe())
    }

    pub(crate) fn options(&self) -> &LadderOptions {
        &self.options
    }

    /// The paths of the reference and of a distorted video, omitting pipes.
    pub(crate) fn iter_paths(&self, rung_index: usize) -> impl Iterator<Item = &Path> {
        let inputs =
            [&self.reference].into_iter().chain(self.rungs[rung_index].iter().map(|rung| &rung.input));
        inputs.filter_map(|input| input.path.as_deref())
    }

    /// For each rung, its pair, or `None` if it could not be opened.
    pub(crate) fn iter_stream_pairs(&self) -> impl Iterator<Item = Option<StreamPairInfo>> {
        let describe_stream = |rung: &Rung, side: usize| {
            let (input, options) =
                [(&self.reference, &self.options.reference), (&rung.input, &self.options.distorted)][side];
            let header = input.video.header;
            let provenance = Input {
                frames_skipped: rung.skips[side],
                codec: input.codec.clone(),
                width: Some(header.format.width),
                height: Some(header.format.height),
                color: Some(header.format.color.into()),
                rotation: Some(header.orientation.degrees()),
                filter: options.filter.clone(),
                ..input.provenance.clone()
            };
            StreamInfo { format: header.format, adapter: rung.formats.adapters[side], provenance }
        };
        self.rungs.iter().map(move |rung| {
            rung.as_ref().ok().map(|rung| StreamPairInfo {
                streams: [0, 1].map(|side| describe_stream(rung, side)),
                scored_format: rung.scored_format,
                is_image: self.reference.is_image(),
                scaling_error: rung.formats.check_scaling().err(),
                mapping: rung.mapping.clone(),
                alignment: rung.alignment.clone(),
                offset_policy: rung.create_offset_policy(&self.options.pairing),
                scored_range: rung.scored_range.clone(),
                first_read_index: rung.read_range.start,
            })
        })
    }

    /// Returns a compressed rung's bits per second, within the time range and up to the frame limit.
    pub(crate) fn get_bitrate(&self, rung_index: usize) -> Option<f64> {
        let (rung, Pairing { time_range, limit, .. }) =
            (self.rungs[rung_index].as_ref().ok()?, self.options.pairing);
        let get_index = |index: u64| {
            rung.skips[1].saturating_add(rung.mapping.get_distorted_index(index.min(MAX_FRAME_INDEX)))
        };
        let (start, end) = match time_range {
            Some(_) => (get_index(rung.scored_range.start), rung.scored_range.end),
            None => (0, limit.unwrap_or(u64::MAX)),
        };
        let end = if end == u64::MAX { end } else { get_index(end.saturating_sub(1)) + 1 };
        rung.input.get_bitrate(start..end, self.reference.video.header.frame_rate)
    }
}

fn check_pipes_are_distinct(paths: &[&Path]) -> Result<()> {
    for (index, &path) in paths.iter().enumerate() {
        let is_same_input = |other: &&Path| {
            *other == path || platform::is_standard_input(other) && platform::is_standard_input(path)
        };
        if paths[..index].iter().any(is_same_input) && super::is_pipe(path) {
            fail!(Usage, "{} can be read only once, so it cannot be used for two inputs", path.display());
        }
    }
    Ok(())
}

impl Rung {
    fn new(reference: &VideoReader, input: OpenInput, options: &LadderOptions) -> Result<Self> {
        let videos = [reference, &input.video];
        let formats = PairFormat::new(
            videos.map(|video| video.name.clone()),
            videos.map(|video| video.header),
            options,
        )?;
        let read_range = 0..options.pairing.limit.unwrap_or(u64::MAX);
        Ok(Self {
            input,
            formats,
            scored_format: reference.header.format,
            skips: options.pairing.skips.unwrap_or_default(),
            mapping: FrameMapping::Index,
            alignment: Alignment::new(options.pairing.align),
            scored_range: read_range.clone(),
            read_range,
            held_frame: None,
            recent_frames: RecentFrames::default(),
            state: RungState::Reading,
        })
    }

    /// Chooses the frame mapping and the scored format, checks them against the content, and selects any segment.
    fn prepare(
        &mut self,
        reference: &mut OpenInput,
        options: &LadderOptions,
        cache: &mut ReferenceFingerprints,
    ) -> Result<()> {
        let pairing = &options.pairing;
        self.select_frame_mapping(reference, pairing)?;
        self.create_length_check(&reference.video, pairing).check_each_input()?;
        if pairing.align != Align::Off {
            self.check_content(&mut reference.video, options)?;
        }
        if pairing.align == Align::Auto {
            self.correct_offsets(&mut reference.video, cache)?;
            if self.alignment.offset != 0 {
                self.check_content(&mut reference.video, options)?;
            }
        }
        self.scored_format = self.formats.resolve()?;
        self.check_offsets_and_lengths(&mut reference.video, pairing)?;
        self.alignment.pairs_by_timestamp = matches!(self.mapping, FrameMapping::Timestamps(_));

        let margin_factor = match (pairing.shard, pairing.time_range) {
            (None, None) => return Ok(()),
            (Some(_), Some(_)) => {
                let error = ErrorKind::Usage.because("a time range cannot be split into shards");
                return Err(error.with_advice(|name| {
                    format!("remove {} or {}", name(Setting::Shard), name(Setting::TimeRange))
                }));
            }
            (Some(shard), None) => {
                let reference_count = reference.count_frames()?.saturating_sub(self.skips[0]);
                let distorted_count = self.input.count_frames()?.saturating_sub(self.skips[1]);
                let frame_count = reference_count.min(self.mapping.count_paired_frames(distorted_count));
                self.scored_range = shard.get_frame_range(frame_count, self.read_range.end);
                2
            }
            (None, Some(time_range)) => {
                self.scored_range = self.find_frames(reference, time_range)?;
                1
            }
        };
        let margin = if pairing.align == Align::Off { 0 } else { margin_factor * MAX_OFFSET_FRAMES as u64 };
        let end = self.scored_range.end.saturating_add(margin).min(self.read_range.end);
        self.read_range = self.scored_range.start.saturating_sub(margin)..end;
        Ok(())
    }

    pub fn create_length_check<'a>(
        &'a self,
        reference: &'a VideoReader,
        pairing: &'a Pairing,
    ) -> LengthCheck<'a> {
        LengthCheck {
            videos: [reference, &self.input.video],
            skips: self.skips,
            mapping: &self.mapping,
            pairing,
        }
    }

    /// Limits a scan of `max_frames` to what the buffers of this pair's pipes may hold.
    pub fn get_scan_limit(&self, reference: &VideoReader, max_frames: u64) -> u64 {
        let pipes = [reference, &self.input.video].into_iter().filter(|video| video.is_pipe());
        match pipes.map(|video| video.header.format.frame_bytes() as u64).sum() {
            0 => max_frames,
            bytes_per_frame => {
                let budget =
                    (platform::get_available_memory().unwrap_or(u64::MAX) / 4).min(MAX_SCAN_BUFFER_BYTES);
                max_frames.min((budget / bytes_per_frame).max(MIN_SCAN_BUFFER_FRAMES))
            }
        }
    }
}

impl OpenInput {
    /// Returns the number of frames of a file, for which a filtered one must be decoded.
    fn count_frames(&mut self) -> Result<u64> {
        if let Some(frame_count) = self.get_frame_count()? {
            return Ok(frame_count);
        }
        self.video.prepare_rewind();
        while self.video.read_frame(0).is_some() {}
        self.video.rewind();
        Ok(self.video.length.frame_count)
    }
}
