//! CAMBI's parameters, derived from the options and the frame size.

use std::ops::RangeInclusive;

use super::tvi::{self, ContrastStep};
use crate::Format;
use crate::error::{Result, fail};
use crate::feature::Options;

/// Minimum for the larger of width and height.
const MIN_SIDE: usize = 216;
/// Histogram counts are 16-bit.
const MAX_WINDOW_SIZE: usize = 255;

#[derive(Clone, PartialEq)]
pub struct CambiConfig {
    /// The frame is first resized to this, by nearest-neighbor sampling.
    pub size: [usize; 2],
    pub uses_anti_dithering: bool,
    /// Whether scale 0 has half of `size`, for `cambi_high_res_speedup`.
    pub is_decimated: bool,
    pub window_size: usize,
    pub steps: Vec<ContrastStep>,
    topk_fraction: f64,
}

impl CambiConfig {
    /// The configuration of the distorted frame and, with `full_ref`, that of the reference.
    pub fn from_options(options: &Options, format: Format) -> Result<(Self, Option<Self>)> {
        let frame_size = [format.width, format.height];
        let get_size = |names: [&str; 2]| {
            Some(names.map(|name| options.get_number(name) as usize)).filter(|size| !size.contains(&0))
        };
        // An encode that is larger than the frame is scored at the frame size: CAMBI never upscales it.
        let encode_size = get_size(["enc_width", "enc_height"])
            .filter(|size| size[0] <= frame_size[0] && size[1] <= frame_size[1])
            .unwrap_or(frame_size);
        let source_size = get_size(["src_width", "src_height"]).unwrap_or(frame_size);
        let speedup_height = options.get_number("cambi_high_res_speedup") as usize;
        let is_decimated = [1080, 1440, 2160].contains(&speedup_height)
            && encode_size[0] * encode_size[1] >= speedup_height * speedup_height * 16 / 9;
        let encode_depth = Some(options.get_number("enc_bitdepth") as u32)
            .filter(|&depth| depth > 0)
            .unwrap_or(format.depth);
        let steps = tvi::compute_contrast_steps(
            1 << options.get_number("max_log_contrast") as u32,
            options.is_enabled("eotf") || options.is_enabled("cambi_eotf"),
            options.get_number("tvi_threshold"),
            options.get_number("cambi_vis_lum_threshold"),
        );
        let topk_fraction = Some(options.get_number("topk"))
            .filter(|&fraction| fraction != 0.6)
            .unwrap_or(options.get_number("cambi_topk"));

        let create_config = |size @ [width, height]: [usize; 2]| {
            if width.max(height) < MIN_SIDE {
                fail!(Unscorable, "{width}x{height} is too small: one side must be at least {MIN_SIDE}");
            }
            let window_size = (options.get_number("window_size") as usize * (width + height) / 6000)
                .div_ceil(1 + usize::from(is_decimated))
                | 1;
            if window_size > MAX_WINDOW_SIZE {
                fail!(
                    Unscorable,
                    "{width}x{height} needs a window size of {window_size} pixels, and the maximum is {MAX_WINDOW_SIZE}; reduce window_size"
                );
            }
            Ok(Self {
                size,
                uses_anti_dithering: encode_depth < 10,
                is_decimated,
                window_size,
                steps: steps.clone(),
                topk_fraction,
            })
        };
        Ok((
            create_config(encode_size)?,
            options.is_enabled("full_ref").then(|| create_config(source_size)).transpose()?,
        ))
    }

    /// The frame's column (axis 0) or row (axis 1) for each resized one. As in libvmaf, rounding errors accumulate
    /// along the axis.
    pub fn compute_source_indices(&self, axis: usize, frame_len: usize) -> Vec<u32> {
        let ratio = frame_len as f32 / self.size[axis] as f32;
        let positions = std::iter::successors(Some(ratio / 2.0 - 0.5), |position| Some(position + ratio));
        positions
            .take(self.size[axis])
            .map(|position| ((f64::from(position) + 0.5) as u32).min(frame_len as u32 - 1))
            .collect()
    }

    /// A pixel is in the spatial mask if more than this many pixels of its 7x7 neighborhood have a zero derivative,
    /// that is, equal their right and lower neighbors.
    pub fn mask_threshold(&self) -> u32 {
        (15 + 3 * ((self.size[0] / 64) * (self.size[1] / 64)).next_power_of_two().ilog2()) / 2
    }

    pub fn scale_size(&self, scale: usize) -> [usize; 2] {
        self.size.map(|side| side.div_ceil(1 << (scale + usize::from(self.is_decimated))))
    }

    pub fn pixel_count(&self, scale: usize) -> usize {
        self.scale_size(scale).iter().product()
    }

    /// Offset of a scale in a buffer that holds all scales consecutively.
    pub fn scale_offset(&self, scale: usize) -> usize {
        (0..scale).map(|finer_scale| self.pixel_count(finer_scale)).sum()
    }

    /// The k of top-k pooling: how many of a scale's c-values are averaged.
    pub fn topk_count(&self, scale: usize) -> usize {
        ((self.topk_fraction * self.pixel_count(scale) as f64) as usize).max(1)
    }

    /// The levels at which any contrast step is visible.
    pub fn visible_levels(&self) -> RangeInclusive<u32> {
        let min_level = self.steps.iter().map(|step| step.min_level).min().unwrap_or(0);
        min_level..=self.steps.iter().map(|step| step.max_level).max().unwrap_or(0)
    }

    /// `1 / count` for each possible pixel count in a window, rounded to nine decimal digits as in libvmaf's table.
    pub fn compute_reciprocals(&self) -> Vec<f32> {
        let compute_reciprocal =
            |count: usize| format!("{:.8e}", 1.0 / count as f64).parse().expect("a formatted float parses");
        [0.0].into_iter().chain((1..=self.window_size.pow(2)).map(compute_reciprocal)).collect()
    }
}
