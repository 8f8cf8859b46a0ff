//! Scores a ladder: reads files, pipes and encodes, submits their frames to a scorer, and returns the reports.

mod default_model;
mod group_plan;
mod input_converter;
mod offset_observer;
mod shard_identity;
mod worst_frames;

use std::sync::Arc;

pub use self::default_model::DEFAULT_HDR_MODEL;
use self::group_plan::{GroupKey, RungInputs, create_group, select_frame_rate};
use crate::LogLevel;
use crate::cancellation::CancellationGuard;
use crate::error::{Result, catch_panic, fail};
use crate::feature::{Feature, TemporalWindow};
use crate::gpu::{self, Backend, Gpu};
use crate::input::{DecoderKind, FrameSet, Ladder};
use crate::model::Model;
use crate::report::{Report, Skip};
use crate::scorer::{Config, Monitor, Scorer, StreamId};

/// The scoring of a [`Ladder`]. Each report is bit-identical to that of a separate run.
///
/// ```
/// use vmaf::input::{Ladder, Pairing};
/// use vmaf::{Config, Run};
///
/// let config = Config { features: vec!["psnr".parse()?], ..Config::default() };
/// let encodes = ["fixtures/distorted.y4m", "missing.mp4"];
/// let ladder = Ladder::open("fixtures/reference.y4m".as_ref(), &encodes, &Pairing::default())?;
/// let reports = Run::new(&config, ladder)?.finish();
/// assert!(reports[0].is_ok() && reports[1].is_err());
/// # Ok::<(), vmaf::Error>(())
/// ```
pub struct Run {
    ladder: Ladder,
    scorer: Scorer,
    groups: Vec<(GroupKey, Vec<RungInputs>)>,
    /// For each rung, its stream, or `None` if it has failed before scoring.
    stream_ids: Vec<Option<StreamId>>,
    /// The number of leading planes to read of the reference and of the distorted videos.
    plane_counts: [usize; 2],
    config: Config,
    _ladder_cancellation: CancellationGuard,
}

impl Run {
    /// Checks that all of `config` can be scored on the ladder's frames, and starts a named backend.
    pub fn new(config: &Config, ladder: Ladder) -> Result<Self> {
        catch_panic(|| Self::create(config, ladder))
    }

    fn create(config: &Config, mut ladder: Ladder) -> Result<Self> {
        // A segment reads the temporal window beyond its ends.
        let (is_shard, is_segment) =
            (ladder.options().pairing.shard.is_some(), ladder.options().pairing.selects_segment());
        if is_segment {
            let mut window = TemporalWindow::default();
            for pair in ladder.iter_stream_pairs().flatten() {
                let config = Config { frame_rate: select_frame_rate(config, &pair), ..config.clone() };
                window = window.union(config.create_plan(pair.scored_format)?.temporal_window);
            }
            ladder.extend_read_ranges(|frames| window.extend_range(frames));
        }
        let pairs: Vec<_> = ladder.iter_stream_pairs().collect();
        let mut features = config.features.iter().chain(config.models.iter().flat_map(Model::features));
        if features.any(Feature::writes_files) && (pairs.len() > 1 || is_shard) {
            fail!(
                Usage,
                "several videos or shards would overwrite each other's heatmaps; score one whole video"
            );
        }

        let (mut stream_ids, mut groups) =
            (vec![None; pairs.len()], Vec::<(GroupKey, Vec<RungInputs>)>::new());
        for (rung_index, pair) in pairs.into_iter().enumerate() {
            match pair.map(|pair| RungInputs::new(config, ladder.options(), rung_index, pair)) {
                Some(Ok((key, inputs))) => {
                    let group_index =
                        groups.iter().position(|(known, _)| *known == key).unwrap_or_else(|| {
                            groups.push((key, Vec::new()));
                            groups.len() - 1
                        });
                    stream_ids[rung_index] =
                        Some(StreamId { group_index, stream_index: groups[group_index].1.len() });
                    groups[group_index].1.push(inputs);
                }
                Some(Err(error)) => ladder.close_rung(rung_index, Err(error)),
                None => {}
            }
        }
        let scorer_groups =
            groups.iter().map(|(key, rungs)| create_group(config, key, rungs)).collect::<Result<Vec<_>>>()?;
        let mut plane_counts = [0; 2];
        for ((_, rungs), group) in groups.iter().zip(&scorer_groups) {
            for (rung, side) in rungs.iter().flat_map(|rung| [(rung, 0), (rung, 1)]) {
                let chains = rung.create_chains(&group.plan, side)?;
                plane_counts[side] =
                    chains.iter().map(|chain| chain.input_planes().end).fold(plane_counts[side], usize::max);
            }
        }

        let mut config = config.clone();
        if ladder.options().decoder == DecoderKind::Nvdec {
            let started =
                open_decoding_device(&mut config).and_then(|gpu| ladder.set_decoding_device(Some(&gpu)));
            started.map_err(|error| error.with_context("NVDEC is unavailable"))?;
        }
        let mut scorer = Scorer::with_groups(&config, scorer_groups, ladder.count_sequential_inputs())?;
        if let Some(frame_count) = ladder.expected_frames() {
            scorer.set_expected_frame_count(frame_count);
        }
        Ok(Self {
            _ladder_cancellation: config.cancellation.forward_to(ladder.cancellation.clone()),
            ladder,
            scorer,
            groups,
            stream_ids,
            plane_counts,
            config,
        })
    }

    /// Moves to an open device, if one is given, without running the self-test.
    pub(crate) fn with_unverified_device(self, gpu: Option<&Arc<Gpu>>) -> Result<Self> {
        Ok(Self { scorer: self.scorer.with_unverified_device(gpu)?, ..self })
    }

    /// The features that the CPU computes although another backend was requested.
    pub fn skipped(&self) -> Vec<Skip> {
        self.scorer.skipped()
    }

    /// For each distorted video that could be opened, a handle for showing progress, and for saving the frames
    /// scored before a failure.
    pub fn monitors(&self) -> Vec<Option<Monitor>> {
        self.stream_ids.iter().map(|id| id.map(|id| self.scorer.create_monitor(id))).collect()
    }

    /// The per-frame and aggregate keys that any of the reports will have.
    pub fn list_keys(&self) -> Vec<&str> {
        let plans = (0..self.groups.len()).map(|group_index| self.scorer.get_plan(group_index));
        let keys = plans.flat_map(|plan| {
            let aggregate_keys = plan.requests.iter().flat_map(|request| &request.keys.aggregate);
            plan.keys.iter().chain(aggregate_keys.filter(|key| plan.is_requested_key(key)))
        });
        keys.map(String::as_str).collect()
    }

    /// Scores all frames, and returns each distorted video's report or error.
    pub fn finish(mut self) -> Vec<Result<Report>> {
        self.score()
    }

    /// Like [`Self::finish`], but keeps the inputs open for [`Self::visit_worst_frames`].
    pub fn score(&mut self) -> Vec<Result<Report>> {
        let submitted = catch_panic(|| self.submit_all_frames());
        (0..self.stream_ids.len())
            .map(|index| catch_panic(|| self.create_report(index, submitted.clone())))
            .collect()
    }

    fn submit_all_frames(&mut self) -> Result<()> {
        let read_ahead = self.scorer.is_parallel().into();
        let (is_automatic, mut is_on_cuda) = (self.ladder.options().decoder == DecoderKind::Auto, false);
        while let Some(frames) = self.ladder.read_frame_set(self.plane_counts, read_ahead) {
            let cuda_device =
                self.scorer.get_device().filter(|gpu| is_automatic && gpu.backend == Backend::Cuda);
            if std::mem::replace(&mut is_on_cuda, cuda_device.is_some()) != is_on_cuda {
                // Where the driver has no decoding library, the software decoders continue.
                let _ = self.ladder.set_decoding_device(cuda_device);
            }
            (0..self.groups.len()).try_for_each(|group_index| self.submit_frames(group_index, &frames))?;
        }
        Ok(())
    }

    /// Submits one group's part of `frames`, and stops reading the rungs that have failed.
    fn submit_frames(&mut self, group_index: usize, frames: &FrameSet) -> Result<()> {
        let (key, rungs) = &mut self.groups[group_index];
        let frame_index = frames.reference_index.saturating_sub(key.reference_skip);
        let (mut reference, mut distorted) = (None, Vec::new());
        for (stream_index, RungInputs { rung_index, pair, converters }) in rungs.iter_mut().enumerate() {
            let Some(frame) = frames.distorted[*rung_index].clone() else { continue };
            // A frame of a rung with another rate is shown at the time of its reference frame.
            let frame = if pair.alignment.pairs_by_timestamp {
                frame.with_timestamp(frames.reference.timestamp())
            } else {
                frame
            };
            let adapted = converters[0].adapt_frame(frame_index, frames.reference.clone()).and_then(
                |adapted_reference| {
                    distorted.push((stream_index, converters[1].adapt_frame(frame_index, frame)?));
                    reference = Some(adapted_reference);
                    Ok(())
                },
            );
            if adapted.is_err() || self.scorer.check_stream(StreamId { group_index, stream_index }).is_err() {
                self.ladder.close_rung(*rung_index, adapted);
            }
        }
        reference.map_or(Ok(()), |reference| {
            self.scorer.submit_to_group(group_index, frame_index, reference, distorted)
        })
    }

    /// `submitted` is the result of reading the ladder as a whole.
    fn create_report(&mut self, rung_index: usize, submitted: Result<()>) -> Result<Report> {
        let Some(stream_id) = self.stream_ids[rung_index] else {
            return Err(self
                .ladder
                .get_rung_result(rung_index)
                .expect_err("only a rung that has failed has no stream"));
        };
        self.scorer.wait_for_jobs(stream_id).and(submitted)?;
        // An offset is reported in preference to a length mismatch, which it would explain.
        let mut report = self.scorer.create_report(stream_id)?;
        self.ladder.get_rung_result(rung_index)?;
        if let Some(time_range) =
            self.ladder.options().pairing.time_range.filter(|_| report.frames.is_empty())
        {
            return Err(time_range.create_empty_error(None));
        }

        let RungInputs { pair, converters, .. } =
            &self.groups[stream_id.group_index].1[stream_id.stream_index];
        if self.ladder.options().pairing.shard.is_some() {
            report.shard = shard_identity::identify_shard(
                &self.config,
                &self.ladder,
                rung_index,
                pair,
                &report.provenance,
            )?;
        }
        let [reference, mut distorted] =
            converters.each_ref().map(|converter| converter.provenance().clone());
        distorted.bitrate = self.ladder.get_bitrate(rung_index);
        (report.provenance.reference, report.provenance.distorted) = (Some(reference), Some(distorted));
        let level = if self.ladder.options().decoder == DecoderKind::Nvdec {
            LogLevel::Warning
        } else {
            LogLevel::Info
        };
        for fallback in self.ladder.record_hardware_decoding(rung_index, &mut report.provenance) {
            self.scorer.log(level, &fallback);
        }
        self.ladder.cancellation.check().map(|()| report)
    }
}

/// Opens the CUDA device of `config` through its cache, so that the scorer can read the decoded frames in place.
fn open_decoding_device(config: &mut Config) -> Result<Arc<Gpu>> {
    if let Some(reason) = Backend::Cuda.missing_kernels() {
        fail!(Backend, "{reason}");
    }
    // The index counts the devices of the backend that scores.
    let index = if config.backend == Backend::Cuda { config.device } else { 0 };
    config
        .device_cache
        .get_or_insert_default()
        .get_or_open(Backend::Cuda, index, || gpu::open_device(Backend::Cuda, index))
}
