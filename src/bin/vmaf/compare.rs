//! `vmaf compare`: a table of the differences between two reports.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use vmaf::Precision;
use vmaf::report::{Comparison, Gap};

use crate::console::print_stdout;
use crate::score_text::align_columns;

/// The exit status of any error, as in diff(1).
pub const ERROR_EXIT_CODE: u8 = 2;

/// Compare two JSON or XML reports of vmaf or libvmaf, metric by metric
///
/// Exits with 0 if they agree, 1 if a score differs or only one has a metric or a frame, and 2 if one cannot be read
/// or they have no score in common.
#[derive(Args)]
pub struct CompareArgs {
    /// The first report
    #[arg(value_name = "A")]
    first: PathBuf,
    /// The second report
    #[arg(value_name = "B")]
    second: PathBuf,
    /// The maximum absolute difference between scores that agree
    #[arg(long, value_name = "X", default_value = "0", value_parser = parse_tolerance, allow_hyphen_values = true)]
    tolerance: f64,
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|value: &f64| value.is_finite() && *value >= 0.0)
        .ok_or("expected a finite number of at least 0")
}

pub fn run(flags: &CompareArgs) -> Result<u8> {
    let (comparison, tolerance) = (Comparison::of(&flags.first, &flags.second)?, flags.tolerance);
    let format_row = |gap: &Gap| {
        let frame = gap.frame.map_or("-".into(), |frame| frame.to_string());
        let cells = [gap.key.clone(), Precision::Digits(6).format(gap.difference), frame];
        let scores = gap.scores.map(|score| score.to_string());
        let verdict = gap.exceeds(tolerance).then(|| "differs".into());
        let cell_count = if gap.difference > 0.0 { 6 } else { 2 };
        cells.into_iter().chain(scores).chain(verdict).take(cell_count).collect()
    };
    // A pooled score is listed only if it exceeds the tolerance and its per-frame scores do not.
    let metrics: HashMap<_, _> = comparison.metrics.iter().map(|gap| (gap.key.as_str(), gap)).collect();
    let is_listed = |gap: &&Gap| {
        let metric = gap.key.rsplit_once(' ').and_then(|(key, _)| metrics.get(key));
        metric.is_none_or(|metric| gap.exceeds(tolerance) && !metric.exceeds(tolerance))
    };
    let heading = ["metric", "largest difference", "frame", "A", "B"].map(String::from).to_vec();
    let gaps = comparison.metrics.iter().chain(comparison.overall.iter().filter(is_listed));
    let mut text = align_columns(&[heading].into_iter().chain(gaps.map(format_row)).collect::<Vec<_>>());

    for (index, path) in [&flags.first, &flags.second].into_iter().enumerate() {
        if !comparison.lone_keys[index].is_empty() {
            text += &format!("only in {}: {}\n", path.display(), comparison.lone_keys[index].join(", "));
        }
        if let frames @ [first, ..] = &comparison.lone_frames[index][..] {
            text +=
                &format!("only in {}: {} of its frames, from frame {first}\n", path.display(), frames.len());
        }
    }
    print_stdout(&text).map(|()| (!comparison.agrees(tolerance)).into())
}
