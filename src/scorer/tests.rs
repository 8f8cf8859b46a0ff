//! Automatic backend selection with a mock device and a mock clock, and the run-wide budgets.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::ThreadId;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::*;
use crate::gpu::DeviceInfo;
use crate::gpu::mock_device::{MockFault, describe_mock_gpu, open_mock_gpu};
use crate::picture::Chroma;
use crate::{LogLevel, Logger};

/// Each reading of its clock advances it by the wait of one job on the pool that is in use.
struct MockEnvironment {
    fault: MockFault,
    has_device_node: bool,
    /// On the CPU and on the GPU.
    milliseconds_per_job: [u64; 2],
    time: Mutex<Instant>,
    log: Mutex<Vec<(LogLevel, String)>>,
    launch_count: Arc<AtomicUsize>,
}

impl MockEnvironment {
    fn count_messages(&self, text: &str) -> usize {
        self.log.lock().iter().filter(|(_, message)| message.contains(text)).count()
    }
}

impl Environment for MockEnvironment {
    fn now(&self) -> Instant {
        let is_on_gpu = self.count_messages("scoring on") > self.count_messages("returned to the CPU");
        let mut time = self.time.lock();
        *time += Duration::from_millis(self.milliseconds_per_job[usize::from(is_on_gpu)]);
        *time
    }

    fn has_gpu_device_node(&self) -> bool {
        self.has_device_node
    }

    fn list_devices(&self, _: Backend) -> Result<Vec<DeviceInfo>> {
        Ok(vec![describe_mock_gpu()])
    }

    fn open_device(&self, backend: Backend, _: usize) -> Result<Gpu> {
        Ok(open_mock_gpu(backend, self.fault, self.launch_count.clone()))
    }

    fn get_cache_directory(&self) -> Option<PathBuf> {
        None
    }
}

fn create_format(depth: u32) -> Format {
    Format::new(16, 8, Chroma::Mono, depth).unwrap()
}

fn create_config(thread_count: usize) -> Config {
    Config {
        features: vec!["psnr=enable_mse=true".parse().unwrap()],
        threads: Some(thread_count),
        ..Config::default()
    }
}

fn create_mock_scorer(
    thread_count: usize,
    fault: MockFault,
    has_device_node: bool,
    milliseconds_per_job: [u64; 2],
) -> (Scorer, Arc<MockEnvironment>) {
    let (time, log, launch_count) = (Mutex::new(Instant::now()), Mutex::default(), Arc::default());
    let environment =
        Arc::new(MockEnvironment { fault, has_device_node, milliseconds_per_job, time, log, launch_count });
    let log_target = environment.clone();
    let logger = Logger::new(move |level, message| log_target.log.lock().push((level, message.into())));
    let config = Config { logger, ..create_config(thread_count) };
    (Scorer::with_environment(&config, create_format(8), environment.clone()).unwrap(), environment)
}

/// Scores frames until `final_message` is logged, and then 100 more. Frame `n` has an error of `n % 200` everywhere.
fn score_until(
    final_message: &str,
    thread_count: usize,
    fault: MockFault,
    milliseconds_per_job: [u64; 2],
) -> (Report, Arc<MockEnvironment>) {
    let (mut scorer, environment) = create_mock_scorer(thread_count, fault, true, milliseconds_per_job);
    let format = create_format(8);
    let (mut frame_count, mut remaining_count) = (0, 100);
    while remaining_count > 0 {
        let [reference, distorted] =
            [0, (frame_count % 200) as u8].map(|value| Frame::new(format, vec![value; 128]));
        scorer.submit(frame_count, reference, distorted).unwrap();
        frame_count += 1;
        remaining_count -= environment.count_messages(final_message).min(1);
        assert!(frame_count < 1_000_000, "{final_message:?} was not logged: {:?}", environment.log.lock());
        // The GPU starts on another thread.
        std::thread::sleep(Duration::from_micros(50));
    }
    let report = scorer.finish().unwrap();
    let expected: Vec<_> = (0..frame_count).map(|index| (index % 200).pow(2) as f64).collect();
    assert_eq!(report.scores("mse_y").unwrap(), expected);
    (report, environment)
}

const SELF_TEST_LAUNCH_COUNT: usize = 3;

#[test]
fn auto_moves_to_a_faster_gpu_and_stays() {
    for thread_count in [1, 3] {
        let (report, environment) = score_until("scoring on", thread_count, MockFault::None, [20, 10]);
        assert!(environment.launch_count.load(Ordering::Relaxed) >= SELF_TEST_LAUNCH_COUNT + 100);
        assert_ne!(report.placements()[0].backend, Backend::Cpu);
        let provenance = report.provenance();
        assert!(
            provenance.device.starts_with("cpu (") && provenance.device.ends_with(") and Mock GPU (mock)")
        );
        assert_eq!(provenance.fallbacks, [""; 0]);
    }
}

#[test]
fn auto_returns_from_a_slower_gpu_and_records_it() {
    for thread_count in [1, 3] {
        let (report, environment) =
            score_until("returned to the CPU", thread_count, MockFault::None, [20, 50]);
        // The warm-up and the evaluation take 36 jobs. A few queued jobs move between the pools.
        let job_count = environment.launch_count.load(Ordering::Relaxed) - SELF_TEST_LAUNCH_COUNT;
        assert!((30..=40).contains(&job_count), "{job_count}");
        assert_eq!(report.provenance().fallbacks, ["returned to the CPU: Mock GPU (mock) was slower"]);
        assert!(environment.log.lock().iter().all(|(level, _)| *level == LogLevel::Info));
    }
}

#[test]
fn auto_warns_once_about_a_faulty_gpu_and_records_it() {
    for (fault, cause) in
        [(MockFault::WrongResult, "self-test: psnr"), (MockFault::ModuleLoad, "rejects the module")]
    {
        let (report, environment) = score_until("GPU not used", 2, fault, [20, 1]);
        let log = environment.log.lock();
        assert!(matches!(&log[..], [(LogLevel::Warning, message)] if message.contains(cause)), "{log:?}");
        assert!(log[0].1.contains("need denormal numbers, which this device does not promise"), "{log:?}");
        assert_eq!(report.provenance().fallbacks[0], log[0].1);
        assert_eq!(report.placements()[0].backend, Backend::Cpu);
        assert!(!report.provenance().device.contains("Mock"));
    }
}

#[test]
fn a_gpu_starts_only_for_a_long_run_on_a_machine_with_a_device_node() {
    // The fourth frame is the first to be submitted after a CPU wait of over 0.4 s.
    for (frame_count, has_device_node, expected_count) in
        [(3, true, 0), (4, true, SELF_TEST_LAUNCH_COUNT), (99, false, 0)]
    {
        let (mut scorer, environment) = create_mock_scorer(0, MockFault::None, has_device_node, [150, 1]);
        for _ in 0..frame_count {
            scorer.push(Picture::Packed(&[0; 128]), Picture::Packed(&[1; 128])).unwrap();
        }
        scorer.wait_until_idle();
        assert_eq!(environment.launch_count.load(Ordering::Relaxed), expected_count);
    }
}

struct ThreadRecorder(Arc<Mutex<HashSet<ThreadId>>>);

impl StreamObserver for ThreadRecorder {
    fn observe_frames(&self, _: u64, _: &PreparedFrame, _: &PreparedFrame) -> Result<()> {
        self.0.lock().insert(std::thread::current().id());
        // Slow jobs make the pool start every thread that it may.
        std::thread::sleep(Duration::from_millis(1));
        Ok(())
    }

    fn annotate_report(&self, _: &mut Report) -> Result<()> {
        Ok(())
    }
}

#[test]
fn all_groups_share_one_thread_budget() {
    let (config, threads) = (Config { backend: Backend::Cpu, ..create_config(2) }, Arc::default());
    let groups = [8, 10, 12].map(|depth| {
        let observer = Some(Box::new(ThreadRecorder(Arc::clone(&threads))) as _);
        let streams = vec![StreamConfig { provenance: config.create_provenance(), observer }];
        Group { plan: config.create_plan(create_format(depth)).unwrap(), streams, conversion_bytes: 0 }
    });
    let mut scorer = Scorer::with_groups(&config, groups.into(), 0).unwrap();
    let [reference, distorted] = [0, 1].map(|value| Frame::new(create_format(8), vec![value; 128]));
    for job_index in 0..60 {
        let distorted = vec![(0, distorted.clone())];
        scorer.submit_to_group(job_index % 3, job_index as u64 / 3, reference.clone(), distorted).unwrap();
    }
    for (group_index, expected) in [1.0, 16.0, 256.0].into_iter().enumerate() {
        let stream = StreamId { group_index, stream_index: 0 };
        scorer.wait_for_jobs(stream).unwrap();
        assert_eq!(scorer.create_report(stream).unwrap().scores("mse_y").unwrap(), [expected; 20]);
    }
    assert!((1..=2).contains(&threads.lock().len()));
}
