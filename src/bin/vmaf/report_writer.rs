//! Validates a command's outputs before scoring, and writes its complete and partial reports afterwards.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};
use vmaf::report::{Summary, write_html};
use vmaf::{ErrorKind, Pool, Precision, Report};

use crate::bdrate::format_codec_comparisons;
use crate::console::{self, print_once, print_stderr, print_warning};
use crate::gates::GateArgs;
use crate::output::{InputFiles, Output, WriteContents};
use crate::output_template::{expand_template, has_placeholder};
use crate::report_args::{OutputFormat, ReportArgs};
use crate::score_text;
use crate::setting_flags::with_flag_names;
use crate::video_list::VideoPair;

/// Warnings printed per video. Dropped and duplicated frames can number thousands, and the report lists them all.
const MAX_WARNINGS: usize = 10;

/// The result of scoring one distorted video.
#[derive(Clone, Default)]
pub struct VideoResult {
    /// Only the frames scored so far, if there is an `error`.
    pub report: Option<Report>,
    pub error: Option<vmaf::Error>,
    pub is_written: bool,
}

impl VideoResult {
    fn complete_report(&self) -> Option<&Report> {
        self.report.as_ref().filter(|_| self.error.is_none())
    }

    fn partial_report(&self) -> Option<&Report> {
        self.report.as_ref().filter(|_| self.error.is_some())
    }
}

pub struct ReportWriter {
    pairs: Vec<VideoPair>,
    /// One for each distorted video, or none without `--output`.
    outputs: Vec<Output>,
    html_output: Option<Output>,
    summary_output: Option<Output>,
    format: OutputFormat,
    precision: Precision,
    pooling_methods: Vec<Pool>,
    gates: GateArgs,
    is_quiet: bool,
}

/// Saves a partial report for `output`, and prints where `description` is.
fn save_partial(output: &Output, extension: &str, description: &str, write_contents: WriteContents) {
    match output.save_partial(extension, write_contents) {
        Ok(Some(path)) => print_stderr(format_args!("vmaf: {description} is in {}", path.display())),
        Ok(None) => {}
        Err(error) => print_stderr(format_args!("vmaf: cannot save {description}: {error:#}")),
    }
}

/// Writes a complete report to `output` or, if that fails, saves it elsewhere and returns the error.
fn write_or_save(output: &Output, extension: &str, write_contents: WriteContents) -> Result<()> {
    output.write(write_contents).inspect_err(|_| {
        let description = format!("the complete report for {}", output.path.display());
        save_partial(output, extension, &description, write_contents);
    })
}

impl ReportWriter {
    /// Checks that each output is writable, and would overwrite neither one of `inputs` nor another output.
    pub fn new(
        flags: &ReportArgs,
        precision: Precision,
        pairs: Vec<VideoPair>,
        inputs: &InputFiles,
    ) -> Result<Self> {
        let mut descriptions = HashMap::new();
        let mut create_output = |path: &Path, should_create_directory, description: String, advice: &str| {
            let output = Output::new(path, inputs, should_create_directory)?;
            for destination in output.list_destinations() {
                if let Some(other) = descriptions.insert(destination, description.clone()) {
                    let message = format!(
                        "{other} and {description} would both be written to {}; {advice}",
                        path.display()
                    );
                    bail!(ErrorKind::Usage.because(message));
                }
            }
            Ok(output)
        };
        let mut outputs = Vec::new();
        if let Some(template) = flags.get_output_template() {
            let has_placeholder = has_placeholder(template);
            let advice = if has_placeholder {
                "add {dir} or {index} to --output"
            } else {
                "put {name} in --output, or use --summary"
            };
            for (index, VideoPair { distorted, .. }) in pairs.iter().enumerate() {
                let (path, description) = (
                    expand_template(template, distorted, index),
                    format!("the report of {}", distorted.display()),
                );
                outputs.push(create_output(&path, has_placeholder, description, advice)?);
            }
        }
        let [html_output, summary_output] =
            [(&flags.html, "--html"), (&flags.summary, "--summary")].map(|(path, flag)| {
                path.as_deref()
                    .map(|path| create_output(path, false, format!("that of {flag}"), "change one"))
                    .transpose()
            });
        Ok(Self {
            pairs,
            outputs,
            html_output: html_output?,
            summary_output: summary_output?,
            format: flags.format(),
            precision,
            pooling_methods: flags.pool.clone(),
            gates: flags.gates.clone(),
            is_quiet: flags.quiet,
        })
    }

    fn all_outputs(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter().chain(&self.html_output).chain(&self.summary_output)
    }

    /// Whether the scores go nowhere but to stdout.
    pub fn is_stdout_only(&self) -> bool {
        self.all_outputs().all(Output::is_stdout)
    }

    /// Whether a write can block indefinitely.
    pub fn has_stream(&self) -> bool {
        self.all_outputs().any(Output::is_stream)
    }

    /// Writes one video's complete report or saves its partial one, unless that has been done.
    pub fn write_video_result(&self, video_index: usize, result: &mut VideoResult) -> Result<()> {
        if std::mem::replace(&mut result.is_written, true) {
            return Ok(());
        }
        result.report.iter_mut().for_each(|report| report.add_pools(&self.pooling_methods));
        result.error = result.error.take().map(with_flag_names);
        self.write_report(video_index, result)
    }

    /// Writes all outputs and prints the pooled scores. Returns the errors of `results`, then any write errors, then
    /// any missed gates.
    pub fn write_results(&self, mut results: Vec<VideoResult>) -> Vec<anyhow::Error> {
        let video_results = results.iter_mut().enumerate();
        let mut write_errors: Vec<_> = video_results
            .filter_map(|(index, result)| self.write_video_result(index, result).err())
            .collect();
        write_errors.extend(self.write_html_report(&results).err());
        write_errors.extend(self.write_summary(&results).err());

        let reports: Vec<_> = results.iter().filter_map(VideoResult::complete_report).collect();
        if !reports.is_empty() {
            reports.iter().for_each(|report| self.print_warnings(report));
            let has_write_error = !write_errors.is_empty();
            write_errors.extend(self.print_scores(&results, &reports, has_write_error).err());
        }
        let gate_failures: Vec<_> =
            reports.iter().flat_map(|report| self.gates.list_failures(report)).collect();
        let errors = results.into_iter().filter_map(|result| result.error).map(Into::into);
        errors.chain(write_errors).chain(gate_failures.into_iter().map(Into::into)).collect()
    }

    fn create_summary(&self, results: &[VideoResult], precision: Precision) -> Summary {
        let paths: Vec<_> = self
            .pairs
            .iter()
            .map(|pair| [&pair.reference, &pair.distorted].map(|path| path.to_string_lossy()))
            .collect();
        let videos = paths.iter().zip(results).filter_map(|([reference, distorted], result)| {
            Some((
                &**reference,
                &**distorted,
                result.error.as_ref().map(Err).or(result.report.as_ref().map(Ok))?,
            ))
        });
        Summary::new(videos, precision)
    }

    /// The summary of an interrupted run replaces no earlier one.
    fn write_summary(&self, results: &[VideoResult]) -> Result<()> {
        let Some(output) = &self.summary_output else { return Ok(()) };
        let summary = self.create_summary(results, self.precision);
        let is_csv = output.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
        let write_contents =
            |out: &mut dyn Write| if is_csv { summary.write_csv(out) } else { summary.write_json(out) };
        let extension = if is_csv { "csv" } else { "json" };
        if results.iter().flat_map(|result| &result.error).any(|error| error.kind() == ErrorKind::Cancelled) {
            save_partial(output, extension, "the partial summary", &write_contents);
            return Ok(());
        }
        write_or_save(output, extension, &write_contents)
    }

    fn write_report(&self, video_index: usize, result: &VideoResult) -> Result<()> {
        let Some(report) = &result.report else { return Ok(()) };
        let (output, extension) = (self.outputs.get(video_index), self.format.into());
        let write_contents = |out: &mut dyn Write| report.write(out, self.format.into(), self.precision);
        if result.error.is_none() {
            return output.map_or(Ok(()), |output| write_or_save(output, extension, &write_contents));
        }
        let subject = format!("{} ({})", report.name(), format_scored_frames(report));
        if let Some(output) = output {
            save_partial(output, extension, &format!("the partial report of {subject}"), &write_contents);
        }
        let scores = score_text::format_mean_scores(report, self.precision);
        let scores: String = scores.lines().flat_map(|line| ["\n  ", line]).collect();
        print_stderr(format_args!("vmaf: partial scores of {subject}:{scores}"));
        Ok(())
    }

    /// Writes the complete reports as HTML. If there are partial ones, also saves a partial file with all of them.
    fn write_html_report(&self, results: &[VideoResult]) -> Result<()> {
        let Some(output) = &self.html_output else { return Ok(()) };
        let errors: Vec<_> = results.iter().filter_map(|result| result.error.as_ref()).collect();
        let create_notice = |report: &Report| {
            ErrorKind::Length.because(format!(
                "the rest of {} ({})",
                report.name(),
                format_scored_frames(report)
            ))
        };
        let notices: Vec<_> =
            results.iter().filter_map(VideoResult::partial_report).map(create_notice).collect();
        if !notices.is_empty() {
            let reports: Vec<_> = results.iter().filter_map(|result| result.report.as_ref()).collect();
            let errors: Vec<_> = notices.iter().chain(errors.iter().copied()).collect();
            save_partial(output, "html", "the partial HTML report", &|out| {
                write_html(out, &reports, &errors)
            });
        }
        let reports: Vec<_> = results.iter().filter_map(VideoResult::complete_report).collect();
        if reports.is_empty() {
            return Ok(());
        }
        write_or_save(output, "html", &|out| write_html(out, &reports, &errors))
    }

    fn print_warnings(&self, report: &Report) {
        if !self.is_quiet {
            report.provenance().automatic_steps().iter().for_each(|step| print_once(format!("vmaf: {step}")));
        }
        let warnings = report.provenance().warnings();
        warnings.iter().take(MAX_WARNINGS).for_each(|warning| print_warning(warning));
        if warnings.len() > MAX_WARNINGS {
            let (name, count) = (report.name(), warnings.len() - MAX_WARNINGS);
            print_warning(&format!(
                "the report of {name} lists {count} more runs of dropped or duplicated frames"
            ));
        }
    }

    /// Prints the pooled scores on stdout if they belong there. Otherwise, or if that fails, they go to stderr on a
    /// terminal or after a write error.
    fn print_scores(
        &self,
        results: &[VideoResult],
        reports: &[&Report],
        has_write_error: bool,
    ) -> Result<()> {
        let is_ladder = results.len() > 1;
        let is_interactive = !self.is_quiet && console::is_interactive();
        if is_interactive {
            reports.iter().filter_map(|report| score_text::format_timeline(report)).for_each(print_stderr);
        }
        let scores = if is_ladder {
            score_text::format_ladder_table(reports, self.precision)
                + &format_codec_comparisons(&self.create_summary(results, Precision::MAX))
        } else {
            score_text::format_mean_scores(reports[0], self.precision)
        };
        if (is_ladder || self.outputs.is_empty()) && !self.all_outputs().any(Output::is_stdout) {
            return console::print_stdout(&scores).inspect_err(|_| print_stderr(scores.trim_end()));
        }
        if is_interactive || has_write_error {
            print_stderr(scores.trim_end());
        }
        Ok(())
    }
}

fn format_scored_frames(report: &Report) -> String {
    match report.frames().len() {
        1 => "1 frame scored".into(),
        frame_count => format!("{frame_count} frames scored"),
    }
}
