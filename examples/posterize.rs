//! Scores frames that the program makes itself: `cargo run --release --example posterize`.

use vmaf::{Chroma, Config, Format, Model, Picture, Scorer};

fn main() -> vmaf::Result<()> {
    let (width, height) = (640, 360);
    let format = Format::new(width, height, Chroma::Mono, 8)?;
    let config = Config {
        models: vec![Model::load("vmaf_v0.6.1neg")?],
        features: vec!["psnr".parse()?],
        ..Config::default()
    };

    for step in [2, 8, 32] {
        let mut scorer = Scorer::new(&config, format)?;
        for frame in 0..10 {
            let ripple = |at: usize| (((at % width + frame) as f32).hypot((at / width) as f32) / 9.0).sin();
            let reference: Vec<u8> =
                (0..width * height).map(|at| (128.0 + 60.0 * ripple(at)) as u8).collect();
            let distorted: Vec<u8> = reference.iter().map(|sample| sample / step * step + step / 2).collect();
            scorer.push(Picture::Packed(&reference), Picture::Packed(&distorted))?;
        }
        let report = scorer.finish()?;
        let mean = |key| report.pooled(key).map_or(f64::NAN, |pooled| pooled.mean);
        println!("steps of {step:2}: VMAF {:.2}, PSNR {:.2} dB", mean("vmaf"), mean("psnr_y"));
    }
    Ok(())
}
