//! The figures that define Butteraugli. They are by Jyrki Alakuijala; see NOTICE.
#![allow(clippy::excessive_precision)]

use crate::feature::floats::bands::{Blur, Padding};
use crate::feature::floats::{POLYNOMIAL_COEFFICIENTS, PolynomialCoefficients};
use crate::gpu::kernel_struct;

/// The blurs in the order in which they are applied: adaptation, the low, middle and high bands, and the mask.
pub const BLUR_SIGMAS: [f64; 5] = [1.2, 7.15593339443, 3.22489901262, 1.56416327805, 2.7];
/// A blur's radius in standard deviations, before it is rounded down.
const BLUR_EXTENT: f64 = 2.25;

kernel_struct! {
    /// Pairs are for the channels X and Y, and triples for X, Y and B, unless stated otherwise.
    pub struct Coefficients {
        pub series: PolynomialCoefficients,
        /// From linear RGB to the absorbances of the three cone types.
        pub opsin_matrix: [[f32; 3]; 3],
        pub opsin_bias: [f32; 3],
        /// The response to an absorbance is `gain * log2(absorbance + bias) + offset`, in that order.
        pub response: [f32; 3],
        pub low_weights: [f32; 3],
        /// The low band of B has this multiple of Y added.
        pub low_y_in_b: f32,
        pub middle_weights: [f32; 3],
        /// Values within a threshold are removed from X, and doubled in Y.
        pub middle_thresholds: [f32; 2],
        pub high_thresholds: [f32; 2],
        pub ultra_x_threshold: f32,
        /// Y suppresses X: the square of Y at which it has half its effect, and the least gain.
        pub suppression: [f32; 2],
        /// For Y in the high and in the ultra-high band, the limit beyond which its slope is `compression_slope`.
        pub compression_limits: [f32; 2],
        pub compression_slope: f32,
        /// For Y in those two bands.
        pub y_gains: [f32; 2],
        pub high_weights: [f32; 2],
        /// The multiples of the reference's value between which the distorted value has no excess.
        pub high_tolerance: [f32; 2],
        pub line_tolerance: [f32; 2],
        /// For X and Y of the middle, high and ultra-high bands: the bias of the divisor, and the gains of the
        /// difference and of the excess.
        pub line_gains: [[f32; 3]; 6],
        pub activity_gains: [f32; 2],
        /// The mask is `sqrt(gain * activity + bias) - sqrt(bias)`: the gain, the bias and its root.
        pub mask_curve: [f32; 3],
        pub mask_error_weight: f32,
        /// For the three least values around a pixel, in ascending order.
        pub erosion_weights: [f32; 3],
        /// For the low band and for the others, the error's gain is `1 + a / (b * mask + c)`.
        pub masking: [[f32; 3]; 2],
        pub distance_scale: f32,
        /// For the maps at full and at half size.
        pub scale_weights: [f32; 2],
    }
}

impl Coefficients {
    /// `intensity_target` is the luminance of white in cd/m².
    pub fn new(intensity_target: f32) -> Self {
        let opsin_matrix = [
            [0.29956550340058319, 0.63373087833825936, 0.077705617820981968],
            [0.22158691104574774, 0.69391388044116142, 0.0987313588422],
            [0.02, 0.02, 0.20480129041026129],
        ];
        let create_gains = |(weight, bias, line_gain): (f64, f64, f64)| {
            let [difference, excess] =
                [0.5, 0.33].map(|share| (line_gain * (share * weight).sqrt() / 8.5 * bias) as f32);
            [bias as f32, difference, excess]
        };
        let (sparse_gain, dense_gain) = (0.611612573796, 0.39905817637);
        let (mask_gain, mask_bias) = (6.19424080439f32, 6.19424080439f32 * 12.61050594197);
        let low_weights = [
            (29.2353797994, 33.83283718626f32),
            (0.844626970982, 14.45826810057),
            (0.703646627719, 49.8798465144),
        ];
        Self {
            series: POLYNOMIAL_COEFFICIENTS,
            opsin_matrix: opsin_matrix.map(|row| row.map(|gain| gain * intensity_target)),
            opsin_bias: [1.7557483643287353, 1.7557483643287353, 12.226454707163354],
            response: [19.245013259874995 * std::f32::consts::LN_2, 9.9710635769299145, -23.16046239805755],
            low_weights: low_weights.map(|(weight, gain)| weight * gain * gain),
            low_y_in_b: -0.362267051518,
            middle_weights: [2150.0, 10.6195433239, 16.2176043152],
            middle_thresholds: [0.29, 0.1],
            high_thresholds: [1.5, 0.132],
            ultra_x_threshold: 0.04,
            suppression: [46.0, 0.653020556257],
            compression_limits: [28.4691806922, 5.19175294647],
            compression_slope: 0.724216145665,
            y_gains: [2.155, 2.69313763794],
            high_weights: [0.8 * 400.0, 0.8 * 1.50815703118],
            high_tolerance: [0.4, 1.0],
            line_tolerance: [0.55, 1.05],
            line_gains: [
                (8246.75321353, 1009002.70582, sparse_gain),
                (37.0819870399, 130262059.556, sparse_gain),
                (6923.99476109, 8051.15833247, sparse_gain),
                (18.7237414387, 4498534.45232, sparse_gain),
                (173.5, 5.0, dense_gain),
                (1.10039032555, 71.7800275169, dense_gain),
            ]
            .map(create_gains),
            activity_gains: [2.5, 0.4],
            mask_curve: [mask_gain, mask_bias, mask_bias.sqrt()],
            mask_error_weight: 10.0,
            erosion_weights: [0.45, 0.3, 0.25],
            masking: [
                [0.505054525019, 3.87449418804, 0.20025578522],
                [2.5485944793, 0.451936922203, 0.829591754942],
            ],
            distance_scale: 1.0 / (17.83 * 0.79079917404),
            scale_weights: [0.85, 0.5],
        }
    }
}

/// `index` is into [`BLUR_SIGMAS`].
pub fn create_blur(index: usize, size: [usize; 2]) -> Blur {
    let (sigma, padding) = (BLUR_SIGMAS[index], if index == 0 { Padding::Symmetric } else { Padding::Zero });
    Blur::new(sigma, (BLUR_EXTENT * sigma) as usize, padding, size)
}
