//! When automatic selection moves from the CPU to a GPU, and back. Both are bit-identical, so only time matters.

/// Seconds of CPU work that equal the cost of starting and stopping a GPU driver.
const GPU_STARTUP_SECONDS: f64 = 0.4;
/// The time of a real frame relative to a small one in isolation, which has no read and no cache contention.
const CONTENTION_FACTOR: f64 = 1.2;
/// If the frame count is unknown, start the GPU after this many seconds of CPU wait. A run that ends right then
/// takes at most about twice as long as it would have.
const UNKNOWN_LENGTH_WAIT_SECONDS: f64 = GPU_STARTUP_SECONDS;
/// A GPU's first jobs include its allocations, and are not measured.
const WARM_UP_JOB_COUNT: u64 = 24;
/// Seconds of waiting for a GPU before it is compared with the CPU.
const EVALUATION_SECONDS: f64 = 0.5;

/// How long the submitting thread has waited for one worker pool.
#[derive(Clone, Copy, Default)]
struct WaitStatistics {
    seconds: f64,
    job_count: u64,
}

impl WaitStatistics {
    fn seconds_per_job(self) -> f64 {
        self.seconds / self.job_count.max(1) as f64
    }
}

/// The CPU's speed on this run.
#[derive(Clone, Copy, Default)]
pub struct CpuTimeEstimate {
    predicted_seconds_per_job: f64,
    wait_seconds: f64,
    measured: WaitStatistics,
}

impl CpuTimeEstimate {
    /// Decides before the first job whether `job_count` jobs repay a GPU.
    ///
    /// `typical_seconds` is a job's time on one typical core, and `measure_seconds` measures it on this CPU.
    pub fn should_start_on_gpu(
        &mut self,
        job_count: u64,
        thread_count: usize,
        typical_seconds: f64,
        measure_seconds: impl FnOnce() -> Option<f64>,
    ) -> bool {
        let jobs_per_thread = job_count.div_ceil(thread_count.max(1) as u64) as f64;
        if jobs_per_thread * typical_seconds < GPU_STARTUP_SECONDS / 4.0 {
            return false;
        }
        let seconds = measure_seconds().map_or(typical_seconds, |seconds| CONTENTION_FACTOR * seconds);
        self.predicted_seconds_per_job = seconds / thread_count.max(1) as f64;
        jobs_per_thread * seconds > GPU_STARTUP_SECONDS
    }

    /// Records one wait for the CPU's workers. So far they have finished `job_count` jobs, and each worker has spent `busy_seconds`.
    ///
    /// Workers that compete with a decoder for the cores delay the run without making its submissions wait.
    pub fn record_wait(&mut self, seconds: f64, busy_seconds: f64, job_count: u64) {
        self.wait_seconds += seconds;
        self.measured = WaitStatistics { seconds: self.wait_seconds.max(busy_seconds), job_count };
    }

    /// The measurement once it is long enough, and the prediction until then.
    fn seconds_per_job(self) -> f64 {
        let is_reliable = self.measured.seconds > GPU_STARTUP_SECONDS / 2.0 && self.measured.job_count > 0;
        if is_reliable { self.measured.seconds_per_job() } else { self.predicted_seconds_per_job }
    }

    /// Whether a run on the CPU has turned out long enough to repay a GPU.
    pub fn should_switch_to_gpu(self, remaining_job_count: Option<u64>) -> bool {
        remaining_job_count.map_or(self.measured.seconds > UNKNOWN_LENGTH_WAIT_SECONDS, |job_count| {
            job_count as f64 * self.seconds_per_job() > 2.0 * GPU_STARTUP_SECONDS
        })
    }
}

/// Compares a GPU's speed with the CPU's.
#[derive(Default)]
pub struct GpuEvaluation {
    job_count: u64,
    measured: WaitStatistics,
}

impl GpuEvaluation {
    pub fn record_wait(&mut self, seconds: f64) {
        self.job_count += 1;
        // A very slow GPU gets only half of the warm-up.
        let is_very_slow = self.job_count > WARM_UP_JOB_COUNT / 2 && seconds > EVALUATION_SECONDS / 4.0;
        if self.job_count > WARM_UP_JOB_COUNT || is_very_slow {
            self.measured.seconds += seconds;
            self.measured.job_count += 1;
        }
    }

    pub fn is_slower_than_cpu(&self, cpu: CpuTimeEstimate) -> bool {
        self.measured.seconds > EVALUATION_SECONDS
            && self.measured.job_count >= WARM_UP_JOB_COUNT / 2
            && self.measured.seconds_per_job() > 1.1 * cpu.seconds_per_job()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_estimate(seconds: f64, job_count: u64) -> CpuTimeEstimate {
        CpuTimeEstimate { measured: WaitStatistics { seconds, job_count }, ..Default::default() }
    }

    #[test]
    fn only_a_long_run_uses_a_gpu() {
        let starts_on_gpu = |job_count, seconds: f64| {
            CpuTimeEstimate::default().should_start_on_gpu(job_count, 16, 0.02, || Some(seconds))
        };
        assert!(!starts_on_gpu(16, 9.0) && !starts_on_gpu(200, 0.02));
        assert!(starts_on_gpu(200, 0.04) && starts_on_gpu(2000, 0.01));
        let slow = create_estimate(2.0, 200);
        assert!(slow.should_switch_to_gpu(Some(100)) && slow.should_switch_to_gpu(None));
        assert!(!slow.should_switch_to_gpu(Some(10)));
        for idle in [create_estimate(0.0, 0), create_estimate(0.01, 5000)] {
            assert!(!idle.should_switch_to_gpu(Some(100_000)) && !idle.should_switch_to_gpu(None));
        }
    }

    #[test]
    fn busy_workers_repay_a_gpu_although_no_submission_waits() {
        let mut estimate = CpuTimeEstimate::default();
        estimate.record_wait(0.0, 0.3, 100);
        assert!(!estimate.should_switch_to_gpu(None));
        estimate.record_wait(0.0, 0.5, 160);
        assert!(estimate.should_switch_to_gpu(None));
    }

    #[test]
    fn only_a_slower_gpu_is_abandoned() {
        let is_abandoned = |seconds: f64| {
            let mut evaluation = GpuEvaluation::default();
            (0..1000).any(|job_index| {
                evaluation.record_wait(if job_index < 8 { 0.2 } else { seconds });
                evaluation.is_slower_than_cpu(create_estimate(1.0, 100))
            })
        };
        assert!(!is_abandoned(0.001) && !is_abandoned(0.01) && is_abandoned(0.02));
    }
}
