use super::algebra::{self, EPSILON, Matrix};
use super::*;
use crate::feature::testing::{FormulaInput, IntegerPlane, assert_matches_reference};
use crate::picture::Edge;

type FloatPlane = Vec<Vec<f32>>;

fn create_plane([width, height]: [usize; 2], value: impl Fn(usize, usize) -> f32) -> FloatPlane {
    (0..height).map(|y| (0..width).map(|x| value(x, y)).collect()).collect()
}

fn filter_separable(input: &FloatPlane, window: &[f32]) -> FloatPlane {
    let size = [input[0].len(), input.len()];
    let iterate_taps = |index: usize, len| {
        (index as isize - window.len() as isize / 2..)
            .map(move |index| Edge::Reflect.mirror_index(index, len))
            .zip(window)
    };
    let vertical = create_plane(size, |x, y| {
        iterate_taps(y, size[1]).fold(0.0, |sum, (y, tap)| sum + tap * input[y][x])
    });
    create_plane(size, |x, y| iterate_taps(x, size[0]).fold(0.0, |sum, (x, tap)| sum + tap * vertical[y][x]))
}

/// Each block's entropy and variance, computed block by block after prescaling and filtering the entire plane.
fn compute_block_statistics(variant: &Variant, plane: &IntegerPlane, depth: u32) -> Option<Vec<[f32; 2]>> {
    let resampling = &variant.resampling;
    let prescaled = create_plane(resampling.size, |x, y| {
        let iterate_taps = || {
            resampling.get_taps(1, y).iter().flat_map(|vertical| {
                resampling.get_taps(0, x).iter().map(move |horizontal| (horizontal, vertical))
            })
        };
        let get_sample = |x: u32, y: u32| {
            plane.get_mirrored(x as isize, y as isize, false) as f32 / (1 << (depth - 8)) as f32
        };
        let sum: f32 = iterate_taps()
            .map(|(x_tap, y_tap)| {
                get_sample(x_tap.source_index, y_tap.source_index) * (x_tap.weight * y_tap.weight)
            })
            .sum();
        if resampling.is_normalized {
            sum / iterate_taps().map(|(x_tap, y_tap)| x_tap.weight * y_tap.weight).sum::<f32>()
        } else {
            sum
        }
    });
    let blurred = filter_separable(&prescaled, &variant.antialias_window);
    let downsampled = create_plane(variant.downsampled_size(), |x, y| blurred[16 * y][16 * x]);
    let mean = filter_separable(&downsampled, &variant.local_mean_window);
    let get_residual = |i: usize, x: usize, y: usize| {
        downsampled[y + i / BLOCK_SIZE][x + i % BLOCK_SIZE] - mean[y + i / BLOCK_SIZE][x + i % BLOCK_SIZE]
    };

    let [position_columns, position_rows] = variant.block_counts().map(|blocks| blocks * BLOCK_SIZE - 4);
    let iterate_residuals = |i: usize| {
        (0..position_columns * position_rows)
            .map(move |position| get_residual(i, position % position_columns, position / position_columns))
    };
    let iterate_centered = |i: usize| {
        let mean = f64::from(iterate_residuals(i).sum::<f32>() / (position_columns * position_rows) as f32);
        iterate_residuals(i).map(move |value| f64::from(value) - mean)
    };
    let get_entry = |i, j| {
        (iterate_centered(i).zip(iterate_centered(j)).map(|(a, b)| a * b).sum::<f64>()
            / (position_columns * position_rows) as f64) as f32
    };
    let covariance: Matrix =
        std::array::from_fn(|i| std::array::from_fn(|j| if j < BLOCK_AREA { get_entry(i, j) } else { 0.0 }));
    let (eigenvalues, qr_factors) =
        (algebra::compute_eigenvalues(&covariance), algebra::decompose_qr(&covariance));
    let compute_block = |(x, y): (usize, usize)| {
        let variance = dispatch!(Level::new(), s => entropy::compute_variances(s, &qr_factors, &std::array::from_fn(|i| [get_residual(i, x, y); entropy::BATCH_SIZE])))
            [0];
        let compute_entropy_term = |eigenvalue: f32| {
            f64::from(eigenvalue * variance + variant.noise_variance).log2() + entropy::LOG2_2_PI_E
        };
        [
            eigenvalues
                .iter()
                .fold(0.0, |sum, &eigenvalue| (f64::from(sum) + compute_entropy_term(eigenvalue)) as f32),
            variance,
        ]
    };
    let block_origins = (0..position_rows)
        .step_by(BLOCK_SIZE)
        .flat_map(|y| (0..position_columns).step_by(BLOCK_SIZE).map(move |x| (x, y)));
    (0..BLOCK_AREA)
        .all(|i| f64::from(eigenvalues[i].min(qr_factors[1][i][i].abs())) >= EPSILON)
        .then(|| block_origins.map(compute_block).collect())
}

fn compute_expected_sums(case: &FormulaInput, is_temporal: bool) -> Vec<u64> {
    let (plan, depth) =
        (Speed::new(case.requests, case.format, is_temporal).unwrap().plan, case.format.depth);
    let compute_accumulator = |variant: &Variant, plane: usize| {
        let (reference, distorted) = (&case.reference[plane], &case.distorted[plane]);
        let current = if variant.uses_reference_difference { reference } else { distorted };
        let [reference_signal, distorted_signal] = match is_temporal {
            true => [(case.history[0], reference), (case.history[1], current)]
                .map(|(a, b)| a.zip_with(b, |a, b| a - b)),
            false => [reference, distorted]
                .map(|plane| plane.zip_with(plane, |sample, _| sample - (1 << (depth - 1)))),
        };
        let pairs = compute_block_statistics(variant, &reference_signal, depth)?
            .into_iter()
            .zip(compute_block_statistics(variant, &distorted_signal, depth)?);
        let differences: Vec<_> = pairs
            .map(|(reference, distorted)| {
                entropy::compute_difference(
                    variant,
                    [reference[0], distorted[0]],
                    [reference[1], distorted[1]],
                )
            })
            .collect();
        let score = differences.iter().sum::<f32>() / differences.len() as f32;
        Some(if score.is_nan() { f32::NAN } else { score }.to_bits().into())
    };
    plan.variants
        .iter()
        .flat_map(|variant| {
            plan.plane_range().map(|plane| compute_accumulator(variant, plane).unwrap_or(SINGULAR))
        })
        .collect()
}

#[test]
fn kernels_match_reference_formula() {
    // A prescale of about 0.5 forces frames large enough that the other request's matrices are nonsingular.
    assert_matches_reference(&["speed_chroma=ps=0.5:psm=bilinear", "speed_chroma=ks=1.5:wvm=5"], |case| {
        compute_expected_sums(case, false)
    });
    assert_matches_reference(&["speed_temporal=ps=0.4:psm=lanczos4", "speed_temporal=urd=true"], |case| {
        compute_expected_sums(case, true)
    });
}

#[test]
fn log2_is_within_two_ulps() {
    let mut rng = fastrand::Rng::with_seed(5);
    for x in
        (0..100_000).map(|_| (1.0 + rng.f64()) * 2f64.powi(rng.i32(-20..40))).chain([1.0, 2.0, 1e-45, 3e38])
    {
        assert!((entropy::log2(x) - x.log2()).abs() <= 2.0 * f64::EPSILON * x.log2().abs(), "{x}");
    }
    assert!([0.0, -1.0, f64::INFINITY, f64::NAN].into_iter().all(|x| entropy::log2(x).is_nan()));
}

/// The tridiagonal Toeplitz matrix (-1, 2, -1) has known eigenvalues. It is permuted so that it is not tridiagonal.
#[test]
fn decompositions_match_known_eigenvalues_and_determinant() {
    let get_entry = |i: usize, j: usize| {
        [2.0, -1.0]
            .get((7 * i % BLOCK_AREA).abs_diff(7 * j % BLOCK_AREA))
            .filter(|_| j < BLOCK_AREA)
            .map_or(0.0, |&value| value)
    };
    let matrix: Matrix = std::array::from_fn(|i| std::array::from_fn(|j| get_entry(i, j)));
    let (mut eigenvalues, [_, r]) = (algebra::compute_eigenvalues(&matrix), algebra::decompose_qr(&matrix));
    eigenvalues.sort_by(f32::total_cmp);
    for (k, eigenvalue) in (1u8..).zip(eigenvalues) {
        assert!((eigenvalue - (2.0 - 2.0 * (f32::from(k) * std::f32::consts::PI / 26.0).cos())).abs() < 1e-5);
    }
    let determinant: f32 = (0..BLOCK_AREA).map(|i| r[i][i].abs()).product();
    assert!(
        (determinant - 26.0).abs() < 1e-2
            && (0..BLOCK_AREA).all(|i| r[i][..i].iter().all(|value| value.abs() < 1e-4))
    );
}
