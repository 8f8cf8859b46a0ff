//! The matrices of ITU-T H.273, and their algebra.

use std::array::from_fn;
use std::ops::Mul;

use crate::picture::{ColorPrimaries, MatrixCoefficients};

const D65: [f64; 2] = [0.3127, 0.3290];
const ILLUMINANT_C: [f64; 2] = [0.310, 0.316];
/// From CIE XYZ to cone responses.
const BRADFORD: Matrix =
    Matrix([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]);

/// A 3x3 matrix, by rows.
#[derive(Clone, Copy)]
pub struct Matrix(pub [[f64; 3]; 3]);

impl Matrix {
    pub fn from_diagonal(diagonal: [f64; 3]) -> Self {
        Self(from_fn(|row| from_fn(|column| if row == column { diagonal[row] } else { 0.0 })))
    }

    pub fn invert(self) -> Self {
        let get_element = |row: usize, column: usize| self.0[row % 3][column % 3];
        let get_cofactor = |row: usize, column: usize| {
            get_element(row + 1, column + 1) * get_element(row + 2, column + 2)
                - get_element(row + 1, column + 2) * get_element(row + 2, column + 1)
        };
        let determinant: f64 = (0..3).map(|column| self.0[0][column] * get_cofactor(0, column)).sum();
        Self(from_fn(|row| from_fn(|column| get_cofactor(column, row) / determinant)))
    }
}

impl Mul<[f64; 3]> for Matrix {
    type Output = [f64; 3];

    fn mul(self, vector: [f64; 3]) -> [f64; 3] {
        self.0.map(|row| row[0] * vector[0] + row[1] * vector[1] + row[2] * vector[2])
    }
}

impl Mul for Matrix {
    type Output = Self;

    fn mul(self, right: Self) -> Self {
        Self(
            self.0.map(|row| from_fn(|column| (0..3).map(|index| row[index] * right.0[index][column]).sum())),
        )
    }
}

/// Returns the matrix from R'G'B' to the normalized signals of the three planes, if that conversion is linear.
pub fn get_rgb_to_planes(matrix: MatrixCoefficients) -> Option<Matrix> {
    Some(Matrix(match matrix {
        MatrixCoefficients::Rgb => [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0], [1.0, 0.0, 0.0]],
        MatrixCoefficients::Ycgco => [[0.25, 0.5, 0.25], [-0.25, 0.5, -0.25], [0.5, 0.0, -0.5]],
        _ => {
            let weights = matrix.luma_weights()?;
            let get_difference_row = |channel: usize| {
                from_fn(|column| {
                    (f64::from(column == channel) - weights[column]) / (2.0 - 2.0 * weights[channel])
                })
            };
            [weights, get_difference_row(2), get_difference_row(0)]
        }
    }))
}

/// Returns the CIE xy coordinates of red, green, blue and white.
fn get_chromaticities(primaries: ColorPrimaries) -> Option<[[f64; 2]; 4]> {
    Some(match primaries {
        ColorPrimaries::Bt709 => [[0.640, 0.330], [0.300, 0.600], [0.150, 0.060], D65],
        ColorPrimaries::Bt470M => [[0.670, 0.330], [0.210, 0.710], [0.140, 0.080], ILLUMINANT_C],
        ColorPrimaries::Bt470Bg => [[0.640, 0.330], [0.290, 0.600], [0.150, 0.060], D65],
        ColorPrimaries::Smpte170M => [[0.630, 0.340], [0.310, 0.595], [0.155, 0.070], D65],
        ColorPrimaries::Film => [[0.681, 0.319], [0.243, 0.692], [0.145, 0.049], ILLUMINANT_C],
        ColorPrimaries::Bt2020 => [[0.708, 0.292], [0.170, 0.797], [0.131, 0.046], D65],
        ColorPrimaries::Smpte431 => [[0.680, 0.320], [0.265, 0.690], [0.150, 0.060], [0.314, 0.351]],
        ColorPrimaries::Smpte432 => [[0.680, 0.320], [0.265, 0.690], [0.150, 0.060], D65],
        ColorPrimaries::Ebu3213 => [[0.630, 0.340], [0.295, 0.605], [0.155, 0.077], D65],
        ColorPrimaries::Other => return None,
    })
}

/// Returns the matrix from linear RGB to cone responses relative to those of its white point.
fn get_rgb_to_adapted_cones(primaries: ColorPrimaries) -> Option<Matrix> {
    let [red, green, blue, white] =
        get_chromaticities(primaries)?.map(|[x, y]| [x / y, 1.0, (1.0 - x - y) / y]);
    let unscaled = Matrix(from_fn(|row| [red[row], green[row], blue[row]]));
    let rgb_to_xyz = unscaled * Matrix::from_diagonal(unscaled.invert() * white);
    Some(Matrix::from_diagonal((BRADFORD * white).map(f64::recip)) * BRADFORD * rgb_to_xyz)
}

/// Returns the matrix between two linear RGB spaces, with Bradford adaptation of the white point.
pub fn get_gamut_matrix(input: ColorPrimaries, output: ColorPrimaries) -> Option<Matrix> {
    Some(get_rgb_to_adapted_cones(output)?.invert() * get_rgb_to_adapted_cones(input)?)
}
