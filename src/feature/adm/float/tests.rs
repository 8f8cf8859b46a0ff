use super::*;
use crate::feature::floats::scalar::ScalarPlane;
use crate::feature::testing::{ApproximateScores, FormulaInput, assert_matches_reference};
use crate::picture::Edge;

/// Returns the approximation subband, then the three detail subbands.
fn compute_dwt(picture: &ScalarPlane) -> [ScalarPlane; 4] {
    let [width, height] = picture.size();
    let filter = |taps: [f32; 4], output_index: usize, sample_at: &dyn Fn(isize) -> f32| {
        (2 * output_index as isize - 1..).zip(taps).map(|(index, tap)| tap * sample_at(index)).sum::<f32>()
    };
    [0, 1, 2, 3].map(|subband| {
        let filter_vertical = |x, y| filter(DWT_TAPS[subband % 2], y, &|y| picture.at(x, y, Edge::Symmetric));
        ScalarPlane::new([width, height].map(|side| side.div_ceil(2)), |x, y| {
            filter(DWT_TAPS[subband / 2], x, &|x| filter_vertical(x, y))
        })
    })
}

/// The `[restored, reference, additive]` norms as the paper defines them.
fn compute_norms([reference, distorted]: [&[ScalarPlane]; 2], options: &Options, scale: usize) -> [f32; 3] {
    let (csf_factors, norm_order) =
        (csf::compute_float_factors(options, scale), options.get_number("adm_p_norm"));
    let (gain_limit, size) = (options.get_number("adm_enhn_gain_limit") as f32, reference[0].size());
    let restored = [0, 1, 2].map(|subband| {
        ScalarPlane::new(size, |x, y| {
            let dot = |a: &[ScalarPlane], b: &[ScalarPlane]| {
                a[0].0[y][x] * b[0].0[y][x] + a[1].0[y][x] * b[1].0[y][x]
            };
            let is_contrast_change = dot(reference, distorted) >= 0.0
                && dot(reference, distorted).powi(2)
                    >= COS_1_DEGREE_SQUARED * dot(reference, reference) * dot(distorted, distorted);
            let (reference, distorted) = (reference[subband].0[y][x], distorted[subband].0[y][x]);
            let restored_value = (distorted / (reference + 1e-30)).clamp(0.0, 1.0) * reference;
            if is_contrast_change {
                (restored_value * gain_limit).clamp(-distorted.abs(), distorted.abs())
            } else {
                restored_value
            }
        })
    });
    let additive = [0, 1, 2].map(|subband| {
        distorted[subband].zip(&restored[subband], |distorted, restored_value| distorted - restored_value)
    });
    let weighted = |component: &[ScalarPlane], subband: usize, x, y| {
        f64::from((component[subband].at(x, y, Edge::Symmetric) * csf_factors[subband]).abs())
    };
    let [columns, rows] = size
        .map(|len| (len as f64 * 0.1 - 0.5) as isize)
        .map(|border| move |len: usize| border..len as isize - border);
    let positions: Vec<_> = rows(size[1]).flat_map(|y| columns(size[0]).map(move |x| (x, y))).collect();
    let norm = |component: &[ScalarPlane], masker: &[ScalarPlane], noise_weight: f64| {
        let threshold = |x, y| {
            let neighborhood = |subband| {
                (0..9).chain([4]).map(move |i| weighted(masker, subband, x + i % 3 - 1, y + i / 3 - 1))
            };
            (0..masker.len()).flat_map(neighborhood).sum::<f64>() / 30.0
        };
        let subband_norm = |subband| {
            let terms = positions.iter().map(|&(x, y)| {
                (weighted(component, subband, x, y) - threshold(x, y)).max(0.0).powf(norm_order)
            });
            terms.sum::<f64>().powf(1.0 / norm_order)
                + (positions.len() as f64 * noise_weight).powf(1.0 / norm_order)
        };
        (0..SUBBAND_COUNT).map(subband_norm).sum::<f64>() as f32
    };
    [norm(&restored, &additive, 0.03125), norm(reference, &[], 0.03125), norm(&additive, &restored, 0.0)]
}

fn compute_expected_scores(case: &FormulaInput) -> ApproximateScores {
    let mut pair =
        [case.reference, case.distorted].map(|planes| ScalarPlane::from_grid(&planes[0], case.format.depth));
    let scales = [0, 1, 2, 3].map(|scale| {
        let [reference, distorted] = pair.each_ref().map(compute_dwt);
        pair = [reference[0].clone(), distorted[0].clone()];
        compute_norms([&reference[1..], &distorted[1..]], &case.requests[0], scale)
    });
    // The formula sums in `f64`. On flat pictures, the kernel's `f32` rounding errors all have the same sign.
    ApproximateScores(
        ScalePooling::new(&case.requests[0], case.format, 1.0).compute_scores(|scale| scales[scale]),
        5e-6,
    )
}

#[test]
fn kernel_approximates_reference_formula() {
    assert_matches_reference(&["float_adm", "float_adm=egl=1:ssz=true"], compute_expected_scores);
    assert_matches_reference(&["float_adm=egl=1.25:apn=2.5:f2s1=0.1"], compute_expected_scores);
}
