//! `vmaf parity`: compares each backend with the CPU, and prints a table.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use serde_json::json;
use vmaf::parity::{self, Cell, Clips, Verdict};
use vmaf::{Backend, Feature};

use crate::backend_args::DeviceArgs;
use crate::console::print_stdout;
use crate::flags::PairingArgs;

/// The exit status of any difference or error.
pub const ERROR_EXIT_CODE: u8 = 1;
/// The exit status that test harnesses read as "skipped".
const ALL_SKIPPED_EXIT_CODE: u8 = 77;

/// Check that each backend is bit-exact with the CPU for each feature
///
/// Exits with 0 if something was compared and all agreed, 1 on any difference or error, and 77 if everything was
/// skipped.
#[derive(Args)]
pub struct ParityArgs {
    /// Reference video, a regular file [default: built-in stress clips]
    #[arg(short, long, value_name = "FILE", requires = "distorted")]
    reference: Option<PathBuf>,
    /// Distorted video, a regular file
    #[arg(short, long, value_name = "FILE", requires = "reference")]
    distorted: Option<PathBuf>,
    /// Comma-separated backends to compare with cpu
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "cuda,hip,sycl", value_parser = create_backend_parser())]
    backends: Vec<Backend>,
    /// A feature to compare, as for scoring. May be repeated [default: all, and on the stress clips with each option]
    #[arg(long, value_name = "FEATURE")]
    feature: Vec<String>,
    /// Print JSON instead of a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    pairing: PairingArgs,
    #[command(flatten)]
    devices: DeviceArgs,
}

fn create_backend_parser() -> impl TypedValueParser<Value = Backend> {
    let names = ["cpu", "cuda", "hip", "sycl"].map(PossibleValue::new).into_iter();
    PossibleValuesParser::new(names.chain([PossibleValue::new("metal").hide(true)]))
        .try_map(|name| name.parse())
}

fn format_row(cell: &Cell) -> String {
    let format_time = |ms: Option<f64>| ms.map_or("-".into(), |ms| format!("{ms:.2}"));
    let (frames, difference) = match cell.frames {
        0 => ("-".into(), "-".into()),
        frame_count => (
            format!("{}/{frame_count}", cell.identical_frames),
            vmaf::Precision::Digits(3).format(cell.largest_difference),
        ),
    };
    let verdict = format!("{:?}", cell.verdict).to_uppercase();
    let note = cell.reason.as_ref().or(cell.device.as_ref()).map_or("", String::as_str);
    let (ms, cpu_ms) = (format_time(cell.ms_per_frame), format_time(cell.cpu_ms_per_frame));
    format_columns([
        &cell.feature,
        &cell.backend.to_string(),
        &verdict,
        &frames,
        &difference,
        &ms,
        &cpu_ms,
        note,
    ])
}

fn format_columns([feature, backend, verdict, frames, difference, ms, cpu_ms, note]: [&str; 8]) -> String {
    format!("{feature:22} {backend:7} {verdict:6} {frames:>9} {difference:>10} {ms:>8} {cpu_ms:>8}  {note}\n")
}

pub fn run(flags: &ParityArgs) -> Result<u8> {
    let clips = match (&flags.reference, &flags.distorted) {
        (Some(reference), Some(distorted)) => {
            Clips::Files([reference.clone(), distorted.clone()], flags.pairing.to_pairing())
        }
        _ => Clips::Stress,
    };
    let features =
        flags.feature.iter().map(|feature| feature.parse()).collect::<vmaf::Result<Vec<Feature>>>()?;
    let backends = flags.backends.iter().filter(|&&backend| backend != Backend::Cpu);
    let devices: Vec<_> =
        backends.map(|&backend| (backend, flags.devices.get_index(backend).unwrap_or(0))).collect();

    let (mut cells, mut print_result) = (Vec::new(), Ok(()));
    parity::run(&clips, &features, &devices, |cell| {
        if !flags.json && print_result.is_ok() {
            let heading = [
                "feature",
                "backend",
                "result",
                "identical",
                "difference",
                "ms/frame",
                "on cpu",
                "device or reason",
            ];
            print_result = print_stdout(
                &(if cells.is_empty() { format_columns(heading) } else { String::new() }
                    + &format_row(&cell)),
            );
        }
        cells.push(cell);
    })?;
    print_result?;

    let count_verdicts = |verdict| cells.iter().filter(|cell| cell.verdict == verdict).count();
    let [passed, failed, skipped] = [Verdict::Pass, Verdict::Fail, Verdict::Skip].map(count_verdicts);
    print_stdout(&match flags.json {
        true => format!(
            "{:#}\n",
            json!({ "cells": cells, "passed": passed, "failed": failed, "skipped": skipped })
        ),
        false => format!("{passed} passed, {failed} failed, {skipped} skipped\n"),
    })?;
    Ok(if failed > 0 {
        ERROR_EXIT_CODE
    } else if passed > 0 {
        0
    } else {
        ALL_SKIPPED_EXIT_CODE
    })
}
