//! One SVM with its feature normalization, score transform and clipping.

use std::collections::HashSet;
use std::sync::LazyLock;

use serde_json::Value;
use strum::{EnumString, VariantNames};

use super::file::Definition;
use super::parse_variant;
use super::spec::ModelSpec;
use super::svm::Svm;
use super::transform::Transform;
use crate::error::{Result, fail};
use crate::{Feature, extractors};

#[derive(EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
enum NormType {
    LinearRescale,
    None,
}

/// `slope * value + intercept`.
#[derive(Clone, Copy, Debug)]
struct Normalization {
    slope: f64,
    intercept: f64,
}

impl Normalization {
    fn apply(self, value: f64) -> f64 {
        self.slope * value + self.intercept
    }

    fn is_invertible(self) -> bool {
        self.slope.is_normal() && self.invert(0.0).is_finite()
    }

    fn invert(self, value: f64) -> f64 {
        (value - self.intercept) / self.slope
    }
}

/// Replaces a chroma feature of 0, which means no measurable chroma, with `strength * (1 - luma feature)`.
#[derive(Clone, Copy, Debug)]
struct ChromaCorrection {
    strength: f64,
    chroma_index: usize,
    luma_index: usize,
}

/// A feature, and the key of the score that the model reads from it.
#[derive(Clone, Debug)]
pub struct ModelInput {
    pub feature: Feature,
    pub key: String,
}

impl ModelInput {
    /// Replaces the feature with one that differs in its options, and updates the key's suffix.
    pub fn set_feature(&mut self, feature: Feature) {
        if let Some(stem) = self.key.strip_suffix(&self.feature.options.format_key_suffix()) {
            self.key = format!("{stem}{}", feature.options.format_key_suffix());
        }
        self.feature = feature;
    }
}

#[derive(Clone, Debug)]
pub struct Predictor {
    pub inputs: Vec<ModelInput>,
    /// The score's, then each input's.
    normalizations: Vec<Normalization>,
    correction: Option<ChromaCorrection>,
    svm: Svm,
    transform: Option<Transform>,
    clip: Option<[f64; 2]>,
}

/// Converts libvmaf's long name of a score, such as `VMAF_integer_feature_adm2_score` in a model file, to its report
/// key. Any other name is returned unchanged.
pub fn to_report_key(name: &str) -> String {
    static KNOWN_KEYS: LazyLock<HashSet<String>> = LazyLock::new(|| {
        let features = extractors().iter().filter_map(|extractor| Feature::new(extractor, []).ok());
        features.flat_map(|feature| feature.with_all_keys().report_keys()).collect()
    });
    let short_name = match name.strip_suffix("_score").and_then(|name| name.split_once("_feature_")) {
        Some(("VMAF_integer", key)) => Some(format!("integer_{key}")),
        other => other.map(|(_, key)| key.into()),
    };
    short_name.filter(|key| KNOWN_KEYS.contains(key)).unwrap_or_else(|| name.into())
}

fn resolve_input(definition: &Definition, index: usize, spec: &ModelSpec) -> Result<ModelInput> {
    let name = &definition.feature_names[index];
    let key = to_report_key(name);
    let Some((extractor, enabling_option)) = Feature::find_key_provider(&key) else {
        fail!(Model, "unsupported feature {name}");
    };
    let file_options = definition.feature_opts_dicts.iter().flat_map(|dicts| dicts.get(index)).flatten();
    let format_value = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let file_options: Vec<_> =
        file_options.map(|(option, value)| (option.as_str(), format_value(value))).collect();
    let overrides = spec.overrides.iter().filter(|item| item.feature_name == extractor.name);
    let options = (enabling_option.map(|enabling_option| (enabling_option, "true")).into_iter())
        .chain(file_options.iter().map(|(option, value)| (*option, value.as_str())))
        .chain(overrides.map(|item| (item.option.as_str(), item.value.as_str())));
    let feature = Feature {
        target: definition.conversion_target,
        is_convertible: false,
        ..Feature::new(extractor, options)?
    };
    Ok(ModelInput { key: key + &feature.options.format_key_suffix(), feature })
}

fn create_normalizations(definition: &Definition) -> Result<Vec<Normalization>> {
    let count = 1 + definition.feature_names.len();
    match (parse_variant("norm_type", &definition.norm_type)?, &definition.slopes, &definition.intercepts) {
        (NormType::None, ..) => Ok(vec![Normalization { slope: 1.0, intercept: 0.0 }; count]),
        (_, Some(slopes), Some(intercepts)) if slopes.len() == count && intercepts.len() == count => {
            Ok(slopes
                .iter()
                .zip(intercepts)
                .map(|(&slope, &intercept)| Normalization { slope, intercept })
                .collect())
        }
        _ => fail!(Model, "expected {count} slopes and intercepts: the score's, then each feature's"),
    }
}

fn create_chroma_correction(names: &[String], strength: f64) -> Result<ChromaCorrection> {
    let find_unique_feature = |substring: &str| match (0..names.len())
        .filter(|&i| names[i].contains(substring))
        .collect::<Vec<_>>()[..]
    {
        [index] => Ok(index),
        _ => fail!(Model, "chroma_correction_parameter requires exactly one {substring} feature"),
    };
    Ok(ChromaCorrection {
        strength,
        chroma_index: find_unique_feature("speed_chroma")?,
        luma_index: find_unique_feature("adm3")?,
    })
}

impl Predictor {
    pub fn new(definition: Definition, svm: Svm, spec: &ModelSpec) -> Result<Self> {
        let names = &definition.feature_names;
        if names.is_empty()
            || definition.feature_opts_dicts.as_ref().is_some_and(|dicts| dicts.len() > names.len())
        {
            fail!(Model, "expected at least one element in feature_names, and no more in feature_opts_dicts");
        }
        if definition.score_clip.is_some_and(|[low, high]| low > high) {
            fail!(Model, "score_clip must be [minimum, maximum]");
        }
        let inputs =
            (0..names.len()).map(|index| resolve_input(&definition, index, spec)).collect::<Result<_>>()?;
        let strength = definition.chroma_correction_parameter.filter(|&strength| strength != 0.0);
        let correction = strength.map(|strength| create_chroma_correction(names, strength)).transpose()?;
        let normalizations = create_normalizations(&definition)?;
        let corrected_features =
            correction.iter().flat_map(|correction| [1 + correction.chroma_index, 1 + correction.luma_index]);
        if let Some(index) =
            corrected_features.chain([0]).find(|&index| !normalizations[index].is_invertible())
        {
            fail!(
                Model,
                "slopes[{index}] is {:e}, so its normalization cannot be inverted",
                normalizations[index].slope
            );
        }
        let transform = definition
            .score_transform
            .filter(|transform| transform.enabled || spec.enable_transform == Some(true));
        transform.as_ref().map_or(Ok(()), Transform::validate)?;
        let clip = definition.score_clip.filter(|_| spec.disable_clip != Some(true));
        Ok(Self { inputs, normalizations, correction, svm, transform, clip })
    }

    /// Returns the score before its transform and clipping.
    pub fn predict_raw(&self, features: impl Iterator<Item = f64>) -> f64 {
        let normalizations = &self.normalizations[1..];
        let mut feature_vector: Vec<f64> =
            features.zip(normalizations).map(|(value, normalization)| normalization.apply(value)).collect();
        // The round trip through the normalization affects the last bits of the score and the comparison with zero.
        if let Some(ChromaCorrection { strength, chroma_index, luma_index }) = self.correction
            && normalizations[chroma_index].invert(feature_vector[chroma_index]) == 0.0
        {
            feature_vector[chroma_index] = normalizations[chroma_index]
                .apply(strength - strength * normalizations[luma_index].invert(feature_vector[luma_index]));
        }
        self.normalizations[0].invert(self.svm.predict(&feature_vector))
    }

    /// Applies the score transform and clipping. NaN stays NaN.
    pub fn postprocess(&self, raw: f64) -> f64 {
        let score = self.transform.as_ref().map_or(raw, |transform| transform.apply(raw));
        self.clip.map_or(score, |[low, high]| score.clamp(low, high))
    }
}
