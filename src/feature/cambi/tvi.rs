//! Threshold versus intensity (TVI): at which 10-bit levels each contrast step is visible, and its weight.

use crate::gpu::kernel_struct;
use crate::picture::hdr_transfer::decode_pq;

pub const EOTFS: &[&str] = &["bt1886", "pq"];

/// The contrast sensitivity weight of a step of 1 to 32 levels. Values by Netflix, see NOTICE.
const CONTRAST_WEIGHTS: [u8; 32] =
    [1, 2, 3, 4, 4, 5, 5, 6, 6, 6, 6, 7, 7, 7, 7, 8, 8, 8, 8, 8, 8, 8, 9, 9, 9, 9, 9, 9, 9, 9, 9, 9];

const BLACK_LEVEL: u32 = 64;
const WHITE_LEVEL: u32 = 940;

kernel_struct! {
    /// One contrast step size, which is visible from `min_level` to `max_level` inclusive.
    #[derive(PartialEq)]
    pub struct ContrastStep {
        pub min_level: u32,
        pub max_level: u32,
        pub weight: f32,
    }
}

/// Luminance in cd/m², on a BT.1886 display of 0.01 to 300 cd/m² or on an ST 2084 (PQ) display.
fn compute_luminance(level: u32, is_pq: bool) -> f64 {
    let signal =
        f64::from(level.clamp(BLACK_LEVEL, WHITE_LEVEL) - BLACK_LEVEL) / f64::from(WHITE_LEVEL - BLACK_LEVEL);
    if is_pq {
        return decode_pq(signal);
    }
    let [black, white] = [0.01f64, 300.0].map(|nits| nits.powf(1.0 / 2.4));
    (white - black).powf(2.4) * (signal + black / (white - black)).powf(2.4)
}

/// The contrast steps of 1 to `step_count` levels.
pub fn compute_contrast_steps(
    step_count: u32,
    is_pq: bool,
    tvi_threshold: f64,
    luminance_threshold: f64,
) -> Vec<ContrastStep> {
    let luminances: Vec<f64> = (0..=WHITE_LEVEL).map(|level| compute_luminance(level, is_pq)).collect();
    let threshold_level =
        match (BLACK_LEVEL..=WHITE_LEVEL).find(|&level| luminances[level as usize] >= luminance_threshold) {
            Some(BLACK_LEVEL) => 0,
            level => level.unwrap_or(WHITE_LEVEL),
        };
    let create_step = |step_size: u32| {
        let is_visible = |level: usize| {
            luminances[level + step_size as usize] - luminances[level] > tvi_threshold * luminances[level]
        };
        let max_level =
            match (BLACK_LEVEL..=WHITE_LEVEL - step_size).find(|&level| !is_visible(level as usize)) {
                Some(BLACK_LEVEL) => 0,
                first_invisible => first_invisible.map_or(1023, |level| level - 1),
            };
        // libvmaf compares the luminance threshold with a level that is offset by `step_count`.
        ContrastStep {
            min_level: (threshold_level + 1).saturating_sub(step_count + step_size),
            max_level,
            weight: CONTRAST_WEIGHTS[step_size as usize - 1].into(),
        }
    };
    (1..=step_count).map(create_step).collect()
}
