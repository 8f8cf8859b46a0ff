//! Resolves a configuration to a backend, and starts its device.

use std::collections::HashSet;
use std::sync::Arc;

use super::environment::Environment;
use super::gpu_executor::{ConversionSetup, GpuProgram};
use super::state::SharedState;
use super::{Config, DeviceCache, self_test};
use crate::LogLevel;
use crate::error::{ErrorKind, Result, Setting, catch_panic, fail};
use crate::gpu::{Backend, GPU_BACKENDS, Gpu};
use crate::simd::Level;

/// The backend that a configuration selects, before any driver is loaded.
#[derive(Debug, PartialEq)]
pub enum BackendSelection {
    Cpu,
    /// The CPU replaces this backend, for this reason.
    Skip(Backend, String),
    Named(Backend),
    /// The first of these that has a GPU, if the run repays its start-up.
    Auto(Vec<Backend>),
}

impl BackendSelection {
    /// `find_missing_kernels` returns why this build has no kernels for a backend.
    pub fn new(config: &Config, find_missing_kernels: impl Fn(Backend) -> Option<String>) -> Result<Self> {
        let suffixed_features: Vec<_> = config
            .features
            .iter()
            .filter_map(|feature| Some((feature.extractor.name, feature.twin()?)))
            .collect();
        let backend = match (config.backend, suffixed_features.first()) {
            (Backend::Auto, Some(&(_, suffix))) => suffix,
            (backend, _) => backend,
        };
        if let Some((name, suffix)) = suffixed_features.iter().find(|&&(_, suffix)| suffix != backend) {
            fail!(
                Backend,
                "{name}_{suffix} needs the {suffix} backend, but {backend} is in use; request plain {name}"
            );
        }
        if config.excluded.contains(&backend) {
            return Err(ErrorKind::Backend
                .because(format!("the {backend} backend is both requested and excluded"))
                .with_advice(|name| format!("check {}", name(Setting::ExcludedBackends))));
        }
        Ok(match (backend, find_missing_kernels(backend)) {
            (Backend::Cpu, _) => Self::Cpu,
            (Backend::Auto, _) => {
                let is_allowed = |&backend: &Backend| {
                    !config.excluded.contains(&backend) && find_missing_kernels(backend).is_none()
                };
                Self::Auto(GPU_BACKENDS.into_iter().filter(is_allowed).collect())
            }
            (_, Some(reason)) if config.strict || !suffixed_features.is_empty() => fail!(Backend, "{reason}"),
            (_, Some(reason)) => Self::Skip(backend, reason),
            (_, None) => Self::Named(backend),
        })
    }
}

/// Starts devices for one scorer, on any thread.
#[derive(Clone)]
pub struct DeviceStarter {
    pub state: Arc<SharedState>,
    pub environment: Arc<dyn Environment>,
    pub level: Level,
    pub thread_count: usize,
    pub device_cache: Option<DeviceCache>,
}

impl DeviceStarter {
    /// Opens a device, verifies it, and records every group's plan for it.
    pub fn start_device(&self, backend: Backend, device_index: usize) -> Result<Arc<GpuProgram>> {
        let open_device = || self.environment.open_device(backend, device_index);
        let gpu =
            self.device_cache.clone().unwrap_or_default().get_or_open(backend, device_index, open_device);
        let gpu = gpu.map_err(|error| error.with_context(format!("the {backend} backend is unavailable")))?;
        let cache_directory = self.environment.get_cache_directory();
        for group in &self.state.groups {
            self_test::verify_device(&gpu, &group.plan, self.level, cache_directory.as_deref())?;
        }
        let (tested_gpu, level, conversion_bytes) = (gpu.clone(), self.level, self.sum_conversion_bytes());
        let conversion_setup = ConversionSetup::new(conversion_bytes, move || {
            self_test::verify_conversions(&tested_gpu, level, cache_directory.as_deref())
        });
        // A failure at this point still lets automatic selection use another backend.
        if conversion_bytes > 0 {
            conversion_setup.verify()?;
        }
        GpuProgram::new(&gpu, self.state.iterate_plans(), conversion_setup, self.thread_count)
    }

    pub fn create_unverified_program(&self, gpu: &Arc<Gpu>) -> Result<Arc<GpuProgram>> {
        let conversion_setup = ConversionSetup::without_self_test(self.sum_conversion_bytes());
        GpuProgram::new(gpu, self.state.iterate_plans(), conversion_setup, self.thread_count)
    }

    fn sum_conversion_bytes(&self) -> usize {
        self.state.groups.iter().map(|group| group.conversion_bytes).sum()
    }

    /// Returns the first GPU of `backends` that starts. Each failure is recorded in the provenance, and each GPU that
    /// fails gets one warning, however many backends reach it.
    pub fn start_any_gpu(&self, backends: &[Backend]) -> Option<Arc<GpuProgram>> {
        let mut failed_names = HashSet::new();
        for &backend in backends {
            let devices = self.environment.list_devices(backend).unwrap_or_default();
            for (device_index, device) in devices.into_iter().enumerate().filter(|(_, device)| device.is_gpu)
            {
                let error = match catch_panic(|| self.start_device(backend, device_index)) {
                    Ok(program) => return Some(program),
                    Err(error) => error,
                };
                let message = format!("GPU not used: {}", error.message());
                self.state.lock().device_usage.fallbacks.push(message.clone());
                if failed_names.insert(device.name) {
                    self.state.log(LogLevel::Warning, &message);
                }
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Simulates a build without HIP kernels.
    fn select_backend(
        backend: Backend,
        feature: &str,
        strict: bool,
        excluded: &[Backend],
    ) -> Result<BackendSelection, ErrorKind> {
        let features = vec![feature.parse().unwrap()];
        let config = Config { backend, features, strict, excluded: excluded.into(), ..Config::default() };
        BackendSelection::new(&config, |backend| (backend == Backend::Hip).then(|| "not built".into()))
            .map_err(|error| error.kind())
    }

    #[test]
    fn missing_kernels_are_a_skip_unless_the_backend_is_required() {
        assert_eq!(
            select_backend(Backend::Hip, "vif", false, &[]),
            Ok(BackendSelection::Skip(Backend::Hip, "not built".into()))
        );
        assert_eq!(select_backend(Backend::Hip, "vif", true, &[]), Err(ErrorKind::Backend));
        assert_eq!(select_backend(Backend::Hip, "vif_hip", false, &[]), Err(ErrorKind::Backend));
        assert_eq!(
            select_backend(Backend::Cuda, "vif", true, &[]),
            Ok(BackendSelection::Named(Backend::Cuda))
        );
    }

    #[test]
    fn a_backend_suffix_selects_its_backend_and_rejects_any_other() {
        assert_eq!(
            select_backend(Backend::Auto, "motion_v2_sycl=mmxv=9", false, &[]),
            Ok(BackendSelection::Named(Backend::Sycl))
        );
        assert_eq!(select_backend(Backend::Cpu, "vif_cuda", false, &[]), Err(ErrorKind::Backend));
        assert_eq!(
            select_backend(Backend::Auto, "vif_cuda", false, &[Backend::Cuda]),
            Err(ErrorKind::Backend)
        );
    }

    #[test]
    fn auto_omits_backends_that_are_excluded_or_not_built() {
        assert_eq!(
            select_backend(Backend::Auto, "vif", true, &[Backend::Cuda]),
            Ok(BackendSelection::Auto(vec![Backend::Sycl]))
        );
    }
}
