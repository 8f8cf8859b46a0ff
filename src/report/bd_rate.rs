//! Compares the rate-quality curves of two summaries, or of two codecs in one.

use std::collections::HashMap;

use super::collect_unique;
use super::rate_curve::{RatePoint, compute_deltas, find_convex_hull};
use super::summary::{Summary, SummaryMetric, SummaryRow};
use crate::error::{Result, fail};
use crate::score::Pool;

/// The Bjøntegaard deltas of a test curve against an anchor curve.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct BdDelta {
    /// The mean change of the bitrate at equal quality, in percent. A negative one is a saving.
    pub rate: f64,
    /// The mean change of the score at equal bitrate. It is NaN if the bitrates do not overlap.
    pub quality: f64,
}

/// The comparison of two curves for one metric.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BdComparison {
    /// The reference of both curves.
    pub reference: String,
    /// The metric's key.
    pub key: String,
    /// The deltas, or why the curves cannot be compared.
    pub result: Result<BdDelta>,
}

impl Summary {
    /// The distinct codecs of the scored rungs, in the order of their first rungs.
    pub fn list_codecs(&self) -> Vec<String> {
        collect_unique(self.rungs.iter().filter_map(|row| row.codec.clone()))
    }

    /// Returns the summary of the rungs that have `codec`.
    pub fn select_codec(&self, codec: &str) -> Self {
        let rungs = self.rungs.iter().filter(|row| row.codec.as_deref() == Some(codec)).cloned().collect();
        Self { version: self.version, metrics: self.metrics.clone(), rungs }
    }

    /// Compares the convex hull of `test` with that of this anchor, for each metric that both have. If either has
    /// several references, it does so for each of them, matched by path.
    pub fn compare_curves(&self, test: &Self, pool: Pool) -> Result<Vec<BdComparison>> {
        let is_shared = |metric: &&SummaryMetric| test.metrics.iter().any(|other| other.key == metric.key);
        let metrics: Vec<_> = self.metrics.iter().filter(is_shared).collect();
        if metrics.is_empty() {
            fail!(Input, "the summaries have no metric in common");
        }
        let groups = [self, test].map(|summary| {
            let mut groups = HashMap::<_, Vec<_>>::new();
            summary.rungs.iter().for_each(|row| groups.entry(row.reference.as_str()).or_default().push(row));
            groups
        });
        let mut references =
            collect_unique(self.rungs.iter().chain(&test.rungs).map(|row| row.reference.clone()));
        let has_one_reference = groups.iter().all(|groups| groups.len() == 1);
        references.truncate(if has_one_reference { 1 } else { usize::MAX });
        let mut comparisons = Vec::new();
        for reference in references {
            let rows = groups.each_ref().map(|groups| {
                let rows =
                    if has_one_reference { groups.values().next() } else { groups.get(reference.as_str()) };
                rows.map_or(&[][..], Vec::as_slice)
            });
            comparisons.extend(metrics.iter().map(|metric| BdComparison {
                reference: reference.clone(),
                key: metric.key.clone(),
                result: compare_rows(rows, metric, pool),
            }));
        }
        Ok(comparisons)
    }
}

fn compare_rows([anchor, test]: [&[&SummaryRow]; 2], metric: &SummaryMetric, pool: Pool) -> Result<BdDelta> {
    let scored_rows = || anchor.iter().chain(test).filter(|row| row.scores.contains_key(&metric.key));
    let models = scored_rows().filter_map(|row| row.models.get(&metric.key));
    if let [first, second, ..] =
        &collect_unique(models.map(|model| model.trim_start_matches("version=").into()))[..]
    {
        fail!(Input, "the rungs were scored by different models: {first} and {second}");
    }
    let [anchor, test] = [anchor, test].map(|rows| find_monotonic_hull(rows, metric, pool));
    let (rate, quality) = compute_deltas(&anchor?, &test?)?;
    Ok(BdDelta { rate, quality: if metric.higher_is_better { quality } else { -quality } })
}

/// Fails if a rung has failed, or scores worse than one with fewer bits and the same codec and format.
fn find_monotonic_hull(rows: &[&SummaryRow], metric: &SummaryMetric, pool: Pool) -> Result<Vec<RatePoint>> {
    if let Some((path, error)) = rows.iter().find_map(|row| Some((&row.path, row.error.as_ref()?))) {
        fail!(Input, "{path} was not scored: {error}");
    }
    if let Some(row) = rows.iter().find(|row| {
        row.scores.get(&metric.key).is_some_and(|results| results.get(pool.to_string()).is_none())
    }) {
        fail!(Input, "{} has no score for the pooling method {pool}", row.path);
    }
    let mut points: Vec<_> =
        rows.iter().enumerate().filter_map(|(index, row)| row.get_rate_point(index, metric, pool)).collect();
    points.sort_by(|a, b| a.bitrate.total_cmp(&b.bitrate).then(a.quality.total_cmp(&b.quality)));
    let mut previous_points = HashMap::new();
    for point in &points {
        let SummaryRow { codec, width, height, depth, frame_rate, path, .. } = rows[point.index];
        let previous =
            previous_points.insert((codec, width, height, depth, frame_rate.map(f64::to_bits)), point);
        if let Some(previous) = previous.filter(|previous| previous.quality > point.quality) {
            let previous_path = &rows[previous.index].path;
            fail!(
                Input,
                "the curve is not monotonic: {path} has a higher bitrate than {previous_path} at the same size, but a worse score"
            );
        }
    }
    Ok(find_convex_hull(points))
}
