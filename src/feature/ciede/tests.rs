use super::color::compute_delta_e;
use crate::feature::testing::{ApproximateScores, IntegerPlane, assert_matches_reference};
use crate::simd::*;

#[test]
fn delta_e_matches_published_pairs_in_both_orders() {
    fn compute_in_one_lane<S: Simd>(s: S, colors: [&[f32]; 2]) -> f32 {
        let [reference, distorted] = colors.map(|color| [0, 1, 2].map(|i| S::f32s::splat(s, color[i])));
        compute_delta_e::<S>(reference, distorted, [1.0; 2])[0]
    }
    let pairs = include_str!("../../../fixtures/ciede2000_pairs.txt");
    assert_eq!(pairs.lines().count(), 34);
    for line in pairs.lines() {
        let row: Vec<f32> = line.split(' ').map(|number| number.parse().unwrap()).collect();
        for colors in [[&row[..3], &row[3..6]], [&row[3..6], &row[..3]]] {
            let actual = dispatch!(Level::new(), s => compute_in_one_lane(s, colors));
            assert!((actual - row[6]).abs() < 6e-5, "{line}: {actual}");
        }
    }
}

fn convert_to_lab([y, cb, cr]: [f64; 3]) -> [f64; 3] {
    let [y, cb, cr] = [(y - 16.0) / 219.0, (cb - 128.0) / 224.0, (cr - 128.0) / 224.0];
    let linearize_srgb = |c: f64| if c > 10.0 / 255.0 { ((c + 0.055) / 1.055).powf(2.4) } else { c / 12.92 };
    let [r, g, b] = [y + 1.28033 * cr, y - 0.21482 * cb - 0.38059 * cr, y + 2.12798 * cb].map(linearize_srgb);
    let xyz = [
        (0.41245644 * r + 0.35757608 * g + 0.18043748 * b) / 0.95047,
        0.21267285 * r + 0.71515216 * g + 0.07217499 * b,
        (0.0193339 * r + 0.11919203 * g + 0.95030408 * b) / 1.08883,
    ];
    let [x, y, z] =
        xyz.map(|c| if c > 216.0 / 24389.0 { c.cbrt() } else { (24389.0 / 27.0 * c + 16.0) / 116.0 });
    [116.0 * y - 16.0, 500.0 * (x - y), 200.0 * (y - z)]
}

/// CIEDE2000 as Sharma, Wu and Dalal state it, with angles in degrees.
fn compute_expected_delta_e([l1, a1, b1]: [f64; 3], [l2, a2, b2]: [f64; 3]) -> f64 {
    let (compute_chroma_weight, cos) = (
        |mean_chroma: f64| (mean_chroma.powi(7) / (mean_chroma.powi(7) + 25f64.powi(7))).sqrt(),
        |degrees: f64| degrees.to_radians().cos(),
    );
    let a_scale = 1.5 - compute_chroma_weight((a1.hypot(b1) + a2.hypot(b2)) / 2.0) / 2.0;
    let [(c1_prime, h1_prime), (c2_prime, h2_prime)] =
        [(a1 * a_scale, b1), (a2 * a_scale, b2)].map(|(a, b)| (a.hypot(b), b.atan2(a).to_degrees()));
    let delta_hue_angle = (h2_prime - h1_prime + 180.0).rem_euclid(360.0) - 180.0;
    let (lightness_offset, mean_chroma, mean_hue) = (
        (l1 + l2) / 2.0 - 50.0,
        (c1_prime + c2_prime) / 2.0,
        (h1_prime + delta_hue_angle / 2.0).rem_euclid(360.0),
    );
    let hue_weighting =
        1.0 - 0.17 * cos(mean_hue - 30.0) + 0.24 * cos(2.0 * mean_hue) + 0.32 * cos(3.0 * mean_hue + 6.0)
            - 0.2 * cos(4.0 * mean_hue - 63.0);
    let lightness_term = (l2 - l1)
        / 0.65
        / (1.0
            + 0.015 * lightness_offset * lightness_offset
                / (20.0 + lightness_offset * lightness_offset).sqrt());
    let (chroma_term, hue_term) = (
        (c2_prime - c1_prime) / (1.0 + 0.045 * mean_chroma),
        2.0 * (c1_prime * c2_prime).sqrt() * (delta_hue_angle / 2.0).to_radians().sin()
            / 4.0
            / (1.0 + 0.015 * mean_chroma * hue_weighting),
    );
    let rotation_term = -2.0
        * compute_chroma_weight(mean_chroma)
        * cos(60.0 * (-((mean_hue - 275.0) / 25.0).powi(2)).exp() - 90.0);
    (lightness_term * lightness_term
        + chroma_term * chroma_term
        + hue_term * hue_term
        + rotation_term * chroma_term * hue_term)
        .sqrt()
}

#[test]
fn kernel_approximates_reference_formula_with_replicated_chroma() {
    assert_matches_reference(&["ciede"], |case| {
        let (width, height) = (case.format.width, case.format.height);
        let color = |planes: &[IntegerPlane], index: usize| {
            let sample = |plane: &IntegerPlane| {
                let [x, y] = [
                    (index % width) >> usize::from(plane.width < width),
                    (index / width) >> usize::from(plane.height < height),
                ];
                plane.values[y * plane.width + x] as f64 / f64::from(1 << (case.format.depth - 8))
            };
            convert_to_lab([0, 1, 2].map(|plane| sample(&planes[plane])))
        };
        let total: f64 = (0..width * height)
            .map(|index| compute_expected_delta_e(color(case.reference, index), color(case.distorted, index)))
            .sum();
        ApproximateScores(vec![45.0 - 20.0 * (total / (width * height) as f64).log10()], 1e-4)
    });
}
