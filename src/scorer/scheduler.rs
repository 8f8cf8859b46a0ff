//! Sends each job to the CPU's worker pool or to a device's.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{Receiver, Select, TryRecvError};

use super::backend_selection::{BackendSelection, DeviceStarter};
use super::cpu_executor::CpuExecutor;
use super::gpu_executor::{GpuExecutor, GpuProgram};
use super::job::Job;
use super::self_test;
use super::switch_policy::{CpuTimeEstimate, GpuEvaluation};
use super::worker_pool::WorkerPool;
use crate::error::Result;
use crate::gpu::{Backend, Gpu};
use crate::simd::get_level_name;
use crate::{LogLevel, platform};

/// How long to wait for a driver that is still starting.
const GPU_START_TIMEOUT: Duration = Duration::from_secs(30);

enum Phase {
    Cpu,
    /// On the CPU, until the run proves long enough for a GPU of these backends.
    MeasuringCpu(Vec<Backend>),
    /// On the CPU, while another thread starts a GPU.
    StartingGpu(Receiver<Option<Arc<GpuProgram>>>),
    /// With an evaluation, the run returns to the CPU if the device is slower.
    Device {
        pool: WorkerPool,
        gpu: Arc<Gpu>,
        name: String,
        evaluation: Option<GpuEvaluation>,
    },
}

pub struct Scheduler {
    starter: DeviceStarter,
    has_buffered_frames: bool,
    cpu_pool: WorkerPool,
    is_cpu_recorded: bool,
    phase: Phase,
    cpu_estimate: CpuTimeEstimate,
    remaining_job_count: Option<u64>,
}

impl Scheduler {
    /// Starts the device of a named backend.
    pub fn new(
        starter: DeviceStarter,
        selection: BackendSelection,
        device_index: usize,
        has_buffered_frames: bool,
    ) -> Result<Self> {
        let (state, level) = (starter.state.clone(), starter.level);
        let cpu_pool =
            WorkerPool::new(&starter.state, starter.thread_count, has_buffered_frames, move |group_index| {
                Ok(Box::new(CpuExecutor::new(&state.groups[group_index].plan, level)))
            });
        let mut scheduler = Self {
            starter,
            has_buffered_frames,
            cpu_pool,
            is_cpu_recorded: false,
            phase: Phase::Cpu,
            cpu_estimate: CpuTimeEstimate::default(),
            remaining_job_count: None,
        };
        match selection {
            BackendSelection::Cpu => {}
            BackendSelection::Auto(backends) => scheduler.phase = Phase::MeasuringCpu(backends),
            BackendSelection::Named(backend) => {
                scheduler.switch_to_device(scheduler.starter.start_device(backend, device_index)?, None)
            }
            BackendSelection::Skip(backend, reason) => {
                scheduler.starter.state.lock().device_usage.skipped_backend = Some((backend, reason))
            }
        }
        Ok(scheduler)
    }

    /// Sends all further jobs to an open device, without running the self-test.
    pub fn use_unverified_device(&mut self, gpu: &Arc<Gpu>) -> Result<()> {
        self.starter.create_unverified_program(gpu).map(|program| self.switch_to_device(program, None))
    }

    /// Announces the number of frames in each group. If they are certain to repay a GPU, this
    /// starts one and waits for it, since busy CPU workers would only delay the driver.
    pub fn set_expected_frame_count(&mut self, frame_count: u64) {
        let DeviceStarter { state, environment, level, thread_count, .. } = &self.starter;
        let group_count = state.groups.len();
        let job_count = *self.remaining_job_count.insert(frame_count.saturating_mul(group_count as u64));
        let (Phase::MeasuringCpu(backends), Some(group)) = (&self.phase, state.groups.first()) else {
            return;
        };
        // The groups have the same features and frame size, so the first represents all.
        let streams_per_job =
            state.iterate_plans().map(|(_, count)| count).sum::<usize>() as f64 / group_count as f64;
        let typical_seconds = streams_per_job * group.plan.estimate_cpu_seconds();
        let measure_seconds =
            || Some(streams_per_job * self_test::measure_cpu_seconds(&group.plan, *level).ok()?);
        if environment.has_gpu_device_node()
            && self.cpu_estimate.should_start_on_gpu(
                job_count,
                *thread_count,
                typical_seconds,
                measure_seconds,
            )
        {
            self.evaluate_gpu(self.starter.start_any_gpu(backends));
        }
    }

    pub fn thread_count(&self) -> usize {
        self.starter.thread_count
    }

    /// The device that gets the next job, if any.
    pub fn get_device(&self) -> Option<&Arc<Gpu>> {
        if let Phase::Device { gpu, .. } = &self.phase { Some(gpu) } else { None }
    }

    /// Whether jobs run while the submitting thread continues.
    pub fn is_parallel(&self) -> bool {
        self.starter.thread_count > 1 || matches!(self.phase, Phase::Device { .. })
    }

    /// Blocks while the current pool's queue is full.
    pub fn submit(&mut self, job: Job) {
        self.advance_gpu_start();
        self.remaining_job_count = self.remaining_job_count.map(|count| count.saturating_sub(1));
        if !matches!(self.phase, Phase::Device { .. }) {
            self.record_cpu_use();
        }
        let DeviceStarter { state, environment, .. } = &self.starter;
        state.lock().pending_job_count += 1;
        let start_time = environment.now();
        let get_wait_seconds = || (environment.now() - start_time).as_secs_f64();
        let Phase::Device { pool, evaluation, .. } = &mut self.phase else {
            self.cpu_pool.submit(job);
            let (wait_seconds, progress) = (get_wait_seconds(), state.lock());
            let busy_seconds = progress.job_seconds / self.starter.thread_count.max(1) as f64;
            self.cpu_estimate.record_wait(wait_seconds, busy_seconds, progress.finished_job_count);
            return;
        };
        pool.submit(job);
        if let Some(evaluation) = evaluation {
            evaluation.record_wait(get_wait_seconds());
            if evaluation.is_slower_than_cpu(self.cpu_estimate) {
                self.return_to_cpu();
            }
        }
    }

    fn advance_gpu_start(&mut self) {
        match &self.phase {
            Phase::MeasuringCpu(backends)
                if self.cpu_estimate.should_switch_to_gpu(self.remaining_job_count) =>
            {
                // An OpenCL CPU driver would load a compiler into the process, only to list no GPU.
                if !self.starter.environment.has_gpu_device_node() {
                    self.phase = Phase::Cpu;
                    return;
                }
                let (backends, starter) = (backends.clone(), self.starter.clone());
                let (sender, receiver) = crossbeam_channel::bounded(1);
                // If the thread cannot start, the channel is disconnected and the CPU continues.
                let _ = platform::spawn_thread("vmaf-start", move || {
                    sender.send(starter.start_any_gpu(&backends)).is_ok()
                });
                self.phase = Phase::StartingGpu(receiver);
            }
            Phase::StartingGpu(receiver) => match receiver.try_recv() {
                Err(TryRecvError::Empty) => {}
                result => self.evaluate_gpu(result.ok().flatten()),
            },
            _ => {}
        }
    }

    /// Waits for a driver that is still starting. The next job uses its GPU.
    pub fn wait_for_gpu_start(&self) {
        if let Phase::StartingGpu(receiver) = &self.phase {
            let mut select = Select::new();
            select.recv(receiver);
            let _ = select.ready_timeout(GPU_START_TIMEOUT);
        }
    }

    /// Continues on the GPU for as long as it is faster, or on the CPU if none has started.
    fn evaluate_gpu(&mut self, program: Option<Arc<GpuProgram>>) {
        match program {
            Some(program) => self.switch_to_device(program, Some(GpuEvaluation::default())),
            None => self.phase = Phase::Cpu,
        }
    }

    fn switch_to_device(&mut self, program: Arc<GpuProgram>, evaluation: Option<GpuEvaluation>) {
        let (state, gpu) = (&self.starter.state, program.gpu.clone());
        let name = format!("{} ({})", gpu.info.name, gpu.info.driver);
        let mut progress = state.lock();
        progress.device_usage.gpu_backend = Some(gpu.backend);
        progress.device_usage.device_names.push(name.clone());
        drop(progress);
        state.log(LogLevel::Info, &format!("scoring on {} device {name}", gpu.backend));
        let mut pool =
            WorkerPool::new(state, program.worker_count, self.has_buffered_frames, move |group_index| {
                Ok(Box::new(GpuExecutor::new(&program, group_index)?))
            });
        pool.take_queued_jobs(&self.cpu_pool);
        self.phase = Phase::Device { pool, gpu, name, evaluation };
    }

    /// Waits for the device's running jobs, and releases it.
    fn return_to_cpu(&mut self) {
        let Phase::Device { pool, name, .. } = std::mem::replace(&mut self.phase, Phase::Cpu) else { return };
        let message = format!("returned to the CPU: {name} was slower");
        self.starter.state.lock().device_usage.fallbacks.push(message.clone());
        self.starter.state.log(LogLevel::Info, &message);
        self.record_cpu_use();
        self.cpu_pool.take_queued_jobs(&pool);
    }

    fn record_cpu_use(&mut self) {
        if !std::mem::replace(&mut self.is_cpu_recorded, true) {
            let name = format!("cpu ({})", get_level_name(self.starter.level));
            self.starter.state.lock().device_usage.device_names.push(name);
        }
    }
}

impl Drop for Scheduler {
    /// A driver that is still starting may crash when the process exits.
    fn drop(&mut self) {
        if let Phase::StartingGpu(receiver) = &self.phase {
            let _ = receiver.recv_timeout(GPU_START_TIMEOUT);
        }
    }
}
