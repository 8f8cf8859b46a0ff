//! The summary of a run: one row for each distorted video.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::rate_curve::{RatePoint, find_convex_hull};
use super::text::escape_formula;
use super::{Precision, Report, collect_unique, reader};
use crate::error::{Error, Result, fail};
use crate::score::{Pool, pooling};

/// A release reads every version up to its own.
const FORMAT_VERSION: u64 = 1;

/// The pooled scores of a ladder or of a list of pairs.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Summary {
    /// The version of the format.
    pub version: u64,
    /// The headline keys of all rungs. The first decides [`SummaryRow::on_hull`].
    pub metrics: Vec<SummaryMetric>,
    /// One for each distorted video, in the order in which they were given.
    pub rungs: Vec<SummaryRow>,
}

/// One key of a summary.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SummaryMetric {
    /// The report key.
    pub key: String,
    /// Whether higher scores are better.
    pub higher_is_better: bool,
}

/// One distorted video. Whatever is unknown, as after an error, is `None` or empty.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SummaryRow {
    /// The reference's path as it was given.
    pub reference: String,
    /// Its own path as it was given.
    pub path: String,
    /// ffmpeg's name for its codec, if it is compressed.
    pub codec: Option<String>,
    /// Its stored width in pixels.
    pub width: Option<usize>,
    /// Its stored height in pixels.
    pub height: Option<usize>,
    /// Its stored bit depth.
    pub depth: Option<u32>,
    /// Frames per second.
    pub frame_rate: Option<f64>,
    /// Bits per second of its video stream.
    pub bitrate: Option<f64>,
    /// The number of frames that were pooled.
    pub frames: Option<usize>,
    /// For each model's key, the model's specification.
    pub models: BTreeMap<String, String>,
    /// For each headline key, an object with the result of each pooling method.
    pub scores: Map<String, Value>,
    /// The scores that belong to the whole clip.
    pub aggregates: Map<String, Value>,
    /// The conditions that make its scores unreliable.
    pub warnings: Vec<String>,
    /// Why it has no scores.
    pub error: Option<String>,
    /// Whether it is on the convex hull of the rungs with its reference and codec. `None` without a bitrate.
    pub on_hull: Option<bool>,
}

impl SummaryRow {
    fn from_report(report: &Report, precision: Precision) -> Self {
        let (provenance, methods) = (report.provenance(), report.list_pooling_methods());
        let input = provenance.distorted.clone().unwrap_or_default();
        let round_score = |score: f64| Value::from(precision.format(score).parse::<f64>().ok());
        let pool_key = |key: &str| {
            let results = pooling::apply_methods(&methods, report.scores(key).unwrap_or_default());
            (
                key.to_owned(),
                results.into_iter().map(|(method, score)| (method, round_score(score))).collect(),
            )
        };
        let (size, depth) = input.parse_format();
        Self {
            codec: input.codec,
            width: size.map(|[width, _]| width),
            height: size.map(|[_, height]| height),
            depth,
            frame_rate: input.frame_rate,
            bitrate: input.bitrate,
            frames: Some(report.frames.len()),
            models: provenance.models.iter().map(|model| (model.name.clone(), model.model.clone())).collect(),
            scores: report.headline_keys().into_iter().map(pool_key).collect(),
            aggregates: report
                .aggregates()
                .map(|(key, score)| (key.to_owned(), round_score(score)))
                .collect(),
            warnings: provenance.warnings(),
            ..Self::default()
        }
    }

    /// Returns the finite result of `pool` for `key`. An aggregate with that key takes the place of the mean.
    pub fn get_score(&self, key: &str, pool: Pool) -> Option<f64> {
        let aggregate = self.aggregates.get(key).filter(|_| pool == Pool::MEAN);
        aggregate.or_else(|| self.scores.get(key)?.get(pool.to_string()))?.as_f64()
    }

    /// `index` identifies the row.
    pub(super) fn get_rate_point(
        &self,
        index: usize,
        metric: &SummaryMetric,
        pool: Pool,
    ) -> Option<RatePoint> {
        let (bitrate, score) =
            (self.bitrate.filter(|&bitrate| bitrate > 0.0)?, self.get_score(&metric.key, pool)?);
        Some(RatePoint { index, bitrate, quality: if metric.higher_is_better { score } else { -score } })
    }
}

impl Summary {
    /// Summarizes videos, each given by its reference's path, its own path and its result. Scores are rounded to
    /// `precision`.
    pub fn new<'a>(
        videos: impl IntoIterator<Item = (&'a str, &'a str, Result<&'a Report, &'a Error>)>,
        precision: Precision,
    ) -> Self {
        let mut summary = Self { version: FORMAT_VERSION, metrics: Vec::new(), rungs: Vec::new() };
        for (reference, path, result) in videos {
            let row = match result {
                Ok(report) => SummaryRow::from_report(report, precision),
                Err(error) => SummaryRow { error: Some(error.to_string()), ..SummaryRow::default() },
            };
            for metric in row.scores.keys().filter_map(|key| result.ok()?.metric(key)) {
                if summary.metrics.iter().all(|known| known.key != metric.name) {
                    summary.metrics.push(SummaryMetric {
                        key: metric.name.to_string(),
                        higher_is_better: metric.is_higher_better,
                    });
                }
            }
            summary.rungs.push(SummaryRow { reference: reference.into(), path: path.into(), ..row });
        }
        summary.mark_hulls();
        summary
    }

    fn mark_hulls(&mut self) {
        let Some(metric) = self.metrics.first() else { return };
        let mut curves = HashMap::<_, Vec<_>>::new();
        for (index, row) in self.rungs.iter_mut().enumerate() {
            let point = row.get_rate_point(index, metric, Pool::MEAN);
            row.on_hull = point.map(|_| false);
            curves.entry((row.reference.clone(), row.codec.clone())).or_default().extend(point);
        }
        for point in curves.into_values().flat_map(find_convex_hull) {
            self.rungs[point.index].on_hull = Some(true);
        }
    }

    /// Reads a JSON summary.
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            version: Value,
            rungs: Option<serde::de::IgnoredAny>,
        }
        let read_summary = || {
            let text = reader::read_text(path)?;
            match reader::parse_json(&text) {
                Ok(Header { version, rungs: Some(_) })
                    if version.as_u64().is_some_and(|version| version > FORMAT_VERSION) =>
                {
                    fail!(Input, "the summary has format version {version}; update vmaf to read it")
                }
                Ok(Header { rungs: None, .. }) => {
                    fail!(Input, "not a summary: it has no rungs, as in a per-frame report")
                }
                _ => reader::parse_json(&text),
            }
        };
        read_summary().map_err(|error| error.with_context(path.display()))
    }

    /// Writes it as JSON. `out` should be buffered.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        serde_json::to_writer_pretty(&mut *out, self)?;
        writeln!(out)
    }

    /// Writes it as CSV, with a column `KEY_METHOD` for each pooled score.
    pub fn write_csv(&self, out: &mut dyn Write) -> io::Result<()> {
        const LEADING_COLUMNS: [&str; 9] =
            ["reference", "path", "codec", "width", "height", "depth", "frame_rate", "bitrate", "frames"];
        const TRAILING_COLUMNS: [&str; 3] = ["on_hull", "warnings", "error"];
        let list_scores = |row: &SummaryRow| -> Map<String, Value> {
            let pooled = row.scores.iter().flat_map(|(key, results)| {
                let results = results.as_object().into_iter().flatten();
                results.map(move |(method, score)| (format!("{key}_{method}"), score.clone()))
            });
            pooled.chain(row.aggregates.clone()).collect()
        };
        let format_cell = |value: Option<&Value>| match value {
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) => escape_formula(text),
            Some(value) => value.to_string(),
        };
        let score_columns = collect_unique(
            self.rungs.iter().flat_map(|row| list_scores(row).into_iter().map(|(name, _)| name)),
        );
        let mut writer = csv::Writer::from_writer(out);
        let heading = LEADING_COLUMNS
            .into_iter()
            .chain(score_columns.iter().map(String::as_str))
            .chain(TRAILING_COLUMNS);
        writer.write_record(heading.chain(["version"]).map(escape_formula))?;
        for row in &self.rungs {
            let (mut members, scores) = (serde_json::to_value(row)?, list_scores(row));
            members["warnings"] = row.warnings.join("; ").into();
            let cells = (LEADING_COLUMNS.iter().map(|name| members.get(name)))
                .chain(score_columns.iter().map(|name| scores.get(name)))
                .chain(TRAILING_COLUMNS.iter().map(|name| members.get(name)));
            writer.write_record(cells.map(format_cell).chain([self.version.to_string()]))?;
        }
        writer.flush()
    }
}
