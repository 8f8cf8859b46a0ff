//! The state that a scorer shares with its workers and monitors.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::Config;
use super::job::{BranchInputs, DistortedFrame, Job};
use super::plan::{FrameOutputs, Plan};
use super::prepared_frame::PreparedFrame;
use super::score_view::ScoreView;
use crate::error::{Error, Result, catch_panic};
use crate::gpu::Backend;
use crate::report::{Placement, Provenance, Report, Skip};
use crate::score::{FrameScores, ReorderingStore};
use crate::{CancellationToken, LogLevel, Logger};

/// Inspects the frames of one distorted video while they are scored.
pub trait StreamObserver: Send + Sync {
    /// Called for each frame pair, on any thread and in any order. An error ends the video.
    fn observe_frames(
        &self,
        frame_index: u64,
        reference: &PreparedFrame,
        distorted: &PreparedFrame,
    ) -> Result<()>;

    /// Adds its findings to `report`, or rejects it.
    fn annotate_report(&self, report: &mut Report) -> Result<()>;
}

/// One distorted video.
pub struct StreamConfig {
    pub provenance: Provenance,
    pub observer: Option<Box<dyn StreamObserver>>,
}

/// Distorted videos that are scored in one format against the same reference frames, and so share all work on those.
pub struct Group {
    pub plan: Plan,
    pub streams: Vec<StreamConfig>,
    /// The input and intermediate buffers that converting the reference and each distorted video needs.
    pub conversion_bytes: usize,
}

/// Identifies a distorted video.
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamId {
    pub group_index: usize,
    pub stream_index: usize,
}

pub struct StreamState {
    pub scores: ReorderingStore,
    /// The earliest frame that failed.
    failure: Option<(u64, Error)>,
}

impl StreamState {
    fn record_failure(&mut self, frame_index: u64, error: Error) {
        if self.failure.as_ref().is_none_or(|(earliest, _)| frame_index < *earliest) {
            self.failure = Some((frame_index, error));
        }
    }

    pub fn check_failure(&self) -> Result<()> {
        self.failure.as_ref().map_or(Ok(()), |(_, error)| Err(error.clone()))
    }
}

/// Where the scores are computed.
#[derive(Clone, Default)]
pub struct DeviceUsage {
    /// The GPU backend, once it has been given a job.
    pub gpu_backend: Option<Backend>,
    /// In order of first use.
    pub device_names: Vec<String>,
    pub fallbacks: Vec<String>,
    /// The requested backend and the reason, if its kernels are not built.
    pub skipped_backend: Option<(Backend, String)>,
}

pub struct Progress {
    /// By group index and stream index.
    streams: Vec<Vec<StreamState>>,
    pub pending_job_count: usize,
    pub finished_job_count: u64,
    /// The sum of the finished jobs' durations.
    pub job_seconds: f64,
    pub device_usage: DeviceUsage,
}

impl Progress {
    pub fn stream(&mut self, id: StreamId) -> &mut StreamState {
        &mut self.streams[id.group_index][id.stream_index]
    }
}

pub struct SharedState {
    pub groups: Vec<Group>,
    pub cancellation: CancellationToken,
    logger: Logger,
    start_time: Instant,
    progress: Mutex<Progress>,
    job_finished: Condvar,
}

impl SharedState {
    pub fn new(config: &Config, groups: Vec<Group>) -> Arc<Self> {
        let create_streams = |group: &Group| {
            group
                .streams
                .iter()
                .map(|_| StreamState { scores: group.plan.create_store(), failure: None })
                .collect()
        };
        let progress = Progress {
            streams: groups.iter().map(create_streams).collect(),
            pending_job_count: 0,
            finished_job_count: 0,
            job_seconds: 0.0,
            device_usage: DeviceUsage::default(),
        };
        Arc::new(Self {
            groups,
            cancellation: config.cancellation.clone(),
            logger: config.logger.clone(),
            start_time: Instant::now(),
            progress: Mutex::new(progress),
            job_finished: Condvar::new(),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock()
    }

    /// Waits until `is_done` returns true or no job is pending.
    pub fn wait_until(&self, mut is_done: impl FnMut(&mut Progress) -> bool) -> MutexGuard<'_, Progress> {
        let mut progress = self.lock();
        self.job_finished
            .wait_while(&mut progress, |progress| progress.pending_job_count > 0 && !is_done(progress));
        progress
    }

    /// A panic in the caller's logger must not affect the scores.
    pub fn log(&self, level: LogLevel, message: &str) {
        let _ = catch_panic(|| {
            self.logger.log(level, message);
            Ok(())
        });
    }

    /// Each group's plan, with its number of distorted videos.
    pub fn iterate_plans(&self) -> impl Iterator<Item = (&Plan, usize)> {
        self.groups.iter().map(|group| (&group.plan, group.streams.len()))
    }

    pub fn set_first_frame(&self, group_index: usize, frame_index: u64) {
        self.lock().streams[group_index]
            .iter_mut()
            .for_each(|stream| stream.scores.set_first_frame(frame_index));
    }

    /// Runs `execute` on a pending job, and stores its scores or errors. It does not unwind.
    ///
    /// The job's frames are released before it counts as finished.
    pub fn complete_job(
        &self,
        job: Job,
        execute: impl FnOnce(&Plan, &Job) -> Result<Vec<Result<FrameOutputs>>>,
    ) {
        let (group_index, frame_index, group) =
            (job.group_index, job.frame_index, &self.groups[job.group_index]);
        let BranchInputs { reference, distorted, .. } = &job.inputs[0];
        let stream_indices: Vec<_> = distorted.iter().map(|entry| entry.stream_index).collect();
        let compute_scores = |(entry, outputs): (&DistortedFrame, Result<FrameOutputs>)| {
            let outputs = outputs?;
            let values = group.plan.compute_frame_scores(frame_index, &outputs)?;
            if let Some(observer) = &group.streams[entry.stream_index].observer {
                observer.observe_frames(frame_index, reference, &entry.frame)?;
            }
            let aggregate_terms = group.plan.compute_aggregate_terms(frame_index, &outputs);
            Ok(FrameScores { values, aggregate_terms, timestamp: entry.frame.frame.timestamp() })
        };
        let start_time = Instant::now();
        let results = catch_panic(|| {
            self.cancellation.check()?;
            Ok(distorted.iter().zip(execute(&group.plan, &job)?).map(compute_scores).collect::<Vec<_>>())
        });
        // This runs the caller's release callbacks.
        let released = catch_panic(|| {
            drop(job);
            Ok(())
        });
        let results = released.and(results);
        let results =
            results.unwrap_or_else(|error| stream_indices.iter().map(|_| Err(error.clone())).collect());

        let mut progress = self.lock();
        for (stream_index, result) in stream_indices.into_iter().zip(results) {
            let stream = progress.stream(StreamId { group_index, stream_index });
            match result {
                Ok(scores) => stream.scores.insert(frame_index, scores),
                Err(error) => stream.record_failure(frame_index, error),
            }
        }
        progress.pending_job_count -= 1;
        progress.finished_job_count += 1;
        progress.job_seconds += start_time.elapsed().as_secs_f64();
        drop(progress);
        self.job_finished.notify_all();
    }

    /// The features of `plan` that the CPU computes although another backend was requested.
    pub fn list_skipped(&self, plan: &Plan) -> Vec<Skip> {
        let Some((backend, reason)) = self.lock().device_usage.skipped_backend.clone() else {
            return Vec::new();
        };
        let names = plan.requests.iter().map(|request| request.feature.extractor.name);
        names.map(|name| Skip { extractor: name.into(), backend, reason: reason.clone() }).collect()
    }

    /// Creates the report of the frames scored so far, as if the video ended there. Only a partial report may hold a
    /// model score that is not finite.
    pub fn create_report(&self, id: StreamId, is_partial: bool) -> Result<Report> {
        let Group { plan, streams, .. } = &self.groups[id.group_index];
        let StreamConfig { provenance, observer } = &streams[id.stream_index];
        let mut progress = self.lock();
        let (store, usage) = (progress.stream(id).scores.store.clone(), progress.device_usage.clone());
        drop(progress);

        let view = ScoreView { plan, store: &store, is_complete: true };
        let mut report = view.create_report();
        let backend = usage.gpu_backend.unwrap_or(Backend::Cpu);
        let names = plan.requests.iter().map(|request| request.feature.extractor.name);
        report.placements = names.map(|name| Placement { extractor: name.into(), backend }).collect();
        report.skipped = self.list_skipped(plan);
        report.provenance = Provenance {
            device: usage.device_names.join(" and "),
            fallbacks: usage.fallbacks,
            ..provenance.clone()
        };
        report.fps = (report.frame_range.end - report.frame_range.start) as f64
            / self.start_time.elapsed().as_secs_f64();
        observer.as_ref().map_or(Ok(()), |observer| observer.annotate_report(&mut report))?;
        if !is_partial {
            view.check_predictions(&report)?;
        }
        Ok(report)
    }
}

/// A view of the scoring of one distorted video, for other threads. It remains valid after a failure.
#[derive(Clone)]
pub struct Monitor {
    pub(super) state: Arc<SharedState>,
    pub(super) stream: StreamId,
}

impl Monitor {
    /// The number of consecutive frames that have been scored.
    pub fn frames(&self) -> u64 {
        let frames = self.state.lock().stream(self.stream).scores.store.frames();
        frames.end - frames.start
    }

    /// The report of those frames, as if the video ended there. There is none before the first frame, or if the videos
    /// are misaligned.
    pub fn report(&self) -> Option<Report> {
        catch_panic(|| self.state.create_report(self.stream, true))
            .ok()
            .filter(|report| !report.frames.is_empty())
    }
}
