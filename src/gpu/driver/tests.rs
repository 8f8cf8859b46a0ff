//! The whole host path of CUDA and HIP, against the mock runtime.

use std::sync::{Arc, LazyLock};

use parking_lot::{Mutex, MutexGuard};

use super::mock::{DEVICE_INDEX, Fault, find_symbol, lock_state};
use super::{Cuda, Driver, DriverDevice, Hip};
use crate::error::Result;
use crate::gpu::Gpu;
use crate::scorer::self_test;
use crate::{
    Backend, Chroma, Config, ErrorKind, Format, Picture, Report, Scorer, extractors, picture::synthetic,
};

const FORMAT: Format = Format {
    has_truncated_chroma: false,
    width: 220,
    height: 176,
    chroma: Chroma::Yuv420,
    depth: 8,
    color: crate::ColorDescription::UNSPECIFIED,
};

static CUDA: LazyLock<Cuda> = LazyLock::new(|| Cuda::new(&find_symbol).unwrap());
static HIP: LazyLock<Hip> = LazyLock::new(|| Hip::new(&find_symbol).unwrap());

/// Resets the mock and opens its device. The guard gives exclusive use of the mock. It is bound first, so that it is
/// dropped after the device has released its handles.
fn open_mock(backend: Backend, fault: Option<(Fault, usize)>) -> (MutexGuard<'static, ()>, Arc<Gpu>) {
    fn open_device(driver: &'static impl Driver, backend: Backend) -> Gpu {
        let info = driver.list_devices().unwrap().swap_remove(DEVICE_INDEX);
        let mut gpu = Gpu::new(DriverDevice::open(driver, DEVICE_INDEX).unwrap(), backend, info);
        // The mock presents a GPU, but an OpenCL CPU device does its work.
        gpu.base_timeout = crate::gpu::device_context::CPU_DEVICE_TIMEOUT;
        gpu
    }
    static MOCK_LOCK: Mutex<()> = Mutex::new(());
    let guard = MOCK_LOCK.lock();
    *lock_state() = Default::default();
    lock_state().backend = backend;
    lock_state().fault = fault;
    let gpu =
        if backend == Backend::Cuda { open_device(&*CUDA, backend) } else { open_device(&*HIP, backend) };
    (guard, Arc::new(gpu))
}

fn create_config() -> Config {
    let features = extractors().iter().map(|extractor| extractor.name.parse().unwrap()).collect();
    Config { features, frame_rate: Some(25.0), backend: Backend::Cpu, ..Config::default() }
}

fn score_clip(gpu: Option<&Arc<Gpu>>, frame_count: usize) -> Result<Report> {
    let mut scorer = Scorer::new(&create_config(), FORMAT)?.with_unverified_device(gpu)?;
    for [reference, distorted] in synthetic::generate_clip(FORMAT, 0).take(frame_count) {
        scorer.push(Picture::Packed(&reference), Picture::Packed(&distorted))?;
    }
    scorer.finish()
}

#[test]
fn a_device_is_described_and_its_context_is_released() {
    for (backend, version, references) in [(Backend::Cuda, "CUDA 12.4", 1), (Backend::Hip, "HIP 12040", 0)] {
        let (_guard, gpu) = open_mock(backend, None);
        assert_eq!((&*gpu.info.name, gpu.info.memory), ("B", 1 << 30));
        assert!(gpu.info.driver.starts_with(version), "{}", gpu.info.driver);
        assert_eq!(lock_state().context_references, references);
        drop(gpu);
        assert_eq!(lock_state().context_references, 0);
    }
}

#[test]
fn any_status_is_reported_by_name_and_value_on_any_thread() {
    for (backend, status, expected) in [
        (Backend::Cuda, 2, "cuMemAlloc_v2 failed with CUDA_ERROR_OUT_OF_MEMORY (status 2)"),
        (Backend::Cuda, 54321, "cuMemAlloc_v2 failed with an unknown error (status 54321)"),
        (Backend::Hip, 2, "hipMalloc failed with hipErrorOutOfMemory (status 2)"),
        (Backend::Hip, 54321, "hipMalloc failed with hipErrorUnknown (status 54321)"),
        (Backend::Hip, u32::MAX, "hipMalloc failed with hipErrorUnknown (status 4294967295)"),
    ] {
        let (_guard, gpu) = open_mock(backend, None);
        lock_state().forced_status = Some(status);
        // A new thread has no current device.
        let error = std::thread::spawn(move || gpu.device().allocate(1)).join().unwrap().unwrap_err();
        assert_eq!((error.kind(), &*error.to_string()), (ErrorKind::Backend, expected));
    }
}

#[test]
fn initialization_fails_on_any_status_but_no_device() {
    let (_guard, _gpu) = open_mock(Backend::Hip, None);
    let list_devices = |status| {
        lock_state().forced_status = Some(status);
        [CUDA.list_devices(), HIP.list_devices()].map(|devices| devices.map_err(|error| error.to_string()))
    };
    assert_eq!(list_devices(100), [Ok(Vec::new()), Ok(Vec::new())]);
    assert_eq!(
        list_devices(54321).map(|devices| devices.unwrap_err()),
        [
            "cuInit failed with an unknown error (status 54321)",
            "hipGetDeviceCount failed with hipErrorUnknown (status 54321)"
        ]
    );
}

#[test]
fn a_missing_symbol_is_an_error() {
    let error = Cuda::new(&|name| find_symbol(name).filter(|_| name != "cuEventQuery")).err().unwrap();
    assert_eq!(error.to_string(), "the runtime lacks cuEventQuery; update it");
}

#[test]
#[ignore = "needs OpenCL and the CUDA and HIP kernels"]
fn on_device_a_frame_is_bit_exact_with_one_upload_readback_and_wait() {
    const FRAME_COUNT: usize = 20;
    let expected = score_clip(None, FRAME_COUNT).unwrap().columns;
    for backend in [Backend::Cuda, Backend::Hip] {
        let (_guard, gpu) = open_mock(backend, None);
        let report = score_clip(Some(&gpu), FRAME_COUNT).unwrap();
        assert_eq!(report.columns, expected);
        assert!(report.placements.iter().all(|placement| placement.backend == backend));
        drop(gpu);

        let state = lock_state();
        assert!(state.invalid_calls.is_empty(), "{backend}: {:?}", state.invalid_calls);
        assert!(state.live_handles.is_empty(), "{backend}: {:?}", state.live_handles);
        // Each stream starts by uploading its tables and waiting for them.
        let (counts, stream_count) = (&state.call_counts, state.call_counts["create_stream"]);
        assert_eq!(counts["frame uploads"], 2 * FRAME_COUNT);
        assert_eq!(counts["table uploads"] % stream_count, 0);
        assert_eq!((counts["copy_to_host"], counts["waits"]), (FRAME_COUNT, FRAME_COUNT + stream_count));
    }
}

#[test]
#[ignore = "needs OpenCL and the HIP kernels"]
fn on_device_every_injected_fault_is_an_error() {
    for (fault, delays, expected_message) in [
        (Fault::DroppedLaunch, [0, 7, 100], "work groups without reporting"),
        (Fault::DroppedReadback, [0, 5, 11], "work groups without reporting"),
        // The first allocations only measure the free memory.
        (Fault::OutOfMemory, [5, 9, 20], "hipMalloc failed with hipErrorOutOfMemory"),
        (Fault::OutOfPinnedMemory, [0, 1, 2], "hipHostMalloc failed with hipErrorOutOfMemory"),
        (Fault::KernelCrash, [0, 5, 11], "hipErrorLaunchFailure"),
    ] {
        for delay in delays {
            let (_guard, gpu) = open_mock(Backend::Hip, Some((fault, delay)));
            let error = score_clip(Some(&gpu), 12).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Backend);
            assert!(
                error.to_string().starts_with("hip device B") && error.to_string().contains(expected_message),
                "{error}"
            );
            drop(gpu);
            let state = lock_state();
            assert!(
                state.invalid_calls.is_empty()
                    && (state.live_handles.is_empty() || fault == Fault::KernelCrash),
                "{fault:?} after {delay} calls: {:?}, {:?}",
                state.invalid_calls,
                state.live_handles
            );
        }
    }
}

#[test]
#[ignore = "needs OpenCL and the HIP kernels"]
fn on_device_the_stream_count_fits_the_free_memory() {
    let format = Format { width: 2560, height: 1440, chroma: Chroma::Yuv444, depth: 16, ..FORMAT };
    let features = ["psnr", "motion"].map(|name| name.parse().unwrap()).into();
    let config = Config { features, ..create_config() };
    let frames: Vec<_> = synthetic::generate_clip(format, 0).take(2).collect();
    let score_clip = |gpu: Option<&Arc<Gpu>>| {
        let mut scorer = Scorer::new(&config, format)?.with_unverified_device(gpu)?;
        for [reference, distorted] in frames.iter().cycle().take(6) {
            scorer.push(Picture::Packed(reference), Picture::Packed(distorted))?;
        }
        scorer.finish().map(|report| report.columns)
    };
    let score_with_free_memory = |mebibytes: usize| {
        let (_guard, gpu) = open_mock(Backend::Hip, None);
        lock_state().available_bytes = Some(mebibytes << 20);
        score_clip(Some(&gpu)).map(|columns| (columns, lock_state().call_counts["create_stream"]))
    };

    // Each stream needs 85 MiB, and their shared frames 72 MiB.
    let expected = score_clip(None).unwrap();
    assert_eq!(score_with_free_memory(200).unwrap(), (expected.clone(), 1));
    assert_eq!(score_with_free_memory(260).unwrap(), (expected, 2));
    let error = score_with_free_memory(130).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Backend);
    assert!(error.to_string().contains("of its memory, and about 128 MiB are free"), "{error}");
}

#[test]
#[ignore = "needs OpenCL and the HIP kernels"]
fn on_device_the_self_test_detects_wrong_scores() {
    let plan = create_config().create_plan(FORMAT).unwrap();
    for fault in [None, Some((Fault::CorruptUpload, 1))] {
        let (_guard, gpu) = open_mock(Backend::Hip, fault);
        let result = self_test::compare_branch_with_cpu(
            &gpu,
            &plan,
            &plan.branches[0],
            crate::simd::select_level(0),
            0..3,
        );
        assert_eq!(
            result.is_err_and(|error| error.to_string().contains("failed its self-test")),
            fault.is_some()
        );
        drop(gpu);
    }
}
