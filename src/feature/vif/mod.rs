//! Visual information fidelity (Sheikh and Bovik, 2006), in libvmaf's fixed-point form.

mod cpu;
mod filter;
mod gpu;
mod information;
#[cfg(test)]
mod tests;

use super::{
    CpuKernel, Extractor, InputRequirements, Keys, LossMap, OptionSpec, Options, Pass, PassInput,
    find_or_insert, list_ratio_debug_keys,
};
use crate::Format;
use crate::gpu::CommandList;
use crate::simd::{Level, dispatch};

pub const DEBUG: OptionSpec =
    OptionSpec::boolean("debug", false, "Also report the VIF numerators and denominators")
        .with_additional_keys();
pub const GAIN_LIMIT: OptionSpec = OptionSpec::number(
    "vif_enhn_gain_limit",
    100.0,
    [1.0, 100.0],
    "Maximum enhancement gain; 1 gives NEG mode",
)
.with_suffix_alias("egl");
pub const SKIP_SCALE0: OptionSpec =
    OptionSpec::boolean("vif_skip_scale0", false, "Skip scale 0 (full resolution)")
        .with_suffix_alias("ssclz");

pub static VIF: Extractor = Extractor {
    name: "vif",
    summary: "Visual information fidelity (VIF) at four scales, in fixed point",
    options: &[DEBUG, GAIN_LIMIT, SKIP_SCALE0],
    smallest_side: 16,
    nanoseconds_per_pixel: 6.0,
    scratch_bytes_per_pixel: 1.4,
    parity_options: &["egl=1"],
    lower_is_better_keys: &[],
    keys: |options, _| list_keys("integer_vif", options),
    pass_group: "vif",
    create_pass: |requests, _| Ok(Box::new(Vif::new(requests))),
};

/// The Gaussian window of each scale; its taps sum to 65536. Coefficients by Netflix, see NOTICE.
const WINDOWS: [&[u16]; 4] = [
    &[489, 935, 1640, 2640, 3896, 5274, 6547, 7455, 7784, 7455, 6547, 5274, 3896, 2640, 1640, 935, 489],
    &[1244, 3663, 7925, 12590, 14692, 12590, 7925, 3663, 1244],
    &[3571, 16004, 26386, 16004, 3571],
    &[10904, 43728, 10904],
];

/// The variance of the neural noise (σn² = 2) in Q16. A pixel whose reference variance is lower is flat; any
/// other is textured.
const NEURAL_NOISE_VARIANCE: i32 = 2 << 16;

/// Added to the reference variance to keep the gain finite. It affects the last bit of the result.
const EPSILON: f64 = 65536.0 * 1.0e-10;

// Accumulator indices within one scale. Logarithms are in units of 1/2048.
const DENOMINATOR: usize = 0;
const FLAT_PIXEL_COUNT: usize = 1;
const FLAT_DISTORTED_VARIANCE: usize = 2;
/// The index of the first numerator. There is one for each gain limit.
const NUMERATORS: usize = 3;

/// `2048 * log2(1 + mantissa / 32768)`, rounded as in libvmaf.
fn compute_log2_fraction(mantissa: i32) -> i32 {
    (f64::from(32768 + mantissa).log2() as f32 * 2048.0 + 0.5) as i32 - 15 * 2048
}

pub fn list_keys(prefix: &str, options: &Options) -> Keys {
    let mut frame: Vec<_> = (0..4).map(|scale| format!("{prefix}_scale{scale}")).collect();
    if options.is_enabled("debug") {
        frame.extend(list_ratio_debug_keys(prefix));
    }
    Keys { frame, ..Keys::default() }
}

/// Returns the values in the order of [`list_keys`]. `get_scale_result` returns a scale's `(score,
/// [numerator, denominator])`.
pub fn assemble_scores(
    first_scale: usize,
    debug: bool,
    get_scale_result: impl Fn(usize) -> (f64, [f64; 2]),
) -> Vec<f64> {
    // A skipped scale reports a numerator of 0 and a denominator of -1.
    let (mut scores, fractions): (Vec<_>, Vec<_>) = (0..4)
        .map(|scale| if scale < first_scale { (0.0, [0.0, -1.0]) } else { get_scale_result(scale) })
        .unzip();
    if debug {
        let [numerator, denominator] =
            [0, 1].map(|i| fractions[first_scale..].iter().map(|fraction| fraction[i]).sum::<f64>());
        scores.extend([numerator / denominator, numerator, denominator]);
        scores.extend(fractions.as_flattened());
    }
    scores
}

/// The kernel configuration for all merged requests. Gain limits share every step but the last logarithm.
#[derive(Clone)]
struct VifConfig {
    gain_limits: Vec<f64>,
    first_scale: usize,
}

impl VifConfig {
    fn accumulators_per_scale(&self) -> usize {
        NUMERATORS + self.gain_limits.len()
    }
}

struct VifRequest {
    gain_limit_index: usize,
    first_scale: usize,
    debug: bool,
}

struct Vif {
    config: VifConfig,
    requests: Vec<VifRequest>,
}

impl Vif {
    fn new(requests: &[Options]) -> Self {
        let mut gain_limits = Vec::new();
        let parse_request = |options: &Options| VifRequest {
            gain_limit_index: find_or_insert(&mut gain_limits, options.get_number("vif_enhn_gain_limit")),
            first_scale: options.is_enabled("vif_skip_scale0").into(),
            debug: options.is_enabled("debug"),
        };
        let requests: Vec<_> = requests.iter().map(parse_request).collect();
        let first_scale = requests.iter().map(|request| request.first_scale).min().unwrap_or(0);
        Self { config: VifConfig { gain_limits, first_scale }, requests }
    }
}

impl Pass for Vif {
    fn input_requirements(&self) -> InputRequirements {
        InputRequirements::LUMA
    }

    fn accumulator_count(&self) -> usize {
        4 * self.config.accumulators_per_scale()
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel::new(s, self.config.clone())) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        gpu::record_launches(commands, format, &self.config);
    }

    fn compute_loss_maps(&self, request: usize, level: Level, input: &PassInput) -> Vec<LossMap> {
        let VifRequest { gain_limit_index, first_scale, .. } = self.requests[request];
        let config = VifConfig { gain_limits: vec![self.config.gain_limits[gain_limit_index]], first_scale };
        dispatch!(level, s => cpu::Kernel::new(s, config).compute_loss_maps(input))
    }

    fn compute_frame_scores(&self, request: usize, accumulators: &[u64]) -> Vec<f64> {
        let request = &self.requests[request];
        assemble_scores(request.first_scale, request.debug, |scale| {
            let get_accumulator = |index: usize| {
                accumulators[scale * self.config.accumulators_per_scale() + index] as i64 as f64
            };
            let flat_numerator = get_accumulator(FLAT_PIXEL_COUNT)
                - get_accumulator(FLAT_DISTORTED_VARIANCE) / 16384.0 / 65025.0;
            let numerator =
                (get_accumulator(NUMERATORS + request.gain_limit_index) / 2048.0 + flat_numerator) as f32;
            let denominator =
                (get_accumulator(DENOMINATOR) / 2048.0 + get_accumulator(FLAT_PIXEL_COUNT)) as f32;
            ((numerator / denominator).into(), [numerator.into(), denominator.into()])
        })
    }
}
