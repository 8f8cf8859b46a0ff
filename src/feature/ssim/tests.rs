use super::downsample::LOW_PASS_TAPS;
use super::*;
use crate::feature::testing::{ApproximateScores, FormulaInput, IntegerPlane, assert_matches_reference};

/// The documented tolerance. Against a flat picture, the structure term divides single-precision variances of up to
/// 128² by C2 = 58, and a luminance term near 0 is raised to a small power.
const TOLERANCE: f64 = 2e-5;

type FloatPlane = Vec<Vec<f64>>;

fn to_float_plane(plane: &IntegerPlane, depth: u32) -> FloatPlane {
    plane
        .values
        .chunks(plane.width)
        .map(|row| row.iter().map(|&sample| sample as f64 / f64::from(1 << (depth - 8))).collect())
        .collect()
}

/// Applies the separable filter `taps` and keeps every `factor`th sample.
fn downsample(input: &FloatPlane, factor: usize, taps: &[f64]) -> FloatPlane {
    let mirror_symmetric = |index: usize, len: usize| {
        let index = index as isize - taps.len() as isize / 2;
        let index = index.max(-1 - index) as usize;
        index.min(2 * len - 1 - index)
    };
    let downsample_line = |len: usize, get_sample: &dyn Fn(usize) -> f64| -> Vec<f64> {
        let filter_at = |output_index: usize| {
            taps.iter()
                .enumerate()
                .map(|(i, tap)| tap * get_sample(mirror_symmetric(output_index * factor + i, len)))
                .sum()
        };
        (0..len / factor + len % 2).map(filter_at).collect()
    };
    let downsample_and_transpose = |input: &FloatPlane| -> FloatPlane {
        (0..input[0].len()).map(|x| downsample_line(input.len(), &|y| input[y][x])).collect()
    };
    downsample_and_transpose(&downsample_and_transpose(input))
}

/// The means of SSIM and of its luminance, contrast and structure terms, by the paper's formulas.
fn compute_ssim([reference, distorted]: &[FloatPlane; 2], window: Window) -> [f64; 4] {
    let ([c1, c2], variance_bias) = ([window.c1, window.c2].map(f64::from), f64::from(window.variance_bias));
    let (inset, height, width) =
        (if window.is_truncated == 1 { 0 } else { 5 }, reference.len(), reference[0].len());
    let (mut totals, mut total_weight) = ([0.0; 4], 0.0);
    for (y, x) in (inset..height - inset).flat_map(|y| (inset..width - inset).map(move |x| (y, x))) {
        let mut sums = [0.0; 6];
        for j in y.saturating_sub(5)..height.min(y + 6) {
            for i in x.saturating_sub(5)..width.min(x + 6) {
                let (r, d, weight) = (
                    reference[j][i],
                    distorted[j][i],
                    f64::from(window.taps[j.abs_diff(y)]) * f64::from(window.taps[i.abs_diff(x)]),
                );
                sums.iter_mut()
                    .zip([1.0, r, d, r * r, d * d, r * d])
                    .for_each(|(sum, value)| *sum += weight * value);
            }
        }
        let [_, reference_mean, distorted_mean, reference_energy, distorted_energy, cross_energy] =
            sums.map(|sum| sum / sums[0]);
        let [reference_variance, distorted_variance] = [
            reference_energy - reference_mean * reference_mean * (1.0 + variance_bias),
            distorted_energy - distorted_mean * distorted_mean * (1.0 + variance_bias),
        ]
        .map(|variance| variance.max(0.0));
        let (sigma_product, covariance) = (
            (reference_variance * distorted_variance).sqrt(),
            cross_energy - reference_mean * distorted_mean * (1.0 + variance_bias),
        );
        let covariance = if sigma_product == 0.0 { covariance.max(0.0) } else { covariance };
        let luminance = (2.0 * reference_mean * distorted_mean + c1)
            / (reference_mean * reference_mean + distorted_mean * distorted_mean + c1);
        let (contrast, structure) = (
            (2.0 * sigma_product + c2) / (reference_variance + distorted_variance + c2),
            (2.0 * covariance + c2) / (2.0 * sigma_product + c2),
        );
        totals
            .iter_mut()
            .zip([luminance * contrast * structure, luminance, contrast, structure])
            .for_each(|(total, term)| *total += sums[0] * term);
        total_weight += sums[0];
    }
    totals.map(|total| total / total_weight)
}

fn get_luma_pair(case: &FormulaInput) -> [FloatPlane; 2] {
    [case.reference, case.distorted].map(|planes| to_float_plane(&planes[0], case.format.depth))
}

#[test]
fn ssim_matches_reference_formula() {
    assert_matches_reference(&["ssim"], |case| {
        ApproximateScores(
            vec![compute_ssim(&get_luma_pair(case), Window::new_truncated(case.format.depth))[0]],
            1e-7,
        )
    });
    assert_matches_reference(&["float_ssim=scale=1:enable_lcs=true"], |case| {
        ApproximateScores(compute_ssim(&get_luma_pair(case), Window::GAUSSIAN).into(), TOLERANCE)
    });
    for factor in [3, 4] {
        let downsample_box = |case: &FormulaInput| {
            get_luma_pair(case).map(|plane| downsample(&plane, factor, &vec![1.0 / factor as f64; factor]))
        };
        assert_matches_reference(&[&format!("float_ssim=scale={factor}")], |case| {
            ApproximateScores(vec![compute_ssim(&downsample_box(case), Window::GAUSSIAN)[0]], 2e-6)
        });
    }
}

#[test]
fn ms_ssim_matches_reference_formula() {
    let taps: Vec<f64> = (0..9usize).map(|i| LOW_PASS_TAPS[i.abs_diff(4)].into()).collect();
    assert_matches_reference(&["float_ms_ssim=enable_lcs=true"], |case| {
        let pyramid = std::iter::successors(Some(get_luma_pair(case)), |finer| {
            Some(finer.each_ref().map(|plane| downsample(plane, 2, &taps)))
        });
        let scales: Vec<_> =
            pyramid.take(SCALE_COUNT).map(|planes| compute_ssim(&planes, Window::GAUSSIAN)).collect();
        let powers = scales
            .iter()
            .zip(SCALE_EXPONENTS)
            .map(|(means, exponent)| (means[2] * means[3].abs()).powf(exponent.into()));
        let score = powers.product::<f64>() * scales[4][1].powf(0.1333);
        ApproximateScores(
            [score]
                .into_iter()
                .chain((1..4).flat_map(|term| scales.iter().map(move |means| means[term])))
                .collect(),
            TOLERANCE,
        )
    });
}
