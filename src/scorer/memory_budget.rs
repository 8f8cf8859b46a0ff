//! Limits the number of frames in flight, over all groups, to what fits in host and device memory.

use super::branch::Branch;
use super::state::Group;
use crate::error::{ErrorKind, Result, Setting, fail};
use crate::gpu::Gpu;
use crate::platform;

/// Below this total, the available memory is not queried, which would add noticeably to the job's time.
const SMALL_JOB_BYTES: u64 = 16 << 20;
/// A thread's stack, and the arena that glibc's allocator reserves for it, which count only against `ulimit -v`.
const THREAD_OVERHEAD_BYTES: u64 = 68 << 20;

/// The maximum number of frames in flight whose buffers may take half of the GPU's memory.
const BASE_GPU_WORKERS: usize = 4;
/// The maximum number within an eighth of the GPU's memory. On an H200, this many hide the latency of serial kernels.
const MAX_GPU_WORKERS: usize = 8;
/// Device memory reserved for the kernels' code and for the driver's rounding.
const DEVICE_OVERHEAD_BYTES: usize = 64 << 20;

/// Returns how many of `requested` threads fit in host memory. `buffered_input_count` is the number of inputs whose
/// frames occupy memory while they are queued.
pub fn fit_cpu_threads(groups: &[Group], buffered_input_count: usize, requested: usize) -> Result<usize> {
    let Some(largest) =
        groups.iter().map(|group| group.plan.format).max_by_key(|format| format.frame_bytes())
    else {
        return Ok(requested);
    };
    // Buffered inputs are read ahead into buffers for all planes, and a quarter more wait in the queue.
    let buffered_bytes = (buffered_input_count * largest.frame_bytes()) as u64;
    let (mut shared_bytes, mut frame_bytes, mut scratch_bytes) = (buffered_bytes, 0, 0);
    for Group { plan, streams, conversion_bytes } in groups {
        let stream_count = streams.len();
        for branch in &plan.branches {
            let passes = &plan.passes[branch.passes.clone()];
            let derived_bytes: usize = passes.iter().map(|pass| pass.get_derived_bytes()).sum();
            let [reference_bytes, distorted_bytes] = branch.frame_bytes().map(|bytes| bytes + derived_bytes);
            let previous_count = branch.requirements.distorted_history * stream_count;
            shared_bytes +=
                (branch.requirements.history * reference_bytes + previous_count * distorted_bytes) as u64;
            frame_bytes += (reference_bytes + stream_count * distorted_bytes) as u64;
        }
        scratch_bytes += plan.estimate_scratch_bytes(stream_count);
        scratch_bytes += *conversion_bytes as u64;
    }
    let bytes_per_thread = frame_bytes.max(buffered_bytes + buffered_bytes / 4) + scratch_bytes;
    if shared_bytes + requested.max(1) as u64 * bytes_per_thread < SMALL_JOB_BYTES {
        return Ok(requested);
    }
    let available_bytes = platform::get_available_memory().unwrap_or(u64::MAX);
    let overhead_bytes = if platform::is_address_space_limited() { THREAD_OVERHEAD_BYTES } else { 0 };
    limit_thread_count(available_bytes, shared_bytes, [bytes_per_thread, overhead_bytes], requested)
        .map_err(|error| error.with_context(largest))
}

fn limit_thread_count(
    available_bytes: u64,
    shared_bytes: u64,
    [bytes_per_thread, overhead_bytes]: [u64; 2],
    requested: usize,
) -> Result<usize> {
    if shared_bytes + bytes_per_thread > available_bytes {
        let [required, available] =
            [shared_bytes + bytes_per_thread, available_bytes].map(|bytes| bytes >> 20);
        fail!(
            System,
            "scoring needs about {required} MiB of memory, but {available} MiB are available; score fewer videos or \
             features at a time"
        );
    }
    // The figures are estimates, and other processes need memory too.
    let usable_bytes = (available_bytes - shared_bytes) / 4 * 3;
    let thread_count = (usable_bytes / (bytes_per_thread + overhead_bytes).max(1)).max(1);
    Ok(requested.min(thread_count.try_into().unwrap_or(usize::MAX)))
}

/// The device memory that a run needs, summed over its groups.
#[derive(Clone, Copy)]
pub struct DeviceMemoryDemand {
    bytes_per_worker: usize,
    history_bytes: usize,
}

impl DeviceMemoryDemand {
    /// `conversion_bytes` is the size of the input and intermediate buffers of one worker's conversions.
    pub fn new(conversion_bytes: usize) -> Self {
        Self { bytes_per_worker: conversion_bytes, history_bytes: 0 }
    }

    pub fn add_branch(&mut self, branch: &Branch, distorted_count: usize, scratch_bytes: usize) {
        let [reference_bytes, distorted_bytes] = branch.frame_bytes();
        self.bytes_per_worker += scratch_bytes + 2 * (reference_bytes + distorted_count * distorted_bytes);
        self.history_bytes += branch.requirements.history * reference_bytes
            + branch.requirements.distorted_history * distorted_count * distorted_bytes;
    }

    /// The number of workers for a GPU that has `device_bytes` of memory, all of it free.
    fn count_preferred_workers(self, device_bytes: u64) -> usize {
        let fit_workers = |bytes: u64, max_count: usize| {
            (bytes / self.bytes_per_worker.max(1) as u64).clamp(1, max_count as u64)
        };
        fit_workers(device_bytes / 2, BASE_GPU_WORKERS).max(fit_workers(device_bytes / 8, MAX_GPU_WORKERS))
            as usize
    }
}

/// Returns the number of workers that keeps `gpu` busy and fits in its free memory.
pub fn fit_gpu_workers(gpu: &Gpu, demand: DeviceMemoryDemand) -> Result<usize> {
    let (bytes_per_worker, shared_bytes) =
        (demand.bytes_per_worker.max(1), DEVICE_OVERHEAD_BYTES + demand.history_bytes);
    let preferred = demand.count_preferred_workers(gpu.info.memory);
    let free_bytes = gpu.get_free_memory(shared_bytes + preferred * bytes_per_worker);
    match free_bytes.saturating_sub(shared_bytes) / bytes_per_worker {
        0 => {
            let (required, free) = ((shared_bytes + bytes_per_worker).div_ceil(1 << 20), free_bytes >> 20);
            Err(ErrorKind::Backend
                .because(format!(
                    "this job needs {required} MiB of its memory, and about {free} MiB are free"
                ))
                .with_advice(|name| format!("free some, or use {} cpu", name(Setting::Backend))))
        }
        worker_count => Ok(worker_count),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_thread_count_shrinks_to_one_and_then_the_job_is_rejected() {
        let get_thread_count = |mebibytes: u64| {
            limit_thread_count(mebibytes << 20, 100 << 20, [232 << 20, THREAD_OVERHEAD_BYTES], 16).ok()
        };
        assert_eq!([64_000, 1700, 340, 330].map(get_thread_count), [Some(16), Some(4), Some(1), None]);
    }

    #[test]
    fn only_a_large_gpu_gets_more_than_four_workers() {
        let demand = DeviceMemoryDemand::new(1 << 30);
        assert_eq!(
            [1, 4, 8, 24, 48, 80].map(|gibibytes| demand.count_preferred_workers(gibibytes << 30)),
            [1, 2, 4, 4, 6, 8]
        );
    }
}
