//! Human-readable output: mean scores, a ladder's table, and a clip's worst segments.

use vmaf::report::{Table, clock};
use vmaf::{Precision, Report};

const SPARKLINE_BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SPARKLINE_WIDTH: usize = 60;
const WORST_SEGMENT_COUNT: usize = 3;
/// A longer cell overflows its column, so that one long key does not pad every row of a table.
const MAX_COLUMN_WIDTH: usize = 160;

fn format_score(score: f64, precision: Precision) -> String {
    match precision {
        Precision::Legacy => format!("{score:.6}"),
        _ => precision.format(score),
    }
}

/// Prevents `text` from moving the terminal's cursor or starting a line.
fn replace_control_characters(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

/// Formats the mean of each model as libvmaf prints it, then the mean of each requested feature, the aggregates and
/// the results of any additional pooling methods.
pub fn format_mean_scores(report: &Report, precision: Precision) -> String {
    let format_mean = |key: &str| format_score(report.get_clip_score(key).unwrap_or(f64::NAN), precision);
    let (models, keys) = (&report.provenance().models, report.headline_keys());
    let labels = models.iter().map(|model| model.label.as_str()).chain(keys[models.len()..].iter().copied());
    let labeled_keys: Vec<_> = labels.zip(&keys).collect();
    let format_line = |(label, key): &(&str, &&str)| format!("{label}: {}\n", format_mean(key));

    let mut lines: String = labeled_keys[..models.len()].iter().map(format_line).collect();
    for model in models {
        let keys = vmaf::Model::interval_keys(&model.name);
        if keys.iter().all(|key| report.scores(key).is_some()) {
            let [bagging, stddev, low, high] = keys.map(|key| format_mean(&key));
            lines += &format!("{}: {bagging}, ci.p95: [{low}, {high}], stddev: {stddev}\n", model.label);
        }
    }
    lines.extend(labeled_keys[models.len()..].iter().map(format_line));
    for (key, score) in report.iterate_clip_only_scores() {
        lines += &format!("{key}: {}\n", format_score(score, precision));
    }
    for (label, key) in labeled_keys {
        for (method, score) in report.added_pools(key) {
            lines += &format!("{label} {method}: {}\n", format_score(score, precision));
        }
    }
    lines
}

/// Formats `rows` with the first column left-aligned and the others right-aligned.
pub fn align_columns(rows: &[Vec<String>]) -> String {
    let measure_column =
        |column: usize| rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<_> = (0..).map_while(measure_column).collect();
    let format_row = |row: &Vec<String>| {
        let format_cell = |(column, cell): (usize, &String)| {
            let (cell, width) = (replace_control_characters(cell), widths[column].min(MAX_COLUMN_WIDTH));
            if column == 0 { format!("{cell:<width$}") } else { format!("  {cell:>width$}") }
        };
        format!("{}\n", row.iter().enumerate().map(format_cell).collect::<String>().trim_end())
    };
    rows.iter().map(format_row).collect()
}

/// Formats a ladder's table, with one row for each report.
pub fn format_ladder_table(reports: &[&Report], precision: Precision) -> String {
    let Table { heading, rows, .. } = Table::new(reports, |score| format_score(score, precision));
    align_columns(&[vec![heading], rows].concat())
}

/// Formats a sparkline of the first headline metric, in which each bar is the worst score of its frames, followed by
/// the worst segments.
pub fn format_timeline(report: &Report) -> Option<String> {
    let key = *report.headline_keys().first()?;
    let scores = report.scores(key).filter(|scores| scores.len() > 1)?;
    let select_worse = if report.metric(key)?.is_higher_better { f64::min } else { f64::max };
    let finite_scores = scores.iter().copied().filter(|score| score.is_finite());
    let (min, max) = (finite_scores.clone().reduce(f64::min)?, finite_scores.reduce(f64::max)?);
    let select_bar = |scores: &[f64]| {
        let worst = scores.iter().copied().fold(f64::NAN, select_worse);
        let level = if max > min { ((worst - min) / (max - min) * 7.0).round() as usize } else { 3 };
        SPARKLINE_BARS[level.min(7)]
    };
    let sparkline: String = scores.chunks(scores.len().div_ceil(SPARKLINE_WIDTH)).map(select_bar).collect();
    let mut lines =
        replace_control_characters(&format!("{}: {key} from {min:.2} to {max:.2}", report.name()));
    lines += &format!("\n  {sparkline}");
    let format_range =
        |[first, last]: [String; 2]| if first == last { first } else { format!("{first} to {last}") };
    for segment in report.worst(key, WORST_SEGMENT_COUNT, report.frames_a_second(), 0) {
        let noun = if segment.frames[0] == segment.frames[1] { "frame" } else { "frames" };
        let frames = format_range(segment.frames.map(|frame| frame.to_string()));
        lines += &format!("\n  worst: {:.2} in {noun} {frames}", segment.score);
        if let [Some(first), Some(last)] = segment.frames.map(|frame| report.time(frame).map(clock)) {
            lines += &format!(" ({})", format_range([first, last]));
        }
    }
    Some(lines)
}
