//! The flags that select a command's outputs.

use std::path::{Path, PathBuf};

use clap::Args;
use strum::VariantNames;
use vmaf::{Layout, Pool, Precision};

use crate::gates::GateArgs;
use crate::setting_flags::parse_flag_value;

#[derive(Args)]
pub struct ReportArgs {
    /// Write a report to FILE, or to stdout for -. {name}, {dir} and {index} are replaced by each distorted
    /// file's stem, directory name and number. Without it and a format flag, only the mean scores are printed
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Write XML: the default, unless the extension of FILE is .json, .csv or .sub
    #[arg(long, overrides_with_all = OutputFormat::VARIANTS)]
    xml: bool,
    /// Write JSON
    #[arg(long, overrides_with_all = OutputFormat::VARIANTS)]
    json: bool,
    /// Write CSV
    #[arg(long, overrides_with_all = OutputFormat::VARIANTS)]
    csv: bool,
    /// Write MicroDVD subtitles
    #[arg(long, overrides_with_all = OutputFormat::VARIANTS)]
    sub: bool,
    /// Score precision: legacy for six decimals, max for an exact round trip, or 1 to 17 significant digits
    #[arg(long, value_name = "DIGITS", default_value = "legacy", value_parser = parse_flag_value::<Precision>)]
    pub precision: Precision,
    /// Additional pooling methods to print and report, comma-separated: min, max, harmonic_mean, median, stddev, and
    /// percentiles such as p1 and p5
    #[arg(long, value_name = "METHODS", value_delimiter = ',', value_parser = parse_flag_value::<Pool>)]
    pub pool: Vec<Pool>,
    /// Write an HTML report with the scores over time, the worst frames, and a rate-quality plot
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write a row for each distorted video, with its bitrate and pooled scores: CSV if FILE ends in .csv, and otherwise
    /// JSON, on stdout for -
    #[arg(long, value_name = "FILE")]
    pub summary: Option<PathBuf>,
    #[command(flatten)]
    pub gates: GateArgs,
    /// Show no progress, and no scores on stderr
    #[arg(short, long)]
    pub quiet: bool,
}

/// Each name is both a flag and a file extension.
#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum OutputFormat {
    Xml,
    Json,
    Csv,
    Sub,
}

impl From<OutputFormat> for Layout {
    fn from(format: OutputFormat) -> Self {
        match format {
            OutputFormat::Xml => Self::Xml,
            OutputFormat::Json => Self::Json,
            OutputFormat::Csv => Self::Csv,
            OutputFormat::Sub => Self::Sub,
        }
    }
}

impl ReportArgs {
    /// The path of `--output`, or else stdout if a flag selects a format.
    pub fn get_output_template(&self) -> Option<&Path> {
        self.output.as_deref().or((self.xml || self.json || self.csv || self.sub).then_some("-".as_ref()))
    }

    /// The format that a flag selects, or else the output's extension, or else XML.
    pub fn format(&self) -> OutputFormat {
        use OutputFormat::{Csv, Json, Sub, Xml};
        let flags = [(self.xml, Xml), (self.json, Json), (self.csv, Csv), (self.sub, Sub)];
        let parse_extension = || self.output.as_ref()?.extension()?.to_str()?.parse().ok();
        flags
            .into_iter()
            .find_map(|(is_set, format)| is_set.then_some(format))
            .or_else(parse_extension)
            .unwrap_or(Xml)
    }
}
