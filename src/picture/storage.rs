//! Where a picture's samples are stored.
//!
//! An offset always refers to the packed layout: the planes in order, without padding.

use std::sync::Arc;

use super::{DevicePicture, Format, PooledBuffer};
use crate::error::{Result, fail};

/// A view of one frame's samples. Above 8 bits a sample is two bytes, little-endian and low-aligned.
#[derive(Clone, Copy, Debug)]
pub enum Picture<'a> {
    /// All planes in order, without padding.
    Packed(&'a [u8]),
    /// Y, Cb and Cr, each with its stride in bytes. Planes that no feature reads may be empty.
    Planes([(&'a [u8], usize); 3]),
}

impl<'a> Picture<'a> {
    /// Returns a plane's bytes and stride, after checking that they hold a plane of `format`.
    pub(crate) fn get_plane(self, format: Format, plane: usize) -> Result<(&'a [u8], usize)> {
        let (row_bytes, height) = (format.row_bytes(plane), format.plane_size(plane).1);
        match self {
            Self::Packed(bytes) if bytes.len() != format.frame_bytes() => {
                fail!(
                    Input,
                    "the picture has {} bytes, but {format} needs {}",
                    bytes.len(),
                    format.frame_bytes()
                )
            }
            Self::Packed(bytes) => Ok((&bytes[format.plane_bytes(plane..plane + 1)], row_bytes)),
            Self::Planes(planes) => {
                let (bytes, stride) = planes[plane];
                let required_bytes = stride.saturating_mul(height - 1).saturating_add(row_bytes);
                if stride < row_bytes || bytes.len() < required_bytes {
                    fail!(
                        Input,
                        "plane {plane} has {} bytes with stride {stride}, too few for {height} rows of {row_bytes} bytes",
                        bytes.len()
                    );
                }
                Ok((&bytes[..required_bytes], stride))
            }
        }
    }

    /// Fills `output` with the packed bytes that start at `offset`.
    pub(crate) fn read(self, format: Format, mut offset: usize, mut output: &mut [u8]) -> Result<()> {
        for plane in 0..format.planes() {
            let range = format.plane_bytes(plane..plane + 1);
            if output.is_empty() || !range.contains(&offset) {
                continue;
            }
            let ((bytes, stride), row_bytes) = (self.get_plane(format, plane)?, format.row_bytes(plane));
            // A plane without padding is copied as one row.
            let run_bytes = if stride == row_bytes { range.len() } else { row_bytes };
            while !output.is_empty() && offset < range.end {
                let (row, column) = ((offset - range.start) / run_bytes, (offset - range.start) % run_bytes);
                let length = (run_bytes - column).min(output.len());
                let (head, tail) = output.split_at_mut(length);
                head.copy_from_slice(&bytes[row * stride + column..][..length]);
                (offset, output) = (offset + length, tail);
            }
        }
        Ok(())
    }
}

/// An owner of samples that a [`Frame`](crate::Frame) can read from any thread, such as a decoder's output buffer.
pub trait AsPicture: Send + Sync + 'static {
    /// Returns the samples. They must be the same on every call.
    fn as_picture(&self) -> Picture<'_>;
}

impl AsPicture for Vec<u8> {
    fn as_picture(&self) -> Picture<'_> {
        Picture::Packed(self)
    }
}

impl AsPicture for [u8] {
    fn as_picture(&self) -> Picture<'_> {
        Picture::Packed(self)
    }
}

impl AsPicture for Picture<'static> {
    fn as_picture(&self) -> Picture<'_> {
        *self
    }
}

impl<T: AsPicture + ?Sized> AsPicture for Arc<T> {
    fn as_picture(&self) -> Picture<'_> {
        (**self).as_picture()
    }
}

/// Samples that are read from their file only when a worker needs them.
pub(crate) trait DeferredRead: Send + Sync {
    /// Fills `output` from byte `offset` of the frame.
    fn read(&self, offset: usize, output: &mut [u8]) -> Result<()>;
}

#[derive(Clone)]
pub(crate) enum PictureStorage {
    /// The leading planes, packed, in memory that we own.
    Memory(Arc<PooledBuffer>),
    /// The caller's memory, which is released when the last clone is dropped.
    Borrowed(Arc<dyn AsPicture>),
    Deferred(Arc<dyn DeferredRead>),
    Device(Arc<DevicePicture>),
}

impl PictureStorage {
    /// Fills `output` with the packed bytes that start at `offset`.
    pub fn read(&self, format: Format, offset: usize, output: &mut [u8]) -> Result<()> {
        match self {
            Self::Memory(bytes) => output.copy_from_slice(&bytes[offset..][..output.len()]),
            Self::Borrowed(owner) => owner.as_picture().read(format, offset, output)?,
            Self::Deferred(file) => file.read(offset, output)?,
            Self::Device(picture) => {
                output.copy_from_slice(&picture.get_host_copy()?[offset..][..output.len()])
            }
        }
        Ok(())
    }

    /// Returns a plane if the kernels can read it in place: in memory, without padding, and aligned for its samples.
    pub fn get_contiguous_plane(&self, format: Format, plane: usize) -> Option<&[u8]> {
        match self {
            Self::Memory(bytes) => bytes.get(format.plane_bytes(plane..plane + 1)),
            Self::Borrowed(owner) => {
                let (bytes, stride) = owner.as_picture().get_plane(format, plane).ok()?;
                let is_aligned = bytes.as_ptr().addr().is_multiple_of(format.bytes_per_sample());
                (stride == format.row_bytes(plane) && is_aligned).then_some(bytes)
            }
            Self::Deferred(_) | Self::Device(_) => None,
        }
    }
}
