//! The feature registry.
//!
//! An [`Extractor`] is a name with options and report keys. All requests that can share work become one [`Pass`].

mod adm;
mod ansnr;
mod butteraugli;
mod cambi;
mod ciede;
mod cvvdp;
mod float_motion;
mod float_vif;
mod floats;
mod gaussian;
mod linear_rgb;
mod loss_map;
mod motion;
mod null;
pub(crate) mod option_syntax;
mod options;
mod pass;
mod powers;
#[cfg(test)]
mod properties;
mod psnr;
mod psnr_hvs;
mod request;
mod resample;
mod speed;
mod ssim;
mod ssimulacra2;
#[cfg(test)]
pub(crate) mod testing;
mod vif;
mod xpsnr;

pub(crate) use loss_map::LossMap;
pub use options::OptionSpec;
pub(crate) use options::{OptionRole, Options};
pub(crate) use pass::{CpuKernel, InputRequirements, Keys, Pass, PassInput, TemporalWindow};
pub use request::Feature;

use crate::error::{Result, fail};
use crate::picture::Format;
use crate::score::MetricDescriptor;
use crate::{ErrorKind, Setting};

/// The option of a feature that depends on the frame rate. It is 0 until the rate is known.
const FRAME_RATE: OptionSpec =
    OptionSpec::number("frame_rate", 0.0, [0.0, 1e6], "Frames per second, or 0 for the reference's");

static REGISTRY: &[&Extractor] = &[
    &adm::ADM,
    &butteraugli::BUTTERAUGLI,
    &cambi::CAMBI,
    &ciede::CIEDE,
    &cvvdp::CVVDP,
    &adm::FLOAT_ADM,
    &ansnr::ANSNR,
    &powers::MOMENT,
    &float_motion::FLOAT_MOTION,
    &ssim::FLOAT_MS_SSIM,
    &powers::PSNR,
    &ssim::FLOAT_SSIM,
    &float_vif::FLOAT_VIF,
    &motion::MOTION,
    &motion::MOTION_V2,
    &psnr::PSNR,
    &psnr_hvs::PSNR_HVS,
    &speed::SPEED_CHROMA,
    &speed::SPEED_TEMPORAL,
    &ssim::SSIM,
    &ssimulacra2::SSIMULACRA2,
    &vif::VIF,
    &xpsnr::XPSNR,
];

/// Every feature that can be requested.
pub fn extractors() -> &'static [&'static Extractor] {
    REGISTRY
}

pub(crate) fn find(name: &str) -> Result<&'static Extractor> {
    match REGISTRY.iter().copied().chain([&null::NULL]).find(|extractor| extractor.name == name) {
        Some(extractor) => Ok(extractor),
        None => {
            let known: Vec<_> = REGISTRY.iter().map(|extractor| extractor.name).collect();
            fail!(Feature, "unknown feature {name:?}; the features are {}", known.join(", "))
        }
    }
}

/// Describes a feature's key, which may have an option suffix.
pub(crate) fn describe_metric(key: &str) -> MetricDescriptor {
    let matches_key =
        |base: &&str| key.strip_prefix(base).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'));
    let is_lower_better =
        REGISTRY.iter().flat_map(|extractor| extractor.lower_is_better_keys).any(matches_key);
    MetricDescriptor { name: key.into(), is_higher_better: !is_lower_better }
}

/// A feature extractor, which a [`Feature`] or a model file requests by name.
pub struct Extractor {
    /// The name that requests it.
    pub name: &'static str,
    /// What it measures, in one line.
    pub summary: &'static str,
    /// Its options.
    pub options: &'static [OptionSpec],
    /// The minimum width and height. Options and chroma subsampling can raise it.
    pub smallest_side: usize,
    /// Its approximate time on one core, for deciding whether to start a GPU.
    pub(crate) nanoseconds_per_pixel: f64,
    /// The approximate memory of a CPU kernel, excluding its row buffers.
    pub(crate) scratch_bytes_per_pixel: f64,
    /// Option sets for parity checks, which reach code that changing one option at a time does not.
    pub(crate) parity_options: &'static [&'static str],
    /// Those of its keys, without a suffix, whose scores rise as quality falls.
    pub(crate) lower_is_better_keys: &'static [&'static str],
    /// Returns its keys without a suffix, for the given options and plane count.
    pub(crate) keys: fn(&Options, usize) -> Keys,
    /// Requests whose extractors have the same pass group share one pass.
    pub(crate) pass_group: &'static str,
    pub(crate) create_pass: CreatePass,
}

/// Creates the pass for all requests of a pass group.
type CreatePass = fn(&[Options], Format) -> Result<Box<dyn Pass>>;

impl Extractor {
    /// Its per-frame keys under default options.
    pub fn default_keys(&self) -> Vec<String> {
        let keys = (self.keys)(&Options::new(self.options), 3);
        [keys.frame, keys.temporal].concat()
    }
}

/// Returns the value of the option [`FRAME_RATE`] of the feature `name`, or fails if it is unknown.
fn get_frame_rate(options: &Options, name: &'static str) -> Result<f64> {
    match options.get_number(FRAME_RATE.name) {
        0.0 => {
            Err(ErrorKind::Usage.because("the frame rate is unknown").with_advice(move |format_setting| {
                format!(
                    "set {} for raw video, or request {name}=frame_rate=FPS",
                    format_setting(Setting::FrameRate)
                )
            }))
        }
        frame_rate => Ok(frame_rate),
    }
}

/// Returns the index of `item` in `list`, after appending it if it is missing.
fn find_or_insert<T: PartialEq>(list: &mut Vec<T>, item: T) -> usize {
    list.iter().position(|known| *known == item).unwrap_or_else(|| {
        list.push(item);
        list.len() - 1
    })
}

/// Lists the keys that `debug` adds to a feature that is a ratio of sums over four scales.
fn list_ratio_debug_keys(stem: &str) -> impl Iterator<Item = String> {
    let scales = (0..4).flat_map(|scale| ["num", "den"].map(|part| format!("_{part}_scale{scale}")));
    ["", "_num", "_den"]
        .map(String::from)
        .into_iter()
        .chain(scales)
        .map(move |suffix| format!("{stem}{suffix}"))
}
