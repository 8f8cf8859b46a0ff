//! SSIM (Wang, Bovik, Sheikh and Simoncelli, 2004), MS-SSIM (Wang, Simoncelli and Bovik, 2003), and the SSIM of
//! Xiph.Org's tools, whose window is truncated at the borders.
//!
//! Kernels accumulate *losses*, each `1 - similarity`, in fixed point. The losses are computed from the moments of
//! the two pictures and of their difference, which avoids cancellation where the pictures are similar.

mod cpu;
mod downsample;
mod gpu;
#[cfg(test)]
mod tests;
mod window;

use self::window::Window;
use super::{
    CpuKernel, Extractor, InputRequirements, Keys, LossMap, OptionSpec, Options, Pass, PassInput,
    find_or_insert,
};
use crate::Format;
use crate::error::{Result, fail};
use crate::gpu::CommandList;
use crate::simd::{Level, dispatch};

/// The first option is for `float_ssim` only, and the last for `float_ms_ssim` only.
static OPTIONS: [OptionSpec; 5] = [
    OptionSpec::integer(
        "scale",
        0,
        [0, 10],
        "Downsampling factor; 0 selects the one that brings the shorter side closest to 256 pixels",
    ),
    OptionSpec::boolean("enable_lcs", false, "Also report the luminance, contrast and structure terms")
        .with_additional_keys(),
    OptionSpec::boolean("enable_db", false, "Report the score in dB, as -10 log10(1 - score)"),
    OptionSpec::boolean("clip_db", false, "Clip the dB score at the PSNR of a total squared error of 0.5"),
    OptionSpec::boolean("enable_chroma", false, "Also score the chroma planes (Cb and Cr)"),
];

pub static FLOAT_SSIM: Extractor = Extractor {
    name: "float_ssim",
    summary: "SSIM: structural similarity index",
    options: OPTIONS.split_at(4).0,
    smallest_side: 11,
    nanoseconds_per_pixel: 1.5,
    scratch_bytes_per_pixel: 0.5,
    parity_options: &["scale=3"],
    lower_is_better_keys: &[],
    keys: |options, _| {
        let terms = TERM_NAMES
            .iter()
            .filter(|_| options.is_enabled("enable_lcs"))
            .map(|term| format!("float_ssim_{term}"));
        Keys { frame: ["float_ssim".into()].into_iter().chain(terms).collect(), ..Keys::default() }
    },
    pass_group: "ssim",
    create_pass: |requests, format| Ok(Box::new(Ssim::new(requests, format)?)),
};

pub static FLOAT_MS_SSIM: Extractor = Extractor {
    name: "float_ms_ssim",
    summary: "MS-SSIM: multiscale structural similarity index, over five scales",
    options: OPTIONS.split_at(1).1,
    smallest_side: 11 << 4,
    nanoseconds_per_pixel: 4.0,
    scratch_bytes_per_pixel: 3.0,
    parity_options: &[],
    keys: |options, plane_count| {
        let terms = TERM_NAMES.iter().filter(|_| options.is_enabled("enable_lcs"));
        let terms = terms.flat_map(|term| (0..SCALE_COUNT).map(move |scale| format!("_{term}_scale{scale}")));
        let chroma = ["_cb", "_cr"]
            .map(String::from)
            .into_iter()
            .filter(|_| options.is_enabled("enable_chroma") && plane_count > 1);
        let suffixes = [String::new()].into_iter().chain(terms).chain(chroma);
        Keys { frame: suffixes.map(|suffix| format!("float_ms_ssim{suffix}")).collect(), ..Keys::default() }
    },
    ..FLOAT_SSIM
};

pub static SSIM: Extractor = Extractor {
    name: "ssim",
    summary: "SSIM at full resolution, with the window truncated at the borders",
    options: &[],
    smallest_side: 1,
    nanoseconds_per_pixel: 2.5,
    scratch_bytes_per_pixel: 0.0,
    parity_options: &[],
    keys: |_, _| Keys { frame: vec!["ssim".into()], ..Keys::default() },
    ..FLOAT_SSIM
};

const TERM_NAMES: [&str; 3] = ["l", "c", "s"];
const SCALE_COUNT: usize = 5;
/// The exponent of each scale's contrast and structure terms. The luminance term is used only at the coarsest
/// scale.
const SCALE_EXPONENTS: [f32; SCALE_COUNT] = [0.0448, 0.2856, 0.3001, 0.2363, 0.1333];

/// Accumulators per SSIM map: the total loss, then the luminance, contrast and structure losses.
const SUMS_PER_MAP: usize = 4;
/// Losses are accumulated in fixed point with this scale. `LOSS_OFFSET` adds 3 to each, because the window's
/// variance bias can make a loss as low as -2.3.
const LOSS_SCALE: f32 = (1 << 26) as f32;
const LOSS_OFFSET: i32 = 3 << 26;

/// How a reference and distorted picture pair is derived from the frames.
#[derive(Clone, Copy, PartialEq)]
enum PairOrigin {
    Plane(usize),
    /// Luma, downsampled by this factor with a box filter.
    BoxDownsampled(usize),
    /// The pair at this earlier index, low-pass filtered and downsampled by 2.
    LowPassDownsampled(usize),
}

#[derive(Clone, PartialEq)]
struct PicturePair {
    origin: PairOrigin,
    size: [usize; 2],
}

/// The SSIM map of one picture pair with one window.
#[derive(Clone, PartialEq)]
struct SsimMap {
    pair_index: usize,
    window: Window,
}

/// What the kernels compute.
#[derive(Clone, Default)]
struct SsimPlan {
    pairs: Vec<PicturePair>,
    maps: Vec<SsimMap>,
    /// Indices of the maps whose luminance, contrast and structure terms are also accumulated.
    lcs_maps: Vec<usize>,
}

impl SsimPlan {
    fn add_pair(&mut self, origin: PairOrigin, format: Format) -> usize {
        let size = match origin {
            PairOrigin::Plane(plane) => format.plane_size(plane).into(),
            // An odd width or height gets one extra sample, for any factor.
            PairOrigin::BoxDownsampled(factor) => {
                [format.width, format.height].map(|side| side / factor + side % 2)
            }
            PairOrigin::LowPassDownsampled(finer_index) => {
                self.pairs[finer_index].size.map(|side| side.div_ceil(2))
            }
        };
        find_or_insert(&mut self.pairs, PicturePair { origin, size })
    }

    fn add_map(&mut self, pair_index: usize, window: Window, with_lcs: bool) -> usize {
        let map_index = find_or_insert(&mut self.maps, SsimMap { pair_index, window });
        self.lcs_maps.extend(with_lcs.then_some(map_index));
        map_index
    }

    /// The means over a map of SSIM and of its luminance, contrast and structure terms.
    fn compute_means(&self, map_index: usize, sums: &[u64]) -> [f64; SUMS_PER_MAP] {
        let SsimMap { pair_index, window } = &self.maps[map_index];
        let size = self.pairs[*pair_index].size;
        let total_offset =
            size.iter().map(|&side| window.position_count(side) as u64).product::<u64>() * LOSS_OFFSET as u64;
        let total_weight: f64 = size
            .iter()
            .map(|&side| window.compute_coverage(side).into_iter().map(f64::from).sum::<f64>())
            .product();
        std::array::from_fn(|i| {
            1.0 - sums[map_index * SUMS_PER_MAP + i].wrapping_sub(total_offset) as i64 as f64
                / f64::from(LOSS_SCALE)
                / total_weight
        })
    }
}

struct SsimRequest {
    /// For each plane, the map index of each scale. Single-scale SSIM has one.
    maps: Vec<Vec<usize>>,
    with_lcs: bool,
    /// The maximum score in dB, or `None` for linear scores.
    max_db: Option<f64>,
}

struct Ssim {
    plan: SsimPlan,
    requests: Vec<SsimRequest>,
}

impl Ssim {
    fn new(requests: &[Options], format: Format) -> Result<Self> {
        let mut plan = SsimPlan::default();
        let create_request = |options: &Options| {
            let is_enabled = |name| options.get(name) == Some(1.0);
            let maps = match (options.get("scale"), options.get("enable_chroma")) {
                (Some(factor), _) => {
                    vec![add_single_scale(&mut plan, format, factor as usize, is_enabled("enable_lcs"))?]
                }
                (_, Some(_)) => {
                    let plane_count = if is_enabled("enable_chroma") { format.planes() } else { 1 };
                    (0..plane_count)
                        .map(|plane| add_pyramid(&mut plan, format, plane))
                        .collect::<Result<_>>()?
                }
                _ => {
                    let luma = plan.add_pair(PairOrigin::Plane(0), format);
                    vec![vec![plan.add_map(luma, Window::new_truncated(format.depth), false)]]
                }
            };
            let squared_peak = f64::from((1 << format.depth) - 1).powi(2);
            let db_limit = (10.0 * (squared_peak * 2.0 * format.plane_sample_count(0) as f64).log10()).ceil();
            let max_db = is_enabled("enable_db").then_some(if is_enabled("clip_db") {
                db_limit
            } else {
                f64::INFINITY
            });
            Ok(SsimRequest { maps, with_lcs: is_enabled("enable_lcs"), max_db })
        };
        let requests = requests.iter().map(create_request).collect::<Result<_>>()?;
        Ok(Self { plan, requests })
    }
}

fn add_single_scale(
    plan: &mut SsimPlan,
    format: Format,
    factor: usize,
    with_lcs: bool,
) -> Result<Vec<usize>> {
    let factor = if factor > 0 { factor } else { ((format.width.min(format.height) + 128) / 256).max(1) };
    let pair_index = plan
        .add_pair(if factor > 1 { PairOrigin::BoxDownsampled(factor) } else { PairOrigin::Plane(0) }, format);
    if let [width, height] = plan.pairs[pair_index].size
        && width.min(height) < FLOAT_SSIM.smallest_side
    {
        fail!(
            Unscorable,
            "scale={factor} downsamples the frame to {width}x{height}, which is too small: it must be at least 11x11"
        );
    }
    Ok(vec![plan.add_map(pair_index, Window::GAUSSIAN, with_lcs)])
}

fn add_pyramid(plan: &mut SsimPlan, format: Format, plane: usize) -> Result<Vec<usize>> {
    let ((width, height), min_side) = (format.plane_size(plane), FLOAT_MS_SSIM.smallest_side);
    if width.min(height) < min_side {
        fail!(
            Unscorable,
            "a chroma plane of {width}x{height} is too small: it must be at least {min_side}x{min_side}"
        );
    }
    let mut origin = PairOrigin::Plane(plane);
    let add_scale = |_| {
        let pair_index = plan.add_pair(origin, format);
        origin = PairOrigin::LowPassDownsampled(pair_index);
        plan.add_map(pair_index, Window::GAUSSIAN, true)
    };
    Ok((0..SCALE_COUNT).map(add_scale).collect())
}

impl Pass for Ssim {
    fn input_requirements(&self) -> InputRequirements {
        let plane_count = self.requests.iter().map(|request| request.maps.len()).max().unwrap_or(1);
        InputRequirements {
            reference_plane_count: plane_count,
            distorted_plane_count: plane_count,
            ..InputRequirements::LUMA
        }
    }

    fn accumulator_count(&self) -> usize {
        SUMS_PER_MAP * self.plan.maps.len()
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel::new(s, self.plan.clone())) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        gpu::record_launches(commands, format, &self.plan);
    }

    fn compute_loss_maps(&self, request: usize, level: Level, input: &PassInput) -> Vec<LossMap> {
        let maps = dispatch!(level, s => cpu::Kernel::new(s, self.plan.clone()).compute_loss_maps(input));
        let scales = self.requests[request].maps[0].iter().zip(SCALE_EXPONENTS);
        vec![LossMap::combine(scales.map(|(&index, exponent)| (&maps[index], exponent.into())))]
    }

    fn compute_frame_scores(&self, request: usize, sums: &[u64]) -> Vec<f64> {
        let request = &self.requests[request];
        let compute_means =
            |maps: &[usize]| maps.iter().map(|&map| self.plan.compute_means(map, sums)).collect::<Vec<_>>();
        let compute_score = |maps: &Vec<usize>| {
            let score = match &compute_means(maps)[..] {
                [single_scale] => single_scale[0],
                // Inverted content has a negative structure term, whose fractional power is undefined.
                scales => {
                    let powers =
                        scales.iter().zip(SCALE_EXPONENTS).map(|([_, _, contrast, structure], exponent)| {
                            (contrast * structure).abs().powf(exponent.into())
                        });
                    powers.product::<f64>()
                        * scales[SCALE_COUNT - 1][1].abs().powf(SCALE_EXPONENTS[SCALE_COUNT - 1].into())
                }
            };
            request.max_db.map_or(score, |db_limit| (-10.0 * (1.0 - score).max(0.0).log10()).min(db_limit))
        };
        let luma = compute_means(&request.maps[0]);
        let terms = (1..SUMS_PER_MAP)
            .filter(|_| request.with_lcs)
            .flat_map(|term| luma.iter().map(move |means| means[term]));
        [compute_score(&request.maps[0])]
            .into_iter()
            .chain(terms)
            .chain(request.maps[1..].iter().map(compute_score))
            .collect()
    }
}
