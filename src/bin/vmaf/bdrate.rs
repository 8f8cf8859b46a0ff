//! `vmaf bdrate`: the Bjøntegaard deltas between two summaries.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;
use vmaf::Pool;
use vmaf::report::{BdComparison, Summary};

use crate::console::{print_stdout, print_warning};
use crate::exit_status::report_errors;
use crate::score_text::align_columns;
use crate::setting_flags::parse_flag_value;

/// Print the BD-rate and BD-quality of one ladder against another, for each metric
///
/// It compares the convex hulls of two --summary files, interpolated by PCHIP. A negative BD-rate is a saving. It fails
/// if the curves do not overlap or are not monotonic.
#[derive(Args)]
pub struct BdrateArgs {
    /// The JSON summary to compare with
    #[arg(value_name = "ANCHOR")]
    anchor: PathBuf,
    /// The JSON summary under test
    #[arg(value_name = "TEST")]
    test: PathBuf,
    /// The pooling method of the scores, which both summaries must have
    #[arg(long, value_name = "METHOD", default_value = "mean", value_parser = parse_flag_value::<Pool>)]
    pool: Pool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn has_several_references(comparisons: &[BdComparison]) -> bool {
    comparisons.iter().any(|comparison| comparison.reference != comparisons[0].reference)
}

/// Formats the comparisons that have succeeded. With several references, a metric that all have also gets their mean.
fn format_table(comparisons: &[BdComparison]) -> String {
    let format_row = |name: String, [rate, quality]: [f64; 2]| {
        vec![
            name,
            format!("{rate:+.4}%"),
            if quality.is_nan() { "-".into() } else { format!("{quality:+.6}") },
        ]
    };
    let get_deltas =
        |comparison: &BdComparison| comparison.result.as_ref().ok().map(|delta| [delta.rate, delta.quality]);
    let (mut rows, is_list) = (Vec::new(), has_several_references(comparisons));
    for comparison @ BdComparison { key, reference, .. } in comparisons {
        let name = if is_list { format!("{key} of {reference}") } else { key.clone() };
        rows.extend(get_deltas(comparison).map(|deltas| format_row(name, deltas)));
    }
    for BdComparison { key, .. } in comparisons
        .iter()
        .take_while(|comparison| is_list && comparison.reference == comparisons[0].reference)
    {
        let deltas: Option<Vec<_>> =
            comparisons.iter().filter(|comparison| comparison.key == *key).map(get_deltas).collect();
        let compute_means = |deltas: Vec<[f64; 2]>| {
            [0, 1].map(|index| deltas.iter().map(|delta| delta[index]).sum::<f64>() / deltas.len() as f64)
        };
        rows.extend(deltas.map(|deltas| format_row(format!("{key}, mean"), compute_means(deltas))));
    }
    let heading = (!rows.is_empty()).then(|| ["metric", "BD-rate", "BD-quality"].map(String::from).into());
    align_columns(&heading.into_iter().chain(rows).collect::<Vec<_>>())
}

/// Compares each codec of a ladder with the first.
pub fn format_codec_comparisons(summary: &Summary) -> String {
    let (mut text, codecs) = (String::new(), summary.list_codecs());
    if summary.rungs.iter().any(|row| row.reference != summary.rungs[0].reference) {
        return text;
    }
    for codec in codecs.iter().skip(1) {
        let comparisons = summary
            .select_codec(&codecs[0])
            .compare_curves(&summary.select_codec(codec), Pool::MEAN)
            .unwrap_or_default();
        text += &format!("\n{codec} against {}\n{}", codecs[0], format_table(&comparisons));
        for BdComparison { key, result, .. } in &comparisons {
            let format_note = |error| align_columns(&[vec![format!("{key} has no BD-rate: {error}")]]);
            text.extend(result.as_ref().err().map(format_note));
        }
    }
    text
}

pub fn run(flags: &BdrateArgs) -> Result<u8> {
    let (anchor, test) = (Summary::read(&flags.anchor)?, Summary::read(&flags.test)?);
    let comparisons = anchor.compare_curves(&test, flags.pool)?;
    let is_list = has_several_references(&comparisons);
    if let Some((first, second)) = anchor.rungs.first().zip(test.rungs.first())
        && !is_list
        && (first.reference != second.reference
            || first.frames.zip(second.frames).is_some_and(|(a, b)| a != b))
    {
        print_warning("the summaries differ in the reference's path or in the number of frames");
    }
    let describe_comparison = |BdComparison { reference, key, result, .. }: &BdComparison| {
        let (delta, error) = (result.as_ref().ok(), result.as_ref().err().map(ToString::to_string));
        json!({ "reference": reference, "key": key, "bd_rate": delta.map(|delta| delta.rate),
            "bd_quality": delta.map(|delta| delta.quality), "error": error })
    };
    print_stdout(&match flags.json {
        true => format!("{:#}\n", comparisons.iter().map(describe_comparison).collect::<serde_json::Value>()),
        false => format_table(&comparisons),
    })?;
    let convert_error = |BdComparison { reference, key, result, .. }: BdComparison| {
        Some(anyhow::Error::from(result.err()?).context(if is_list {
            format!("{key} of {reference}")
        } else {
            key
        }))
    };
    Ok(report_errors(&comparisons.into_iter().filter_map(convert_error).collect::<Vec<_>>()))
}
