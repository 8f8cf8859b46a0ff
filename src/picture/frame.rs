//! A picture with its format and timestamp.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{AsPicture, Format, Picture, PictureStorage, Planes, Preprocessing};
use crate::error::{ErrorKind, Result};

/// Bytes per read: few enough to be validated while they are still in cache.
const READ_CHUNK_BYTES: usize = 256 << 10;

/// A picture that a [`Scorer`](crate::Scorer) reads in the background, without copying it first.
///
/// It consists of a [`Format`], which includes the color tags, samples with any strides, and an optional timestamp.
/// Clones share the samples.
#[derive(Clone)]
pub struct Frame {
    pub(crate) format: Format,
    pub(crate) storage: PictureStorage,
    pub(crate) preprocessing: Preprocessing,
    timestamp: Option<Duration>,
    /// The name of its video and its index there, for error messages.
    label: Option<(Arc<str>, u64)>,
}

/// Calls `release` when it is dropped.
struct ReleaseOnDrop<P, F: FnOnce(P)>(Option<(P, Mutex<F>)>);

impl<P: AsPicture, F: FnOnce(P) + Send + 'static> AsPicture for ReleaseOnDrop<P, F> {
    fn as_picture(&self) -> Picture<'_> {
        self.0.as_ref().map_or(Picture::Packed(&[]), |(samples, _)| samples.as_picture())
    }
}

impl<P, F: FnOnce(P)> Drop for ReleaseOnDrop<P, F> {
    fn drop(&mut self) {
        if let Some((samples, release)) = self.0.take() {
            release.into_inner()(samples);
        }
    }
}

impl Frame {
    /// Creates a frame that owns `samples`, and drops them when no pass needs them any more.
    pub fn new(format: Format, samples: impl AsPicture) -> Self {
        Self::from_storage(format, PictureStorage::Borrowed(Arc::new(samples)))
    }

    /// Creates a frame that borrows `samples`, and returns them through `release` when no pass needs them any more.
    ///
    /// `release` is called exactly once, on any thread, and also after an error. Unless the caller keeps a clone of
    /// the frame, that happens before [`Scorer::flush`](crate::Scorer::flush) returns or the scorer is dropped.
    pub fn with_release_callback<P: AsPicture>(
        format: Format,
        samples: P,
        release: impl FnOnce(P) + Send + 'static,
    ) -> Self {
        Self::new(format, ReleaseOnDrop(Some((samples, Mutex::new(release)))))
    }

    pub(crate) fn from_storage(format: Format, storage: PictureStorage) -> Self {
        Self { format, storage, preprocessing: Preprocessing::default(), timestamp: None, label: None }
    }

    /// Sets the presentation time, from the start of the video. [`Report::time`](crate::Report::time) returns those
    /// of the distorted frames.
    pub fn with_timestamp(self, timestamp: impl Into<Option<Duration>>) -> Self {
        Self { timestamp: timestamp.into(), ..self }
    }

    /// Requests rotation, cropping or resizing before the frame is scored.
    pub fn with_preprocessing(self, preprocessing: Preprocessing) -> Self {
        Self { preprocessing, ..self }
    }

    pub(crate) fn with_label(self, video_name: Arc<str>, frame_index: u64) -> Self {
        Self { label: Some((video_name, frame_index)), ..self }
    }

    /// Its size, chroma subsampling, bit depth and color tags.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Its presentation time, if it was given.
    pub fn timestamp(&self) -> Option<Duration> {
        self.timestamp
    }

    /// Checks that borrowed samples hold each of `planes`.
    pub(crate) fn validate_layout(&self, mut planes: Range<usize>) -> Result<()> {
        let PictureStorage::Borrowed(owner) = &self.storage else { return Ok(()) };
        planes.try_for_each(|plane| owner.as_picture().get_plane(self.format, plane).map(drop))
    }

    /// Returns `planes` if all of them can be read in place. Their samples are not validated.
    pub(crate) fn get_contiguous_planes(&self, planes: Range<usize>) -> Option<Planes<'_>> {
        let mut bytes: [&[u8]; 3] = [&[]; 3];
        for plane in planes {
            bytes[plane] = self.storage.get_contiguous_plane(self.format, plane)?;
        }
        Some(Planes { format: self.format, bytes, derived: None })
    }

    /// Reads and validates the packed bytes that start at `offset`, but leaves those before `first_plane` as they are.
    /// `offset` and `output` must be aligned for samples.
    pub(crate) fn read(&self, first_plane: usize, offset: usize, output: &mut [u8]) -> Result<()> {
        let skipped_bytes = self.format.plane_offset(first_plane).saturating_sub(offset).min(output.len());
        if offset == 0 && skipped_bytes > 0 {
            // A Y4M file validates a frame's marker when offset 0 is read.
            self.storage.read(self.format, 0, &mut [])?;
        }
        let (offset, output) = (offset + skipped_bytes, &mut output[skipped_bytes..]);
        if self.format.depth.is_multiple_of(8) {
            return self.storage.read(self.format, offset, output);
        }
        for (offset, chunk) in (offset..).step_by(READ_CHUNK_BYTES).zip(output.chunks_mut(READ_CHUNK_BYTES)) {
            self.storage.read(self.format, offset, chunk)?;
            self.validate_samples(chunk)?;
        }
        Ok(())
    }

    /// Rejects samples that exceed the bit depth, since they would overflow the kernels.
    pub(crate) fn validate_samples(&self, bytes: &[u8]) -> Result<()> {
        let depth = self.format.depth;
        if depth.is_multiple_of(8) || bytes.is_empty() {
            return Ok(());
        }
        let samples: &[u16] = bytemuck::cast_slice(bytes);
        let (blocks, remainder) = samples.as_chunks::<64>();
        let bits = blocks.iter().fold([0; 64], |bits, block| std::array::from_fn(|i| bits[i] | block[i]));
        if bits.iter().chain(remainder).all(|sample| sample >> depth == 0) {
            return Ok(());
        }
        let error = ErrorKind::Input.because(format!(
            "sample value {} exceeds the {depth}-bit maximum of {}; the video has a higher bit depth, or is \
             big-endian or high-aligned, so give its true bit depth or convert it",
            samples.iter().max().unwrap_or(&0),
            (1 << depth) - 1
        ));
        Err(match &self.label {
            Some((video_name, frame_index)) => {
                error.with_context(format!("{video_name}: frame {frame_index}"))
            }
            None => error,
        })
    }
}

impl fmt::Debug for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frame").field("format", &self.format).field("timestamp", &self.timestamp).finish()
    }
}
