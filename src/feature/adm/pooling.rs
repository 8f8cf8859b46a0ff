//! Pools the per-scale norms into the adm2, aim and adm3 scores.

use crate::Format;
use crate::feature::{Keys, Options, list_ratio_debug_keys};

pub fn list_keys(prefix: &str, options: &Options) -> Keys {
    let mut frame: Vec<_> = ["adm2", "aim", "adm3"].map(|key| format!("{prefix}{key}")).into();
    frame.extend((0..4).map(|scale| format!("{prefix}adm_scale{scale}")));
    if options.is_enabled("debug") {
        frame.extend(list_ratio_debug_keys(&format!("{prefix}adm")));
    }
    Keys { frame, ..Keys::default() }
}

pub struct ScalePooling {
    pub first_scale: usize,
    pub dlm_weight: f64,
    min_adm3: f64,
    is_debug: bool,
    /// Totals below this count as zero.
    zero_threshold: f64,
    max_aim: f64,
    aim_skipped_scale: Option<f64>,
    uses_harmonic_mean: bool,
}

impl ScalePooling {
    pub fn new(options: &Options, format: Format, max_aim: f64) -> Self {
        Self {
            first_scale: options.is_enabled("adm_skip_scale0").into(),
            dlm_weight: options.get_number("adm_dlm_weight"),
            min_adm3: options.get_number("adm_min_val"),
            is_debug: options.is_enabled("debug"),
            zero_threshold: 1e-10 * format.plane_sample_count(0) as f64 / (1920.0 * 1080.0),
            max_aim,
            aim_skipped_scale: options.get("adm_skip_aim_scale"),
            uses_harmonic_mean: options.get("adm_adm3_apply_hm") == Some(1.0),
        }
    }

    /// `compute_norms` returns a scale's `[restored, reference, additive]` norms.
    pub fn compute_scores(&self, compute_norms: impl Fn(usize) -> [f32; 3]) -> Vec<f64> {
        // A skipped scale reports a numerator of 0 and a denominator of 1e-10.
        let norms = [0, 1, 2, 3]
            .map(|scale| if scale < self.first_scale { [0.0, 1e-10, 0.0] } else { compute_norms(scale) });
        let norms = norms.map(|scale| scale.map(f64::from));
        let sum_scales = |norm_index: usize, skipped_scale: Option<f64>| {
            (0..4)
                .filter(|&scale| Some(scale as f64) != skipped_scale)
                .map(|scale| norms[scale][norm_index])
                .sum::<f64>()
        };
        let [restored, reference] = [0, 1]
            .map(|norm_index| sum_scales(norm_index, None))
            .map(|sum| if sum < self.zero_threshold { 0.0 } else { sum });
        let [aim_reference, additive] =
            [1, 2].map(|norm_index| sum_scales(norm_index, self.aim_skipped_scale));

        // Without a noise floor, a flat reference has a norm of 0. DLM is then 1, and AIM is 1 if there is
        // any additive impairment.
        let compute_dlm =
            |restored: f64, reference: f64| if reference == 0.0 { 1.0 } else { restored / reference };
        let adm2 = compute_dlm(restored, reference);
        let aim = if aim_reference < self.zero_threshold {
            f64::from(additive >= self.zero_threshold)
        } else {
            additive / aim_reference
        };
        let aim = aim.clamp(0.0, self.max_aim);
        let adm3 = match self.uses_harmonic_mean {
            true if adm2 + aim == 0.0 => 0.0,
            true => 2.0 * adm2 * aim / (adm2 + aim),
            false => adm2 * self.dlm_weight + (1.0 - aim) * (1.0 - self.dlm_weight),
        };
        let mut scores = vec![adm2, aim, adm3.clamp(self.min_adm3, f64::INFINITY)];
        scores.extend(norms.map(|scale| compute_dlm(scale[0], scale[1])));
        if self.is_debug {
            scores.extend([adm2, restored, reference]);
            scores.extend(norms.iter().flat_map(|scale| &scale[..2]));
        }
        scores
    }
}
