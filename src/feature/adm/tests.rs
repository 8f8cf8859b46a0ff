use super::decoupling::is_contrast_change;
use super::dwt::{DWT_SHIFTS, DWT_TAPS};
use super::geometry::CubeSumFormat;
use super::*;
use crate::Chroma;
use crate::feature::testing::{FormulaInput, IntegerPlane, assert_matches_reference, shift_rounded};
use crate::scorer::plan::Plan;

/// Returns the approximation subband, then the three detail subbands.
fn compute_dwt(picture: &IntegerPlane, [vertical_shift, horizontal_shift]: [u32; 2]) -> [IntegerPlane; 4] {
    let (width, height) = (picture.width.div_ceil(2), picture.height.div_ceil(2));
    let taps = |filter_index: usize| (-1..).zip(DWT_TAPS[filter_index].map(i64::from));
    [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(vertical, horizontal)| {
        let filtered_vertical = |x, y: isize| {
            shift_rounded(
                taps(vertical).map(|(offset, tap)| tap * picture.get_mirrored(x, 2 * y + offset, true)).sum(),
                vertical_shift,
            )
        };
        let filtered_vertical = IntegerPlane::new(picture.width, height, filtered_vertical);
        IntegerPlane::new(width, height, |x, y| {
            shift_rounded(
                taps(horizontal)
                    .map(|(offset, tap)| tap * filtered_vertical.get_mirrored(2 * x + offset, y, true))
                    .sum(),
                horizontal_shift,
            )
        })
    })
}

fn compute_restored(reference: i64, distorted: i64, is_contrast_change: bool, gain_limit: f64) -> i64 {
    if reference == 0 {
        return 0;
    }
    let shift = reference.abs().ilog2().saturating_sub(14);
    let reciprocal = (1 << 30) / shift_rounded(reference.abs(), shift) * reference.signum();
    let restored =
        shift_rounded(shift_rounded(reciprocal * distorted, 15 + shift).clamp(0, 32768) * reference, 15);
    match restored.signum() {
        1 if is_contrast_change => (restored as f64 * gain_limit).min(distorted as f64) as i64,
        -1 if is_contrast_change => (restored as f64 * gain_limit).max(distorted as f64) as i64,
        _ => restored,
    }
}

/// Returns the CSF-weighted magnitude, and its contributions to a neighbor's masking threshold and to its
/// own.
fn apply_csf(scale: usize, subband: usize, coefficient: i64, csf_weight: u32) -> [i64; 3] {
    let product = coefficient * i64::from(csf_weight);
    if scale > 0 {
        let magnitude = shift_rounded(product, 28).abs();
        return [
            magnitude,
            shift_rounded(magnitude * 143_165_577, 32) - 1,
            shift_rounded(magnitude * 286_331_153, 32) - 1,
        ];
    }
    let rounded =
        if subband == DIAGONAL { (product + 65535) >> 17 } else { shift_rounded(product, 15) }.abs();
    [product.abs(), shift_rounded(rounded * 4369, 12), shift_rounded(rounded * 8738, 12)]
}

fn sum_cubes(scale: &Scale, format: CubeSumFormat, magnitude_at: impl Fn(isize, isize) -> i64) -> u64 {
    let cube = |x: u128| {
        let square = (x * x + u128::from(format.square_offset)) >> format.square_shift;
        (square * x + (1 << format.cube_shift >> 1)) >> format.cube_shift
    };
    let sum_row = |y: usize| {
        scale.columns.scored.clone().map(|x| cube(magnitude_at(x as isize, y as isize) as u128)).sum::<u128>()
    };
    let total: u128 = scale
        .rows
        .scored
        .clone()
        .map(|y| (sum_row(y) + (1 << format.row_shift >> 1)) >> format.row_shift)
        .sum();
    total.try_into().expect("the sum fits 64 bits")
}

fn compute_expected_accumulators(case: &FormulaInput) -> Vec<u64> {
    let (config, depth) = (Adm::new(case.requests, case.format).unwrap().config, case.format.depth);
    let center_samples =
        |picture: &IntegerPlane| picture.zip_with(picture, |sample, _| sample - (1 << (depth - 1)));
    let mut pair = [center_samples(&case.reference[0]), center_samples(&case.distorted[0])];
    let mut accumulators = Vec::new();
    for (scale_index, scale) in config.scales.iter().enumerate() {
        let shifts = if scale_index == 0 { [depth, 16] } else { DWT_SHIFTS[scale_index] };
        let [[reference_approximation, reference @ ..], [distorted_approximation, distorted @ ..]] =
            pair.map(|picture| compute_dwt(&picture, shifts));
        pair = [reference_approximation, distorted_approximation];
        let is_scored = config.variants.iter().any(|variant| scale_index >= variant.first_scale);
        accumulators.extend(reference.iter().map(|subband| {
            let sum = sum_cubes(scale, scale.reference_format, |x, y| subband.get_mirrored(x, y, true).abs());
            if is_scored { sum } else { 0 }
        }));
        for variant in &config.variants {
            let weight_component = |component: usize, subband: usize, x: isize, y: isize| {
                let vector = |subbands: &[IntegerPlane; 3]| {
                    [0, 1].map(|subband| subbands[subband].get_mirrored(x, y, true) as i32)
                };
                let (reference_coefficient, distorted_coefficient) = (
                    reference[subband].get_mirrored(x, y, true),
                    distorted[subband].get_mirrored(x, y, true),
                );
                let restored = compute_restored(
                    reference_coefficient,
                    distorted_coefficient,
                    is_contrast_change(vector(&reference), vector(&distorted)),
                    variant.gain_limit,
                );
                apply_csf(
                    scale_index,
                    subband,
                    if component == RESTORED { restored } else { distorted_coefficient - restored },
                    variant.csf_weights[scale_index][subband],
                )
            };
            for component in [RESTORED, ADDITIVE] {
                let sum_contributions = |contribution_index: usize| {
                    let total = |x, y| {
                        (0..SUBBAND_COUNT)
                            .map(|subband| weight_component(1 - component, subband, x, y)[contribution_index])
                            .sum()
                    };
                    IntegerPlane::new(scale.columns.len, scale.rows.len, total)
                };
                let (neighbor, center) = (sum_contributions(1), sum_contributions(2));
                let threshold = |x: isize, y: isize| {
                    let neighbors = (0..9)
                        .filter(|&i| i != 4)
                        .map(|i| neighbor.get_mirrored(x + i % 3 - 1, y + i / 3 - 1, true));
                    neighbors.sum::<i64>() + center.get_mirrored(x, y, true)
                };
                accumulators.extend((0..SUBBAND_COUNT).map(|subband| {
                    let shift = if scale_index > 0 { 0 } else { [10, 10, 12][subband] };
                    let excess = |x, y| {
                        (weight_component(component, subband, x, y)[0] - (threshold(x, y) << shift)).max(0)
                    };
                    if component < variant.component_count && scale_index >= variant.first_scale {
                        sum_cubes(scale, scale.masked_formats[subband], excess)
                    } else {
                        0
                    }
                }));
            }
        }
    }
    accumulators
}

#[test]
fn kernel_matches_reference_formula() {
    assert_matches_reference(
        &["adm", "adm=egl=1:csf=2", "adm=egl=1.3:csf=1", "adm=nvd=24:adm_skip_aim=true:ssz=true"],
        compute_expected_accumulators,
    );
}

#[test]
fn kernel_matches_reference_formula_when_every_request_skips_scale_0() {
    assert_matches_reference(&["adm=ssz=true:csf=3:egl=1"], compute_expected_accumulators);
}

#[test]
fn a_second_viewing_distance_is_a_variant_of_the_same_pass() {
    let format = Format::new(64, 64, Chroma::Mono, 8).unwrap();
    let plan = Plan::new(&[], &["adm=nvde=5".parse().unwrap()], format, 1).unwrap();
    assert_eq!((plan.requests.len(), plan.passes.len()), (2, 1));
}
