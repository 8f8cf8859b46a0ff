//! Models: trained mappings from features to a score.

mod built_in;
mod conversion_target;
mod encode_format;
mod file;
mod predictor;
mod spec;
mod svm;
mod tables;
#[cfg(test)]
mod tests;
mod transform;

use std::path::{Path, PathBuf};
use std::str::FromStr;

use strum::VariantNames;

pub use built_in::{DEFAULT_MODEL, built_in_models};
pub use predictor::to_report_key;

pub(crate) use self::encode_format::EncodeFormat;
use self::predictor::Predictor;
use self::spec::ModelSpec;
use crate::Feature;
use crate::error::{Error, Result, fail};
use crate::feature::option_syntax;
use crate::picture::ConversionTarget;

/// A model, or a bootstrap collection, ready to score.
#[derive(Clone, Debug)]
pub struct Model {
    spec: String,
    name: String,
    label: String,
    path: Option<PathBuf>,
    /// The model itself, then any bootstrap members.
    predictors: Vec<Predictor>,
}

impl Model {
    /// Loads a model from a specification such as `version=vmaf_v0.6.1neg:name=neg` or `path=own.json`.
    pub fn load(spec: &str) -> Result<Self> {
        let parsed_spec =
            ModelSpec::parse(spec).map_err(|error| error.with_context(format!("model {spec:?}")))?;
        let Some(label) = parsed_spec.version.as_ref().or(parsed_spec.path.as_ref()) else {
            fail!(Usage, "model {spec:?} names no model; add version=NAME or path=FILE");
        };
        let (path, members) = match parsed_spec.version.as_deref().map(built_in::create_model) {
            Some(Some(built_in)) => (None, Ok(vec![built_in])),
            Some(None) => {
                let path = file::find_model_file(label).ok_or_else(|| create_unknown_version_error(label))?;
                (Some(path.clone()), file::read_model_file(&path))
            }
            None => (Some(label.into()), file::read_model_file(label.as_ref())),
        };
        let context = format!("model {}", path.as_deref().unwrap_or(label.as_ref()).display());
        let create_predictor = |(definition, svm)| Predictor::new(definition, svm, &parsed_spec);
        let predictors = members.and_then(|members| members.into_iter().map(create_predictor).collect());
        let model = Self {
            predictors: predictors.map_err(|error| error.with_context(&context))?,
            spec: spec.into(),
            name: parsed_spec.name.clone().unwrap_or_else(|| "vmaf".into()),
            label: label.clone(),
            path,
        };
        if model.features().any(|feature| feature.target.as_ref() != model.conversion_target()) {
            fail!(Model, "{context}: the members of a collection must have one conversion_target");
        }
        let used_features: Vec<_> = model.features().map(|feature| feature.extractor.name).collect();
        parsed_spec.validate_overrides(&used_features).map_err(|error| error.with_context(context))?;
        Ok(model)
    }

    /// Escapes a path, a name or another value for use in a specification.
    pub fn escape_value(value: &str) -> String {
        option_syntax::escape_value(value)
    }

    /// Returns this model with the `(option, value)` pairs of `assignments` applied to each input that the feature
    /// `feature_name` computes. It is unchanged if there is none.
    pub fn with_feature_options(&self, feature_name: &str, assignments: &[(&str, &str)]) -> Result<Self> {
        let mut model = self.clone();
        let inputs = model.predictors.iter_mut().flat_map(|predictor| &mut predictor.inputs);
        for input in inputs.filter(|input| input.feature.name() == feature_name) {
            input.set_feature(input.feature.clone().with_options(assignments.iter().copied())?);
        }
        for (option, value) in
            assignments.iter().filter(|_| self.features().any(|used| used.name() == feature_name))
        {
            model.spec += &format!(":{feature_name}.{option}={}", Self::escape_value(value));
        }
        Ok(model)
    }

    /// Whether it is a bootstrap collection, which also reports its members and [`Self::interval_keys`].
    pub fn is_collection(&self) -> bool {
        self.predictors.len() > 1
    }

    /// The report key of its score.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The value of `version=` or `path=` in its specification.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The model file, or `None` for a built-in model.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The format to which both inputs are converted for it, if it prescribes one.
    pub fn conversion_target(&self) -> Option<&ConversionTarget> {
        self.features().next()?.target.as_ref()
    }

    /// Appends the name of its target, if it has one, to the keys of its features.
    pub(crate) fn name_target_in_keys(&mut self) {
        let inputs = self.predictors.iter_mut().flat_map(|predictor| &mut predictor.inputs);
        for input in inputs.filter(|input| !input.feature.names_target) {
            input.feature.names_target = true;
            input.key += &input.feature.format_target_suffix();
        }
    }

    /// The keys of the bagged score, standard deviation, and lower and upper 95% bound of the collection `name`.
    pub fn interval_keys(name: &str) -> [String; 4] {
        ["bagging", "stddev", "ci_p95_lo", "ci_p95_hi"].map(|suffix| format!("{name}_{suffix}"))
    }

    pub(crate) fn spec(&self) -> &str {
        &self.spec
    }

    /// The features that are its inputs.
    pub fn features(&self) -> impl Iterator<Item = &Feature> {
        self.predictors.iter().flat_map(|predictor| &predictor.inputs).map(|input| &input.feature)
    }

    pub(crate) fn input_keys(&self) -> impl Iterator<Item = &str> {
        self.predictors.iter().flat_map(|predictor| &predictor.inputs).map(|input| input.key.as_str())
    }

    /// Its report keys: its name, then those of a collection's members and confidence interval.
    pub(crate) fn keys(&self) -> Vec<String> {
        let members = (1..self.predictors.len()).map(|index| format!("{}_{index:04}", self.name));
        [self.name.clone()]
            .into_iter()
            .chain(members)
            .chain(Self::interval_keys(&self.name).into_iter().filter(|_| self.is_collection()))
            .collect()
    }

    /// Returns one column for each of [`Self::keys`]. `get_column` returns the scores of one of [`Self::input_keys`].
    pub(crate) fn predict<'a>(&self, get_column: impl Fn(&str) -> &'a [f64]) -> Vec<Vec<f64>> {
        let predict_raw_column = |predictor: &Predictor| -> Vec<f64> {
            let inputs: Vec<_> = predictor.inputs.iter().map(|input| get_column(&input.key)).collect();
            (0..inputs[0].len())
                .map(|frame| predictor.predict_raw(inputs.iter().map(|input| input[frame])))
                .collect()
        };
        let mut columns: Vec<Vec<f64>> = self.predictors.iter().map(predict_raw_column).collect();
        let intervals: Vec<[f64; 4]> = match &self.predictors[1..] {
            [] => Vec::new(),
            [first, ..] => (0..columns[0].len())
                .map(|frame| {
                    compute_interval(first, columns[1..].iter().map(|member| member[frame]).collect())
                })
                .collect(),
        };
        for (column, predictor) in columns.iter_mut().zip(&self.predictors) {
            column.iter_mut().for_each(|score| *score = predictor.postprocess(*score));
        }
        if self.is_collection() {
            columns.extend((0..4).map(|index| intervals.iter().map(|interval| interval[index]).collect()));
        }
        columns
    }
}

/// Parses `text`, the value of the model file's `member`, as the name of a variant of `T`.
fn parse_variant<T: FromStr + VariantNames>(member: &str, text: &str) -> Result<T> {
    let Ok(variant) = text.parse() else {
        fail!(Model, "unsupported {member} {text}; expected one of {}", T::VARIANTS.join(", "));
    };
    Ok(variant)
}

fn create_unknown_version_error(name: &str) -> Error {
    let built_in_names: Vec<_> = built_in_models().map(|(name, _)| name).collect();
    crate::ErrorKind::Model.because(format!(
        "there is no built-in model {name:?}, and no {name}.json under VMAF_MODEL_PATH or the system's model \
         directories. Netflix publishes more models at https://github.com/Netflix/vmaf/tree/master/model; load one \
         with path=FILE. Built-in models: {}",
        built_in_names.join(", ")
    ))
}

/// Returns the mean, standard deviation and 95% bounds of the members' raw `scores`, on `predictor`'s output scale.
fn compute_interval(predictor: &Predictor, mut scores: Vec<f64>) -> [f64; 4] {
    /// Half the width of the central difference that estimates the slope of the postprocessing.
    const STEP: f64 = 0.01;
    let count = scores.len() as f64;
    let mean = scores.iter().sum::<f64>() / count;
    if mean.is_nan() {
        return [f64::NAN; 4];
    }
    let stddev = (scores.iter().map(|score| (score - mean).powi(2)).sum::<f64>() / count).sqrt();
    let slope = (predictor.postprocess(mean + STEP) - predictor.postprocess(mean - STEP)) / (2.0 * STEP);
    scores.sort_by(f64::total_cmp);
    let [low, high] =
        [2.5, 97.5].map(|percent| predictor.postprocess(crate::score::compute_percentile(&scores, percent)));
    [predictor.postprocess(mean), stddev * slope, low, high]
}
