//! The CSV and MicroDVD subtitle formats, which have one line per frame.

use std::io::{self, Write};

use super::{Precision, Report, escape_name};

/// Prevents a spreadsheet from evaluating `text` as a formula.
pub fn escape_formula(text: &str) -> String {
    format!("{}{text}", if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" })
}

fn escape_csv_field(key: &str) -> String {
    let key = escape_formula(key);
    if key.contains([',', '"', ';']) { format!("\"{}\"", key.replace('"', "\"\"")) } else { key }
}

pub fn write_csv(report: &Report, out: &mut dyn Write, precision: Precision) -> io::Result<()> {
    writeln!(out, "Frame,{}", report.keys().map(|key| escape_csv_field(key) + ",").collect::<String>())?;
    for (frame, scores) in report.rows() {
        writeln!(out, "{frame},{}", scores.map(|score| precision.format(score) + ",").collect::<String>())?;
    }
    Ok(())
}

pub fn write_sub(report: &Report, out: &mut dyn Write, precision: Precision) -> io::Result<()> {
    let names: Vec<_> = report.keys().map(|key| escape_name(key, |_, c| !"|{}".contains(c))).collect();
    for (frame, scores) in report.rows() {
        write!(out, "{{{frame}}}{{{}}}frame: {frame}|", frame + 1)?;
        for (name, score) in names.iter().zip(scores) {
            write!(out, "{name}: {}|", precision.format(score))?;
        }
        writeln!(out)?;
    }
    Ok(())
}
