//! A ladder's summary table, and time formatting.

use std::collections::HashMap;

use super::{Input, Report, collect_unique};

/// A row for each report: its video's size and bitrate, and the mean and any additional pooling methods of each headline key.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Table {
    /// The names of the columns.
    pub heading: Vec<String>,
    /// The cells of each row.
    pub rows: Vec<Vec<String>>,
}

impl Table {
    /// Creates the table of `reports`, with `format_score` for the score cells.
    pub fn new(reports: &[&Report], format_score: impl Fn(f64) -> String) -> Self {
        let list_scores = |report: &Report| {
            let pool_metric = |key: &str| {
                let mean = (key.to_owned(), report.get_clip_score(key).unwrap_or(f64::NAN));
                let added = report
                    .added_pools(key)
                    .into_iter()
                    .map(|(method, score)| (format!("{key} {method}"), score));
                [mean].into_iter().chain(added).collect::<Vec<_>>()
            };
            let aggregates = report.iterate_clip_only_scores().map(|(key, score)| (key.to_owned(), score));
            report.headline_keys().into_iter().flat_map(pool_metric).chain(aggregates).collect::<Vec<_>>()
        };
        let get_reference =
            |report: &Report| report.provenance.reference.as_ref().map(|input| input.path.clone());
        let has_several_references =
            reports.iter().any(|report| get_reference(report) != get_reference(reports[0]));
        let keys = collect_unique(reports.iter().flat_map(|report| list_scores(report)).map(|(key, _)| key));
        let format_row = |report: &&Report| {
            let Input { format, bytes, bitrate, .. } =
                report.provenance.distorted.clone().unwrap_or_default();
            let properties = [
                format.split_whitespace().next().map(Into::into),
                bytes.map(|bytes| format!("{:.2}", bytes as f64 / 1e6)),
                bitrate.map(|bitrate| format!("{:.1}", bitrate / 1e3)),
            ];
            let names = [Some(report.name().into())]
                .into_iter()
                .chain(has_several_references.then(|| get_reference(report)));
            let scores: HashMap<_, _> = list_scores(report).into_iter().collect();
            let scores = keys.iter().map(|key| scores.get(key).map(|&score| format_score(score)));
            names.chain(properties).chain(scores).map(|cell| cell.unwrap_or("-".into())).collect()
        };
        let names = ["video"]
            .into_iter()
            .chain(has_several_references.then_some("reference"))
            .chain(["size", "MB", "kbit/s"]);
        Self {
            heading: names.map(String::from).chain(keys.clone()).collect(),
            rows: reports.iter().map(format_row).collect(),
        }
    }
}

/// Formats `seconds` as `MM:SS.cc`, or as `H:MM:SS.cc` from one hour on.
pub fn clock(seconds: f64) -> String {
    let centiseconds = (100.0 * seconds).round() as u64;
    let hours = if centiseconds >= 360_000 { format!("{}:", centiseconds / 360_000) } else { String::new() };
    format!("{hours}{:02}:{:02}.{:02}", centiseconds / 6000 % 60, centiseconds / 100 % 60, centiseconds % 100)
}
