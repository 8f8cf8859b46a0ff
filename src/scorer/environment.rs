//! The clock and the devices that backend selection depends on. Tests replace them.

use std::path::PathBuf;
use std::time::Instant;

use crate::error::Result;
use crate::gpu::{self, Backend, DeviceInfo, Gpu};
use crate::platform;

pub trait Environment: Send + Sync {
    fn now(&self) -> Instant;

    /// Whether a GPU may exist, which is known without starting a driver.
    fn has_gpu_device_node(&self) -> bool;

    fn list_devices(&self, backend: Backend) -> Result<Vec<DeviceInfo>>;

    fn open_device(&self, backend: Backend, device_index: usize) -> Result<Gpu>;

    /// Where passed self-tests are recorded.
    fn get_cache_directory(&self) -> Option<PathBuf>;
}

pub struct SystemEnvironment;

impl Environment for SystemEnvironment {
    fn now(&self) -> Instant {
        Instant::now()
    }

    fn has_gpu_device_node(&self) -> bool {
        platform::has_gpu_device_node()
    }

    fn list_devices(&self, backend: Backend) -> Result<Vec<DeviceInfo>> {
        gpu::list_devices(backend)
    }

    fn open_device(&self, backend: Backend, device_index: usize) -> Result<Gpu> {
        gpu::open_device(backend, device_index)
    }

    fn get_cache_directory(&self) -> Option<PathBuf> {
        dirs::cache_dir()
    }
}
