//! `float_adm`: DLM and AIM in libvmaf's floating-point form, which has more options.

mod cpu;
mod gpu;
#[cfg(test)]
mod tests;

use super::decoupling::COS_1_DEGREE_SQUARED;
use super::geometry::{self, Scale};
use super::pooling::{self, ScalePooling};
use super::{OPTIONS, SUBBAND_COUNT, csf};
use crate::Format;
use crate::error::{Result, fail};
use crate::feature::floats::decode_f32_sum;
use crate::feature::{
    CpuKernel, Extractor, InputRequirements, Keys, OptionSpec, Options, Pass, find_or_insert,
};
use crate::gpu::{CommandList, kernel_struct};
use crate::simd::{Level, dispatch};

const fn csf_override(name: &'static str, alias: &'static str, help: &'static str) -> OptionSpec {
    OptionSpec::number(name, -1.0, [-1.0, 10.0], help).with_suffix_alias(alias)
}

pub static FLOAT_ADM: Extractor = Extractor {
    name: "float_adm",
    summary: "Detail loss metric (DLM, adm2), additive impairment measure (aim) and adm3, in floating point",
    options: &[
        OPTIONS[0],
        OPTIONS[2],
        OPTIONS[3],
        OPTIONS[4].with_suffix_alias("rdf"),
        OptionSpec::integer(
            "adm_csf_mode",
            0,
            [0, 9],
            "Contrast sensitivity function (CSF): 1 Barten, 2 Ngan (as in the ADM paper), any other value Watson",
        )
        .with_suffix_alias("csf"),
        OPTIONS[6],
        OPTIONS[7],
        OPTIONS[8],
        OPTIONS[9],
        OPTIONS[10],
        OPTIONS[11],
        OptionSpec::integer("adm_bypass_cm", 0, [0, 1], "1 disables contrast masking").with_suffix_alias("bcm"),
        OptionSpec::boolean("adm_adm3_apply_hm", false, "Compute adm3 as the harmonic mean of adm2 and aim")
            .with_suffix_alias("aah"),
        OptionSpec::number("adm_p_norm", 3.0, [1.0, 20.0], "Order p of the pooling p-norm").with_suffix_alias("apn"),
        OptionSpec::integer("adm_skip_aim_scale", -1, [-1, 3], "Scale to exclude from aim; -1 for none").with_suffix_alias("sasc"),
        csf_override("adm_f1s0", "f1s0", "CSF factor of scale 0, horizontal and vertical; negative uses adm_csf_mode"),
csf_override("adm_f1s1", "f1s1", "CSF factor of scale 1, horizontal and vertical; negative uses adm_csf_mode"),
csf_override("adm_f1s2", "f1s2", "CSF factor of scale 2, horizontal and vertical; negative uses adm_csf_mode"),
csf_override("adm_f1s3", "f1s3", "CSF factor of scale 3, horizontal and vertical; negative uses adm_csf_mode"),
csf_override("adm_f2s0", "f2s0", "CSF factor of scale 0, diagonal; negative uses adm_csf_mode"),
csf_override("adm_f2s1", "f2s1", "CSF factor of scale 1, diagonal; negative uses adm_csf_mode"),
csf_override("adm_f2s2", "f2s2", "CSF factor of scale 2, diagonal; negative uses adm_csf_mode"),
csf_override("adm_f2s3", "f2s3", "CSF factor of scale 3, diagonal; negative uses adm_csf_mode"),
    ],
    smallest_side: 17,
    nanoseconds_per_pixel: 3.0,
    scratch_bytes_per_pixel: 3.0,
    parity_options: &["egl=1:csf=2:apn=1"],
    // libvmaf gives the first `debug` key no suffix.
    lower_is_better_keys: &["aim"],
    keys: |options, _| Keys { unsuffixed: 7..8, ..pooling::list_keys("", options) },
    pass_group: "float_adm",
    create_pass: |requests, format| Ok(Box::new(FloatAdm::new(requests, format))),
};

/// The low-pass and high-pass taps of the Daubechies-2 wavelet.
#[allow(clippy::excessive_precision)]
const DWT_TAPS: [[f32; 4]; 2] = {
    let [a, b, c, d] = [0.482962913144690, 0.836516303737469, 0.224143868041857, -0.129409522550921];
    [[a, b, c, d], [d, -c, b, -a]]
};

/// One accumulator per subband of the restored component, of the additive component and of the reference.
const ACCUMULATORS_PER_SCALE: usize = 3 * SUBBAND_COUNT;

kernel_struct! {
    /// The option values that affect the kernels at one scale.
    #[derive(PartialEq)]
    struct ScaleParams {
        csf_factors: [f32; SUBBAND_COUNT],
        gain_limit: f32,
        /// The weight of each neighbor's magnitude in the masking threshold.
        masking_weight: f32,
        norm_order: f32,
    }
}

/// The kernel configuration. All variants share the DWT. A variant has `None` for a scale that it skips.
#[derive(Clone)]
struct FloatAdmConfig {
    frame_size: [usize; 2],
    scales: [Scale; 4],
    variants: Vec<[Option<ScaleParams>; 4]>,
}

fn get_accumulator_offset(variant_index: usize, scale: usize) -> usize {
    ACCUMULATORS_PER_SCALE * (4 * variant_index + scale)
}

struct FloatAdmRequest {
    variant_index: usize,
    norm_order: f64,
    noise_weight: f64,
    pooling: ScalePooling,
}

struct FloatAdm {
    config: FloatAdmConfig,
    requests: Vec<FloatAdmRequest>,
}

impl FloatAdm {
    fn new(requests: &[Options], format: Format) -> Self {
        let mut variants = Vec::new();
        let create_request = |options: &Options| {
            let (pooling, norm_order) =
                (ScalePooling::new(options, format, 1.0), options.get_number("adm_p_norm"));
            let create_scale_params = |scale: usize| ScaleParams {
                csf_factors: csf::compute_float_factors(options, scale),
                gain_limit: options.get_number("adm_enhn_gain_limit") as f32,
                masking_weight: if options.is_enabled("adm_bypass_cm") { 0.0 } else { 1.0 / 30.0 },
                norm_order: norm_order as f32,
            };
            let variant =
                [0, 1, 2, 3].map(|scale| (scale >= pooling.first_scale).then(|| create_scale_params(scale)));
            let noise_weight = options.get_number("adm_noise_weight");
            FloatAdmRequest {
                variant_index: find_or_insert(&mut variants, variant),
                norm_order,
                noise_weight,
                pooling,
            }
        };
        let requests = requests.iter().map(create_request).collect();
        let scales = geometry::compute_scales(format.width, format.height);
        Self {
            config: FloatAdmConfig { frame_size: [format.width, format.height], scales, variants },
            requests,
        }
    }
}

impl Pass for FloatAdm {
    fn input_requirements(&self) -> InputRequirements {
        InputRequirements::LUMA
    }

    fn accumulator_count(&self) -> usize {
        get_accumulator_offset(self.config.variants.len(), 0)
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel::new(s, self.config.clone())) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        gpu::record_launches(commands, format, &self.config);
    }

    fn validate_output(&self, frame_index: u64, accumulators: &[u64]) -> Result<()> {
        if !accumulators.iter().all(|&sum| decode_f32_sum(sum).is_finite()) {
            fail!(
                Unscorable,
                "float_adm overflows single precision at frame {frame_index}; decrease adm_p_norm"
            );
        }
        Ok(())
    }

    fn compute_frame_scores(&self, request_index: usize, accumulators: &[u64]) -> Vec<f64> {
        let request = &self.requests[request_index];
        let take_root = |sum: f32| sum.powf((1.0 / request.norm_order) as f32);
        request.pooling.compute_scores(|scale| {
            let noise_floor =
                take_root((self.config.scales[scale].scored_area() as f64 * request.noise_weight) as f32);
            [(0, noise_floor), (2, noise_floor), (1, 0.0)].map(|(component, noise_floor)| {
                let offset = get_accumulator_offset(request.variant_index, scale) + component * SUBBAND_COUNT;
                let sums = &accumulators[offset..][..SUBBAND_COUNT];
                sums.iter().map(|&sum| take_root(decode_f32_sum(sum)) + noise_floor).sum()
            })
        })
    }
}
