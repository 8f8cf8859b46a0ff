//! ADM: the detail loss metric (DLM) and additive impairment measure (AIM) of Li, Zhang, Ma and Ngan, 2011,
//! in libvmaf's fixed-point form.
//!
//! Both pictures go through a four-level discrete wavelet transform (DWT). Decoupling splits each distorted
//! coefficient into a *restored* component and an *additive* impairment. Each component is weighted by the
//! contrast sensitivity function (CSF) and contrast-masked by the other, then pooled with a 3-norm.

mod cpu;
mod csf;
mod decoupling;
mod dwt;
mod float;
mod geometry;
mod gpu;
mod masking;
mod pooling;
#[cfg(test)]
mod tests;

use self::csf::ScaleCsf;
pub use self::float::FLOAT_ADM;
use self::geometry::Scale;
use self::pooling::ScalePooling;
use super::{
    CpuKernel, Extractor, InputRequirements, LossMap, OptionSpec, Options, Pass, PassInput, find_or_insert,
};
use crate::Format;
use crate::error::Result;
use crate::gpu::CommandList;
use crate::simd::{Level, dispatch};

static OPTIONS: [OptionSpec; 14] = [
    OptionSpec::boolean(
        "debug",
        false,
        "Also report the numerators and denominators of adm2 and of each scale",
    )
    .with_additional_keys(),
    OptionSpec::boolean("adm_skip_aim", false, "Skip the additive impairment measure and report aim as 0"),
    OptionSpec::number(
        "adm_enhn_gain_limit",
        100.0,
        [1.0, 100.0],
        "Maximum enhancement gain; 1 gives no credit for enhancement (NEG)",
    )
    .with_suffix_alias("egl"),
    OptionSpec::number("adm_norm_view_dist", 3.0, [0.75, 24.0], "Viewing distance in display heights (H)")
        .with_suffix_alias("nvd"),
    OptionSpec::integer("adm_ref_display_height", 1080, [1, 4320], "Display height in pixels")
        .with_suffix_alias("rdh"),
    OptionSpec::integer(
        "adm_csf_mode",
        0,
        [0, 3],
        "Contrast sensitivity function (CSF): 0 Watson, 1 Barten, 2 Barten-Watson blend, 3 refitted blend",
    )
    .with_suffix_alias("csf"),
    OptionSpec::number(
        "adm_csf_scale",
        1.0,
        [0.0, 50.0],
        "Barten CSF multiplier, horizontal and vertical subbands",
    )
    .with_suffix_alias("scf"),
    OptionSpec::number("adm_csf_diag_scale", 1.0, [0.0, 50.0], "Barten CSF multiplier, diagonal subband")
        .with_suffix_alias("scfd"),
    OptionSpec::number(
        "adm_noise_weight",
        0.03125,
        [0.0, 1500.0],
        "Weight of the noise floor added to each subband",
    )
    .with_suffix_alias("nw"),
    OptionSpec::number("adm_dlm_weight", 0.5, [0.0, 1.0], "Weight of adm2 (DLM) in adm3")
        .with_suffix_alias("dlmw"),
    OptionSpec::number("adm_min_val", 0.0, [0.0, 1.0], "Minimum value of adm3").with_suffix_alias("min"),
    OptionSpec::boolean("adm_skip_scale0", false, "Skip scale 0, the finest DWT level")
        .with_suffix_alias("ssz"),
    OptionSpec::number(
        "adm_norm_view_dist_extra",
        0.0,
        [0.0, 24.0],
        "Second viewing distance, reported under the keys that adm_norm_view_dist would give; 0 for none",
    )
    .with_additional_request("nvde", "adm_norm_view_dist"),
    OptionSpec::boolean(
        "adm_approx_cube",
        false,
        "No effect: accepted for libvmaf compatibility, and sums stay exact",
    )
    .without_effect(),
];

pub static ADM: Extractor = Extractor {
    name: "adm",
    summary: "Detail loss metric (DLM, adm2), additive impairment measure (aim) and their combination (adm3)",
    options: &OPTIONS,
    smallest_side: 17,
    nanoseconds_per_pixel: 1.8,
    scratch_bytes_per_pixel: 0.0,
    parity_options: &["egl=1:csf=2", "csf=3:nvd=5:nvde=3", "ssz=true:nvde=4.5"],
    lower_is_better_keys: &["integer_aim"],
    keys: |options, _| pooling::list_keys("integer_", options),
    pass_group: "adm",
    create_pass: |requests, format| Ok(Box::new(Adm::new(requests, format)?)),
};

/// The detail subbands of one scale: horizontal, vertical and diagonal.
const SUBBAND_COUNT: usize = 3;
const DIAGONAL: usize = 2;

// The two components into which decoupling splits a distorted coefficient.
const RESTORED: usize = 0;
const ADDITIVE: usize = 1;

/// The option values that affect the kernels. All variants share the DWT and the reference's accumulators.
#[derive(Clone, PartialEq)]
struct Variant {
    gain_limit: f64,
    csf_weights: [[u32; SUBBAND_COUNT]; 4],
    /// 1 to accumulate the restored component only, 2 to include the additive one.
    component_count: usize,
    first_scale: usize,
}

/// The kernel configuration, for the CPU and the device.
#[derive(Clone)]
struct AdmConfig {
    scales: [Scale; 4],
    variants: Vec<Variant>,
}

impl AdmConfig {
    /// One accumulator per subband of the reference, then of each component of each variant.
    fn accumulators_per_scale(&self) -> usize {
        SUBBAND_COUNT * (1 + 2 * self.variants.len())
    }

    fn get_component_offset(variant_index: usize, component: usize) -> usize {
        SUBBAND_COUNT * (1 + 2 * variant_index + component)
    }
}

struct AdmRequest {
    variant_index: usize,
    scale_csfs: [ScaleCsf; 4],
    noise_weight: f64,
    pooling: ScalePooling,
}

struct Adm {
    config: AdmConfig,
    requests: Vec<AdmRequest>,
}

impl Adm {
    fn new(requests: &[Options], format: Format) -> Result<Self> {
        let mut variants = Vec::new();
        let create_request = |options: &Options| {
            let scale_csfs = csf::compute_scale_csfs(options)?;
            let variant = Variant {
                gain_limit: options.get_number("adm_enhn_gain_limit"),
                csf_weights: scale_csfs.map(|scale| scale.csf_weights),
                component_count: if options.is_enabled("adm_skip_aim") { 1 } else { 2 },
                first_scale: options.is_enabled("adm_skip_scale0").into(),
            };
            Ok(AdmRequest {
                variant_index: find_or_insert(&mut variants, variant),
                scale_csfs,
                noise_weight: options.get_number("adm_noise_weight"),
                pooling: ScalePooling::new(options, format, f64::INFINITY),
            })
        };
        let requests = requests.iter().map(create_request).collect::<Result<_>>()?;
        let config = AdmConfig { scales: geometry::compute_scales(format.width, format.height), variants };
        Ok(Self { config, requests })
    }

    /// The 3-norms of one scale, summed over subbands: `[restored, reference, additive]`.
    fn compute_norms(&self, request: &AdmRequest, scale_index: usize, accumulators: &[u64]) -> [f32; 3] {
        let (scale, scale_csf) = (&self.config.scales[scale_index], &request.scale_csfs[scale_index]);
        let cube_root = |value: f32| value.powf(1.0 / 3.0);
        let noise_floor = cube_root((scale.scored_area() as f64 * request.noise_weight) as f32);
        let component_norm = |component: usize, subband: usize| {
            let sum =
                accumulators[AdmConfig::get_component_offset(request.variant_index, component) + subband];
            // libvmaf converts to `f32` through `f64` at scale 0, and directly at the other scales.
            let sum = if scale_index == 0 { sum as f64 as f32 } else { sum as f32 };
            cube_root(
                sum * 2f32
                    .powi(3 * scale_csf.attenuation_shift - scale.masked_formats[subband].fraction_bits),
            )
        };
        let reference_norm = |subband: usize| {
            let sum = accumulators[subband] as f64 / 2f64.powi(scale.reference_format.fraction_bits);
            cube_root((sum * f64::from(scale_csf.csf_factors[subband]).powf(3.0)) as f32)
        };
        let sum_subbands = |norm: &dyn Fn(usize) -> f32| norm(0) + norm(1) + norm(2);
        [
            sum_subbands(&|subband| component_norm(RESTORED, subband) + noise_floor),
            sum_subbands(&|subband| reference_norm(subband) + noise_floor),
            sum_subbands(&|subband| component_norm(ADDITIVE, subband)),
        ]
    }
}

impl Pass for Adm {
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
        let (request, scales) = (&self.requests[request], self.config.scales.clone());
        let config =
            AdmConfig { scales, variants: vec![self.config.variants[request.variant_index].clone()] };
        let scale_maps = dispatch!(level, s => cpu::Kernel::new(s, config).compute_loss_maps(input));
        // A scale's norm grows with the cube root of its area.
        let weights = self.config.scales.iter().zip(&request.scale_csfs).map(|(scale, scale_csf)| {
            (scale.scored_area() as f64).cbrt() * 2f64.powi(scale_csf.attenuation_shift)
        });
        let [adm2, aim] = [RESTORED, ADDITIVE].map(|component| {
            LossMap::combine(scale_maps.iter().map(|maps| &maps[component]).zip(weights.clone()))
        });
        let adm3 =
            LossMap::combine([(&adm2, request.pooling.dlm_weight), (&aim, 1.0 - request.pooling.dlm_weight)]);
        vec![adm2, aim, adm3]
    }

    fn compute_frame_scores(&self, request_index: usize, accumulators: &[u64]) -> Vec<f64> {
        let request = &self.requests[request_index];
        request.pooling.compute_scores(|scale_index| {
            self.compute_norms(
                request,
                scale_index,
                &accumulators[scale_index * self.config.accumulators_per_scale()..],
            )
        })
    }
}
