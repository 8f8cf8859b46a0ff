use super::tables::{BLUR_SIGMAS, create_blur};
use crate::feature::floats::bands::MAX_BLUR_RADIUS;
use crate::{Chroma, ColorDescription, Config, Format, Picture, Result, Scorer, TransferCharacteristics};

fn score_flat_pair(request: &str, format: Format, levels: [u8; 2]) -> Result<Vec<f64>> {
    let mut scorer = Scorer::new(&Config { features: vec![request.parse()?], ..Config::default() }, format)?;
    let [reference, distorted] = levels.map(|level| {
        let mut samples = vec![128; format.frame_bytes()];
        samples[..format.plane_sample_count(0)].fill(level);
        samples
    });
    scorer.push(Picture::Packed(&reference), Picture::Packed(&distorted))?;
    Ok(scorer.finish()?.columns.iter().map(|(_, scores)| scores[0]).collect())
}

#[test]
fn blurs_fit_the_margin_of_the_rows() {
    let radii: Vec<_> = (0..BLUR_SIGMAS.len()).map(|index| create_blur(index, [8, 8]).radius()).collect();
    assert_eq!(radii, [2, MAX_BLUR_RADIUS, 7, 3, 6]);
}

#[test]
fn every_norm_of_a_flat_difference_is_its_maximum() {
    let format = Format::new(75, 53, Chroma::Yuv420, 8).unwrap();
    assert_eq!(score_flat_pair("butteraugli", format, [90, 90]).unwrap(), [0.0, 0.0]);
    for norm in [1, 3, 100] {
        let scores = score_flat_pair(&format!("butteraugli=norm={norm}"), format, [16, 235]).unwrap();
        assert!(scores[0] > 100.0 && (scores[1] / scores[0] - 1.0).abs() < 1e-3, "{scores:?}");
    }
}

#[test]
fn hdr_and_monochrome_frames_are_refused() {
    let format = Format::new(16, 16, Chroma::Yuv420, 8).unwrap();
    let pq =
        ColorDescription { transfer: Some(TransferCharacteristics::Pq), ..ColorDescription::UNSPECIFIED };
    for (format, cause) in
        [(format.with_color(pq), "SDR"), (Format { chroma: Chroma::Mono, ..format }, "monochrome")]
    {
        assert!(score_flat_pair("butteraugli", format, [0, 0]).unwrap_err().to_string().contains(cause));
    }
}
