//! The model specification: a source and options, as `item:item...`.

use std::path::Path;

use crate::error::{Result, fail};
use crate::feature::option_syntax::{self, OptionItem};
use crate::{ErrorKind, Extractor};

#[derive(Default)]
pub struct ModelSpec {
    pub version: Option<String>,
    pub path: Option<String>,
    pub name: Option<String>,
    pub disable_clip: Option<bool>,
    pub enable_transform: Option<bool>,
    pub overrides: Vec<OptionOverride>,
}

/// One `FEATURE.OPTION=VALUE` item.
pub struct OptionOverride {
    pub feature_name: &'static str,
    /// The full name, even if an alias was given.
    pub option: String,
    pub value: String,
}

/// Sets `slot`, unless an earlier item with the same `key` set another value.
fn set_once<T: PartialEq>(slot: &mut Option<T>, key: &str, value: T) -> Result<()> {
    if slot.as_ref().is_some_and(|previous| *previous != value) {
        fail!(Usage, "{key} is given twice with different values");
    }
    *slot = Some(value);
    Ok(())
}

/// An item without a value is true.
fn parse_boolean(key: &str, value: Option<String>) -> Result<bool> {
    let text = value.as_deref().unwrap_or("true");
    text.parse()
        .map_err(|_| ErrorKind::Usage.because(format!("{key} cannot be {text:?}; expected true or false")))
}

/// The name that the integer, floating-point and `_v2` implementations of a feature have in common.
fn get_base_name(feature_name: &str) -> &str {
    feature_name.trim_start_matches("float_").trim_end_matches("_v2")
}

impl ModelSpec {
    pub fn parse(text: &str) -> Result<Self> {
        let mut spec = Self::default();
        for (index, OptionItem { key, dot_index: dot, value }) in
            option_syntax::parse_items(text).into_iter().enumerate()
        {
            match (key.as_str(), value, dot) {
                ("disable_clip", value, _) => {
                    set_once(&mut spec.disable_clip, &key, parse_boolean(&key, value)?)?
                }
                ("enable_transform", value, _) => {
                    set_once(&mut spec.enable_transform, &key, parse_boolean(&key, value)?)?
                }
                ("version", Some(value), _) => set_once(&mut spec.version, &key, value)?,
                ("path", Some(value), _) => set_once(&mut spec.path, &key, value)?,
                ("name", Some(value), _) => set_once(&mut spec.name, &key, value)?,
                (_, Some(value), Some(dot)) => {
                    spec.add_override(crate::feature::find(&key[..dot])?, &key[dot + 1..], value)?
                }
                (source, None, _) if index == 0 && !source.is_empty() => {
                    let is_path = source.contains(['/', '\\'])
                        || Path::new(source)
                            .extension()
                            .is_some_and(|extension| extension == "json" || extension == "pkl");
                    *if is_path { &mut spec.path } else { &mut spec.version } = Some(key);
                }
                _ => fail!(
                    Usage,
                    "unknown item {key:?}; expected version=, path=, name=, disable_clip, enable_transform or \
                     FEATURE.OPTION=. A colon separates items, so escape one inside a path or name as \\:"
                ),
            }
        }
        if spec.version.is_some() && spec.path.is_some() {
            fail!(Usage, "both version= and path= are given; remove one");
        }
        if spec.name.as_ref().is_some_and(|name| name.is_empty() || name.contains(char::is_control)) {
            fail!(Usage, "name cannot be empty or contain control characters");
        }
        Ok(spec)
    }

    fn add_override(&mut self, extractor: &Extractor, option: &str, value: String) -> Result<()> {
        let aliased_option = extractor.options.iter().find(|known| known.alias == Some(option));
        let (feature_name, option) = (extractor.name, aliased_option.map_or(option, |known| known.name));
        let mut previous = self.find_override(feature_name, option).map(|previous| &previous.value);
        set_once(&mut previous, &format!("{feature_name}.{option}"), &value)?;
        self.overrides.push(OptionOverride { feature_name, option: option.into(), value });
        Ok(())
    }

    fn find_override(&self, feature_name: &str, option: &str) -> Option<&OptionOverride> {
        self.overrides.iter().find(|known| known.feature_name == feature_name && known.option == option)
    }

    /// Fails if an option is overridden only for an unused implementation of one of `used_features`, such as `adm`
    /// for a model that uses `float_adm`.
    ///
    /// Other overrides of unused features are ignored: Netflix's Python wrapper sends each option for both
    /// implementations, and CAMBI's options for any model.
    pub fn validate_overrides(&self, used_features: &[&str]) -> Result<()> {
        for OptionOverride { feature_name, option, .. } in &self.overrides {
            let lacks_override = |used_name: &&&str| {
                get_base_name(used_name) == get_base_name(feature_name)
                    && self.find_override(used_name, option).is_none()
            };
            if !used_features.contains(feature_name)
                && let Some(used_name) = used_features.iter().find(lacks_override)
            {
                fail!(
                    Usage,
                    "the override {feature_name}.{option} has no effect: the model uses {used_name}, not \
                     {feature_name}; override an option of {used_name} instead"
                );
            }
        }
        Ok(())
    }
}
