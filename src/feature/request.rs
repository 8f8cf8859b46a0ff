//! A request for a feature, with its options.

use std::fmt;
use std::str::FromStr;

use super::{Extractor, FRAME_RATE, Keys, OptionRole, Options, extractors, find};
use crate::error::{Error, Result, fail};
use crate::gpu::GPU_BACKENDS;
use crate::picture::ConversionTarget;
use crate::{Backend, feature::option_syntax};

/// The option that every feature has, which selects the converted or the unconverted pictures.
const CONVERT_OPTION: &str = "convert";

/// These are defined on the videos as they are shown, and libvmaf lacks them, so a model's target does not apply by default.
const UNCONVERTED_FEATURES: [&str; 2] = ["cvvdp", "xpsnr"];

/// A feature to score, parsed from `NAME` or `NAME=key=value:key=value`.
#[derive(Clone)]
pub struct Feature {
    pub(crate) extractor: &'static Extractor,
    pub(crate) options: Options,
    /// The backend that a backend suffix requires, as in `vif_cuda`.
    pub(crate) required_backend: Option<Backend>,
    /// The conversion of the pictures that it reads.
    pub(crate) target: Option<ConversionTarget>,
    /// Whether it takes the target of the run's models. The option `convert=false` clears this.
    pub(crate) is_convertible: bool,
    /// Whether its keys end in the name of its target, if it has one.
    pub(crate) names_target: bool,
}

impl Feature {
    pub(crate) fn new<'a>(
        extractor: &'static Extractor,
        assignments: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self> {
        let options = Options::new(extractor.options);
        let defaults = Self {
            extractor,
            required_backend: None,
            target: None,
            is_convertible: !UNCONVERTED_FEATURES.contains(&extractor.name),
            names_target: false,
            options,
        };
        defaults.with_extractor_options(assignments)
    }

    fn with_extractor_options<'a>(
        self,
        assignments: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self> {
        let options = self.options.with_assignments(assignments);
        let options =
            options.map_err(|error| error.with_context(format!("feature {}", self.extractor.name)))?;
        Ok(Self { options, ..self })
    }

    /// Creates a request with default options. `name` may have a backend suffix.
    pub fn from_name(name: &str) -> Result<Self> {
        let backend_suffix = GPU_BACKENDS
            .into_iter()
            .find_map(|backend| Some((name.strip_suffix(&format!("_{backend}"))?, backend)));
        let extractor = find(backend_suffix.map_or(name, |(base_name, _)| base_name))?;
        Ok(Self { required_backend: backend_suffix.map(|(_, backend)| backend), ..Self::new(extractor, [])? })
    }

    /// Returns this request with the `(option, value)` pairs of `assignments` applied in order. Nothing is escaped.
    pub fn with_options<'a>(
        mut self,
        assignments: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self> {
        let (conversions, assignments): (Vec<_>, Vec<_>) =
            assignments.into_iter().partition(|&(key, _)| key == CONVERT_OPTION);
        for (_, value) in conversions {
            match value.parse() {
                Ok(is_convertible) => self.is_convertible = is_convertible,
                Err(_) => {
                    fail!(Feature, "feature {}: convert is {value:?}; expected true or false", self.name())
                }
            }
        }
        self.with_extractor_options(assignments)
    }

    /// The name of its extractor.
    pub fn name(&self) -> &'static str {
        self.extractor.name
    }

    /// Whether `key` is the name or the alias of one of its options.
    pub fn has_option(&self, key: &str) -> bool {
        key == CONVERT_OPTION || self.extractor.options.iter().any(|spec| spec.is_named(key))
    }

    /// Finds the extractor that reports `key`, and the option that enables that key, if one is required.
    pub(crate) fn find_key_provider(key: &str) -> Option<(&'static Extractor, Option<&'static str>)> {
        extractors().iter().find_map(|&extractor| {
            let key_options = extractor.options.iter().filter(|spec| spec.role == OptionRole::AddsKeys);
            let provides_key = |key_option: &Option<&str>| {
                Self::new(extractor, key_option.map(|name| (name, "true"))).is_ok_and(|feature| {
                    let keys = feature.list_keys(3);
                    keys.frame.iter().chain(&keys.temporal).any(|candidate| candidate == key)
                })
            };
            let mut candidates = [None].into_iter().chain(key_options.map(|spec| Some(spec.name)));
            candidates.find(provides_key).map(|key_option| (extractor, key_option))
        })
    }

    /// Whether its scores depend on the frame rate, and its options do not set one.
    pub(crate) fn depends_on_frame_rate(&self) -> bool {
        self.options.get(FRAME_RATE.name) == Some(0.0)
    }

    /// Sets the frame rate, if it [depends](Self::depends_on_frame_rate) on one.
    pub(crate) fn with_default_frame_rate(mut self, frame_rate: Option<f64>) -> Self {
        let frame_rate = frame_rate.filter(|&rate| rate > 0.0 && self.depends_on_frame_rate());
        if let Some(frame_rate) = frame_rate {
            self.options.set_number(FRAME_RATE.name, frame_rate);
        }
        self
    }

    pub(crate) fn with_all_keys(&self) -> Self {
        Self { options: self.options.with_all_keys(), ..*self }
    }

    /// This request and those that its options add, such as ADM's second viewing distance.
    pub(crate) fn expand_requests(&self) -> impl Iterator<Item = Self> {
        self.options.expand_requests().into_iter().map(|options| Self { options, ..*self })
    }

    /// One request per option that changes scores, with a non-default value, then the extractor's
    /// `parity_options`.
    pub(crate) fn list_parity_variants(&self) -> impl Iterator<Item = Self> {
        let parity_requests = self
            .extractor
            .parity_options
            .iter()
            .map(|assignments| format!("{}={assignments}", self.extractor.name));
        let parity_requests =
            parity_requests.map(|request| request.parse().expect("parity_options must be valid"));
        self.options.list_parity_variants().map(|options| Self { options, ..*self }).chain(parity_requests)
    }

    /// The backend that the name's backend suffix requires, as in `vif_cuda`, or `None` without a suffix.
    pub fn twin(&self) -> Option<Backend> {
        self.required_backend
    }

    /// Whether the feature writes its own output files, such as heatmaps.
    pub fn writes_files(&self) -> bool {
        self.options.path.is_some()
    }

    /// The per-frame keys that the feature adds to a report. Monochrome input omits the chroma keys.
    pub fn report_keys(&self) -> Vec<String> {
        let keys = self.expand_requests().map(|request| request.list_keys(3));
        keys.flat_map(|keys| [keys.frame, keys.temporal]).flatten().collect()
    }

    /// The feature's keys, including the option suffix, for frames with `plane_count` planes. Those of the requests
    /// that [`Self::expand_requests`] adds are excluded.
    pub(crate) fn list_keys(&self, plane_count: usize) -> Keys {
        let (mut keys, suffix) =
            ((self.extractor.keys)(&self.options, plane_count), self.options.format_key_suffix());
        let frame = keys.frame.iter_mut().enumerate().filter(|(index, _)| !keys.unsuffixed.contains(index));
        for key in frame.map(|(_, key)| key).chain(&mut keys.temporal).chain(&mut keys.aggregate) {
            key.push_str(&suffix);
        }
        let target_suffix = self.format_target_suffix();
        keys.frame
            .iter_mut()
            .chain(&mut keys.temporal)
            .chain(&mut keys.aggregate)
            .for_each(|key| key.push_str(&target_suffix));
        keys
    }

    pub(crate) fn format_target_suffix(&self) -> String {
        self.target
            .filter(|_| self.names_target)
            .map_or(String::new(), |target| format!("_{}", target.format_name()))
    }
}

impl FromStr for Feature {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, items) = text.split_once('=').map_or((text, Vec::new()), |(name, options_text)| {
            (name, option_syntax::parse_items(options_text))
        });
        if let Some((name, options_text)) = name.split_once(':') {
            fail!(Feature, "expected '=' after the feature name, as in {name}={options_text}=VALUE");
        }
        let feature = Self::from_name(name)?;
        let mut assignments = Vec::new();
        for item in &items {
            match &item.value {
                Some(value) => assignments.push((item.key.as_str(), value.as_str())),
                None => {
                    fail!(Feature, "feature {name}: option {:?} has no value; expected key=value", item.key)
                }
            }
        }
        feature.with_options(assignments)
    }
}

impl fmt::Debug for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.extractor.name, self.options.format_key_suffix())
    }
}
