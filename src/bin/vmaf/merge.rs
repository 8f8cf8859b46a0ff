//! `vmaf merge`: joins shards into one report.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::exit_status::report_errors;
use crate::output::InputFiles;
use crate::report_args::ReportArgs;
use crate::report_writer::{ReportWriter, VideoResult};
use crate::video_list::VideoPair;

/// Join the shards of a job into the report of a single run
///
/// Fails if a shard is missing, duplicated, incomplete, or from another job.
#[derive(Args)]
pub struct MergeArgs {
    /// Every file that --shard wrote for the job, in any order
    #[arg(value_name = "SHARD", required = true)]
    shards: Vec<PathBuf>,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(flags: &MergeArgs) -> Result<u8> {
    let merged = vmaf::report::merge(&flags.shards)?;
    let provenance = merged.provenance();
    let pair = VideoPair::new(provenance.reference.as_ref().map_or("", |input| &input.path), merged.name());
    let inputs =
        InputFiles::new(flags.shards.iter().chain([&pair.reference, &pair.distorted]).map(PathBuf::as_path));
    let writer = ReportWriter::new(&flags.report, flags.report.precision, vec![pair], &inputs)?;
    Ok(report_errors(
        &writer.write_results(vec![VideoResult { report: Some(merged), ..VideoResult::default() }]),
    ))
}
