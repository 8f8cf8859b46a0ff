use super::tables::compute_weights;
use super::*;
use crate::feature::testing::assert_matches_reference;
use crate::simd::*;

fn compute_dct(values: [i32; 8]) -> [i32; 8] {
    fn compute_in_one_lane<S: Simd>(s: S, values: [i32; 8]) -> [i32; 8] {
        block::compute_dct::<S>(values.map(|value| S::i32s::splat(s, value))).map(|lanes| lanes[0])
    }
    dispatch!(Level::baseline(), s => compute_in_one_lane(s, values))
}

#[test]
fn integer_dct_approximates_exact_dct() {
    let mut rng = fastrand::Rng::with_seed(8);
    for values in (0..1000).map(|_| [(); 8].map(|()| rng.i32(-11_600..11_600))) {
        for (k, actual) in compute_dct(values).into_iter().enumerate() {
            let basis = |i: usize| (std::f64::consts::PI * (2 * i + 1) as f64 * k as f64 / 16.0).cos();
            let expected = (0..8).map(|i| f64::from(values[i]) * basis(i)).sum::<f64>()
                / if k == 0 { 8f64.sqrt() } else { 2.0 };
            assert!((f64::from(actual) - expected).abs() < 4.0, "{values:?}");
        }
    }
}

/// Returns a block's DCT coefficients and its masking strength.
fn transform_block(samples: [i32; 64], masking_weights: &[f32; 64]) -> ([i32; 64], f32) {
    let variance = |includes: &dyn Fn(usize) -> bool, count: f32| {
        let values = || (0..64).filter(|&i| includes(i)).map(|i| samples[i] as f32);
        let mean = values().sum::<f32>() / count;
        values().map(|value| (value - mean) * (value - mean)).sum::<f32>() * (1.0 / (count - 1.0) * count)
    };
    let (block_variance, quadrant_variances) = (
        variance(&|_| true, 64.0),
        (0..4).map(|quadrant| variance(&|i| i / 32 + i % 8 / 4 * 2 == quadrant, 16.0)),
    );
    let variance_ratio =
        if block_variance > 0.0 { quadrant_variances.sum::<f32>() / block_variance } else { 0.0 };
    let transform_and_transpose = |block: [i32; 64]| {
        [0, 1, 2, 3, 4, 5, 6, 7]
            .map(|x| compute_dct(std::array::from_fn(|y| block[8 * y + x])))
            .concat()
            .try_into()
            .unwrap()
    };
    let coefficients: [i32; 64] = transform_and_transpose(transform_and_transpose(samples));
    let weighted_energy: f32 = (1..64).map(|i| coefficients[i].pow(2) as f32 * masking_weights[i]).sum();
    (coefficients, (weighted_energy * variance_ratio).sqrt() / 32.0)
}

#[test]
fn kernel_matches_sequential_f32_sum() {
    assert_matches_reference(&["psnr_hvs"], |case| {
        let sum_plane = |plane: usize| {
            let (weights, [blocks_per_row, block_row_count], mut sum) =
                (compute_weights(plane), count_blocks(case.format, plane), 0f32);
            for (x, y) in (0..blocks_per_row * block_row_count)
                .map(|block| (block % blocks_per_row * BLOCK_STRIDE, block / blocks_per_row * BLOCK_STRIDE))
            {
                let [(reference, reference_masking), (distorted, distorted_masking)] =
                    [case.reference, case.distorted].map(|planes| {
                        let samples = std::array::from_fn(|i| {
                            planes[plane].get_mirrored((x + i % 8) as isize, (y + i / 8) as isize, false)
                                as i32
                        });
                        transform_block(samples, &weights.masking_weights)
                    });
                for i in 0..64 {
                    let masking_threshold = if i > 0 {
                        reference_masking.max(distorted_masking) / weights.masking_weights[i]
                    } else {
                        0.0
                    };
                    sum += (((reference[i] - distorted[i]).abs() as f32 - masking_threshold).max(0.0)
                        * weights.csf[i])
                        .powi(2);
                }
            }
            u64::from(sum.to_bits())
        };
        vec![sum_plane(0), sum_plane(1), sum_plane(2)]
    });
}
