//! ColorVideoVDP (Mantiuk et al., SIGGRAPH 2024): the visibility of differences on a given display.
//!
//! The light of the last quarter second is filtered into four channels, and each is split into a Laplacian pyramid.
//! A band's contrast differences are weighted by the eye's sensitivity, masked, and pooled. Every job filters its own
//! window of frames. On the CPU, the first job that reads a frame stores its light for the others.

mod cpu;
mod csf_table;
mod display;
mod gpu;
mod light;
mod masking;
mod power;
mod pyramid;
mod tables;
mod temporal;

use std::sync::Arc;

use self::display::{DISPLAY_NAMES, Display, LightConversion};
use self::tables::{
    BASEBAND_FREQUENCY, BASEBAND_WEIGHTS, CHANNEL_WEIGHTS, CONTRAST_GAINS, MIN_BAND_FREQUENCY, MaskingModel,
    SensitivityLine, compute_sensitivities, create_sensitivity_table, create_temporal_taps,
    get_band_frequency,
};
use super::{CpuKernel, Extractor, InputRequirements, Keys, LossMap, OptionSpec, Options, Pass, PassInput};
use crate::Format;
use crate::error::{Result, fail};
use crate::gpu::CommandList;
use crate::picture::BufferPool;
use crate::score::{Aggregate, SquaredDistanceSum};
use crate::simd::{Level, dispatch};

pub static CVVDP: Extractor = Extractor {
    name: "cvvdp",
    summary: "ColorVideoVDP: quality on a given display in just-objectionable differences; 10 means identical",
    options: &[
        OptionSpec::keyword(
            "display",
            &DISPLAY_NAMES,
            "The display; auto is the 4K one for the tagged transfer function",
        ),
        OptionSpec::number("diagonal", 0.0, [0.0, 2000.0], "The display's diagonal in inches, if not 0"),
        OptionSpec::number("distance", 0.0, [0.0, 100.0], "The viewing distance in meters, if not 0"),
        OptionSpec::number("peak", 0.0, [0.0, 10000.0], "The display's peak luminance in cd/m², if not 0"),
        OptionSpec::number("ambient", -1.0, [-1.0, 100_000.0], "The ambient light in lux, if not negative"),
        super::FRAME_RATE,
    ],
    smallest_side: 8,
    nanoseconds_per_pixel: 25.0,
    scratch_bytes_per_pixel: 6.0,
    parity_options: &["display=standard_hdr_pq", "display=standard_hdr_hlg:frame_rate=8"],
    lower_is_better_keys: &[],
    keys: |_, _| Keys { frame: vec!["cvvdp".into()], aggregate: vec!["cvvdp".into()], ..Keys::default() },
    pass_group: "cvvdp",
    // No option adds a suffix, so all requests have been merged into one.
    create_pass: |requests, format| Ok(Box::new(Cvvdp::new(&requests[0], format)?)),
};

/// The window grows with the frame rate, and all of its frames are in memory.
const MAX_FRAME_RATE: f64 = 240.0;
/// A level of the pyramid has the four channels of the reference, and then those of the distorted video.
const PLANE_COUNT: usize = 8;

#[derive(Clone)]
struct Band {
    size: [usize; 2],
    /// Empty for the baseband.
    sensitivities: Arc<[SensitivityLine]>,
    /// The index of its first float among the accumulators, each of which holds two.
    first_float: usize,
}

/// For each column of each band, the accumulators hold the four channels' sums of squared differences. The planes of
/// the baseband follow, pixel by pixel.
#[derive(Clone)]
struct Cvvdp {
    conversion: LightConversion,
    temporal_taps: Vec<[[f32; 4]; 2]>,
    light_buffers: Arc<BufferPool>,
    model: MaskingModel,
    bands: Vec<Band>,
    baseband: Band,
}

impl Cvvdp {
    fn new(options: &Options, format: Format) -> Result<Self> {
        if format.planes() == 1 {
            fail!(Unscorable, "chroma planes are required, but the input is monochrome");
        }
        let (display, frame_rate) =
            (Display::new(options, format)?, super::get_frame_rate(options, CVVDP.name)?);
        if frame_rate > MAX_FRAME_RATE {
            fail!(Unscorable, "the frame rate {frame_rate} is above the limit of {MAX_FRAME_RATE}");
        }
        let (mut size, mut first_float, mut bands) = ([format.width, format.height], 0, Vec::new());
        for level in 0..size[0].min(size[1]).ilog2() as usize - 1 {
            let frequency = get_band_frequency(level, display.get_pixels_per_degree());
            let gains = CONTRAST_GAINS.map(|gain| if level == 0 { gain } else { 2.0 * gain });
            bands.push(Band {
                size,
                sensitivities: create_sensitivity_table(frequency, gains).into(),
                first_float,
            });
            (size, first_float) = (size.map(|side| side.div_ceil(2)), first_float + 4 * size[0]);
            if frequency <= MIN_BAND_FREQUENCY {
                break;
            }
        }
        Ok(Self {
            conversion: display.create_conversion(format)?,
            temporal_taps: create_temporal_taps(frame_rate),
            light_buffers: BufferPool::new(
                size_of::<u32>() * temporal::get_packed_length(format.width) * format.height,
            ),
            model: MaskingModel::new(),
            bands,
            baseband: Band { size, sensitivities: Arc::default(), first_float },
        })
    }

    /// Returns each channel's mean squared difference in the baseband, whose contrasts are relative to its mean.
    fn compare_baseband(&self, pixels: &[[f32; PLANE_COUNT]]) -> [f64; 4] {
        let compute_mean = |get_value: &dyn Fn(&[f32; PLANE_COUNT]) -> f64| {
            pixels.iter().map(get_value).sum::<f64>() / pixels.len() as f64
        };
        let luminances =
            [0, 4].map(|plane| compute_mean(&|pixel| pixel[plane].max(self.model.luminance_range[0]).into()));
        let sensitivities = compute_sensitivities(BASEBAND_FREQUENCY, luminances[0]);
        [0, 1, 2, 3].map(|channel| {
            compute_mean(&|pixel| {
                let [reference, distorted] = [0, 1].map(|side| {
                    (f64::from(pixel[4 * side + channel]) / luminances[side])
                        .min(self.model.max_contrast.into())
                });
                ((reference - distorted) * sensitivities[channel]).powi(2)
            })
        })
    }

    /// Pools a frame over its bands and then over its channels, each with the reference's regularized 4-norm.
    fn compute_distance(&self, accumulators: &[u64]) -> f64 {
        let (floats, epsilon): (&[f32], _) =
            (bytemuck::cast_slice(accumulators), f64::from(self.model.epsilon));
        let compute_norm = |values: &mut dyn Iterator<Item = f64>| {
            (values.map(|value| (value + epsilon).powi(4) - epsilon.powi(4)).sum::<f64>() + epsilon)
                .sqrt()
                .sqrt()
                - epsilon.sqrt().sqrt()
        };
        let baseband = self.compare_baseband(floats[self.baseband.first_float..].as_chunks().0);
        let pool_channel = |channel: usize| {
            let pool_band = |band: &Band| {
                let columns = floats[band.first_float..].as_chunks::<4>().0[..band.size[0]].iter();
                let sum: f64 = columns.map(|column| f64::from(column[channel])).sum();
                SquaredDistanceSum::compute_root(sum / (band.size[0] * band.size[1]) as f64)
            };
            let baseband = SquaredDistanceSum::compute_root(baseband[channel]) * BASEBAND_WEIGHTS[channel];
            compute_norm(
                &mut self
                    .bands
                    .iter()
                    .map(pool_band)
                    .chain([baseband])
                    .map(|value| value * CHANNEL_WEIGHTS[channel]),
            )
        };
        compute_norm(&mut (0..4).map(pool_channel))
    }
}

impl Pass for Cvvdp {
    fn input_requirements(&self) -> InputRequirements {
        let history = self.temporal_taps.len() - 1;
        InputRequirements {
            reference_plane_count: 3,
            distorted_plane_count: 3,
            history,
            distorted_history: history,
            uses_luma: true,
        }
    }

    fn get_derived_bytes(&self) -> usize {
        self.light_buffers.buffer_bytes()
    }

    fn accumulator_count(&self) -> usize {
        let Band { size: [width, height], first_float, .. } = self.baseband;
        (first_float + PLANE_COUNT * width * height) / 2
    }

    fn create_cpu_kernel(&self, level: Level) -> Box<dyn CpuKernel> {
        dispatch!(level, s => Box::new(cpu::Kernel::new(s, self.clone())) as Box<dyn CpuKernel>)
    }

    fn record_launches(&self, commands: &mut CommandList, format: Format) {
        gpu::record_launches(commands, format, self);
    }

    fn compute_frame_scores(&self, _: usize, accumulators: &[u64]) -> Vec<f64> {
        vec![SquaredDistanceSum::convert_to_jod(self.compute_distance(accumulators))]
    }

    fn compute_loss_maps(&self, _: usize, level: Level, input: &PassInput) -> Vec<LossMap> {
        let maps = dispatch!(level, s => cpu::Kernel::new(s, self.clone()).compute_loss_maps(input));
        let mut map = LossMap::combine(maps.iter().map(|map| (map, 1.0)));
        map.values.iter_mut().for_each(|value| *value = value.sqrt());
        vec![map]
    }

    /// A frame count of 1, and the squared distance.
    fn compute_aggregate_terms(&self, accumulators: &[u64]) -> Vec<u64> {
        vec![1, SquaredDistanceSum::compute_term(self.compute_distance(accumulators))]
    }

    fn compute_aggregates(&self, _: usize, clip_frames: u64, totals: &[u128]) -> Vec<Aggregate> {
        let [frames, squared_distance] = totals.first_chunk().copied().unwrap_or_default();
        vec![Aggregate::SquaredDistance(SquaredDistanceSum {
            frames: frames as u64,
            clip_frames,
            squared_distance,
        })]
    }
}
