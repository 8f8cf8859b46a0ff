//! The self-contained HTML report of a ladder. `page.html` renders its tables, and the scripts draw its charts.

mod chart_data;

use std::io::{self, Write};

use askama::Template;
use serde_json::json;

use super::table::{Table, clock};
use super::{Report, collect_unique};
use crate::Error;

const WORST_FRAME_COUNT: usize = 8;
/// A video can have thousands of alignment warnings. The JSON report lists them all.
const MAX_WARNINGS_PER_VIDEO: usize = 20;

#[derive(Template)]
#[template(path = "page.html", config = "src/report/html/askama.toml")]
struct HtmlReport<'a> {
    title: String,
    /// Failures, then warnings.
    alerts: Vec<String>,
    table: Table,
    reports: &'a [&'a Report],
    keys: Vec<&'a str>,
    method_notes: Vec<String>,
    /// The input of `page.js`, escaped for a `script` element.
    chart_json: String,
}

impl HtmlReport<'_> {
    const STYLE: &'static str = include_str!("page.css");
    const SCRIPT: &'static str =
        concat!(include_str!("drawing.js"), include_str!("rate_chart.js"), include_str!("page.js"));
}

struct WorstFrameRow {
    frame: u64,
    time: String,
    score: String,
}

/// Uses a fixed number of decimals, so that a column is aligned: 5 for scores around 1, and otherwise 3.
fn format_score(score: f64) -> String {
    format!("{score:.*}", if score.abs() < 2.0 { 5 } else { 3 })
}

fn describe_frame(report: &Report, frame: u64, score: f64) -> WorstFrameRow {
    WorstFrameRow { frame, time: report.time(frame).map_or("-".into(), clock), score: format_score(score) }
}

fn list_worst_frames(report: &Report, key: &str) -> impl Iterator<Item = WorstFrameRow> {
    report
        .list_worst_frames(key, WORST_FRAME_COUNT)
        .into_iter()
        .map(|(frame, score)| describe_frame(report, frame, score))
}

/// Each preview's frame and URLs, the worst first.
fn list_previews(report: &Report) -> Vec<(WorstFrameRow, &[String])> {
    let sign = report.headline_keys().first().map_or(1.0, |key| report.get_score_sign(key));
    let mut previews: Vec<_> = report.previews.iter().collect();
    previews.sort_by(|a, b| (sign * a.score).total_cmp(&(sign * b.score)));
    previews
        .into_iter()
        .map(|preview| (describe_frame(report, preview.frame, preview.score), &preview.urls[..]))
        .collect()
}

/// Writes the HTML report of a ladder's `reports`, with the `failures` of its other rungs. `out` should be buffered.
pub fn write_html(out: &mut dyn Write, reports: &[&Report], failures: &[&Error]) -> io::Result<()> {
    let keys = reports.first().map_or(Vec::new(), |report| report.headline_keys());
    let provenances = reports.iter().map(|report| report.provenance());
    let reference = provenances.clone().find_map(|provenance| provenance.reference.as_ref());
    let failures = failures.iter().map(|error| format!("Not scored: {error}"));
    let warnings = provenances
        .clone()
        .flat_map(|provenance| provenance.warnings().into_iter().take(MAX_WARNINGS_PER_VIDEO));
    let method_notes = provenances.flat_map(|provenance| {
        (provenance.models.iter().map(|model| format!("{} is the model {}", model.name, model.model)))
            .chain([format!("Scored by {} on {}", provenance.build, provenance.device)])
            .chain(provenance.steps())
    });
    let rungs: Vec<_> = reports.iter().map(|report| chart_data::describe_rung(report)).collect();
    let metrics: Vec<_> = keys.iter().map(|key| chart_data::describe_metric(reports, key)).collect();
    let html = HtmlReport {
        title: reference.map_or("Scores".into(), |input| format!("Scores against {}", input.path)),
        alerts: collect_unique(failures.chain(warnings)),
        table: Table::new(reports, format_score),
        reports,
        keys,
        method_notes: collect_unique(method_notes),
        // Only "<" can end the text of a script element.
        chart_json: json!({ "rungs": rungs, "metrics": metrics }).to_string().replace('<', "\\u003c"),
    };
    html.write_into(out)
}
