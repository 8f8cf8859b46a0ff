//! The library's front end: frame pairs in, scores out.

mod backend_selection;
mod branch;
mod config;
mod cpu_executor;
mod device_cache;
mod environment;
mod frame_copier;
mod frame_history;
mod gpu_executor;
mod job;
mod loss_maps;
mod memory_budget;
pub(crate) mod plan;
mod prepared_frame;
mod query;
mod scheduler;
mod score_view;
pub(crate) mod self_test;
mod state;
mod switch_policy;
#[cfg(test)]
mod tests;
mod worker_pool;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use branch::Workload;
pub use config::Config;
pub use device_cache::DeviceCache;
pub(crate) use prepared_frame::PreparedFrame;
pub use state::Monitor;
pub(crate) use state::{Group, StreamConfig, StreamId, StreamObserver};

use self::backend_selection::{BackendSelection, DeviceStarter};
use self::environment::{Environment, SystemEnvironment};
use self::frame_copier::FrameCopier;
use self::frame_history::FrameHistory;
use self::plan::Plan;
use self::scheduler::Scheduler;
use self::state::SharedState;
use crate::error::{Result, catch_panic, fail};
use crate::gpu::{Backend, Gpu};
use crate::picture::{Chroma, Format, Frame, Picture};
use crate::report::{Report, Skip};
use crate::simd::select_level;

/// The stream of a scorer that [`Scorer::new`] created.
const ONLY_STREAM: StreamId = StreamId { group_index: 0, stream_index: 0 };

/// Scores aligned frame pairs in the background, and answers queries as soon as the frames that they need are in.
///
/// [`Self::submit`] takes frames without copying them, and [`Self::push`] copies borrowed slices. Both block while
/// the workers' queue is full, so memory stays level. A panic, also in a callback, becomes an error.
///
/// ```
/// use vmaf::{Chroma, Config, Format, Frame, Model, Scorer};
///
/// let config = Config { models: vec![Model::load("vmaf_v0.6.1")?], ..Config::default() };
/// let format = Format::new(64, 48, Chroma::Mono, 8)?;
/// let samples: Vec<u8> = (0..format.frame_bytes()).map(|i| (i * i % 251) as u8).collect();
/// let frame = Frame::new(format, samples);
///
/// let mut scorer = Scorer::new(&config, format)?;
/// scorer.submit(0, frame.clone(), frame.clone())?;
/// scorer.submit(1, frame.clone(), frame)?;
/// // The model's motion feature looks one frame ahead.
/// assert!(scorer.get_score("vmaf", 0)?.is_some() && scorer.get_score("vmaf", 1)?.is_none());
/// scorer.flush()?;
/// assert!(scorer.get_pooled("vmaf", 0..2)?.is_some_and(|pooled| pooled.min > 97.0));
/// # Ok::<(), vmaf::Error>(())
/// ```
pub struct Scorer {
    state: Arc<SharedState>,
    /// One for each group.
    histories: Vec<FrameHistory>,
    scheduler: Scheduler,
    /// Created by the first [`Self::push`].
    copier: Option<FrameCopier>,
    is_flushed: bool,
}

impl Scorer {
    /// Checks that all of `config` can be scored in `format`, and starts a named backend.
    pub fn new(config: &Config, format: Format) -> Result<Self> {
        catch_panic(|| Self::with_environment(config, format, Arc::new(SystemEnvironment)))
    }

    /// Creates a scorer without a frame size, for [imported](Self::import_score) scores and [predictions](Self::predict)
    /// from them. Of `config` it uses only the subsampling.
    pub fn without_frames(config: &Config) -> Result<Self> {
        let format = Format { width: 0, height: 0, ..Format::new(1, 1, Chroma::Mono, 8)? };
        let subsample = config.subsample;
        Self::new(&Config { subsample, threads: Some(0), backend: Backend::Cpu, ..Config::default() }, format)
    }

    fn with_environment(config: &Config, format: Format, environment: Arc<dyn Environment>) -> Result<Self> {
        let streams = vec![StreamConfig { provenance: config.create_provenance(), observer: None }];
        let group = Group { plan: config.create_plan(format)?, streams, conversion_bytes: 0 };
        Self::create(config, vec![group], 2, environment)
    }

    /// Creates a scorer whose `groups` share one thread budget, one memory budget and one device.
    /// `buffered_input_count` is the number of inputs whose frames arrive in memory.
    pub(crate) fn with_groups(
        config: &Config,
        groups: Vec<Group>,
        buffered_input_count: usize,
    ) -> Result<Self> {
        Self::create(config, groups, buffered_input_count, Arc::new(SystemEnvironment))
    }

    fn create(
        config: &Config,
        groups: Vec<Group>,
        buffered_input_count: usize,
        environment: Arc<dyn Environment>,
    ) -> Result<Self> {
        config.cancellation.check()?;
        let thread_count = memory_budget::fit_cpu_threads(
            &groups,
            buffered_input_count,
            crate::platform::resolve_thread_count(config.threads),
        )?;
        let selection = match groups.is_empty() {
            true => BackendSelection::Cpu,
            false => BackendSelection::new(config, Backend::missing_kernels)?,
        };
        let histories = groups
            .iter()
            .enumerate()
            .map(|(index, group)| FrameHistory::new(index, &group.plan, group.streams.len()));
        let (histories, state) = (histories.collect(), SharedState::new(config, groups));
        let starter = DeviceStarter {
            state: state.clone(),
            environment,
            level: select_level(config.cpumask),
            thread_count,
            device_cache: config.device_cache.clone(),
        };
        let scheduler = Scheduler::new(starter, selection, config.device, buffered_input_count > 0)?;
        Ok(Self { state, histories, scheduler, copier: None, is_flushed: false })
    }

    /// Moves to an open device, if one is given, without running the self-test.
    pub(crate) fn with_unverified_device(mut self, gpu: Option<&Arc<Gpu>>) -> Result<Self> {
        gpu.map_or(Ok(()), |gpu| self.scheduler.use_unverified_device(gpu)).map(|()| self)
    }

    /// The features that the CPU computes although another backend was requested.
    pub fn skipped(&self) -> Vec<Skip> {
        self.state.groups.first().map_or(Vec::new(), |group| self.state.list_skipped(&group.plan))
    }

    /// Returns a handle for showing progress, and for saving the frames scored before a failure.
    pub fn monitor(&self) -> Monitor {
        self.create_monitor(ONLY_STREAM)
    }

    /// Queues a frame pair, which the workers read in place. The first pair may have any `frame_index`, and each
    /// later one must have the next.
    ///
    /// Each frame is converted from its own format to the scorer's, as by a [`Preprocessor`](crate::Preprocessor) with
    /// the frame's [`Preprocessing`](crate::Preprocessing), or to a model's [target](crate::ConversionTarget), which needs
    /// the frame's own color tags. Both may change from frame to frame. A pair that cannot be converted, such as one
    /// of another size without a scaler or with another transfer function, is rejected and can be submitted again. An
    /// invalid sample may be reported only by a later call, and ends the video.
    pub fn submit(&mut self, frame_index: u64, reference: Frame, distorted: Frame) -> Result<()> {
        catch_panic(|| {
            self.check_next_frame(frame_index)?;
            let reference = reference.with_label("reference".into(), frame_index);
            let distorted = distorted.with_label("distorted".into(), frame_index);
            self.submit_to_group(0, frame_index, reference, vec![(0, distorted)])?;
            self.check_stream(ONLY_STREAM).or_else(|_| self.wait_for_jobs(ONLY_STREAM))
        })
    }

    /// Copies a frame pair in the scorer's format, and [submits](Self::submit) it with the next index, from 0.
    pub fn push(&mut self, reference: Picture, distorted: Picture) -> Result<()> {
        let frame_index = self.submitted_frames().end;
        let (reference, distorted) = catch_panic(|| {
            let copier = match &mut self.copier {
                Some(copier) => copier,
                None => self
                    .copier
                    .insert(FrameCopier::new(&self.state.groups[0].plan, self.scheduler.thread_count())?),
            };
            let copy = |role: &str, side, picture| {
                let frame = copier.copy_picture(side, picture);
                frame.map_err(|error| error.with_context(format!("{role} frame {frame_index}")))
            };
            Ok((copy("reference", 0, reference)?, copy("distorted", 1, distorted)?))
        })?;
        self.submit(frame_index, reference, distorted)
    }

    /// Ends the video: waits for all frames, releases them, and makes the scores of the last ones available.
    pub fn flush(&mut self) -> Result<()> {
        self.is_flushed = true;
        let result = self.wait_for_jobs(ONLY_STREAM);
        let released = catch_panic(|| {
            self.histories.iter_mut().for_each(FrameHistory::release_frames);
            Ok(())
        });
        result.and(released)
    }

    /// Waits until no other thread works for this scorer. A GPU driver that is in use may crash when the process exits.
    pub fn wait_until_idle(&mut self) {
        self.scheduler.wait_for_gpu_start();
        drop(self.state.wait_until(|_| false));
    }

    /// [Flushes](Self::flush), and returns the report of all frames.
    pub fn finish(mut self) -> Result<Report> {
        self.flush()?;
        let report = self.create_report(ONLY_STREAM)?;
        if report.frames.is_empty() {
            fail!(Length, "there are no frames to score");
        }
        Ok(report)
    }

    fn check_next_frame(&self, frame_index: u64) -> Result<()> {
        if self.is_flushed {
            fail!(Usage, "frame {frame_index} was submitted after the flush");
        }
        if frame_index == u64::MAX {
            fail!(Usage, "frame index {frame_index} is too large");
        }
        let submitted_frames = self.submitted_frames();
        if !submitted_frames.is_empty() && frame_index != submitted_frames.end {
            fail!(
                Usage,
                "frame indices must be consecutive: expected {}, got {frame_index}",
                submitted_frames.end
            );
        }
        self.check_no_computed_key_is_imported(frame_index)
    }

    fn plan(&self) -> &Plan {
        &self.state.groups[0].plan
    }

    fn submitted_frames(&self) -> Range<u64> {
        self.histories[0].submitted_frames.clone()
    }
}

/// The interface for several distorted videos.
impl Scorer {
    /// Announces the number of frames in each group, which lets automatic selection start on a GPU.
    pub(crate) fn set_expected_frame_count(&mut self, frame_count: u64) {
        self.scheduler.set_expected_frame_count(frame_count);
    }

    pub(crate) fn get_plan(&self, group_index: usize) -> &Plan {
        &self.state.groups[group_index].plan
    }

    pub(crate) fn get_device(&self) -> Option<&Arc<Gpu>> {
        self.scheduler.get_device()
    }

    pub(crate) fn log(&self, level: crate::LogLevel, message: &str) {
        self.state.log(level, message);
    }

    pub(crate) fn is_parallel(&self) -> bool {
        self.scheduler.is_parallel()
    }

    pub(crate) fn create_monitor(&self, stream: StreamId) -> Monitor {
        Monitor { state: self.state.clone(), stream }
    }

    /// Queues a group's next reference frame with the frame of each of its videos that has not ended.
    pub(crate) fn submit_to_group(
        &mut self,
        group_index: usize,
        frame_index: u64,
        reference: Frame,
        distorted: Vec<(usize, Frame)>,
    ) -> Result<()> {
        self.state.cancellation.check()?;
        let history = &mut self.histories[group_index];
        let job =
            history.create_job(&self.state.groups[group_index].plan, frame_index, reference, distorted)?;
        if history.submitted_frames.start == frame_index {
            self.state.set_first_frame(group_index, frame_index);
        }
        self.scheduler.submit(job);
        Ok(())
    }

    /// Returns a failure of `stream`, without waiting for pending jobs.
    pub(crate) fn check_stream(&self, stream: StreamId) -> Result<()> {
        self.state.lock().stream(stream).check_failure()
    }

    /// Waits for all pending jobs, and returns the earliest failure of `stream`.
    pub(crate) fn wait_for_jobs(&self, stream: StreamId) -> Result<()> {
        self.state.wait_until(|_| false).stream(stream).check_failure()?;
        self.state.cancellation.check()
    }

    pub(crate) fn create_report(&self, stream: StreamId) -> Result<Report> {
        catch_panic(|| self.state.create_report(stream, false))
    }
}
