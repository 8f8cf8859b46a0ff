//! Feature options: their definitions, their values and the key suffixes derived from them.

use std::path::PathBuf;

use crate::error::{Result, fail};
use crate::score::format_significant_digits;

/// The definition of one option of a feature.
#[derive(Clone, Copy, Debug)]
pub struct OptionSpec {
    /// The full name.
    pub name: &'static str,
    /// The short name, which is accepted as input and used in key suffixes.
    pub alias: Option<&'static str>,
    /// A one-line description.
    pub help: &'static str,
    pub(crate) role: OptionRole,
    domain: ValueDomain,
    default: f64,
}

/// How an option affects the report's keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OptionRole {
    /// Changes scores, and appends a suffix to the keys.
    Suffix,
    /// Changes scores, but not the keys.
    Value,
    /// Enables additional keys.
    AddsKeys,
    /// If nonzero, adds a second request, in which the named option has this option's value.
    AddsRequest(&'static str),
    /// Accepted for compatibility with libvmaf, and has no effect.
    Ignored,
}

#[derive(Clone, Copy, Debug)]
enum ValueDomain {
    Boolean,
    Integer(f64, f64),
    Number(f64, f64),
    /// One of these keywords, stored as its index.
    Keyword(&'static [&'static str]),
    /// Stored as 1 if set, with the path in `Options::path`. A feature has at most one.
    Path,
}

impl OptionSpec {
    const fn new(name: &'static str, domain: ValueDomain, default: f64, help: &'static str) -> Self {
        Self { name, alias: None, help, role: OptionRole::Value, domain, default }
    }

    pub(crate) const fn boolean(name: &'static str, default: bool, help: &'static str) -> Self {
        Self::new(name, ValueDomain::Boolean, default as u8 as f64, help)
    }

    pub(crate) const fn integer(
        name: &'static str,
        default: i32,
        range: [i32; 2],
        help: &'static str,
    ) -> Self {
        Self::new(name, ValueDomain::Integer(range[0] as f64, range[1] as f64), default as f64, help)
    }

    pub(crate) const fn number(
        name: &'static str,
        default: f64,
        range: [f64; 2],
        help: &'static str,
    ) -> Self {
        Self::new(name, ValueDomain::Number(range[0], range[1]), default, help)
    }

    /// The first keyword is the default.
    pub(crate) const fn keyword(
        name: &'static str,
        keywords: &'static [&'static str],
        help: &'static str,
    ) -> Self {
        Self::new(name, ValueDomain::Keyword(keywords), 0.0, help)
    }

    pub(crate) const fn path(name: &'static str, help: &'static str) -> Self {
        Self::new(name, ValueDomain::Path, 0.0, help)
    }

    pub(crate) const fn with_full_name_suffix(self) -> Self {
        Self { role: OptionRole::Suffix, ..self }
    }

    pub(crate) const fn with_suffix_alias(self, alias: &'static str) -> Self {
        Self { alias: Some(alias), role: OptionRole::Suffix, ..self }
    }

    pub(crate) const fn with_additional_keys(self) -> Self {
        Self { role: OptionRole::AddsKeys, ..self }
    }

    pub(crate) const fn with_additional_request(
        self,
        alias: &'static str,
        target_name: &'static str,
    ) -> Self {
        Self { alias: Some(alias), role: OptionRole::AddsRequest(target_name), ..self }
    }

    pub(crate) const fn without_effect(self) -> Self {
        Self { role: OptionRole::Ignored, ..self }
    }

    pub(crate) fn is_named(&self, key: &str) -> bool {
        self.name == key || self.alias == Some(key)
    }

    /// The default value, in option syntax.
    pub fn default_text(&self) -> String {
        self.format_value(self.default)
    }

    /// A description of the valid values.
    pub fn range_text(&self) -> String {
        match self.domain {
            ValueDomain::Boolean => "true or false".into(),
            ValueDomain::Integer(min, max) => format!("an integer from {min} to {max}"),
            ValueDomain::Number(min, f64::MAX) => format!("{min} or more"),
            ValueDomain::Number(min, max) => format!("{min} to {max}"),
            ValueDomain::Keyword(keywords) => keywords.join(" or "),
            ValueDomain::Path => "a directory".into(),
        }
    }

    /// A valid non-default value near the default, for parity checks.
    fn get_alternative_value(&self) -> f64 {
        match self.domain {
            ValueDomain::Boolean | ValueDomain::Keyword(_) => 1.0 - self.default,
            ValueDomain::Path => 0.0,
            ValueDomain::Integer(min, max) if self.default == max => min,
            ValueDomain::Integer(min, _) => (self.default + 1.0).max(min),
            ValueDomain::Number(min, max) if self.default == max => min + 0.3125,
            ValueDomain::Number(min, max) => (1.5 * self.default.max(min) + 0.25).min(max),
        }
    }

    /// A random valid value in option syntax, biased toward the bounds and toward values near the minimum.
    #[cfg(test)]
    pub(crate) fn generate_random_value(&self, rng: &mut fastrand::Rng) -> Option<String> {
        let fraction = [0.0, 1.0, rng.f64(), rng.f64(), rng.f64().powi(8)][rng.usize(..5)];
        Some(self.format_value(match self.domain {
            ValueDomain::Boolean => rng.bool().into(),
            ValueDomain::Keyword(keywords) => rng.usize(..keywords.len()) as f64,
            ValueDomain::Path => return None,
            ValueDomain::Integer(min, max) => (min + fraction * (max - min)).round(),
            ValueDomain::Number(min, max) => min + fraction * (max.min(1e30) - min),
        }))
    }

    fn format_value(&self, value: f64) -> String {
        match self.domain {
            ValueDomain::Boolean => (value != 0.0).to_string(),
            ValueDomain::Keyword(keywords) => keywords[value as usize].into(),
            ValueDomain::Path => if value == 0.0 { "none" } else { "given" }.into(),
            _ => format_significant_digits(value, 6),
        }
    }

    fn parse(&self, text: &str) -> Option<f64> {
        // libvmaf rounds to six significant digits of an `f32`, so that the key suffix matches the value in
        // use.
        let parse_number =
            || format_significant_digits(text.parse::<f32>().ok()?.into(), 6).parse::<f64>().ok();
        match self.domain {
            ValueDomain::Boolean => text.parse::<bool>().ok().map(f64::from),
            ValueDomain::Keyword(keywords) => {
                keywords.iter().position(|keyword| *keyword == text).map(|index| index as f64)
            }
            ValueDomain::Path => (!text.is_empty()).then_some(1.0),
            ValueDomain::Integer(min, max) => {
                parse_number().filter(|&n| n.fract() == 0.0 && (min..=max).contains(&n) || n == self.default)
            }
            ValueDomain::Number(min, max) => parse_number().filter(|n| (min..=max).contains(n)),
        }
    }
}

/// A value for every option of one feature.
#[derive(Clone, Debug)]
pub(crate) struct Options {
    specs: &'static [OptionSpec],
    values: Vec<f64>,
    pub path: Option<PathBuf>,
}

impl Options {
    pub fn new(specs: &'static [OptionSpec]) -> Self {
        Self { specs, values: specs.iter().map(|spec| spec.default).collect(), path: None }
    }

    /// The defaults, with the `(key, value)` pairs of `assignments` applied in order.
    #[cfg(test)]
    pub fn parse<'a>(
        specs: &'static [OptionSpec],
        assignments: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self> {
        Self::new(specs).with_assignments(assignments)
    }

    /// These values, with the `(key, value)` pairs of `assignments` applied in order.
    pub fn with_assignments<'a>(
        self,
        assignments: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self> {
        let (specs, mut options) = (self.specs, self);
        for (key, text) in assignments {
            let Some(index) = specs.iter().position(|spec| spec.is_named(key)) else {
                let option_names: Vec<_> = specs.iter().map(|spec| spec.name).collect();
                let option_names =
                    if option_names.is_empty() { "none".into() } else { option_names.join(", ") };
                fail!(Feature, "unknown option {key:?}; valid options: {option_names}");
            };
            match specs[index].parse(text) {
                Some(_) if specs[index].role == OptionRole::Ignored => {}
                Some(value) => options.values[index] = value,
                None => {
                    fail!(Feature, "invalid value {text:?} for {key}; expected {}", specs[index].range_text())
                }
            }
            if matches!(specs[index].domain, ValueDomain::Path) {
                options.path = Some(text.into());
            }
        }
        Ok(options)
    }

    /// The value of the option `name`, or `None` if the feature does not define it.
    pub fn get(&self, name: &str) -> Option<f64> {
        self.iter_entries().find(|(spec, _)| spec.name == name).map(|(_, value)| value)
    }

    pub fn get_number(&self, name: &str) -> f64 {
        self.get(name).expect("a feature reads only the options that it defines")
    }

    /// `value` must be in the option's range.
    pub fn set_number(&mut self, name: &str, value: f64) {
        let index = self.specs.iter().position(|spec| spec.name == name);
        self.values[index.expect("the feature defines the option")] = value;
    }

    pub fn is_enabled(&self, name: &str) -> bool {
        self.get_number(name) != 0.0
    }

    /// The key suffix: the non-default values, sorted by full option name.
    pub fn format_key_suffix(&self) -> String {
        let mut changed: Vec<_> = self
            .iter_entries()
            .filter(|(spec, value)| spec.role == OptionRole::Suffix && *value != spec.default)
            .collect();
        changed.sort_by_key(|(spec, _)| spec.name);
        let format_suffix =
            |(spec, value): (&OptionSpec, f64)| match (spec.alias.unwrap_or(spec.name), spec.domain) {
                (alias, ValueDomain::Boolean) => format!("_{alias}"),
                (alias, _) => format!("_{alias}_{}", spec.format_value(value)),
            };
        changed.into_iter().map(format_suffix).collect()
    }

    /// All options as `name=value:name=value`. Shard identities contain this text, so its format is fixed:
    /// an option that is ignored or adds a request is listed only if it is set.
    pub fn format_assignments(&self) -> String {
        self.iter_entries()
            .filter(|(spec, value)| {
                *value != spec.default
                    || !matches!(spec.role, OptionRole::AddsRequest(_) | OptionRole::Ignored)
            })
            .map(|(spec, value)| format!("{}={}", spec.name, spec.format_value(value)))
            .collect::<Vec<_>>()
            .join(":")
    }

    /// A copy with every option that adds keys enabled.
    pub fn with_all_keys(&self) -> Self {
        let values = self
            .iter_entries()
            .map(|(spec, value)| if spec.role == OptionRole::AddsKeys { 1.0 } else { value });
        Self { values: values.collect(), ..self.clone() }
    }

    /// These options, then those of each request that they add. In all of them, the options that add a request are
    /// unset. As in libvmaf, an added request reports no additional keys.
    pub fn expand_requests(&self) -> Vec<Self> {
        let reset_options = |is_reset: fn(OptionRole) -> bool| {
            let values = self
                .iter_entries()
                .map(|(spec, value)| if is_reset(spec.role) { spec.default } else { value });
            Self { values: values.collect(), ..self.clone() }
        };
        let mut requests = vec![reset_options(|role| matches!(role, OptionRole::AddsRequest(_)))];
        for (spec, value) in self.iter_entries().filter(|(_, value)| *value != 0.0) {
            if let OptionRole::AddsRequest(target_name) = spec.role
                && value != self.get_number(target_name)
            {
                let mut request =
                    reset_options(|role| matches!(role, OptionRole::AddsRequest(_) | OptionRole::AddsKeys));
                request.set_number(target_name, value);
                requests.push(request);
            }
        }
        requests
    }

    /// One copy per option that changes scores, with that option set to a non-default value.
    pub fn list_parity_variants(&self) -> impl Iterator<Item = Self> {
        let changes_scores = |spec: &OptionSpec| matches!(spec.role, OptionRole::Suffix | OptionRole::Value);
        self.specs.iter().enumerate().filter(move |(_, spec)| changes_scores(spec)).map(|(index, spec)| {
            let mut variant = self.clone();
            variant.values[index] = spec.get_alternative_value();
            variant
        })
    }

    /// Merges in the additional keys and the path of `other`, a request with the same key suffix.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        if let Some(other_path) = &other.path
            && self.path.get_or_insert_with(|| other_path.clone()) != other_path
        {
            fail!(Feature, "requested with two different output directories; specify only one");
        }
        for ((spec, other_value), value) in other.iter_entries().zip(&mut self.values) {
            if spec.role == OptionRole::AddsKeys || matches!(spec.domain, ValueDomain::Path) {
                *value = value.max(other_value);
            } else if *value != other_value {
                let (name, value, other_value) =
                    (spec.name, spec.format_value(*value), spec.format_value(other_value));
                fail!(
                    Feature,
                    "conflicting options {name}={value} and {name}={other_value} would write to the same key; use \
                     one value in both requests (models also request features), or score in two runs"
                );
            }
        }
        Ok(())
    }

    fn iter_entries(&self) -> impl Iterator<Item = (&'static OptionSpec, f64)> {
        self.specs.iter().zip(self.values.iter().copied())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_adm_options(assignments: &[(&str, &str)]) -> Result<Options> {
        Options::parse(crate::feature::find("adm").unwrap().options, assignments.iter().copied())
    }

    #[test]
    fn suffix_is_sorted_by_full_name_and_skips_defaults() {
        let options = parse_adm_options(&[
            ("adm_noise_weight", "0.02"),
            ("adm_skip_scale0", "true"),
            ("egl", "1.0"),
            ("adm_csf_mode", "2"),
            ("adm_norm_view_dist", "3.0"),
            ("debug", "true"),
        ]);
        assert_eq!(options.unwrap().format_key_suffix(), "_csf_2_egl_1_nw_0.02_ssz");
    }

    #[test]
    fn assignments_list_an_added_request_only_if_it_is_set() {
        let format = |assignments| parse_adm_options(assignments).unwrap().format_assignments();
        assert!(format(&[]).ends_with(":adm_min_val=0:adm_skip_scale0=false"));
        assert_eq!(format(&[("adm_approx_cube", "true"), ("nvde", "0")]), format(&[]));
        assert_eq!(format(&[("nvde", "5")]), format(&[]) + ":adm_norm_view_dist_extra=5");
    }

    #[test]
    fn numbers_are_rounded_to_six_significant_digits() {
        let options = parse_adm_options(&[("adm_enhn_gain_limit", "1.23456789")]).unwrap();
        assert_eq!(options.get_number("adm_enhn_gain_limit"), 1.23457);
        assert_eq!(options.format_key_suffix(), "_egl_1.23457");
    }

    #[test]
    fn invalid_values_are_rejected() {
        for assignment in
            [("egl", "0.5"), ("egl", "nan"), ("egl", "2x"), ("egl", ""), ("csf", "1.5"), ("debug", "1")]
        {
            assert!(
                parse_adm_options(&[assignment]).unwrap_err().to_string().contains("invalid value"),
                "{assignment:?}"
            );
        }
    }
}
