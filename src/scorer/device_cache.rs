//! Keeps devices open from one scorer to the next.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::Result;
use crate::gpu::{Backend, Gpu};

/// Open devices with their loaded kernels, which saves each later scorer the driver's start-up. Clones share them, and
/// they are released with the last clone.
#[derive(Clone, Default)]
pub struct DeviceCache(Arc<Mutex<Vec<IndexedDevice>>>);

type IndexedDevice = (usize, Arc<Gpu>);

impl DeviceCache {
    /// Calls `open_device` unless that device is open and has not been lost.
    pub(crate) fn get_or_open(
        &self,
        backend: Backend,
        device_index: usize,
        open_device: impl FnOnce() -> Result<Gpu>,
    ) -> Result<Arc<Gpu>> {
        let mut devices = self.0.lock();
        devices.retain(|(_, gpu)| gpu.check_not_lost().is_ok());
        match devices.iter().find(|(index, gpu)| (gpu.backend, *index) == (backend, device_index)) {
            Some((_, gpu)) => Ok(gpu.clone()),
            None => Ok(devices.push_mut((device_index, Arc::new(open_device()?))).1.clone()),
        }
    }
}

impl fmt::Debug for DeviceCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeviceCache").finish_non_exhaustive()
    }
}

#[test]
fn each_device_is_opened_once() {
    use crate::gpu::mock_device::{MockFault, open_mock_gpu};

    let (cache, mut opened_indices) = (DeviceCache::default(), Vec::new());
    for device_index in [0, 1, 0, 1] {
        let open_device = || {
            opened_indices.push(device_index);
            Ok(open_mock_gpu(Backend::Cuda, MockFault::None, Arc::default()))
        };
        cache.clone().get_or_open(Backend::Cuda, device_index, open_device).unwrap();
    }
    assert_eq!(opened_indices, [0, 1]);
}
