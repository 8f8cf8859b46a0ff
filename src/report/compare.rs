//! Compares two report files, metric by metric.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::reader::{self, ParsedScores};
use crate::error::{Result, fail};

/// A pooled key is copied for each of its pooling methods, so an unlimited length would allow quadratic memory use.
const MAX_POOLED_KEY_BYTES: usize = 1024;

/// The differences between two reports.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Comparison {
    /// Each per-frame metric that both reports have.
    pub metrics: Vec<Gap>,
    /// Each pooled score and aggregate that both reports have.
    pub overall: Vec<Gap>,
    /// The metrics and aggregates that only the first report has, and those that only the second has.
    pub lone_keys: [Vec<String>; 2],
    /// The frames that only the first report lists, and those that only the second lists.
    pub lone_frames: [Vec<u64>; 2],
}

/// The largest difference in one metric.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Gap {
    /// The metric's key.
    pub key: String,
    /// The absolute difference, which is infinite if only one report has a finite score.
    pub difference: f64,
    /// The first frame with that difference.
    pub frame: Option<u64>,
    /// Each report's score at `frame`.
    pub scores: [f64; 2],
}

impl Gap {
    fn new(key: &str, frame: Option<u64>, scores: [f64; 2]) -> Self {
        // JSON writes NaN and both infinities as `null`, so NaN equals any non-finite score.
        let difference = match scores.map(f64::is_finite) {
            [true, true] => (scores[0] - scores[1]).abs(),
            _ if scores[0] == scores[1]
                || scores.iter().any(|score| score.is_nan())
                    && !scores.iter().any(|score| score.is_finite()) =>
            {
                0.0
            }
            _ => f64::INFINITY,
        };
        Self { key: key.into(), difference, frame, scores }
    }

    /// Whether the scores, as written in decimal, differ by more than `tolerance`.
    pub fn exceeds(&self, tolerance: f64) -> bool {
        // Conversion from decimal to binary can increase the difference by up to one ULP.
        let rounding_error =
            if tolerance > 0.0 { f64::EPSILON * self.scores[0].abs().max(self.scores[1].abs()) } else { 0.0 };
        self.difference.is_infinite() || self.difference > tolerance + rounding_error
    }
}

impl Comparison {
    /// Compares two JSON or XML reports of vmaf or libvmaf. Fails if they have no score in common.
    pub fn of(first: &Path, second: &Path) -> Result<Self> {
        let read = |path: &Path| SortedScores::read(path).map_err(|error| error.with_context(path.display()));
        let (a, b) = (read(first)?, read(second)?);
        let b_columns: HashMap<_, _> = b.columns.iter().map(|(key, column)| (key, column)).collect();
        let metrics: Vec<_> = (a.columns.iter())
            .filter_map(|(key, column)| Some(find_max_gap(key, [column, b_columns.get(key)?], [&a, &b])))
            .collect();
        let b_overall: HashMap<_, _> = b.overall.iter().map(|(key, score)| (key, *score)).collect();
        let overall: Vec<_> = (a.overall.iter())
            .filter_map(|(key, score)| Some(Gap::new(key, None, [*score, *b_overall.get(key)?])))
            .collect();
        // A report without frames can still have pooled scores, all of them NaN.
        if metrics.iter().all(|gap| gap.frame.is_none())
            && overall.iter().flat_map(|gap| gap.scores).all(|score| !score.is_finite())
        {
            fail!(
                Input,
                "nothing to compare: {} and {} have no score in common",
                first.display(),
                second.display()
            );
        }
        let pairs = [(&a, &b), (&b, &a)];
        let lone_keys = pairs.map(|(report, other)| {
            let mut seen: HashSet<_> = other.keys.iter().collect();
            report.keys.iter().filter(|&key| seen.insert(key)).cloned().collect()
        });
        let lone_frames = pairs.map(|(report, other)| {
            report.frames.iter().copied().filter(|&frame| !other.has_frame(frame)).collect()
        });
        Ok(Self { metrics, overall, lone_keys, lone_frames })
    }

    /// Whether both reports have the same frames and metrics, and no scores differ by more than `tolerance`.
    pub fn agrees(&self, tolerance: f64) -> bool {
        self.lone_keys.iter().all(Vec::is_empty)
            && self.lone_frames.iter().all(Vec::is_empty)
            && !self.metrics.iter().chain(&self.overall).any(|gap| gap.exceeds(tolerance))
    }
}

/// One report of a comparison, with `frames` and each column sorted by frame number.
struct SortedScores {
    frames: Vec<u64>,
    columns: Vec<(String, Vec<(u64, f64)>)>,
    /// Pooled scores, named `KEY METHOD`, then aggregates.
    overall: Vec<(String, f64)>,
    /// Per-frame, pooled and aggregate keys, with duplicates. Two reports can agree and differ in pooling methods.
    keys: Vec<String>,
}

impl SortedScores {
    fn read(path: &Path) -> Result<Self> {
        let ParsedScores { mut frames, mut columns, pooled, aggregates, .. } =
            ParsedScores::parse(&reader::read_text(path)?)?;
        frames.sort_unstable();
        if let Some([frame, _]) = frames.array_windows().find(|[a, b]| a == b) {
            fail!(Input, "frame {frame} is listed twice, so this is not the report of one run");
        }
        if pooled.iter().any(|(key, _)| key.len() > MAX_POOLED_KEY_BYTES) {
            fail!(Input, "a pooled key is longer than {MAX_POOLED_KEY_BYTES} bytes");
        }
        columns.iter_mut().for_each(|(_, column)| column.sort_unstable_by_key(|&(frame, _)| frame));
        let keys = (columns.iter().map(|(key, _)| key.clone()))
            .chain(pooled.iter().map(|(key, _)| key.clone()))
            .chain(aggregates.iter().map(|(key, _)| key.clone()))
            .collect();
        let pooled_scores = pooled.iter().flat_map(|(key, methods)| {
            methods.iter().map(move |(method, score)| (format!("{key} {method}"), *score))
        });
        Ok(Self { frames, columns, overall: pooled_scores.chain(aggregates).collect(), keys })
    }

    fn has_frame(&self, frame: u64) -> bool {
        self.frames.binary_search(&frame).is_ok()
    }
}

/// Compares the two `columns` of `key` over the frames that both `reports` list. A missing score counts as NaN.
fn find_max_gap(key: &str, columns: [&[(u64, f64)]; 2], reports: [&SortedScores; 2]) -> Gap {
    let compare_frame = |frame: u64| {
        let scores = columns.map(|column| {
            column.binary_search_by_key(&frame, |entry| entry.0).map_or(f64::NAN, |index| column[index].1)
        });
        Gap::new("", Some(frame), scores)
    };
    let max_gap = (columns.into_iter().flatten().map(|&(frame, _)| frame))
        .filter(|&frame| reports.iter().all(|report| report.has_frame(frame)))
        .map(compare_frame)
        .max_by(|a, b| a.difference.total_cmp(&b.difference).then(b.frame.cmp(&a.frame)));
    Gap { key: key.into(), ..max_gap.unwrap_or(Gap::new("", None, [f64::NAN; 2])) }
}
