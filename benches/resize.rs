//! Times bicubic resizing of 4:2:0 frames through `Scorer`, and ffmpeg's `scale` filter on one thread.
//!
//! Each time is a difference: PSNR with and without resizing, and ffmpeg with and without the filter.

use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use vmaf::input::Scaler;
use vmaf::{Backend, Chroma, Config, Format, Frame, Preprocessing, Scorer};

/// Pairs of an input and an output height, at an aspect ratio of 16:9. On a GPU, only the last difference is not
/// reduced by a smaller upload.
const HEIGHTS: [[usize; 2]; 4] = [[360, 1080], [720, 1080], [1080, 2160], [2142, 2160]];

/// Time resizing, and print a Markdown table
#[derive(Parser)]
struct Flags {
    #[arg(long, default_value = "cpu")]
    backend: Backend,
    /// Frames per run
    #[arg(long, default_value_t = 200)]
    frames: u32,
    /// Runs per benchmark; the minimum time is reported
    #[arg(long, default_value_t = 5)]
    runs: u32,
    /// Omit the comparison with ffmpeg
    #[arg(long)]
    no_ffmpeg: bool,
    /// Passed by `cargo bench`, and ignored.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Flags {
    /// Returns the minimum milliseconds per frame of `measure_seconds`, which processes all frames.
    fn measure_frame_time(&self, measure_seconds: impl Fn() -> Result<f64>) -> Result<f64> {
        let seconds =
            (0..self.runs).try_fold(f64::INFINITY, |min, _| measure_seconds().map(|x| min.min(x)))?;
        Ok(1e3 * seconds / f64::from(self.frames))
    }

    /// Scores a distorted input of format `input` against a reference of format `output`.
    fn time_scorer(&self, input: Format, output: Format) -> Result<f64> {
        let features = vec!["psnr".parse()?];
        let config =
            Config { features, backend: self.backend, threads: Some(1), strict: true, ..Config::default() };
        let preprocessing = Preprocessing { scaler: Some(Scaler::default()), ..Preprocessing::default() };
        let [distorted, reference] =
            [input, output].map(|format| Frame::new(format, vec![1; format.frame_bytes()]));
        let distorted = distorted.with_preprocessing(preprocessing);
        self.measure_frame_time(|| {
            let mut scorer = Scorer::new(&config, output)?;
            // The first frame builds the filters and loads the kernels.
            scorer.submit(0, reference.clone(), distorted.clone())?;
            let _device_guard = Scorer::new(&config, output)?;
            let start = Instant::now();
            for index in 1..=self.frames {
                scorer.submit(index.into(), reference.clone(), distorted.clone())?;
            }
            scorer.flush()?;
            Ok(start.elapsed().as_secs_f64())
        })
    }

    fn time_ffmpeg(&self, input: Format, filter: &str) -> Result<f64> {
        let pixel_format = if input.depth() == 8 { "yuv420p" } else { "yuv420p10le" };
        let (width, height, loop_count) = (input.width(), input.height(), self.frames - 1);
        let source =
            format!("testsrc2=s={width}x{height},format={pixel_format},trim=end_frame=1,loop={loop_count}:1");
        self.measure_frame_time(|| {
            let start = Instant::now();
            let status = Command::new("ffmpeg")
                .args(["-v", "error", "-filter_threads", "1", "-f", "lavfi", "-i", &source])
                .args(["-vf", filter, "-f", "null", "-"])
                .stdin(Stdio::null())
                .status()?;
            ensure!(status.success(), "ffmpeg failed: {status}");
            Ok(start.elapsed().as_secs_f64())
        })
    }
}

fn main() -> Result<()> {
    let flags = Flags::parse();
    println!("| Resize | Depth | PSNR, ms/frame | With resizing | Difference | ffmpeg |");
    println!("| --- | --: | --: | --: | --: | --: |");
    for (heights, depth) in HEIGHTS.into_iter().flat_map(|heights| [(heights, 8), (heights, 10)]) {
        let [input, output] =
            heights.map(|height| Format::new(height * 16 / 9, height, Chroma::Yuv420, depth));
        let (input, output) = (input?, output?);
        let (baseline, total) = (flags.time_scorer(output, output)?, flags.time_scorer(input, output)?);
        let filter = format!("scale={}:{}", output.width(), output.height());
        let ffmpeg = match flags.no_ffmpeg {
            true => String::new(),
            false => format!("{:.3}", flags.time_ffmpeg(input, &filter)? - flags.time_ffmpeg(input, "null")?),
        };
        let ([from, to], difference) = (heights, total - baseline);
        println!("| {from}p to {to}p | {depth} | {baseline:.3} | {total:.3} | {difference:.3} | {ffmpeg} |");
    }
    Ok(())
}
