//! The XML format. Scripts parse it with regular expressions, so it must stay byte-identical to libvmaf's.

use std::io::{self, Write};

use super::{Precision, Report, Style, escape_name};

/// Converts `key` to a valid attribute name.
fn to_attribute_name(key: &str) -> String {
    let has_reserved_prefix = key.get(..3).is_some_and(|start| start.eq_ignore_ascii_case("xml"));
    escape_name(key, |offset, c| match offset {
        0 => !has_reserved_prefix && (c.is_ascii_alphabetic() || c == '_'),
        _ => c.is_ascii_alphanumeric() || "_-.".contains(c),
    })
}

/// Escapes an attribute value or a comment, and replaces characters that XML forbids or that would start a line.
fn escape_text(text: &str) -> String {
    let text = text.replace(|c| matches!(c, '\0'..' ' | '\u{fffe}' | '\u{ffff}'), "\u{fffd}");
    quick_xml::escape::partial_escape(text).replace('"', "&quot;")
}

pub(super) fn write(
    report: &Report,
    out: &mut dyn Write,
    precision: Precision,
    style: Style,
) -> io::Result<()> {
    let write_element =
        |out: &mut dyn Write, start: &str, attributes: &mut dyn Iterator<Item = (&str, f64)>| {
            write!(out, "{start} ")?;
            for (name, score) in attributes {
                write!(out, "{name}=\"{}\" ", precision.format(score))?;
            }
            writeln!(out, "/>")
        };
    let [width, height] = report.size;
    writeln!(out, "<VMAF version=\"{}\">", escape_text(style.version))?;
    writeln!(out, "  <params qualityWidth=\"{width}\" qualityHeight=\"{height}\" />")?;
    writeln!(out, "  <fyi fps=\"{:.2}\" />", report.fps)?;
    writeln!(out, "  <frames>")?;
    let names: Vec<_> = report.keys().map(to_attribute_name).collect();
    for (frame, scores) in report.rows() {
        write_element(
            out,
            &format!("    <frame frameNum=\"{frame}\""),
            &mut names.iter().map(String::as_str).zip(scores),
        )?;
    }
    writeln!(out, "  </frames>\n  <pooled_metrics>")?;
    for (key, pooled_scores) in report.pool_columns() {
        write_element(
            out,
            &format!("    <metric name=\"{}\"", escape_text(key)),
            &mut pooled_scores.iter().map(|(method, score)| (method.as_str(), *score)),
        )?;
    }
    writeln!(out, "  </pooled_metrics>")?;
    write_element(out, "  <aggregate_metrics", &mut report.aggregates())?;
    // Third-party schemas allow no additional element, so notes are comments.
    let notes = [report.provenance.steps(), report.provenance.warnings()].concat();
    for note in notes.iter().filter(|_| style.has_provenance) {
        writeln!(out, "  <!-- {} -->", escape_text(note).replace("--", "-&#45;"))?;
    }
    writeln!(out, "</VMAF>")
}
