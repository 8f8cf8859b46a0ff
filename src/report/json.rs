//! The JSON format: libvmaf's members, byte-identical, then additional ones.

use std::fmt::Display;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::shard::ShardMetadata;
use super::{Precision, Report, Style};
use crate::Backend;

/// Writes each item on a new line at `depth`, and ends the line for the container's closing bracket.
fn write_items<T>(
    out: &mut dyn Write,
    depth: usize,
    items: impl IntoIterator<Item = T>,
    mut write_item: impl FnMut(&mut dyn Write, T) -> io::Result<()>,
) -> io::Result<()> {
    let indent = "  ".repeat(depth);
    for (index, item) in items.into_iter().enumerate() {
        write!(out, "{}\n{indent}", if index == 0 { "" } else { "," })?;
        write_item(out, item)?;
    }
    write!(out, "\n{}", &indent[2..])
}

/// Writes an object of scores, whose keys are already quoted.
fn write_scores(
    out: &mut dyn Write,
    depth: usize,
    precision: Precision,
    members: impl Iterator<Item = (impl Display, f64)>,
) -> io::Result<()> {
    write!(out, "{{")?;
    write_items(out, depth, members, |out, (key, score)| {
        write!(out, "{key}: {}", if score.is_finite() { precision.format(score) } else { "null".into() })
    })?;
    write!(out, "}}")
}

pub(super) fn write(
    report: &Report,
    out: &mut dyn Write,
    precision: Precision,
    style: Style,
) -> io::Result<()> {
    let shard = ShardMetadata::from_report(report);
    let precision = if shard.is_some() { Precision::MAX } else { precision };
    let fps = if report.fps.is_finite() { format!("{:.2}", report.fps) } else { "null".into() };
    write!(out, "{{\n  \"version\": {},\n  \"fps\": {fps},\n  \"frames\": [", Value::from(style.version))?;
    let keys: Vec<_> = report.keys().map(|key| Value::from(key).to_string()).collect();
    write_items(out, 2, report.rows(), |out, (frame, scores)| {
        write!(out, "{{\n      \"frameNum\": {frame},\n      \"metrics\": ")?;
        write_scores(out, 4, precision, keys.iter().zip(scores))?;
        write!(out, "\n    }}")
    })?;
    write!(out, "],\n  \"pooled_metrics\": {{")?;
    write_items(out, 2, report.pool_columns(), |out, (key, pooled_scores)| {
        write!(out, "{}: ", Value::from(key))?;
        write_scores(
            out,
            3,
            precision,
            pooled_scores.into_iter().map(|(method, score)| (Value::from(method), score)),
        )
    })?;
    write!(out, "}},\n  \"aggregate_metrics\": ")?;
    write_scores(out, 2, precision, report.aggregates().map(|(key, score)| (Value::from(key), score)))?;
    if !style.has_provenance {
        return writeln!(out, "\n}}");
    }

    let gpu_backend =
        report.placements.iter().map(|placement| placement.backend).find(|&backend| backend != Backend::Cpu);
    let mut provenance = json!(report.provenance);
    provenance["warnings"] = report.provenance.warnings().into();
    let additional_members = json!({
        "score_format": precision.to_printf_format(),
        "backend_used": gpu_backend.unwrap_or(Backend::Cpu),
        "feature_backends": report.placements,
        "skipped": report.skipped,
        "provenance": provenance,
    });
    // Without their braces, these members continue the open object.
    let members = format!("{additional_members:#}");
    write!(out, ",{}", members[1..members.len() - 1].trim_end())?;
    if let Some(shard) = shard {
        write!(out, ",\n  \"shard\": {}", serde_json::to_string(&shard)?)?;
    }
    writeln!(out, "\n}}")
}
