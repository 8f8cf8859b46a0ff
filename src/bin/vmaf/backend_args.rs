//! The flags that select the backend, the device and the thread count.

use clap::Args;
use vmaf::{Backend, Config, Feature, Logger};

use crate::console::print_log_message;
use crate::getopt_compat::parse_c_integer;
use crate::setting_flags::parse_flag_value;

const GPU_BACKENDS: [Backend; 4] = [Backend::Cuda, Backend::Hip, Backend::Sycl, Backend::Metal];

#[derive(Args)]
#[command(rename_all = "snake_case")]
pub struct BackendArgs {
    /// Compute backend: auto, cpu, or for a GPU cuda, hip or sycl (also opencl). All are bit-exact
    #[arg(long, value_name = "NAME", default_value = "auto", value_parser = parse_flag_value::<Backend>)]
    backend: Backend,
    /// Number of active threads; the scores do not depend on it [default: all cores]
    #[arg(long, value_name = "N", value_parser = parse_c_integer)]
    threads: Option<u32>,
    /// Bitmask of instruction sets to disable: 8 AVX2, 16 AVX-512, -1 all
    #[arg(long, value_name = "BITS", value_parser = parse_c_integer)]
    cpumask: Option<u32>,
    /// If nonzero, keep --backend auto on the CPU
    #[arg(long, value_name = "BITS", value_parser = parse_c_integer)]
    gpumask: Option<u32>,
    /// Fail if the backend's kernels were not built, instead of scoring on the CPU
    #[arg(long)]
    strict_backend: bool,
    #[command(flatten)]
    devices: DeviceArgs,
    /// Never use CUDA
    #[arg(long)]
    no_cuda: bool,
    /// Never use HIP
    #[arg(long)]
    no_hip: bool,
    /// Never use OpenCL
    #[arg(long)]
    no_sycl: bool,
    #[arg(long, hide = true)]
    no_metal: bool,
    /// Equivalent to --backend cpu --precision legacy
    #[arg(long = "netflix-compat")]
    pub netflix_compat: bool,
    /// libvmaf takes a value here and ignores it.
    #[arg(short = 'c', hide = true)]
    ignored: Option<String>,
}

#[derive(Args)]
#[command(rename_all = "snake_case")]
pub struct DeviceArgs {
    /// CUDA device index, from 0 as in --list-backends
    #[arg(long, value_name = "N", value_parser = parse_c_integer)]
    cuda_device: Option<u32>,
    /// HIP device index
    #[arg(long, value_name = "N", value_parser = parse_c_integer)]
    hip_device: Option<u32>,
    /// OpenCL device index
    #[arg(long, value_name = "N", value_parser = parse_c_integer)]
    sycl_device: Option<u32>,
    #[arg(long, hide = true, value_parser = parse_c_integer)]
    metal_device: Option<u32>,
}

impl DeviceArgs {
    pub fn get_index(&self, backend: Backend) -> Option<usize> {
        let index = match backend {
            Backend::Cuda => self.cuda_device,
            Backend::Hip => self.hip_device,
            Backend::Sycl => self.sycl_device,
            _ => self.metal_device.filter(|_| backend == Backend::Metal),
        };
        // The VMAFx fork uses -1 for "unset".
        index.filter(|&index| index != u32::MAX).map(|index| index as usize)
    }
}

impl BackendArgs {
    /// Creates a configuration with `features` and no models.
    pub fn create_config(&self, features: Vec<Feature>) -> Config {
        let backend = self.select_backend(&features);
        Config {
            features,
            threads: self.threads.map(|threads| threads as usize),
            cpumask: self.cpumask.unwrap_or(0),
            backend,
            device: self.devices.get_index(backend).unwrap_or(0),
            excluded: self.get_excluded(),
            strict: self.strict_backend,
            logger: Logger::new(print_log_message),
            ..Config::default()
        }
    }

    fn get_excluded(&self) -> Vec<Backend> {
        GPU_BACKENDS
            .into_iter()
            .zip([self.no_cuda, self.no_hip, self.no_sycl, self.no_metal])
            .filter_map(|(backend, is_excluded)| is_excluded.then_some(backend))
            .collect()
    }

    fn select_backend(&self, features: &[Feature]) -> Backend {
        let has_device_index = |backend: &Backend| {
            self.devices.get_index(*backend).is_some() && !self.get_excluded().contains(backend)
        };
        let default_backend =
            if self.gpumask.is_some_and(|mask| mask != 0) { Backend::Cpu } else { Backend::Auto };
        match self.backend {
            _ if self.netflix_compat => Backend::Cpu,
            Backend::Auto => features
                .iter()
                .find_map(Feature::twin)
                .or(GPU_BACKENDS.into_iter().find(has_device_index))
                .unwrap_or(default_backend),
            named => named,
        }
    }
}
