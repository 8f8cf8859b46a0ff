//! The calibration of ColorVideoVDP 0.5.7, and the filters that follow from it. See NOTICE.
//!
//! The four channels are sustained luminance, red-green, yellow-violet and transient luminance.
#![allow(clippy::excessive_precision)]

use std::f64::consts::TAU;

use super::csf_table::{FREQUENCY_RANGE, GRID_SIZE, LOG_SENSITIVITIES, LUMINANCE_RANGE, UNITS_PER_DECADE};
use super::power::{POWER_SERIES, PowerSeries};
use crate::feature::floats::bands::{Blur, Padding};
use crate::gpu::kernel_struct;

pub const BT709_TO_XYZ: [[f64; 3]; 3] =
    [[0.4124564, 0.3575761, 0.1804375], [0.2126729, 0.7151522, 0.072175], [0.0193339, 0.119192, 0.9503041]];
pub const BT2020_TO_XYZ: [[f64; 3]; 3] =
    [[0.637, 0.1446, 0.1689], [0.2627, 0.678, 0.0593], [0.0, 0.0281, 1.061]];
pub const XYZ_TO_LMS: [[f64; 3]; 3] = [
    [0.187596268556126, 0.585168649077728, -0.026384263306304],
    [-0.133397430663221, 0.405505777260049, 0.034502127690364],
    [0.000244379021663, -0.000542995890619, 0.019406849066323],
];
pub const LMS_TO_OPPONENT: [[f64; 3]; 3] =
    [[1.0, 1.0, 0.0], [1.0, -2.311130179947035, 0.0], [-1.0, -1.0, 50.977571328718781]];

pub const CHANNEL_WEIGHTS: [f64; 4] = [1.0, 1.0, 1.0, 0.8081134557723999];
pub const BASEBAND_WEIGHTS: [f64; 4] =
    [0.0036334486212581396, 1.6627724170684814, 4.11874532699585, 25.25969886779785];
/// For the contrasts of all other bands.
pub const CONTRAST_GAINS: [f64; 4] = [1.0, 1.45, 1.0, 1.0];
const SENSITIVITY_CORRECTION_DB: f64 = -0.2797423303127289;

/// In cycles per degree: the frequency of the baseband, and the one at which the pyramid ends.
pub const BASEBAND_FREQUENCY: f64 = 0.1;
pub const MIN_BAND_FREQUENCY: f64 = 0.2;

/// The peak frequency of band `level`, in cycles per degree.
pub fn get_band_frequency(level: usize, pixels_per_degree: f64) -> f64 {
    pixels_per_degree / 2.0 * if level == 0 { 1.0 } else { 0.3228 / f64::from(1 << (level - 1)) }
}

kernel_struct! {
    pub struct MaskingModel {
        pub series: PowerSeries,
        /// In cd/m². The maximum applies only to the lookup of the sensitivity.
        pub luminance_range: [f32; 2],
        pub max_contrast: f32,
        pub mask_gain: f32,
        pub mask_exponents: [f32; 4],
        /// By the masking channel, and then by the masked one.
        pub mask_weights: [f32; 16],
        pub difference_exponent: f32,
        /// Added to the base of a power.
        pub epsilon: f32,
        /// Just above the power of `epsilon`, so that equal contrasts have no difference.
        pub difference_floor: f32,
        pub max_difference_reciprocal: f32,
    }
}

impl MaskingModel {
    pub fn new() -> Self {
        let log_weights = [
            [-0.18950104713439941, -5.962151050567627, -4.31834602355957, -1.9321587085723877],
            [2.5655593872070312, 0.34406712651252747, -2.719646453857422, -0.4970424771308899],
            [3.8118371963500977, -1.0051705837249756, -0.5193376541137695, -0.5653647780418396],
            [-7.054771423339844, -5.527150630950928, -3.5106418132781982, -2.08804988861084],
        ];
        Self {
            series: POWER_SERIES,
            luminance_range: [0.01, LUMINANCE_RANGE[1] as f32],
            max_contrast: 1000.0,
            mask_gain: libm::exp10(-0.7954971194267273) as f32,
            mask_exponents: [1.302622675895691, 2.8885908126831055, 3.6807713508605957, 3.588787317276001],
            mask_weights: std::array::from_fn(|index| libm::exp2(log_weights[index / 4][index % 4]) as f32),
            difference_exponent: 2.264355182647705,
            epsilon: 1e-5,
            difference_floor: 4.8e-12,
            max_difference_reciprocal: libm::exp10(-2.5642454624176025) as f32,
        }
    }
}

pub const MASK_BLUR_RADIUS: usize = 6;

/// The blur of a band's mask, which a band that is no larger than its radius goes without.
pub fn create_mask_blur(size: [usize; 2]) -> Blur {
    Blur::new(
        3.0,
        if size[0].min(size[1]) > MASK_BLUR_RADIUS { MASK_BLUR_RADIUS } else { 0 },
        Padding::Reflect,
        size,
    )
}

/// Returns the four channels' sensitivities at `frequency` and `luminance`.
pub fn compute_sensitivities(frequency: f64, luminance: f64) -> [f64; 4] {
    let locate = |value: f64, [start, end]: [f64; 2]| {
        let position = libm::log2(value / start) / libm::log2(end / start) * (GRID_SIZE - 1) as f64;
        let index = (position as usize).min(GRID_SIZE - 2);
        (index, position - index as f64)
    };
    let (column, column_fraction) = locate(frequency, FREQUENCY_RANGE);
    let (row, row_fraction) =
        locate(luminance.clamp(LUMINANCE_RANGE[0], LUMINANCE_RANGE[1]), LUMINANCE_RANGE);
    let interpolate = |[low, high]: [f64; 2], fraction: f64| low + (high - low) * fraction;
    LOG_SENSITIVITIES.each_ref().map(|grid| {
        let rows = [row, row + 1].map(|row| {
            interpolate([column, column + 1].map(|column| grid[row][column].into()), column_fraction)
        });
        libm::exp10(interpolate(rows, row_fraction) / UNITS_PER_DECADE + SENSITIVITY_CORRECTION_DB / 20.0)
    })
}

/// The four intercepts and then the four slopes of the sensitivities, over a 32nd of an octave of luminance.
pub type SensitivityLine = [f32; 8];

/// Luminances have the same line if their bits differ only below this one.
const LINE_SHIFT: u32 = 18;
/// The shifted bits of 2^-7.
const FIRST_LINE: u32 = 120 << 23 >> LINE_SHIFT;

#[inline(always)]
pub fn get_line_index(luminance: f32) -> usize {
    (luminance.to_bits() >> LINE_SHIFT).wrapping_sub(FIRST_LINE) as usize
}

/// Returns the sensitivities at `frequency`, times `gains`, by [`get_line_index`].
pub fn create_sensitivity_table(frequency: f64, gains: [f64; 4]) -> Vec<SensitivityLine> {
    let compute_point = |index: usize| {
        let luminance = f32::from_bits((FIRST_LINE + index as u32) << LINE_SHIFT).into();
        (luminance, compute_sensitivities(frequency, luminance))
    };
    let points: Vec<_> = (0..get_line_index(LUMINANCE_RANGE[1] as f32) + 2).map(compute_point).collect();
    let create_line = |&[(start, low), (end, high)]: &[(f64, [f64; 4]); 2]| {
        std::array::from_fn(|index| {
            let slope = (high[index % 4] - low[index % 4]) / (end - start);
            (gains[index % 4] * if index < 4 { low[index] - slope * start } else { slope }) as f32
        })
    };
    points.array_windows().map(create_line).collect()
}

/// For each frame of the last quarter second, the latest first: its weight in each channel, and the weight that it
/// has if it is the video's first frame, which also stands for the frames before it.
pub fn create_temporal_taps(frame_rate: f64) -> Vec<[[f32; 4]; 2]> {
    const WIDTHS: [f64; 4] = [5.79336, 14.1255, 6.63661, 0.12314];
    const EXPONENTS: [f64; 4] = [1.3314, 1.1196, 0.947901, 0.1898];
    const TRANSIENT_PEAK_HERTZ: f64 = 5.0;
    let radius = ((0.125 * frame_rate).ceil() as usize).max(1);
    let tap_count = 2 * radius + 1;
    let compute_response = |channel: usize, bin: usize| {
        let power = libm::pow(frame_rate / 2.0 * bin as f64 / radius as f64, EXPONENTS[channel]);
        let distance =
            if channel < 3 { power } else { (power - libm::pow(TRANSIENT_PEAK_HERTZ, EXPONENTS[3])).powi(2) };
        libm::exp(-distance / WIDTHS[channel])
    };
    let compute_tap = |channel: usize, index: usize| {
        let phase = TAU * (index as f64 - radius as f64) / tap_count as f64;
        let harmonics =
            (1..=radius).map(|bin| 2.0 * compute_response(channel, bin) * libm::cos(phase * bin as f64));
        (compute_response(channel, 0) + harmonics.sum::<f64>()) / tap_count as f64
    };
    let taps: Vec<_> =
        (0..tap_count).map(|index| [0, 1, 2, 3].map(|channel| compute_tap(channel, index))).collect();
    let sum_taps = |taps: &[[f64; 4]]| {
        [0, 1, 2, 3].map(|channel| taps.iter().map(|tap| tap[channel]).sum::<f64>() as f32)
    };
    (0..tap_count).map(|index| [sum_taps(&taps[index..=index]), sum_taps(&taps[index..])]).collect()
}
