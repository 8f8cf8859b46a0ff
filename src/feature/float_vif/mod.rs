//! Visual information fidelity in libvmaf's floating-point form, which has more options than the fixed-point one.

mod cpu;
mod gpu;
#[cfg(test)]
mod tests;

use super::floats::decode_f32_sum;
use super::resample::{RESAMPLING_METHODS, Resampling};
use super::{
    CpuKernel, Extractor, InputRequirements, OptionSpec, Options, Pass, find_or_insert, gaussian, vif,
};
use crate::Format;
use crate::error::{Result, fail};
use crate::gpu::CommandList;
use crate::simd::{Level, dispatch};

pub static FLOAT_VIF: Extractor = Extractor {
    name: "float_vif",
    summary: "Visual information fidelity (VIF) at four scales, in floating point",
    options: &[
        vif::DEBUG,
        vif::GAIN_LIMIT,
        vif::SKIP_SCALE0,
        OptionSpec::number(
            "vif_kernelscale",
            1.0,
            [0.1, 4.0],
            "Scale factor of the Gaussian window sizes, from a fixed list",
        )
        .with_suffix_alias("ks"),
        OptionSpec::number("vif_prescale", 1.0, [0.1, 4.0], "Resize the input by this factor")
            .with_suffix_alias("ps"),
        OptionSpec::keyword(
            "vif_prescale_method",
            RESAMPLING_METHODS,
            "Interpolation method for vif_prescale",
        )
        .with_suffix_alias("pm"),
        OptionSpec::number("vif_sigma_nsq", 2.0, [0.0, 5.0], "Variance of the neural noise")
            .with_suffix_alias("snsq"),
        OptionSpec::number("vif_scale1_min_val", 0.0, [0.0, 1.0], "Minimum score of scale 1")
            .with_suffix_alias("s1miv"),
        OptionSpec::number("vif_scale2_min_val", 0.0, [0.0, 1.0], "Minimum score of scale 2")
            .with_suffix_alias("s2miv"),
        OptionSpec::number("vif_scale3_min_val", 0.0, [0.0, 1.0], "Minimum score of scale 3")
            .with_suffix_alias("s3miv"),
    ],
    smallest_side: 16,
    nanoseconds_per_pixel: 8.0,
    scratch_bytes_per_pixel: 3.0,
    parity_options: &[
        "egl=1",
        "snsq=0",
        "ks=3.71134:ps=0.7:pm=bilinear",
        "ks=0.5:ps=1.1:pm=bicubic",
        "ps=0.6:pm=lanczos4",
    ],
    lower_is_better_keys: &[],
    keys: |options, _| vif::list_keys("vif", options),
    pass_group: "float_vif",
    create_pass: |requests, format| Ok(Box::new(FloatVif::new(requests, format)?)),
};

/// Variances below this are treated as zero.
const EPSILON: f32 = 1e-10;

/// The options that determine the filtered moments. Requests with equal variants share them.
#[derive(Clone, PartialEq)]
struct FilterVariant {
    prescaling: Resampling,
    windows: Vec<Vec<f32>>,
    neural_noise_variance: f32,
    first_scale: usize,
}

impl FilterVariant {
    fn new(options: &Options, format: Format) -> Result<Self> {
        let (factor, method) =
            (options.get_number("vif_prescale"), options.get_number("vif_prescale_method"));
        let prescaling = Resampling::new([format.width, format.height], factor, method as usize, 0.0);
        let [width, height] = prescaling.size;
        if width.min(height) < FLOAT_VIF.smallest_side {
            fail!(
                Unscorable,
                "vif_prescale={factor} gives {width}x{height}, which is too small: it must be at least 16x16"
            );
        }
        Format::new(width, height, format.chroma, format.depth)
            .map_err(|error| error.with_context(format!("vif_prescale={factor}")))?;
        let create_window = |default_length| {
            Ok(gaussian::create_window(
                gaussian::get_scaled_length(default_length, options.get_number("vif_kernelscale"))?,
                1.0,
            ))
        };
        Ok(Self {
            prescaling,
            windows: [17, 9, 5, 3].into_iter().map(create_window).collect::<Result<_>>()?,
            neural_noise_variance: options.get_number("vif_sigma_nsq") as f32,
            first_scale: options.is_enabled("vif_skip_scale0").into(),
        })
    }

    fn size_at_scale(&self, scale: usize) -> [usize; 2] {
        self.prescaling.size.map(|length| length >> scale)
    }

    /// The decrease in the numerator term per unit of distorted variance, where the reference is flat.
    fn flat_penalty_slope(&self) -> f32 {
        (f64::from(self.neural_noise_variance * self.neural_noise_variance) / 65025.0) as f32
    }
}

/// The kernel configuration for all merged requests. Each variant has four scales, and each scale has one
/// accumulator for the denominator, followed by one numerator per gain limit.
#[derive(Clone)]
struct FloatVifConfig {
    variants: Vec<FilterVariant>,
    gain_limits: Vec<f32>,
}

impl FloatVifConfig {
    fn first_accumulator_index(&self, variant_index: usize, scale: usize) -> usize {
        (4 * variant_index + scale) * (1 + self.gain_limits.len())
    }
}

struct FloatVifRequest {
    variant_index: usize,
    gain_limit_index: usize,
    min_scores: [f64; 3],
    debug: bool,
}

struct FloatVif {
    config: FloatVifConfig,
    requests: Vec<FloatVifRequest>,
}

impl FloatVif {
    fn new(requests: &[Options], format: Format) -> Result<Self> {
        let mut config = FloatVifConfig { variants: Vec::new(), gain_limits: Vec::new() };
        let parse_request = |options: &Options| {
            Ok(FloatVifRequest {
                variant_index: find_or_insert(&mut config.variants, FilterVariant::new(options, format)?),
                gain_limit_index: find_or_insert(
                    &mut config.gain_limits,
                    options.get_number("vif_enhn_gain_limit") as f32,
                ),
                min_scores: [1, 2, 3].map(|scale| options.get_number(&format!("vif_scale{scale}_min_val"))),
                debug: options.is_enabled("debug"),
            })
        };
        let requests = requests.iter().map(parse_request).collect::<Result<_>>()?;
        Ok(Self { config, requests })
    }
}

impl Pass for FloatVif {
    fn input_requirements(&self) -> InputRequirements {
        InputRequirements::LUMA
    }

    fn accumulator_count(&self) -> usize {
        self.config.first_accumulator_index(self.config.variants.len(), 0)
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel::new(s, self.config.clone())) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        gpu::record_launches(commands, format, &self.config);
    }

    fn compute_frame_scores(&self, request: usize, accumulators: &[u64]) -> Vec<f64> {
        let request = &self.requests[request];
        vif::assemble_scores(
            self.config.variants[request.variant_index].first_scale,
            request.debug,
            |scale| {
                let accumulators =
                    &accumulators[self.config.first_accumulator_index(request.variant_index, scale)..];
                let [numerator, denominator] = [1 + request.gain_limit_index, 0]
                    .map(|index| f64::from(decode_f32_sum(accumulators[index])));
                let min_score =
                    scale.checked_sub(1).map_or(f64::NEG_INFINITY, |index| request.min_scores[index]);
                ((numerator / denominator).max(min_score), [numerator, denominator])
            },
        )
    }
}
