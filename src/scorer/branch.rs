//! Assigns each feature the pictures that it reads: the inputs, or their conversion to a model's target.

use std::ops::Range;

use crate::error::Result;
use crate::feature::{Feature, InputRequirements};
use crate::model::Model;
use crate::picture::{ConversionTarget, Format, Preprocessing};
use crate::preprocess::PreprocessChain;

/// The passes of a plan that read pictures of one format.
pub struct Branch {
    pub format: Format,
    /// What prescribes `format`, unless it is the scored format.
    pub target: Option<ConversionTarget>,
    /// Indices into the plan's passes.
    pub passes: Range<usize>,
    /// The union over those passes.
    pub requirements: InputRequirements,
}

impl Branch {
    /// Creates the chain for frames of the reference (`side` 0) or of a distorted video (`side` 1).
    pub fn create_chain(
        &self,
        side: usize,
        format: Format,
        preprocessing: Preprocessing,
    ) -> Result<PreprocessChain> {
        let planes = self.requirements.plane_range(self.requirements.plane_counts()[side]);
        PreprocessChain::new(format, self.format, preprocessing, planes, self.target.as_ref())
    }

    /// Estimates the seconds that converting a frame pair to the target takes on one typical core.
    pub fn estimate_conversion_seconds(&self) -> f64 {
        const SECONDS_PER_PIXEL: f64 = 9e-9;
        self.target.map_or(0.0, |_| SECONDS_PER_PIXEL * self.format.plane_sample_count(0) as f64)
    }

    /// The bytes of a reference frame and of a distorted frame, up to the last plane that is read.
    pub fn frame_bytes(&self) -> [usize; 2] {
        self.requirements.plane_counts().map(|plane_count| self.format.plane_offset(plane_count))
    }
}

/// Models and features, of which every feature has its final target and keys.
pub struct Workload {
    pub models: Vec<Model>,
    pub features: Vec<Feature>,
    /// The distinct targets in order of first use, with `None` for the unconverted pictures. There is at least one.
    pub targets: Vec<Option<ConversionTarget>>,
}

impl Workload {
    /// As in libvmaf, a feature reads the converted pictures if all models have one target, unless it opts out. If there
    /// are several kinds of pictures, the keys of converted ones name their target.
    pub fn new(models: &[Model], features: &[Feature]) -> Self {
        let (mut models, mut features) = (models.to_vec(), features.to_vec());
        // The features of a model without prediction keep its target.
        let feature_targets = features.iter().map(|feature| feature.target).filter(Option::is_some);
        let model_targets = models.iter().map(|model| model.conversion_target().copied());
        if let [target] = list_distinct(model_targets.clone().chain(feature_targets))[..] {
            features
                .iter_mut()
                .filter(|feature| feature.is_convertible)
                .for_each(|feature| feature.target = target);
        }
        let mut targets = list_distinct(model_targets.chain(features.iter().map(|feature| feature.target)));
        if targets.len() > 1 {
            models.iter_mut().for_each(Model::name_target_in_keys);
            features.iter_mut().for_each(|feature| feature.names_target = true);
        }
        targets.extend(targets.is_empty().then_some(None));
        Self { models, features, targets }
    }

    /// The features of the models and then the others, with those that their options add.
    pub fn iterate_features(&self) -> impl Iterator<Item = Feature> {
        self.models.iter().flat_map(Model::features).chain(&self.features).flat_map(Feature::expand_requests)
    }
}

fn list_distinct<T: PartialEq>(values: impl Iterator<Item = T>) -> Vec<T> {
    values.fold(Vec::new(), |mut distinct, value| {
        distinct.extend((!distinct.contains(&value)).then_some(value));
        distinct
    })
}
