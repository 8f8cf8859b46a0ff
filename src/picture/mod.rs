//! Picture formats, sample storage and frame buffers.

mod allocator;
mod buffer_pool;
mod color;
mod conversion_target;
mod derived;
mod device_picture;
mod fingerprint;
mod format;
mod frame;
pub mod hdr_transfer;
mod luma_sampler;
mod plane;
mod preprocessing;
mod scaler;
mod storage;
pub mod synthetic;

pub use allocator::{FrameAllocator, FrameBuffer};
pub use buffer_pool::{BufferPool, PooledBuffer};
pub use color::{
    ChromaLocation, ColorDescription, ColorPrimaries, ColorRange, MatrixCoefficients, TransferCharacteristics,
};
pub use conversion_target::ConversionTarget;
pub use derived::DerivedData;
#[cfg(test)]
pub use device_picture::record_surface_launches;
pub use device_picture::{DevicePicture, DevicePicturePool};
pub use fingerprint::{Fingerprint, FingerprintGrid};
pub use format::{Chroma, Format, MAX_PIXELS};
pub use frame::Frame;
pub(crate) use luma_sampler::{LumaSampler, Windows};
pub use plane::{Edge, Plane, Planes, Samples};
pub use preprocessing::{Crop, Orientation, Preprocessing};
pub use scaler::Scaler;
pub(crate) use scaler::ScalerAlgorithm;
pub use storage::{AsPicture, Picture};
pub(crate) use storage::{DeferredRead, PictureStorage};
