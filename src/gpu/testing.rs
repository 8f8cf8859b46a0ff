//! Devices for the tests named `on_device_…`. Those are ignored by default, and fail where there is no device.

use std::sync::{Arc, OnceLock};

use super::opencl::{self, DeviceLimits, OpenCl};
use super::{GPU_BACKENDS, Gpu, describe_missing_kernels, list_devices, open_device};
use crate::Backend;

/// The first device of each backend that has one, plus the first OpenCL device restricted to the minimum limits.
pub fn open_test_devices() -> &'static [Arc<Gpu>] {
    static GPUS: OnceLock<Vec<Arc<Gpu>>> = OnceLock::new();
    GPUS.get_or_init(|| {
        let available = GPU_BACKENDS
            .into_iter()
            .filter(|&backend| describe_missing_kernels(backend).is_none() && list_devices(backend).is_ok());
        let mut gpus: Vec<_> = available.map(|backend| open_device(backend, 0).unwrap()).collect();
        if let Ok(mut opencl_devices) = opencl::list_devices() {
            let mut info = opencl_devices.swap_remove(0).1;
            info.name += ", work-group size 32, emulated fp64";
            gpus.push(Gpu::new(
                OpenCl::open(0, DeviceLimits { max_group_size: 32, allows_fp64: false }).unwrap(),
                Backend::Sycl,
                info,
            ));
        }
        assert!(!gpus.is_empty(), "no device found; install PoCL for an OpenCL CPU device");
        gpus.into_iter().map(Arc::new).collect()
    })
}
