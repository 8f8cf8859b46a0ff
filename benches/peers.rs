//! Times `vmaf` beside other libvmaf-style tools. docs/performance.md gives the method.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use clap::Parser;

const BENCHMARKS: &[(&str, &str)] = &[
    ("vmaf", "-m version=vmaf_v0.6.1"),
    ("vmaf+neg", "-m version=vmaf_v0.6.1 -m version=vmaf_v0.6.1neg:name=neg"),
    ("vif", "-n --feature vif"),
    ("adm", "-n --feature adm"),
    ("motion", "-n --feature motion"),
    ("vmaf v1", "-m version=vmaf_v1.0.16_3d0h"),
    ("cambi", "-n --feature cambi"),
    ("speed_chroma", "-n --feature speed_chroma"),
    ("speed_temporal", "-n --feature speed_temporal"),
    ("aom_ctc", "--aom_ctc v7.0"),
    ("float_ssim", "-n --feature float_ssim=scale=1"),
    ("float_ms_ssim", "-n --feature float_ms_ssim"),
    ("ssim", "-n --feature ssim"),
    ("psnr_hvs", "-n --feature psnr_hvs"),
    ("ciede", "-n --feature ciede"),
    ("vmaf_float", "-m version=vmaf_float_v0.6.1"),
    ("float_vif", "-n --feature float_vif"),
    ("float_adm", "-n --feature float_adm"),
    ("float_motion", "-n --feature float_motion"),
    ("float_psnr", "-n --feature float_psnr"),
    ("float_moment", "-n --feature float_moment"),
    ("float_ansnr", "-n --feature float_ansnr"),
    ("ssimulacra2", "-n --feature ssimulacra2"),
    ("psnr", "-n --feature psnr"),
];

/// Time whole runs of vmaf and its peers on one Y4M pair, and print a Markdown table
#[derive(Parser)]
struct Flags {
    reference: PathBuf,
    distorted: PathBuf,
    /// Paths of the other tools
    #[arg(required = true)]
    peers: Vec<PathBuf>,
    #[arg(long, default_value_t = 1)]
    threads: u32,
    /// Runs per tool; the minimum time is reported
    #[arg(long, default_value_t = 3)]
    runs: u32,
    /// Run only the benchmarks whose names contain this text
    #[arg(long, default_value = "")]
    only: String,
    /// Passed by `cargo bench`, and ignored.
    #[arg(long, hide = true)]
    bench: bool,
}

/// Returns the wall time per frame in milliseconds, or `None` if `tool` fails.
fn measure_run(flags: &Flags, tool: &Path, arguments: &str) -> Option<f64> {
    let log = tempfile::NamedTempFile::new().ok()?;
    let mut command = Command::new(tool);
    command.args(arguments.split(' ')).args(["-q", "--csv", "-o"]).arg(log.path());
    command.arg("-r").arg(&flags.reference).arg("-d").arg(&flags.distorted).stderr(Stdio::null());
    let start = Instant::now();
    command.status().ok().filter(|status| status.success())?;
    let (elapsed, report) = (start.elapsed(), std::fs::read_to_string(log.path()).ok()?);
    let frame_count = report.lines().count().checked_sub(1).filter(|&count| count > 0)?;
    Some(1e3 * elapsed.as_secs_f64() / frame_count as f64)
}

fn main() {
    let flags = Flags::parse();
    let mut tools = vec![(
        PathBuf::from(env!("CARGO_BIN_EXE_vmaf")),
        format!("--backend cpu --threads {}", flags.threads),
    )];
    // libvmaf is single-threaded at --threads 0; at 1 it runs a worker thread besides its reader thread.
    let threads = if flags.threads == 1 { 0 } else { flags.threads };
    tools.extend(flags.peers.iter().map(|peer| (peer.clone(), format!("--threads {threads}"))));

    let names: String = flags.peers.iter().map(|peer| format!(" {} |", peer.display())).collect();
    println!(
        "| ms/frame | vmaf |{names} ratio to the fastest |\n| --- |{}",
        " --: |".repeat(tools.len() + 1)
    );
    for (name, metric_flags) in BENCHMARKS.iter().filter(|(name, _)| name.contains(&flags.only)) {
        let mut min_times = vec![f64::NAN; tools.len()];
        for _ in 0..flags.runs {
            for (min_time, (tool, tool_flags)) in min_times.iter_mut().zip(&tools) {
                *min_time = min_time.min(
                    measure_run(&flags, tool, &format!("{metric_flags} {tool_flags}")).unwrap_or(f64::NAN),
                );
            }
        }
        let ratio = min_times[1..].iter().copied().fold(f64::NAN, f64::min) / min_times[0];
        let format_cell = |value: &f64| if value.is_nan() { " - |".into() } else { format!(" {value:.2} |") };
        println!("| {name} |{}", min_times.iter().chain([&ratio]).map(format_cell).collect::<String>());
    }
}
