//! The eigenvalues and the QR factors of a covariance matrix, in single precision.
//!
//! The methods are Householder reflections and the implicit symmetric QR algorithm (Golub and Van Loan, Matrix
//! Computations, 5.2 and 8.3). Which matrices count as singular depends on every rounding, so the operations are
//! grouped as in libvmaf.

use super::BLOCK_AREA;

/// A matrix row, padded to a multiple of the SIMD width.
pub type MatrixRow = [f32; 32];
pub type Matrix = [MatrixRow; BLOCK_AREA];

/// An eigenvalue, a pivot or a relative subdiagonal entry below this counts as zero.
pub const EPSILON: f64 = 1e-6;
pub const MAX_QR_STEPS: usize = 500;

#[inline(always)]
fn compute_norm(values: &[f32]) -> f32 {
    values.iter().fold(0.0, |sum, value| sum + value * value).sqrt()
}

/// `accumulator += factor * row`.
#[inline(always)]
fn add_scaled(accumulator: &mut MatrixRow, factor: f32, row: &MatrixRow) {
    accumulator.iter_mut().zip(row).for_each(|(accumulator, value)| *accumulator += factor * value);
}

/// Householder tridiagonalization. Returns the diagonal and the subdiagonal.
#[inline(always)]
fn tridiagonalize(mut a: Matrix) -> [[f32; BLOCK_AREA]; 2] {
    let mut subdiagonal = [0.0; BLOCK_AREA];
    for k in 0..BLOCK_AREA - 1 {
        // The matrix stays symmetric, so row `k` equals column `k`. Entries before `k` are never read again.
        let (alpha, tail_norm) = (a[k][k + 1], compute_norm(&a[k][k + 2..BLOCK_AREA]));
        if tail_norm == 0.0 {
            subdiagonal[k] = alpha;
            continue;
        }
        subdiagonal[k] = compute_norm(&[alpha, tail_norm]) * if alpha >= 0.0 { -1.0 } else { 1.0 };
        let tau = (subdiagonal[k] - alpha) / subdiagonal[k];
        let mut v: MatrixRow =
            std::array::from_fn(|i| if i > k { a[k][i] / (alpha - subdiagonal[k]) } else { 0.0 });
        v[k + 1] = 1.0;
        let mut w: MatrixRow = [0.0; 32];
        for j in k + 1..BLOCK_AREA {
            add_scaled(&mut w, v[j], &a[j].map(|value| tau * value));
        }
        let dot_product = (k + 1..BLOCK_AREA).fold(0.0, |sum, i| sum + w[i] * v[i]);
        add_scaled(&mut w, -0.5 * tau * dot_product, &v);
        for i in k + 1..BLOCK_AREA {
            (0..32).for_each(|j| a[i][j] -= w[i] * v[j] + v[i] * w[j]);
        }
    }
    [std::array::from_fn(|i| a[i][i]), subdiagonal]
}

/// The cosine and sine of the Givens rotation that maps `(x, z)` onto the first axis.
fn compute_givens_rotation(x: f32, z: f32) -> [f32; 2] {
    if z == 0.0 {
        return [1.0, 0.0];
    }
    let is_z_larger = z.abs() > x.abs();
    let ratio = if is_z_larger { -x / z } else { -z / x };
    let inverse_norm = (1.0 / f64::from(1.0 + ratio * ratio).sqrt()) as f32;
    if is_z_larger { [inverse_norm * ratio, inverse_norm] } else { [inverse_norm, inverse_norm * ratio] }
}

/// One implicit QR step with Wilkinson's shift on an unreduced block. `subdiagonal` is one shorter than `diagonal`.
fn apply_qr_step(diagonal: &mut [f32], subdiagonal: &mut [f32]) {
    let last = subdiagonal.len();
    let (delta, last_subdiagonal) = ((diagonal[last - 1] - diagonal[last]) / 2.0, subdiagonal[last - 1]);
    let shift_correction = if delta == 0.0 {
        last_subdiagonal.abs()
    } else {
        last_subdiagonal * (last_subdiagonal / (delta.abs() + compute_norm(&[delta, last_subdiagonal])))
    };
    let mut shift = diagonal[last] + if delta < 0.0 { shift_correction } else { -shift_correction };
    if EPSILON * f64::from(shift.abs()) > f64::from(diagonal[0].abs() + subdiagonal[0].abs()) {
        shift = 0.0;
    }
    let (mut x, mut bulge) = (diagonal[0] - shift, subdiagonal[0]);
    for k in 0..last {
        let [c, s] = compute_givens_rotation(x, bulge);
        if k > 0 {
            subdiagonal[k - 1] = c * x - s * bulge;
        }
        let (top, b, bottom) = (diagonal[k], subdiagonal[k], diagonal[k + 1]);
        let (upper, lower) = (s * top + c * b, s * b + c * bottom);
        diagonal[k] = c * (c * top - s * b) + s * (s * bottom - c * b);
        diagonal[k + 1] = s * upper + c * lower;
        x = c * upper - s * lower;
        subdiagonal[k] = x;
        if let Some(next) = subdiagonal.get_mut(k + 1) {
            (bulge, *next) = (-s * *next, c * *next);
        }
    }
}

#[inline(always)]
pub fn compute_eigenvalues(matrix: &Matrix) -> [f32; BLOCK_AREA] {
    let [mut diagonal, mut subdiagonal] = tridiagonalize(*matrix);
    let mut block = 0..BLOCK_AREA - 1;
    for _ in 0..MAX_QR_STEPS {
        for i in block {
            if f64::from(subdiagonal[i].abs())
                < EPSILON * f64::from(diagonal[i].abs() + diagonal[i + 1].abs())
            {
                subdiagonal[i] = 0.0;
            }
        }
        let Some(last) = subdiagonal.iter().rposition(|&entry| entry != 0.0) else { break };
        block = subdiagonal[..last]
            .iter()
            .rposition(|&entry| entry == 0.0)
            .map_or(0, |zero_index| zero_index + 1)..last + 1;
        apply_qr_step(&mut diagonal[block.start..=block.end], &mut subdiagonal[block.clone()]);
    }
    diagonal
}

/// Householder QR: an orthogonal `Q`, and `R = Q * matrix`, which is upper triangular up to rounding errors.
#[inline(always)]
pub fn decompose_qr(matrix: &Matrix) -> [Matrix; 2] {
    let identity = std::array::from_fn(|i| std::array::from_fn(|j| f32::from(i == j)));
    let mut products = [identity, *matrix];
    for k in 0..BLOCK_AREA - 1 {
        let mut v: [f32; BLOCK_AREA] = std::array::from_fn(|i| if i >= k { products[1][i][k] } else { 0.0 });
        v[k] += compute_norm(&v) * if matrix[k][k] >= 0.0 { 1.0 } else { -1.0 };
        let norm = compute_norm(&v);
        let (v, previous) = (v.map(|value| value / norm), products);
        for i in k..BLOCK_AREA {
            let mut rows = [[0.0; 32]; 2];
            for j in k..BLOCK_AREA {
                let reflection = -2.0 * v[i] * v[j] + f32::from(i == j);
                add_scaled(&mut rows[0], reflection, &previous[0][j]);
                add_scaled(&mut rows[1], reflection, &previous[1][j]);
            }
            [products[0][i], products[1][i]] = rows;
        }
    }
    let (q, mut r) = (products[0], [[0.0; 32]; BLOCK_AREA]);
    for i in 0..BLOCK_AREA {
        (0..BLOCK_AREA).for_each(|j| add_scaled(&mut r[i], q[i][j], &matrix[j]));
    }
    [q, r]
}
