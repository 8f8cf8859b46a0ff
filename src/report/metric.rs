//! The direction in which each of a report's metrics improves.

use super::Report;
use crate::feature::describe_metric;
use crate::{MetricDescriptor, Model};

/// Returns 1 if higher scores of a feature's `key` are better, and -1 if they are worse.
///
/// A model can have any name, so use [`Report::metric`] for a key that may be a model's.
pub fn direction(key: &str) -> f64 {
    if describe_metric(key).is_higher_better { 1.0 } else { -1.0 }
}

impl Report {
    /// Describes a per-frame or aggregate `key`, or returns `None` if the report does not have it.
    ///
    /// Higher is better for all keys of a model, except a bootstrap collection's standard deviation.
    pub fn metric(&self, key: &str) -> Option<MetricDescriptor> {
        self.keys().chain(self.aggregates().map(|(key, _)| key)).find(|known| *known == key)?;
        let model_names = || self.provenance.models.iter().map(|model| model.name.as_str());
        let get_collection_direction = |name: &str| {
            let suffix = key.strip_prefix(name)?.strip_prefix('_')?;
            let interval_keys @ [_, stddev_key, ..] = &Model::interval_keys(name);
            let is_collection = interval_keys.iter().all(|key| self.scores(key).is_some());
            let is_own_key = suffix.parse::<u32>().is_ok() || interval_keys.iter().any(|known| known == key);
            (is_collection && is_own_key).then(|| key != stddev_key)
        };
        let is_higher_better = model_names().any(|name| name == key)
            || model_names()
                .find_map(get_collection_direction)
                .unwrap_or_else(|| describe_metric(key).is_higher_better);
        Some(MetricDescriptor { name: key.into(), is_higher_better })
    }

    /// The factor, 1 or -1, that makes higher scores of `key` better.
    pub(super) fn get_score_sign(&self, key: &str) -> f64 {
        if self.metric(key).is_none_or(|metric| metric.is_higher_better) { 1.0 } else { -1.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{ModelUsed, Provenance};

    #[test]
    fn direction_follows_the_metric_and_not_the_prefix_of_its_key() {
        let cases = [
            ("speed_preset6", true),
            ("cambi_tuned", true),
            ("cambi_tuned_0001", true),
            ("cambi_tuned_bagging", true),
            ("cambi_tuned_stddev", false),
            ("cambi_tuned_ci_p95_lo", true),
            ("cambi_tuned_ci_p95_hi", true),
            ("speed_preset6_stddev", true),
            ("cambi_hrs", true),
            ("cambi_hrs_1080", false),
            ("cambi", false),
            ("integer_aim", false),
            ("aim_egl_1", false),
            ("mse_y", false),
            ("speed_chroma_uv", false),
            ("integer_adm2", true),
        ];
        let models = ["speed_preset6", "cambi_tuned", "speed_preset6_stddev", "cambi_hrs"].map(|name| {
            ModelUsed { name: name.into(), model: String::new(), label: String::new(), target_color: None }
        });
        let report = Report {
            frames: vec![0, 1],
            columns: cases.iter().map(|&(key, _)| (key.into(), vec![1.0, 2.0])).collect(),
            provenance: Provenance { models: models.into(), ..Provenance::default() },
            ..Report::default()
        };
        for (key, is_higher_better) in cases {
            assert_eq!(report.metric(key), Some(MetricDescriptor { name: key.into(), is_higher_better }));
            assert_eq!(
                report.worst(key, 1, 1, 0)[0].score,
                if is_higher_better { 1.0 } else { 2.0 },
                "{key}"
            );
        }
        assert_eq!(report.metric("psnr_y"), None);
        assert_eq!(["integer_aim", "cambi", "psnr_y"].map(direction), [-1.0, -1.0, 1.0]);
    }
}
