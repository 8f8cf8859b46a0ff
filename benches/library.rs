//! Times each feature and the main models through the library, on frames that are already in memory.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use vmaf::{Backend, Chroma, Config, Format, Model, Picture, Scorer};

const MODELS: [&str; 3] = ["vmaf_v0.6.1", "vmaf_v1.0.16_3d0h", "vmaf_float_v0.6.1"];

/// Time `Scorer` on one Y4M pair of up to 12 bits, and print a Markdown table
#[derive(Parser)]
struct Flags {
    reference: PathBuf,
    distorted: PathBuf,
    #[arg(long, default_value = "cpu")]
    backend: Backend,
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// Frames to score, looping over the clip [default: its frame count]
    #[arg(long)]
    frames: Option<usize>,
    /// Runs per benchmark; the minimum time is reported
    #[arg(long, default_value_t = 3)]
    runs: u32,
    /// Run only the benchmarks whose names contain this text
    #[arg(long, default_value = "")]
    only: String,
    /// Passed by `cargo bench`, and ignored.
    #[arg(long, hide = true)]
    bench: bool,
}

fn read_y4m(path: &Path) -> Result<(Format, Vec<Vec<u8>>)> {
    use y4m::Colorspace::*;
    let mut decoder = y4m::decode(BufReader::new(File::open(path)?))?;
    let chroma = match decoder.get_colorspace() {
        Cmono | Cmono12 => Chroma::Mono,
        C422 | C422p10 | C422p12 => Chroma::Yuv422,
        C444 | C444p10 | C444p12 => Chroma::Yuv444,
        _ => Chroma::Yuv420,
    };
    let format =
        Format::new(decoder.get_width(), decoder.get_height(), chroma, decoder.get_bit_depth() as u32)?;
    let mut frames = Vec::new();
    loop {
        match decoder.read_frame() {
            Ok(frame) => {
                frames.push([frame.get_y_plane(), frame.get_u_plane(), frame.get_v_plane()].concat())
            }
            Err(y4m::Error::EOF) => return Ok((format, frames)),
            Err(error) => return Err(error.into()),
        }
    }
}

fn main() -> Result<()> {
    let flags = Flags::parse();
    let ((format, reference), (_, distorted)) = (read_y4m(&flags.reference)?, read_y4m(&flags.distorted)?);
    let frame_count = flags.frames.unwrap_or(reference.len());
    let base_config = Config {
        backend: flags.backend,
        threads: Some(flags.threads),
        strict: true,
        frame_rate: Some(25.0),
        ..Config::default()
    };
    let mut benchmarks = Vec::new();
    for name in MODELS {
        benchmarks.push((name, Config { models: vec![Model::load(name)?], ..base_config.clone() }));
    }
    for name in vmaf::extractors().iter().map(|extractor| extractor.name) {
        benchmarks.push((name, Config { features: vec![name.parse()?], ..base_config.clone() }));
    }

    println!("| Benchmark | ms/frame |\n| --- | --: |");
    for (name, config) in benchmarks.iter().filter(|(name, _)| name.contains(&flags.only)) {
        let mut min_seconds = f64::INFINITY;
        for _ in 0..flags.runs {
            let mut scorer = Scorer::new(config, format)?;
            // Keeps the device open, so that driver shutdown is excluded from the time, as initialization is.
            let _device_guard = Scorer::new(config, format)?;
            let start = Instant::now();
            for (reference, distorted) in reference.iter().zip(&distorted).cycle().take(frame_count) {
                scorer.push(Picture::Packed(reference), Picture::Packed(distorted))?;
            }
            scorer.finish()?;
            min_seconds = min_seconds.min(start.elapsed().as_secs_f64());
        }
        println!("| {name} | {:.2} |", 1e3 * min_seconds / frame_count as f64);
    }
    Ok(())
}
