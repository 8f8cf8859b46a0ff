//! The contrast sensitivity function (CSF): the weight of each subband at each scale.
//!
//! The scores depend on which steps use `f32` and which `f64`, so every cast is significant.

use std::f64::consts::PI;

use super::{DIAGONAL, SUBBAND_COUNT};
use crate::error::{Result, fail};
use crate::feature::Options;

/// The default and minimum viewing distance in pixels: 3H at a display height of 1080.
const DEFAULT_DISTANCE_PIXELS: f64 = 3240.0;

/// libvmaf's hard-coded scale 0 weights for Watson's model at the default viewing distance.
const DEFAULT_SCALE_0_WEIGHTS: [u32; SUBBAND_COUNT] = [36453, 36453, 49417];

/// The maximum `[horizontal and vertical, diagonal]` factors with which no input overflows a scale's
/// arithmetic.
const MAX_CSF_FACTORS: [[f32; 2]; 4] = [[0.0174, 0.0059], [0.085; 2], [0.17; 2], [0.17; 2]];

#[derive(Clone, Copy)]
pub struct ScaleCsf {
    pub csf_factors: [f32; SUBBAND_COUNT],
    /// `csf_factors` in fixed point, divided by `2^attenuation_shift`.
    pub csf_weights: [u32; SUBBAND_COUNT],
    /// Masking is linear in the weights, so weights that would overflow are shifted down, and the accumulated
    /// sums are scaled back up.
    pub attenuation_shift: i32,
}

pub fn compute_scale_csfs(options: &Options) -> Result<[ScaleCsf; 4]> {
    let (viewing_distance, display_height) =
        (options.get_number("adm_norm_view_dist"), options.get_number("adm_ref_display_height"));
    let (mode, distance_pixels) =
        (options.get_number("adm_csf_mode") as usize, viewing_distance * display_height);
    if distance_pixels < DEFAULT_DISTANCE_PIXELS {
        fail!(
            Unscorable,
            "viewing distance {viewing_distance} (adm_norm_view_dist or adm_norm_view_dist_extra) * \
             adm_ref_display_height is {distance_pixels}; the minimum is {DEFAULT_DISTANCE_PIXELS}"
        );
    }
    let csf_factors: [[f32; 2]; 4] = match mode {
        0 | 1 => std::array::from_fn(|scale| compute_model_factors(options, scale)),
        _ => {
            let Some(table) = get_blend_table(display_height as u32, viewing_distance) else {
                fail!(
                    Unscorable,
                    "adm_csf_mode={mode} has no CSF table for adm_ref_display_height={display_height} with \
                     viewing distance {viewing_distance} (adm_norm_view_dist or adm_norm_view_dist_extra); supported \
                     are 720 with 5, 1080 with 3 or 5, and 2160 with 1.5, 3 or 5"
                );
            };
            std::array::from_fn(|scale| table[mode - 2].map(|subband| subband[scale]))
        }
    };
    let mut scales = std::array::from_fn(|scale| quantize_factors(scale, csf_factors[scale]));
    if mode == 0 && distance_pixels - DEFAULT_DISTANCE_PIXELS < 1e-8 {
        scales[0].csf_weights = DEFAULT_SCALE_0_WEIGHTS;
    }
    Ok(scales)
}

/// The CSF factors of `float_adm`, which accepts any viewing distance and per-subband overrides.
pub fn compute_float_factors(options: &Options, scale: usize) -> [f32; SUBBAND_COUNT] {
    let model_factors = compute_model_factors(options, scale);
    [1, 1, 2].map(|orientation| match options.get_number(&format!("adm_f{orientation}s{scale}")) {
        ..0.0 => model_factors[orientation - 1],
        factor => factor as f32,
    })
}

/// The `[horizontal and vertical, diagonal]` factors of the CSF model that `adm_csf_mode` selects.
fn compute_model_factors(options: &Options, scale: usize) -> [f32; 2] {
    let distance_pixels =
        options.get_number("adm_norm_view_dist") * options.get_number("adm_ref_display_height");
    let pixels_per_degree = (distance_pixels * PI / 180.0) as f32;
    let frequency = pixels_per_degree / (2 << scale) as f32;
    match options.get_number("adm_csf_mode") {
        1.0 => ["adm_csf_scale", "adm_csf_diag_scale"]
            .map(|name| (f64::from(evaluate_barten_csf(frequency)) * options.get_number(name)) as f32),
        // Ngan, Leong and Singh, 1989.
        2.0 => [frequency, (f64::from(frequency) / 0.7) as f32]
            .map(f64::from)
            .map(|f| ((0.31 + 0.69 * f) * (-0.29 * f).exp()) as f32),
        _ => compute_watson_factors(scale, pixels_per_degree),
    }
}

fn quantize_factors(scale: usize, [horizontal_vertical, diagonal]: [f32; 2]) -> ScaleCsf {
    let overflow_ratio =
        (horizontal_vertical / MAX_CSF_FACTORS[scale][0]).max(diagonal / MAX_CSF_FACTORS[scale][1]);
    let attenuation_shift = overflow_ratio.max(1.0).log2().ceil() as i32;
    let csf_factors = [horizontal_vertical, horizontal_vertical, diagonal];
    let fraction_bits = |subband| match (scale, subband) {
        (0, DIAGONAL) => 23,
        (0, _) => 21,
        _ => 32,
    };
    let csf_weights = std::array::from_fn(|subband| {
        (f64::from(csf_factors[subband]) * 2f64.powi(fraction_bits(subband) - attenuation_shift)) as u32
    });
    ScaleCsf { csf_factors, csf_weights, attenuation_shift }
}

/// The reciprocal of the luma quantization step of Watson, Yang, Solomon and Villasenor, "Visibility of
/// wavelet quantization noise", 1997.
fn compute_watson_factors(scale: usize, pixels_per_degree: f32) -> [f32; 2] {
    const MIN_THRESHOLD: f32 = 0.495;
    const CURVATURE: f32 = 0.466;
    const PEAK_FREQUENCY: f32 = 0.401;
    const ORIENTATION_GAINS: [f32; 2] = [1.0, 0.534];
    const BASIS_AMPLITUDES: [[f32; 2]; 4] =
        [[0.67234, 0.72709], [0.41317, 0.49428], [0.22727, 0.28688], [0.11792, 0.15214]];
    [0, 1].map(|orientation| {
        let peak_frequency =
            f64::from(2 << scale) * f64::from(PEAK_FREQUENCY) * f64::from(ORIENTATION_GAINS[orientation]);
        let log_frequency_ratio = (peak_frequency / f64::from(pixels_per_degree)).log10() as f32;
        let scaled_threshold = 2.0
            * f64::from(MIN_THRESHOLD)
            * 10f64.powf((CURVATURE * log_frequency_ratio * log_frequency_ratio).into());
        1.0 / (scaled_threshold / f64::from(BASIS_AMPLITUDES[scale][orientation])) as f32
    })
}

/// Barten's CSF at 100 cd/m², as fitted by Mantiuk, Kim, Rempel and Heidrich for HDR-VDP-2, 2011.
fn evaluate_barten_csf(cycles_per_degree: f32) -> f32 {
    const PARAMETERS_20_NITS: [f32; 4] = [0.334278, 3.79542, 1.07327, 6.4635];
    const PARAMETERS_150_NITS: [f32; 4] = [0.394533, 2.7755, 1.16577, 7.45665];
    const MTF_TERMS: [(f64, f32); 4] = [
        (0.42483859630129, 0.028),
        (0.57243510393648, 0.37),
        (0.000167576239164937, 37.0),
        (0.00255872352306433, 360.0),
    ];
    let to_f64 = f64::from;
    let [log_low_luminance, log_luminance, log_high_luminance] =
        [20f64, 100.0, 150.0].map(|nits| nits.log10() as f32);
    let [frequency_scale, high_frequency_exponent, low_frequency_exponent, peak_sensitivity]: [f32; 4] =
        std::array::from_fn(|i| {
            PARAMETERS_20_NITS[i]
                + (PARAMETERS_150_NITS[i] - PARAMETERS_20_NITS[i]) / (log_high_luminance - log_low_luminance)
                    * (log_luminance - log_low_luminance)
        });

    let high_frequency_attenuation =
        (1.0 + to_f64(frequency_scale * cycles_per_degree).powf(to_f64(high_frequency_exponent))) as f32;
    let low_frequency_attenuation = (1.0
        / (1.0 - (-to_f64(cycles_per_degree / 7.0).powi(2)).exp()).powf(to_f64(low_frequency_exponent)))
        as f32;
    let neural_csf = (to_f64(peak_sensitivity)
        / to_f64(high_frequency_attenuation * low_frequency_attenuation).sqrt()) as f32;
    let optical_mtf = MTF_TERMS.iter().fold(0.0, |sum, &(amplitude, decay)| {
        (to_f64(sum) + to_f64(amplitude as f32) * to_f64(-decay * cycles_per_degree).exp()) as f32
    });
    let luminance_sensitivity =
        to_f64(30.162) * (to_f64(4.0627 / 100.0).powf(to_f64(1.6596)) + 1.0).powf(to_f64(-0.2712));
    neural_csf * optical_mtf * luminance_sensitivity as f32
}

/// Netflix's Barten-Watson blends (see NOTICE), indexed as `[original, refitted][horizontal and vertical,
/// diagonal][scale]`.
#[rustfmt::skip]
fn get_blend_table(display_height: u32, viewing_distance: f64) -> Option<[[[f32; 4]; 2]; 2]> {
    Some(match (display_height, viewing_distance) {
        (720, 5.0) => [
            [[0.010144, 0.022561, 0.040309, 0.05672], [0.003463, 0.010282, 0.021839, 0.034641]],
            [[0.009689, 0.020577, 0.034162, 0.044523], [0.003302, 0.009579, 0.019661, 0.030318]],
        ],
        (1080, 3.0) | (2160, 1.5) => [
            [[0.01183, 0.025026, 0.04295, 0.058621], [0.004302, 0.011778, 0.023918, 0.035901]],
            [[0.011249, 0.022606, 0.03593, 0.045673], [0.004097, 0.010921, 0.02143, 0.031313]],
        ],
        (1080, 5.0) => [
            [[0.004212, 0.014809, 0.029642, 0.047464], [0.000984, 0.005852, 0.0146, 0.027574]],
            [[0.004052, 0.013939, 0.026298, 0.038833], [0.000927, 0.005544, 0.013415, 0.024515]],
        ],
        (2160, 3.0) => [
            [[0.00226, 0.01183, 0.025026, 0.04295], [0.000479, 0.004302, 0.011778, 0.023918]],
            [[0.002166, 0.011249, 0.022606, 0.03593], [0.000447, 0.004097, 0.010921, 0.02143]],
        ],
        (2160, 5.0) => [
            [[0.000092, 0.004212, 0.014809, 0.029642], [0.00005, 0.000984, 0.005852, 0.0146]],
            [[0.000077, 0.004052, 0.013939, 0.026298], [0.000045, 0.000927, 0.005544, 0.013415]],
        ],
        _ => return None,
    })
}
