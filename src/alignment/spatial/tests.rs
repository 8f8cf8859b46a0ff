use super::*;
use crate::picture::{Chroma, Format, Orientation, Preprocessing};

const SIZE: [usize; 2] = [192, 108];

/// A sum of sinusoids of several wavelengths and directions, within the limited range.
fn sample_scene(x: f64, y: f64) -> f64 {
    let compute_sinusoid =
        |n: f64| ((x * (2.4 * n).cos() + y * (2.4 * n).sin()) / (0.6 * n * n + 1.5) + n * n).sin();
    120.0 + (1..8).map(|n| 14.0 * compute_sinusoid(n.into())).sum::<f64>()
}

/// `get_luma` receives the coordinates of each pixel's center.
fn render_frame([width, height]: [usize; 2], get_luma: impl Fn(f64, f64) -> f64) -> Frame {
    let compute_sample =
        |i: usize| get_luma((i % width) as f64 + 0.5, (i / width) as f64 + 0.5).round() as u8;
    let samples: Vec<u8> = (0..width * height).map(compute_sample).collect();
    Frame::new(Format::new(width, height, Chroma::Mono, 8).unwrap(), samples)
}

/// Renders `area` of `get_luma` at `size`.
fn render_area(size: [usize; 2], area: &str, get_luma: impl Fn(f64, f64) -> f64) -> Frame {
    let Crop { width, height, x: left, y: top } = area.parse().unwrap();
    let scale = [width as f64 / size[0] as f64, height as f64 / size[1] as f64];
    render_frame(size, |x, y| get_luma(left as f64 + x * scale[0], top as f64 + y * scale[1]))
}

fn analyze_pair(reference: &Frame, distorted: &Frame) -> SpatialFindings {
    let mut detector = SpatialDetector::default();
    detector.push(reference, distorted).unwrap();
    detector.findings()
}

#[test]
fn a_matching_pair_is_conclusive_after_one_frame_and_a_flat_one_is_not() {
    let (reference, flat) = (render_frame(SIZE, sample_scene), render_frame(SIZE, |_, _| 16.0));
    for size in [SIZE, [144, 82], [192, 112], [58, 32]] {
        let mut detector = SpatialDetector::default();
        detector.push(&flat, &flat).unwrap();
        assert_eq!((detector.is_conclusive(), detector.findings()), (false, SpatialFindings::default()));
        detector.push(&reference, &render_area(size, "192:108:0:0", sample_scene)).unwrap();
        let findings = detector.findings();
        assert_eq!(
            (findings.geometry, findings.levels),
            (SpatialMatch::Matching, Some(Levels::Equal)),
            "{size:?}"
        );
        assert!(detector.is_conclusive());
    }
}

#[test]
fn a_crop_is_exact_with_and_without_scaling() {
    let whole = render_frame(SIZE, sample_scene);
    for (size, area) in [([188, 104], "188:104:2:2"), ([120, 80], "120:80:61:7"), ([120, 66], "180:100:7:3")]
    {
        let (part, crop) = (render_area(size, area, sample_scene), area.parse().unwrap());
        assert_eq!(analyze_pair(&whole, &part).geometry, SpatialMatch::CropReference(crop));
        assert_eq!(analyze_pair(&part, &whole).geometry, SpatialMatch::CropDistorted(crop));
    }
}

#[test]
fn a_border_is_found_in_the_coordinates_of_the_whole_picture() {
    let letterboxed =
        render_frame(SIZE, |x, y| if (13.0..93.0).contains(&y) { sample_scene(x, y) } else { 16.0 });
    let (rung, crop) = (render_area([128, 54], "192:80:0:13", sample_scene), "192:80:0:13".parse().unwrap());
    let findings = analyze_pair(&rung, &letterboxed);
    assert_eq!(
        (findings.geometry, findings.levels),
        (SpatialMatch::CropDistorted(crop), Some(Levels::Equal))
    );
    let preprocessing = Preprocessing { crop: "192:100:0:5".parse().ok(), ..Preprocessing::default() };
    assert_eq!(
        analyze_pair(&letterboxed.with_preprocessing(preprocessing), &rung).geometry,
        SpatialMatch::CropReference(crop)
    );
}

#[test]
fn shifts_lost_rotations_and_unrelated_pictures_are_told_apart() {
    let reference = render_frame(SIZE, sample_scene);
    for (x, y) in [(1, 0), (-2, 0), (8, -7)] {
        let shifted = render_frame(SIZE, |u, v| sample_scene(u - f64::from(x), v - f64::from(y)));
        assert_eq!(analyze_pair(&reference, &shifted).geometry, SpatialMatch::Shifted { x, y });
    }
    for quarter_turns in 1..4 {
        let orientation = Orientation { is_mirrored: false, quarter_turns };
        let rotated =
            reference.clone().with_preprocessing(Preprocessing { orientation, ..Preprocessing::default() });
        let expected = SpatialMatch::RotationMismatch { ignore_reference: true, ignore_distorted: false };
        assert_eq!(analyze_pair(&rotated, &reference).geometry, expected);
        assert_eq!(analyze_pair(&rotated, &rotated).geometry, SpatialMatch::Matching);
    }
    let unrelated = render_frame(SIZE, |x, y| 128.0 + 80.0 * (x * y / 500.0).sin());
    assert_eq!(analyze_pair(&reference, &unrelated).geometry, SpatialMatch::NoMatch);
}

#[test]
fn a_temporal_offset_in_a_zoom_is_not_a_crop() {
    let render_zoom = |size, frame: i32| {
        let scale = 0.98_f64.powi(frame);
        render_area(size, "192:108:0:0", |x, y| sample_scene((x - 96.0) * scale, (y - 54.0) * scale))
    };
    let mut detector = SpatialDetector::default();
    for frame in 0..6 {
        detector.push(&render_zoom(SIZE, frame), &render_zoom([96, 54], frame + 3)).unwrap();
    }
    assert_eq!(detector.findings().geometry, SpatialMatch::Inconclusive);
}

#[test]
fn only_a_range_conversion_gives_a_range_mismatch() {
    let (reference, expansion) = (render_frame(SIZE, sample_scene), 255.0 / 219.0);
    for (slope, intercept, expected) in [
        (expansion, -16.0 * expansion, Some(Levels::DistortedIsFull)),
        (1.0 / expansion, 16.0, Some(Levels::ReferenceIsFull)),
        (1.0 / expansion, 16.0 - 16.0 / expansion, None),
        (1.0, 10.0, None),
    ] {
        let findings =
            analyze_pair(&reference, &render_frame(SIZE, |x, y| slope * sample_scene(x, y) + intercept));
        assert_eq!((findings.geometry, findings.levels), (SpatialMatch::Matching, expected));
        assert!((findings.luma_slope.unwrap() - slope).abs() < 0.005);
    }
}

#[test]
fn deinterlacing_is_detected_but_woven_fields_are_not() {
    let sample_field = |field: f64, x: f64, y: f64| sample_scene(x + 6.0 * field, y);
    let woven = render_frame(SIZE, |x, y| sample_field(y.floor() % 2.0, x, y));
    let reference =
        woven.clone().with_preprocessing(Preprocessing { is_interlaced: true, ..Preprocessing::default() });
    let blend_fields = |x, y| (sample_field(0.0, x, y) + sample_field(1.0, x, y)) / 2.0;
    for (name, distorted, expected) in [
        ("woven", woven, false),
        ("woven and scaled", render_area([96, 54], "192:108:0:0", blend_fields), false),
        ("blended", render_frame(SIZE, blend_fields), true),
        ("top field", render_frame(SIZE, sample_scene), true),
        ("bottom field", render_frame(SIZE, |x, y| sample_field(1.0, x, y)), true),
        ("scaled top field", render_area([96, 54], "192:108:0:0", sample_scene), true),
    ] {
        assert_eq!(analyze_pair(&reference, &distorted).is_deinterlaced, expected, "{name}");
    }
}

#[test]
fn random_samples_of_any_size_and_orientation_match_only_themselves() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let [first, second] = [(); 2].map(|()| {
            let format =
                Format::new(rng.usize(1..48), rng.usize(1..48), Chroma::Mono, rng.u32(8..=16)).unwrap();
            let orientation = Orientation { is_mirrored: rng.bool(), quarter_turns: rng.u8(..) };
            let samples: Vec<u8> = (0..format.frame_bytes()).map(|_| rng.u8(..)).collect();
            let preprocessing =
                Preprocessing { orientation, is_interlaced: true, ..Preprocessing::default() };
            Frame::new(format, samples).with_preprocessing(preprocessing)
        });
        let is_analyzed = first.format.width.min(first.format.height) >= geometry::MIN_SIDE;
        let findings = analyze_pair(&first, &first);
        assert_eq!(
            (findings.geometry == SpatialMatch::Matching, findings.is_deinterlaced),
            (is_analyzed, false)
        );
        let geometry = analyze_pair(&first, &second).geometry;
        assert!(matches!(geometry, SpatialMatch::Inconclusive | SpatialMatch::NoMatch), "{geometry:?}");
    }
}
