//! The contrast-aware multiscale banding index (Tandon, Afonso, Sole and Krasula, 2021).
//!
//! The spatial mask selects pixels in flat regions. At each of five scales, a masked pixel gets a c-value from the
//! histogram of masked pixels in its window: the count at its own level, and the counts one contrast step away.
//! Top-k pooling averages the largest c-values.

mod c_values;
mod config;
mod cpu;
mod gpu;
mod heatmaps;
#[cfg(test)]
mod tests;
mod tvi;

use self::config::CambiConfig;
use self::heatmaps::Heatmaps;
use super::{
    CpuKernel, Extractor, InputRequirements, Keys, LossMap, OptionSpec, Options, Pass, PassInput,
    find_or_insert,
};
use crate::Format;
use crate::error::Result;
use crate::gpu::CommandList;
use crate::simd::{Level, dispatch};

pub static CAMBI: Extractor = Extractor {
    name: "cambi",
    summary: "CAMBI: no-reference index of visible banding in the distorted video",
    options: &[
        OptionSpec::boolean(
            "full_ref",
            false,
            "Full-reference mode: also report the reference's score and the added banding",
        )
        .with_additional_keys(),
        OptionSpec::path(
            "heatmaps_path",
            "Output directory for each scale's c-value heatmap, as raw 16-bit grayscale video",
        ),
        OptionSpec::integer("enc_width", 0, [144, 7680], "Width of the encode before upscaling")
            .with_suffix_alias("encw"),
        OptionSpec::integer("enc_height", 0, [144, 7680], "Height of the encode before upscaling")
            .with_suffix_alias("ench"),
        OptionSpec::integer(
            "enc_bitdepth",
            0,
            [6, 16],
            "Bit depth of the encode; below 10, the anti-dithering filter is applied",
        )
        .with_suffix_alias("encbd"),
        OptionSpec::integer("src_width", 0, [320, 7680], "Width at which the reference is scored")
            .with_suffix_alias("srcw"),
        OptionSpec::integer("src_height", 0, [200, 4320], "Height at which the reference is scored")
            .with_suffix_alias("srch"),
        OptionSpec::integer(
            "window_size",
            65,
            [15, 127],
            "Window size in pixels at 2160p; it scales with the resolution",
        )
        .with_suffix_alias("ws"),
        OptionSpec::number("topk", 0.6, [0.0001, 1.0], "Fraction of pixels that top-k pooling averages")
            .with_full_name_suffix(),
        OptionSpec::number(
            "cambi_topk",
            0.6,
            [0.0001, 1.0],
            "Top-k pooling fraction, used if topk has its default value",
        )
        .with_suffix_alias("ctpk"),
        OptionSpec::number(
            "tvi_threshold",
            0.019,
            [0.0001, 1.0],
            "Threshold versus intensity (TVI): minimum visible relative luminance step",
        )
        .with_suffix_alias("tvit"),
        OptionSpec::number(
            "cambi_vis_lum_threshold",
            0.0,
            [0.0, 300.0],
            "Luminance in cd/m² below which banding is treated as invisible",
        )
        .with_suffix_alias("vlt"),
        OptionSpec::integer(
            "max_log_contrast",
            2,
            [0, 5],
            "Base-2 logarithm of the maximum contrast step, in 10-bit levels",
        )
        .with_suffix_alias("mlc"),
        OptionSpec::keyword("eotf", tvi::EOTFS, "Electro-optical transfer function (EOTF) of the display")
            .with_full_name_suffix(),
        OptionSpec::keyword(
            "cambi_eotf",
            tvi::EOTFS,
            "Display EOTF; PQ is used if either eotf or cambi_eotf is pq",
        )
        .with_suffix_alias("ceot"),
        OptionSpec::number(
            "cambi_max_val",
            1000.0,
            [0.0, 1000.0],
            "Maximum score; higher scores are clipped",
        )
        .with_suffix_alias("cmxv"),
        OptionSpec::integer(
            "cambi_high_res_speedup",
            0,
            [0, 2160],
            "If 1080, 1440 or 2160, downsample frames of at least that resolution by 2",
        )
        .with_suffix_alias("hrs"),
    ],
    smallest_side: 1,
    nanoseconds_per_pixel: 1.5,
    scratch_bytes_per_pixel: 3.0,
    parity_options: &[
        "encw=301:ench=200:srcw=400:srch=410",
        "ws=127:mlc=5:topk=0.01:tvit=0.002",
        "mlc=0:encbd=10",
        "encw=256:ench=144",
    ],
    lower_is_better_keys: &["cambi"],
    keys: |options, _| {
        let key_count = if options.is_enabled("full_ref") { 3 } else { 1 };
        Keys {
            frame: ["cambi", "cambi_source", "cambi_full_reference"].map(String::from)[..key_count].into(),
            unsuffixed: 1..key_count,
            ..Keys::default()
        }
    },
    pass_group: "cambi",
    create_pass: |requests, format| Ok(Box::new(Cambi::new(requests, format)?)),
};

const SCALE_COUNT: usize = 5;

/// Set in a pixel that the spatial mask selects. The lower bits hold its 10-bit level.
const MASK_BIT: u16 = 0x8000;

/// A c-value is 0 or at least 0.5, so it has at most this many fraction bits.
const FRACTION_BITS: u32 = 24;

/// One input with one configuration. Its accumulators are the sums of the integer parts and of the fractions of
/// each scale's top-k c-values. For a heatmap, all its c-values go into the pass's distortion map.
#[derive(Clone, PartialEq)]
struct Variant {
    is_reference: bool,
    config: CambiConfig,
    has_heatmap: bool,
}

const ACCUMULATORS_PER_VARIANT: usize = 2 * SCALE_COUNT;

/// The length of the distortion map of `variants`, which is also the offset of the next variant's heatmap.
fn get_map_length(variants: &[Variant]) -> usize {
    variants.iter().map(Variant::heatmap_length).sum()
}

impl Variant {
    fn heatmap_length(&self) -> usize {
        if self.has_heatmap { self.config.scale_offset(SCALE_COUNT) } else { 0 }
    }

    fn compute_score(&self, sums: &[u64]) -> f64 {
        let fixed_point_scale = f64::from(1 << FRACTION_BITS);
        let pool_scale = |scale: usize| {
            (sums[2 * scale] as f64 + sums[2 * scale + 1] as f64 / fixed_point_scale)
                / self.config.topk_count(scale) as f64
        };
        (0..SCALE_COUNT).map(|scale| pool_scale(scale) * f64::from(16 >> scale)).sum::<f64>()
            / self.config.window_size.pow(2) as f64
    }
}

struct CambiRequest {
    /// Indices into the pass's variants.
    distorted: usize,
    reference: Option<usize>,
    max_score: f64,
    heatmaps: Option<Heatmaps>,
}

struct Cambi {
    variants: Vec<Variant>,
    requests: Vec<CambiRequest>,
    frame_size: [usize; 2],
}

impl Cambi {
    fn new(requests: &[Options], format: Format) -> Result<Self> {
        let mut variants = Vec::new();
        let create_request = |options: &Options| {
            let (distorted, reference) = CambiConfig::from_options(options, format)?;
            let heatmaps = options.path.as_ref().map(|directory| Heatmaps::new(directory, &distorted));
            let mut add_variant = |is_reference, config, has_heatmap| {
                find_or_insert(&mut variants, Variant { is_reference, config, has_heatmap })
            };
            Ok(CambiRequest {
                distorted: add_variant(false, distorted, heatmaps.is_some()),
                reference: reference.map(|config| add_variant(true, config, false)),
                max_score: options.get_number("cambi_max_val"),
                heatmaps,
            })
        };
        let requests: Vec<_> = requests.iter().map(create_request).collect::<Result<_>>()?;
        heatmaps::check_distinct_directories(requests.iter().flat_map(|request| &request.heatmaps))?;
        Ok(Self { variants, requests, frame_size: [format.width, format.height] })
    }
}

impl Pass for Cambi {
    fn input_requirements(&self) -> InputRequirements {
        InputRequirements {
            reference_plane_count: self.variants.iter().any(|variant| variant.is_reference).into(),
            ..InputRequirements::LUMA
        }
    }

    fn accumulator_count(&self) -> usize {
        ACCUMULATORS_PER_VARIANT * self.variants.len()
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel::new(s, &self.variants, self.frame_size)) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        gpu::record_launches(commands, format, &self.variants);
    }

    fn compute_loss_maps(&self, request: usize, level: Level, input: &PassInput) -> Vec<LossMap> {
        let variant =
            Variant { has_heatmap: true, ..self.variants[self.requests[request].distorted].clone() };
        let pass = Self { variants: vec![variant], requests: Vec::new(), frame_size: self.frame_size };
        let outputs = pass.create_cpu_kernel(level).compute_outputs(input, ACCUMULATORS_PER_VARIANT);
        let (config, c_values) = (&pass.variants[0].config, &outputs[0].distortion_map);
        let create_map = |scale: usize| LossMap {
            size: config.scale_size(scale),
            values: c_values[config.scale_offset(scale)..config.scale_offset(scale + 1)].into(),
        };
        let maps: Vec<_> = (0..SCALE_COUNT).map(create_map).collect();
        vec![LossMap::combine(maps.iter().enumerate().map(|(scale, map)| (map, f64::from(16 >> scale))))]
    }

    fn compute_frame_scores(&self, request: usize, sums: &[u64]) -> Vec<f64> {
        let request = &self.requests[request];
        let compute_score =
            |index: usize| self.variants[index].compute_score(&sums[ACCUMULATORS_PER_VARIANT * index..]);
        let distorted = compute_score(request.distorted);
        let full_reference_scores = request
            .reference
            .map(compute_score)
            .map(|reference| [reference, (distorted - reference).max(0.0)]);
        [distorted]
            .into_iter()
            .chain(full_reference_scores.into_iter().flatten())
            .map(|score| score.min(request.max_score))
            .collect()
    }

    fn write_distortion_map(&self, frame_index: u64, distortion_map: &[f32]) -> Result<()> {
        self.requests.iter().try_for_each(|request| {
            let c_values = &distortion_map[get_map_length(&self.variants[..request.distorted])..];
            request.heatmaps.as_ref().map_or(Ok(()), |heatmaps| heatmaps.write(frame_index, c_values))
        })
    }
}
