//! Executes jobs on a device.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use rayon::ThreadPool;

use super::branch::Branch;
use super::job::{Executor, Job, join_branch_results};
use super::memory_budget::{self, DeviceMemoryDemand};
use super::plan::{FrameOutputs, Plan};
use super::prepared_frame::PreparedFrame;
use crate::error::{Error, ErrorKind, Result};
use crate::gpu::{Buffer, CommandList, DeviceFrame, DeviceFramePool, Gpu, StagingPool, StreamContext};
use crate::picture::PictureStorage;
use crate::platform;

/// Bytes of a frame that one reader thread copies at a time.
const READ_CHUNK_BYTES: usize = 1 << 20;
/// More threads than this are limited by memory bandwidth.
const MAX_READER_THREADS: usize = 16;

/// One branch of a plan, recorded for a device.
struct BranchProgram {
    commands: Arc<CommandList>,
    reference_pool: Arc<DeviceFramePool>,
    distorted_pool: Arc<DeviceFramePool>,
    timeout: Duration,
}

type SelfTest = Box<dyn FnOnce() -> Result<()> + Send>;

/// What a program needs for converting frames.
pub struct ConversionSetup {
    /// The memory that a worker needs for the conversions that are known in advance.
    scratch_bytes: usize,
    /// Runs before the first conversion, so that inputs without one never load the preprocessing kernels.
    self_test: LazyLock<Result<()>, SelfTest>,
}

impl ConversionSetup {
    pub fn new(scratch_bytes: usize, self_test: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        Self { scratch_bytes, self_test: LazyLock::new(Box::new(self_test)) }
    }

    pub fn without_self_test(scratch_bytes: usize) -> Self {
        Self::new(scratch_bytes, || Ok(()))
    }

    /// Runs the self-test on the first call, and returns its result.
    pub fn verify(&self) -> Result<()> {
        (*self.self_test).clone()
    }
}

/// What all workers of one device share.
pub struct GpuProgram {
    pub gpu: Arc<Gpu>,
    /// The number of frames in flight. Each has a worker.
    pub worker_count: usize,
    /// By group index and branch index.
    groups: Vec<Vec<BranchProgram>>,
    conversion_setup: ConversionSetup,
    staging: StagingPool,
    /// `None` with a budget of one thread: each worker then copies its own frames.
    readers: Option<ThreadPool>,
}

impl GpuProgram {
    /// `groups` has each plan with its number of distorted videos.
    pub fn new<'a>(
        gpu: &Arc<Gpu>,
        groups: impl IntoIterator<Item = (&'a Plan, usize)>,
        conversion_setup: ConversionSetup,
        thread_count: usize,
    ) -> Result<Arc<Self>> {
        let mut demand = DeviceMemoryDemand::new(conversion_setup.scratch_bytes);
        let mut record_branch = |plan: &Plan, branch: &Branch, distorted_count: usize| {
            let mut commands = CommandList::default();
            for pass in &plan.passes[branch.passes.clone()] {
                commands.begin_section(pass.accumulator_count());
                pass.record_launches(&mut commands, branch.format);
            }
            demand.add_branch(branch, distorted_count, commands.buffer_bytes());
            let [reference_pool, distorted_pool] = branch.frame_bytes().map(DeviceFramePool::new);
            let timeout = gpu.base_timeout
                + Duration::from_secs(branch.format.plane_sample_count(0) as u64 / 1_000_000);
            BranchProgram { commands: Arc::new(commands), reference_pool, distorted_pool, timeout }
        };
        let record_group = |(plan, distorted_count): (&Plan, usize)| {
            plan.branches.iter().map(|branch| record_branch(plan, branch, distorted_count)).collect()
        };
        let groups = groups.into_iter().map(record_group).collect();
        // An OpenCL CPU device has no transfers to overlap, and emulators run one launch at a time.
        let worker_count = if gpu.info.is_gpu { memory_budget::fit_gpu_workers(gpu, demand) } else { Ok(1) };
        let worker_count = worker_count.map_err(|error| add_device_context(gpu, error))?;
        Ok(Arc::new(Self {
            gpu: gpu.clone(),
            worker_count,
            groups,
            conversion_setup,
            staging: StagingPool::new(2 * worker_count),
            readers: (thread_count > 1)
                .then(|| platform::create_thread_pool("vmaf-read", thread_count.min(MAX_READER_THREADS)))
                .transpose()?,
        }))
    }
}

/// Prefixes a backend error with the device's name.
pub fn add_device_context(gpu: &Gpu, error: Error) -> Error {
    match error.kind() {
        ErrorKind::Backend => error.with_context(format!("{} device {}", gpu.backend, gpu.info.name)),
        _ => error,
    }
}

/// Has a stream context for each branch of one group's plan.
pub struct GpuExecutor(Vec<BranchExecutor>);

impl GpuExecutor {
    pub fn new(program: &Arc<GpuProgram>, group_index: usize) -> Result<Self> {
        let create_executor = |(branch_index, branch): (usize, &BranchProgram)| {
            let context = StreamContext::new(&program.gpu, &branch.commands, branch.timeout);
            let context = context.map_err(|error| add_device_context(&program.gpu, error))?;
            Ok(BranchExecutor { program: program.clone(), group_index, branch_index, context })
        };
        program.groups[group_index].iter().enumerate().map(create_executor).collect::<Result<_>>().map(Self)
    }
}

impl Executor for GpuExecutor {
    fn execute(&mut self, plan: &Plan, job: &Job) -> Result<Vec<Result<FrameOutputs>>> {
        join_branch_results(self.0.iter_mut().map(|executor| executor.execute(plan, job)))
    }
}

/// Reads `frame` into `output`, in chunks.
///
/// The chunks wait in the pool's global queue, so frames complete in the order of their requests. With work stealing,
/// the frames of all workers would complete at once, and reading would not overlap with the kernels.
fn read_in_parallel(readers: &ThreadPool, frame: &PreparedFrame, output: &mut [u8]) -> Result<()> {
    let mut results = vec![Ok(()); output.len().div_ceil(READ_CHUNK_BYTES)];
    readers.in_place_scope(|scope| {
        for ((index, chunk), result) in output.chunks_mut(READ_CHUNK_BYTES).enumerate().zip(&mut results) {
            scope.spawn(move |_| *result = frame.read(index * READ_CHUNK_BYTES, chunk));
        }
    });
    results.into_iter().collect()
}

struct BranchExecutor {
    program: Arc<GpuProgram>,
    group_index: usize,
    branch_index: usize,
    context: StreamContext,
}

impl BranchExecutor {
    /// Uploads and preprocesses a frame, unless another worker has. All reader threads copy it into pinned memory.
    fn upload_frame<'a>(&mut self, role: Buffer, frame: &'a PreparedFrame) -> Result<&'a DeviceFrame> {
        let (program, chain) = (&*self.program, &frame.pipeline.chain);
        let fill = |pinned: &mut [u8]| {
            match &program.readers {
                Some(readers) => read_in_parallel(readers, frame, pinned),
                None => frame.read(0, pinned),
            }
            .inspect(|()| frame.cache_fingerprint(pinned))
        };
        let branch = &program.groups[self.group_index][self.branch_index];
        let is_distorted = matches!(role, Buffer::Distorted | Buffer::PreviousDistorted(_));
        let pool = if is_distorted { &branch.distorted_pool } else { &branch.reference_pool };
        let conversion = chain.device_conversion();
        if conversion.is_some() {
            program.conversion_setup.verify()?;
        }
        frame.get_device_frame(|| match &frame.frame.storage {
            PictureStorage::Device(picture) if let Some(memory) = picture.get_memory_on(&program.gpu) => {
                self.context.copy_frame(pool, conversion, memory)
            }
            _ => self.context.upload(&program.staging, pool, conversion, fill),
        })
    }

    /// After an error no upload is in progress, so the frames may be dropped.
    fn upload_frames<'a>(
        &mut self,
        frames: impl Iterator<Item = (Buffer, &'a Arc<PreparedFrame>)>,
    ) -> Result<Vec<(Buffer, &'a DeviceFrame)>> {
        let uploaded: Result<_> =
            frames.map(|(role, frame)| Ok((role, self.upload_frame(role, frame)?))).collect();
        uploaded
            .or_else(|error| self.context.synchronize().and(Err(error)))
            .map_err(|error| add_device_context(&self.program.gpu, error))
    }

    fn execute(&mut self, plan: &Plan, job: &Job) -> Result<Vec<Result<FrameOutputs>>> {
        let (branch, inputs) = (&plan.branches[self.branch_index], &job.inputs[self.branch_index]);
        let requirements = plan.get_requirements(branch, &job.selected_passes);
        let [uses_reference, uses_distorted] = requirements.plane_counts().map(|plane_count| plane_count > 0);
        let current = uses_reference.then_some((Buffer::Reference, &inputs.reference));
        let history = (1..).map(Buffer::PreviousReference).zip(&inputs.history).take(requirements.history);
        let references = self.upload_frames(current.into_iter().chain(history))?;

        // A pass that reads only the reference runs once, and its output serves every distorted frame.
        let mut reference_outputs: FrameOutputs = vec![None; branch.passes.len()];
        let (mut selected_passes, mut results) =
            (job.selected_passes[branch.passes.clone()].to_vec(), Vec::new());
        for entry in &inputs.distorted {
            let current = uses_distorted.then_some((Buffer::Distorted, &entry.frame));
            let previous =
                (1..).map(Buffer::PreviousDistorted).zip(&entry.history).take(requirements.distorted_history);
            let frames = match self.upload_frames(current.into_iter().chain(previous)) {
                Ok(distorted) => [&references[..], &distorted].concat(),
                Err(error) => {
                    results.push(Err(error));
                    continue;
                }
            };
            let mut outputs = reference_outputs.clone();
            if selected_passes.contains(&true) {
                let computed = self.context.run(&frames, &selected_passes);
                let computed = computed.map_err(|error| add_device_context(&self.program.gpu, error))?;
                outputs =
                    computed.into_iter().zip(outputs).map(|(computed, known)| computed.or(known)).collect();
            }
            for (index, pass) in plan.passes[branch.passes.clone()].iter().enumerate() {
                if pass.input_requirements().distorted_plane_count == 0 {
                    (reference_outputs[index], selected_passes[index]) = (outputs[index].clone(), false);
                }
            }
            results.push(Ok(outputs));
        }
        Ok(results)
    }
}
