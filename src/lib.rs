//! Video quality scores with libvmaf's numbers.
//!
//! Name models and features in a [`Config`], push frame pairs into a [`Scorer`], and take its
//! [`Report`]. To score files and pipes instead, open an [`input::Ladder`] and give it to a [`Run`].
//!
//! ```
//! use vmaf::{Chroma, Config, Format, Model, Picture, Scorer};
//!
//! let config = Config {
//!     models: vec![Model::load("version=vmaf_v0.6.1")?],
//!     features: vec!["psnr".parse()?],
//!     ..Config::default()
//! };
//! let format = Format::new(64, 48, Chroma::Yuv420, 8)?;
//! let reference: Vec<u8> = (0..format.frame_bytes()).map(|i| (i * i % 251) as u8).collect();
//! let distorted: Vec<u8> = reference.iter().map(|sample| sample + 1).collect();
//!
//! let mut scorer = Scorer::new(&config, format)?;
//! scorer.push(Picture::Packed(&reference), Picture::Packed(&distorted))?;
//! let report = scorer.finish()?;
//! assert_eq!(report.pooled("psnr_y").unwrap().mean.round(), 48.0);
//! assert!(report.pooled("vmaf").unwrap().mean > 95.0);
//! # Ok::<(), vmaf::Error>(())
//! ```

mod alignment;
mod cancellation;
mod error;
mod feature;
mod gpu;
pub mod input;
mod logger;
mod model;
#[cfg(test)]
mod mutation;
pub mod parity;
mod picture;
mod platform;
mod preprocess;
pub mod report;
mod run;
mod score;
mod scorer;
mod simd;

pub use cancellation::CancellationToken;
pub use error::{Error, ErrorKind, Result, Setting, SettingNames};
pub use feature::{Extractor, Feature, OptionSpec, extractors};
pub use gpu::{Backend, DeviceInfo};
pub use logger::{LogLevel, Logger};
pub use model::{DEFAULT_MODEL, Model, built_in_models, to_report_key};
pub use picture::{
    AsPicture, Chroma, ChromaLocation, ColorDescription, ColorPrimaries, ColorRange, ConversionTarget, Crop,
    Format, Frame, FrameAllocator, FrameBuffer, MatrixCoefficients, Orientation, Picture, Preprocessing,
    Scaler, TransferCharacteristics,
};
pub use preprocess::Preprocessor;
pub use report::{Layout, Placement, Precision, Report, Shard, Skip, Slip};
pub use run::{DEFAULT_HDR_MODEL, Run};
pub use score::{MetricDescriptor, Pool, Pooled};
pub use scorer::{Config, DeviceCache, Monitor, Scorer};
