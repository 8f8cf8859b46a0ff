use super::tables::{IIR_COEFFICIENTS, OPSIN_BIAS, OPSIN_MATRIX, SSIM_C2};
use super::*;
use crate::feature::floats::scalar::ScalarPlane;
use crate::feature::testing::{IntegerPlane, assert_matches_reference};
use crate::picture::TransferCharacteristics;

fn filter_recursively(line: &[f32]) -> Vec<f32> {
    let mut states = [[0.0; 2]; 3];
    let sample_at = |x: isize| line.get(x as usize).copied().unwrap_or(0.0);
    let output = |x: isize| {
        for (state, [gain, feedback]) in states.iter_mut().zip(IIR_COEFFICIENTS) {
            *state =
                [gain * (sample_at(x - 6) + sample_at(x + 4)) - feedback * state[0] - state[1], state[0]];
        }
        states[0][0] + states[1][0] + states[2][0]
    };
    (-4..line.len() as isize).map(output).collect::<Vec<_>>().split_off(4)
}

#[test]
fn recursive_filter_approximates_gaussian() {
    let impulse: Vec<f32> = (0..21).map(|x| f32::from(x == 10)).collect();
    for (x, response) in (-10..).map(|x: i8| f32::from(x)).zip(filter_recursively(&impulse)) {
        assert!((response - (-x * x / 4.5).exp() / (1.5 * std::f32::consts::TAU.sqrt())).abs() < 4e-3, "{x}");
    }
}

fn transpose_plane(picture: &ScalarPlane) -> ScalarPlane {
    ScalarPlane::new([picture.size()[1], picture.size()[0]], |x, y| picture.0[x][y])
}

fn blur_plane(picture: &ScalarPlane) -> ScalarPlane {
    let filter_and_transpose = |picture: &ScalarPlane| {
        transpose_plane(&ScalarPlane(picture.0.iter().map(|row| filter_recursively(row)).collect()))
    };
    filter_and_transpose(&filter_and_transpose(picture))
}

/// Converts from full-range BT.601.
fn convert_to_linear_rgb(planes: &[IntegerPlane], depth: u32) -> [ScalarPlane; 3] {
    let (size, eotf_table) = (
        [planes[0].width, planes[0].height],
        RgbConversion::new([0.299, 0.587, 0.114], true, depth).eotf_table,
    );
    [0, 1, 2].map(|channel| {
        ScalarPlane::new(size, |x, y| {
            let [luma, cb, cr] = [0, 1, 2].map(|index| &planes[index]).map(|plane| {
                let [x, y] =
                    [x >> usize::from(plane.width < size[0]), y >> usize::from(plane.height < size[1])];
                plane.values[y * plane.width + x] as f32 * (1.0 / ((1 << depth) - 1) as f32)
            });
            let [(red_weight, cr), (blue_weight, cb)] = [(0.299f32, cr - 0.5), (0.114, cb - 0.5)];
            let green = luma
                - 2.0 * blue_weight * (1.0 - blue_weight) / 0.587 * cb
                - 2.0 * red_weight * (1.0 - red_weight) / 0.587 * cr;
            let signal =
                [luma + 2.0 * (1.0 - red_weight) * cr, green, luma + 2.0 * (1.0 - blue_weight) * cb][channel];
            let position = signal.clamp(0.0, 1.0) * 1023.0;
            eotf_table[position as usize][0] + eotf_table[position as usize][1] * position.fract()
        })
    })
}

fn convert_to_xyb(linear_rgb: &[ScalarPlane; 3], channel: usize) -> ScalarPlane {
    let cube_root = |x: f32| {
        (0..2)
            .fold(f32::from_bits(x.to_bits() / 3 + 0x2a51_37a0), |y, _| (2.0 * y + x / (y * y)) * (1.0 / 3.0))
    };
    ScalarPlane::new(linear_rgb[0].size(), |x, y| {
        let absorbance = OPSIN_MATRIX.map(|opsin_row| {
            opsin_row
                .iter()
                .zip(linear_rgb)
                .map(|(coefficient, linear_rgb)| coefficient * linear_rgb.0[y][x])
                .sum::<f32>()
        });
        let [l, m, s] =
            absorbance.map(|absorbance| cube_root(absorbance + OPSIN_BIAS) - cube_root(OPSIN_BIAS));
        [7.0 * (l - m) + 0.42, (l + m) / 2.0 + 0.01, s - (l + m) / 2.0 + 0.55][channel]
    })
}

fn compute_expected_accumulators([reference, distorted]: &[ScalarPlane; 2], moment_count: usize) -> Vec<u64> {
    let means = [reference, distorted].map(blur_plane);
    let mean_products = [(reference, reference), (distorted, distorted), (reference, distorted)]
        .map(|(a, b)| blur_plane(&a.zip(b, |a, b| a * b)));
    let errors = |x: usize, y: usize| {
        let [reference_mean, distorted_mean] = means.each_ref().map(|plane| plane.0[y][x]);
        let reference_variance = mean_products[0].0[y][x] - reference_mean * reference_mean;
        let distorted_variance = mean_products[1].0[y][x] - distorted_mean * distorted_mean;
        let covariance = mean_products[2].0[y][x] - reference_mean * distorted_mean;
        let ssim = (1.0 - (reference_mean - distorted_mean).powi(2)) * (2.0 * covariance + SSIM_C2)
            / (reference_variance + distorted_variance + SSIM_C2);
        let edge_ratio = (1.0 + (distorted.0[y][x] - distorted_mean).abs())
            / (1.0 + (reference.0[y][x] - reference_mean).abs());
        [(1.0 - ssim, 5), (edge_ratio - 1.0, 2), (-(edge_ratio - 1.0), 2)]
            .map(|(error, required_count)| if moment_count < required_count { 0.0 } else { error.max(0.0) })
    };
    let sum_error_map = |index: usize| {
        transpose_plane(&ScalarPlane::new(reference.size(), |x, y| {
            errors(x, y)[index % 3].powi([1, 4][index / 3])
        }))
        .sum()
    };
    (0..ACCUMULATORS_PER_CHANNEL).map(sum_error_map).collect()
}

#[test]
fn kernel_matches_reference_formula() {
    assert_matches_reference(&["ssimulacra2=yuv_matrix=3"], |case| {
        let downsample = |finer: &ScalarPlane| {
            let [width, height] = finer.size();
            let quad_sample = |x: usize, y: usize, i: usize| {
                finer.0[(2 * y + i / 2).min(height - 1)][(2 * x + i % 2).min(width - 1)]
            };
            ScalarPlane::new([width.div_ceil(2), height.div_ceil(2)], |x, y| {
                (0..4).map(|i| quad_sample(x, y, i)).sum::<f32>() / 4.0
            })
        };
        let finest =
            [case.reference, case.distorted].map(|planes| convert_to_linear_rgb(planes, case.format.depth));
        let scales = std::iter::successors(Some(finest), |pair| {
            Some(pair.each_ref().map(|rgb| rgb.each_ref().map(downsample)))
        });
        let scales = (0..MAX_SCALE_COUNT)
            .zip(scales)
            .take_while(|(_, pair)| pair[0][0].size().iter().all(|&side| side >= 8));
        let channels = |(scale, pair): (usize, [[ScalarPlane; 3]; 2])| {
            [0, 1, 2]
                .map(|channel| {
                    compute_expected_accumulators(
                        &pair.each_ref().map(|linear_rgb| convert_to_xyb(linear_rgb, channel)),
                        count_moments(channel, scale),
                    )
                })
                .concat()
        };
        scales.flat_map(channels).collect::<Vec<_>>()
    });
}

#[test]
fn tags_select_the_matrix_and_the_range_unless_the_option_is_set() {
    use crate::{Chroma, ColorDescription, ColorRange, Config, Frame, Scorer};

    let compute_score = |feature: &str, color| {
        let format = Format::new(24, 16, Chroma::Yuv420, 8).unwrap().with_color(color);
        let config =
            Config { features: vec![feature.parse()?], backend: crate::Backend::Cpu, ..Config::default() };
        let pair = crate::picture::synthetic::generate_clip(format, 0).next().unwrap();
        let ([reference, distorted], mut scorer) =
            (pair.map(|samples| Frame::new(format, samples)), Scorer::new(&config, format)?);
        scorer.submit(0, reference, distorted)?;
        scorer.finish().map(|report| report.columns[0].1[0])
    };
    let untagged = ColorDescription::UNSPECIFIED;
    let tag_matrix = |matrix| ColorDescription { matrix: Some(matrix), ..untagged };
    let scores = [0, 1, 2, 3].map(|index| {
        compute_score(&format!("ssimulacra2=yuv_matrix={index}"), tag_matrix(MatrixCoefficients::Ictcp))
            .unwrap()
    });
    let bt601 = tag_matrix(MatrixCoefficients::Bt601);
    let [full, full_bt601] =
        [untagged, bt601].map(|color| ColorDescription { range: Some(ColorRange::Full), ..color });
    assert_eq!(
        [untagged, bt601, full, full_bt601].map(|color| compute_score("ssimulacra2", color).unwrap()),
        scores
    );
    assert!(scores[0] != scores[1] && scores[0] != scores[2]);
    assert!(
        !scores.contains(&compute_score("ssimulacra2", tag_matrix(MatrixCoefficients::Bt2020Ncl)).unwrap())
    );

    let [pq, hlg] = [TransferCharacteristics::Pq, TransferCharacteristics::Hlg]
        .map(|transfer| ColorDescription { transfer: Some(transfer), ..untagged });
    for (color, expected) in [
        (pq, "transfer function pq"),
        (hlg, "transfer function hlg"),
        (tag_matrix(MatrixCoefficients::Ictcp), "matrix ictcp"),
    ] {
        assert!(compute_score("ssimulacra2", color).unwrap_err().to_string().contains(expected));
    }
}
