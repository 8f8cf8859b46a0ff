//! SpEED-QA (Bampis, Gupta, Soundararajan and Bovik, 2017): the difference in local entropy between two pictures.
//!
//! A plane is downsampled by 16 in each dimension, and its local mean is subtracted. The residual's 5x5 blocks are
//! modeled as a Gaussian scale mixture: one covariance matrix, which each block scales by its own variance. The
//! scores are very sensitive to rounding, so every sum keeps libvmaf's order and precision.

mod algebra;
mod cpu;
mod entropy;
mod gpu;
#[cfg(test)]
mod tests;

use super::resample::{RESAMPLING_METHODS, Resampling};
use super::{
    CpuKernel, Extractor, InputRequirements, Keys, OptionSpec, Options, Pass, find_or_insert, gaussian,
};
use crate::Format;
use crate::error::{Result, fail};
use crate::gpu::CommandList;
use crate::simd::{Level, dispatch};

/// The first option is for `speed_chroma` only, and the last for `speed_temporal` only.
static OPTIONS: [OptionSpec; 8] = [
    OptionSpec::integer(
        "speed_weight_var_mode",
        0,
        [0, 6],
        "Variance that weights each entropy: 0 the same input's, 1 the reference's, 2 the distorted's, 3 their mean; \
         4, 5 and 6 use the reference's, blended with 50%, 25% and 75% of the distorted's for the distorted entropy",
    )
    .with_suffix_alias("wvm"),
    OptionSpec::number("speed_kernelscale", 1.0, [0.1, 4.0], "Scale factor of the Gaussian kernel sizes, from a fixed list").with_suffix_alias("ks"),
    OptionSpec::number("speed_prescale", 1.0, [0.1, 4.0], "Scale factor by which frames are resized before scoring").with_suffix_alias("ps"),
    OptionSpec::keyword("speed_prescale_method", RESAMPLING_METHODS, "Interpolation method for speed_prescale").with_suffix_alias("psm"),
    OptionSpec::number("speed_sigma_nn", 0.29, [0.1, 2.0], "Neural noise variance").with_suffix_alias("snn"),
    OptionSpec::number("speed_nn_floor", 0.0, [0.0, 1.0], "Entropy floor, as a fraction above speed_sigma_nn; block pairs below it score 0").with_suffix_alias("nnf"),
    OptionSpec::number("speed_max_val", 1000.0, [0.0, 1000.0], "Maximum score; higher scores are clipped").with_suffix_alias("mxv"),
    OptionSpec::boolean("speed_use_ref_diff", false, "Compute the distorted frame difference against the current reference frame").with_suffix_alias("urd"),
];

pub static SPEED_CHROMA: Extractor = Extractor {
    name: "speed_chroma",
    summary: "SpEED-QA: spatial entropic difference of the chroma planes",
    options: OPTIONS.split_at(7).0,
    smallest_side: 1,
    nanoseconds_per_pixel: 0.4,
    scratch_bytes_per_pixel: 0.5,
    parity_options: &[
        "ks=1.5:ps=0.9:psm=bilinear:wvm=2",
        "ps=1.2:psm=bicubic:wvm=3",
        "ps=0.95:psm=lanczos4:wvm=4",
        "wvm=5",
        "wvm=6",
    ],
    lower_is_better_keys: &["speed_chroma_u", "speed_chroma_v", "speed_chroma_uv"],
    keys: |_, _| create_keys(&["speed_chroma_u", "speed_chroma_v", "speed_chroma_uv"]),
    pass_group: "speed_chroma",
    create_pass: |requests, format| Ok(Box::new(Speed::new(requests, format, false)?)),
};

pub static SPEED_TEMPORAL: Extractor = Extractor {
    name: "speed_temporal",
    summary: "SpEED-QA: temporal entropic difference of luma frame differences",
    options: OPTIONS.split_at(1).1,
    parity_options: &["ks=3:ps=0.6:psm=bilinear"],
    lower_is_better_keys: &["speed_temporal"],
    keys: |_, _| create_keys(&["speed_temporal"]),
    pass_group: "speed_temporal",
    create_pass: |requests, format| Ok(Box::new(Speed::new(requests, format, true)?)),
    ..SPEED_CHROMA
};

/// Downsampling factor in each dimension.
const DOWNSAMPLING_FACTOR: usize = 16;
/// A block's width and height, and its sample count, which is the order of the covariance matrix.
const BLOCK_SIZE: usize = 5;
const BLOCK_AREA: usize = BLOCK_SIZE * BLOCK_SIZE;

/// A plane's accumulator holds the bit pattern of its `f32` score, or this if either covariance matrix is singular.
const SINGULAR: u64 = 1 << 32;

/// Indexed by `speed_weight_var_mode`: the distorted variance's fraction in the weights of the reference entropy
/// and of the distorted entropy.
const VARIANCE_BLENDS: [[f32; 2]; 7] =
    [[0.0, 1.0], [0.0, 0.0], [1.0, 1.0], [0.5, 0.5], [0.0, 0.5], [0.0, 0.25], [0.0, 0.75]];

fn create_keys(names: &[&str]) -> Keys {
    Keys { frame: names.iter().map(|&name| name.into()).collect(), ..Keys::default() }
}

/// The option values that the kernels depend on.
#[derive(Clone, PartialEq)]
struct Variant {
    resampling: Resampling,
    antialias_window: Vec<f32>,
    local_mean_window: Vec<f32>,
    noise_variance: f32,
    /// A block pair scores 0 if both entropies are below this.
    entropy_floor: f32,
    variance_blends: [f32; 2],
    /// Whether the distorted frame difference subtracts the current reference frame instead of the distorted one.
    uses_reference_difference: bool,
}

impl Variant {
    fn new(options: &Options, (width, height): (usize, usize), plane_description: &str) -> Result<Self> {
        let (prescale, kernel_scale) =
            (options.get_number("speed_prescale"), options.get_number("speed_kernelscale"));
        let resampling = Resampling::new(
            [width, height],
            prescale,
            options.get_number("speed_prescale_method") as usize,
            1e-3,
        );
        if resampling.size.iter().any(|&side| side < DOWNSAMPLING_FACTOR * BLOCK_SIZE) {
            let min_side = (1..)
                .find(|&side| (f64::from(side) * prescale + 0.5) as usize >= DOWNSAMPLING_FACTOR * BLOCK_SIZE)
                .unwrap_or(0);
            fail!(
                Unscorable,
                "{plane_description} of {width}x{height} is too small: with speed_prescale={prescale} it must be at least {min_side}x{min_side}"
            );
        }
        let noise_variance = options.get_number("speed_sigma_nn") as f32;
        let min_variance = (1.0 + options.get_number("speed_nn_floor") as f32) * noise_variance;
        Ok(Self {
            resampling,
            antialias_window: gaussian::create_window(gaussian::get_scaled_length(9, kernel_scale)?, 2.0),
            local_mean_window: gaussian::create_window(gaussian::get_scaled_length(2, kernel_scale)?, 1.0),
            noise_variance,
            entropy_floor: (BLOCK_AREA as f64 * (entropy::log2(min_variance.into()) + entropy::LOG2_2_PI_E))
                as f32,
            variance_blends: VARIANCE_BLENDS[options.get("speed_weight_var_mode").unwrap_or(0.0) as usize],
            uses_reference_difference: options.get("speed_use_ref_diff") == Some(1.0),
        })
    }

    /// Width and height of the downsampled plane.
    fn downsampled_size(&self) -> [usize; 2] {
        self.resampling.size.map(|side| side / DOWNSAMPLING_FACTOR)
    }

    /// Number of complete blocks in the downsampled plane, horizontally and vertically.
    fn block_counts(&self) -> [usize; 2] {
        self.downsampled_size().map(|side| side / BLOCK_SIZE)
    }
}

/// What the kernels compute: one accumulator for each plane of each variant.
#[derive(Clone)]
struct SpeedPlan {
    variants: Vec<Variant>,
    is_temporal: bool,
}

impl SpeedPlan {
    fn plane_range(&self) -> std::ops::Range<usize> {
        if self.is_temporal { 0..1 } else { 1..3 }
    }
}

struct Speed {
    plan: SpeedPlan,
    /// Each request's variant index and maximum score.
    requests: Vec<(usize, f64)>,
}

impl Speed {
    fn new(requests: &[Options], format: Format, is_temporal: bool) -> Result<Self> {
        if !is_temporal && format.planes() == 1 {
            fail!(Unscorable, "mono frames have no chroma planes");
        }
        let (size, plane_description) = if is_temporal {
            (format.plane_size(0), "a frame")
        } else {
            (format.plane_size(1), "a chroma plane")
        };
        let mut variants = Vec::new();
        let create_request = |options| {
            Ok((
                find_or_insert(&mut variants, Variant::new(options, size, plane_description)?),
                options.get_number("speed_max_val"),
            ))
        };
        let requests = requests.iter().map(create_request).collect::<Result<_>>()?;
        Ok(Self { plan: SpeedPlan { variants, is_temporal }, requests })
    }
}

impl Pass for Speed {
    fn input_requirements(&self) -> InputRequirements {
        let (plane_count, is_temporal) = (self.plan.plane_range().end, self.plan.is_temporal);
        InputRequirements {
            reference_plane_count: plane_count,
            distorted_plane_count: plane_count,
            history: is_temporal.into(),
            distorted_history: is_temporal.into(),
            uses_luma: is_temporal,
        }
    }

    fn accumulator_count(&self) -> usize {
        self.plan.variants.len() * self.plan.plane_range().len()
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel::new(s, self.plan.clone())) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        gpu::record_launches(commands, format, &self.plan);
    }

    fn compute_frame_scores(&self, request: usize, sums: &[u64]) -> Vec<f64> {
        let ((variant_index, max_score), plane_count) =
            (self.requests[request], self.plan.plane_range().len());
        // A plane with a singular matrix scores 0. An ill-conditioned one can give the logarithm a nonpositive
        // argument, and so NaN.
        let decode_score = |sum: u64| f32::from_bits(sum as u32);
        let scores = match sums[variant_index * plane_count..][..plane_count] {
            [luma] if decode_score(luma).is_nan() => vec![0.0],
            [u, SINGULAR] => vec![decode_score(u), 0.0, decode_score(u)],
            [SINGULAR, v] => vec![0.0, decode_score(v), decode_score(v)],
            [u, v] => vec![decode_score(u), decode_score(v), (decode_score(u) + decode_score(v)) / 2.0],
            ref luma => vec![decode_score(luma[0])],
        };
        // As in libvmaf, a NaN chroma score becomes `max_score`.
        scores.into_iter().map(|score| f64::from(score).min(max_score)).collect()
    }
}
