//! The constants that define PSNR-HVS-M. They are Copyright 2001-2012 Xiph.Org and contributors; see NOTICE.

use crate::gpu::kernel_struct;

/// Each plane's CSF weights: the lower triangle of a symmetric 8x8 matrix.
#[rustfmt::skip]
const CSF_TABLES: [[f32; 36]; 3] = [
    // Y
    [
        1.6193873,
        2.2901595, 1.9432181,
        2.0850976, 2.0479307, 1.3432902,
        1.4836609, 1.687311, 1.0920564, 0.7728198,
        1.0022751, 1.2305667, 0.8757488, 0.60563636, 0.44899625,
        0.678297, 0.8689203, 0.67088294, 0.48309407, 0.35288927, 0.27032074,
        0.4662249, 0.6128099, 0.50173193, 0.38042945, 0.283007, 0.21501774, 0.16886954,
        0.32650915, 0.4364058, 0.37250426, 0.29577404, 0.22695135, 0.17408067, 0.13615394, 0.109083846,
    ],
    // Cb
    [
        1.911131,
        2.460742, 1.585293,
        1.1828419, 1.2136325, 0.97871244,
        1.1498257, 1.3819003, 1.0262451, 0.8613175,
        1.0501708, 1.3310019, 1.0314515, 0.8018211, 0.67655545,
        0.89801884, 1.1742855, 0.96006036, 0.7514376, 0.6055032, 0.5146744,
        0.7472539, 0.99640435, 0.8498234, 0.6853985, 0.55002016, 0.45435348, 0.3892349,
        0.61510557, 0.8308904, 0.73122126, 0.60869473, 0.49580455, 0.4070503, 0.342354, 0.29553062,
    ],
    // Cr
    [
        2.03872,
        2.6250234, 1.6911286,
        1.2618095, 1.1718057, 0.94498193,
        1.1101979, 1.3342743, 0.9908764, 0.8316329,
        1.0139775, 1.28513, 0.9959034, 0.7741871, 0.65323853,
        0.86706936, 1.1338147, 0.92697275, 0.7255399, 0.584635, 0.49693665,
        0.72150046, 0.96206415, 0.820535, 0.66177684, 0.53106415, 0.43869457, 0.37582025,
        0.5939065, 0.8022545, 0.7060203, 0.58771664, 0.47871706, 0.39302167, 0.33055505, 0.2853454,
    ],
];

/// The five rotations of the integer DCT, each as three lifting factors with 15 fraction bits.
pub const LIFTING_FACTORS: [[i32; 3]; 5] = [
    [13573, 23170, 13573],
    [21895, 30274, 21895],
    [19195, 23170, 29956],
    [3227, 6393, 3227],
    [9940, 18205, 9940],
];

kernel_struct! {
    /// The weights of one plane's DCT coefficients, in row-major order.
    pub struct CoefficientWeights {
        pub csf: [f32; 64],
        /// Multiplies the coefficient's energy in the masking strength, and divides its masking threshold.
        pub masking_weights: [f32; 64],
    }
}

pub fn compute_weights(plane: usize) -> CoefficientWeights {
    let get_entry = |row: usize, column: usize| CSF_TABLES[plane][row * (row + 1) / 2 + column];
    let csf = std::array::from_fn(|i| get_entry((i / 8).max(i % 8), (i / 8).min(i % 8)));
    CoefficientWeights {
        csf,
        masking_weights: csf.map(|value| (f64::from(value) * 0.3885746225901003).powi(2) as f32),
    }
}
