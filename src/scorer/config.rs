//! What to score, and where.

use super::branch::Workload;
use super::plan::Plan;
use crate::error::Result;
use crate::feature::Feature;
use crate::gpu::Backend;
use crate::model::Model;
use crate::picture::Format;
use crate::report::Provenance;
use crate::{CancellationToken, Logger};

/// What to score, and where. Fill in the other fields with `..Config::default()`.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// The models, each with a distinct name.
    pub models: Vec<Model>,
    /// Features in addition to those that the models use.
    pub features: Vec<Feature>,
    /// List only the frames whose index is a multiple of this. 0 and 1 mean all frames.
    pub subsample: u64,
    /// Frames per second, for the features that depend on it. A [`Run`](crate::Run) takes it from its inputs by default.
    pub frame_rate: Option<f64>,
    /// The number of worker threads for the whole run, by default one per core. On the CPU, with 0 or 1 the calling
    /// thread does the work.
    pub threads: Option<usize>,
    /// Instruction sets to disable: 1 SSE2, 2 SSSE3, 4 SSE4.1, 8 AVX2, 16 AVX-512.
    pub cpumask: u32,
    /// The backend that computes the features.
    pub backend: Backend,
    /// An index into a named backend's [devices](Backend::devices).
    pub device: usize,
    /// Backends that must not be used.
    pub excluded: Vec<Backend>,
    /// Fail instead of using the CPU for a backend whose kernels were not built.
    pub strict: bool,
    /// Keeps devices open for later scorers. Without one, a scorer releases its device.
    pub device_cache: Option<super::DeviceCache>,
    /// Stops the scoring, and any decoders, when it is cancelled. Clones of a configuration share it.
    pub cancellation: CancellationToken,
    /// Receives warnings and decisions, such as a fallback from a GPU to the CPU.
    pub logger: Logger,
}

impl Config {
    pub(crate) fn create_plan(&self, format: Format) -> Result<Plan> {
        let features =
            self.features.iter().map(|feature| feature.clone().with_default_frame_rate(self.frame_rate));
        Plan::new(&self.models, &features.collect::<Vec<_>>(), format, self.subsample)
    }

    pub(crate) fn create_provenance(&self) -> Provenance {
        let features = Workload::new(&self.models, &self.features).features;
        Provenance::new(&self.models, features.iter().flat_map(Feature::report_keys).collect())
    }
}
