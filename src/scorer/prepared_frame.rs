//! A submitted frame, which the first worker that needs it reads, validates and preprocesses.

use std::sync::{Arc, OnceLock};

use crate::error::Result;
use crate::gpu::DeviceFrame;
use crate::picture::{BufferPool, DerivedData, Fingerprint, FingerprintGrid, Frame, Planes, PooledBuffer};
use crate::preprocess::PreprocessChain;
use crate::simd::Level;

/// What the frames of one video share while their format stays the same.
pub struct InputPipeline {
    pub chain: PreprocessChain,
    /// For frames that cannot be read in place.
    pub read_buffers: Arc<BufferPool>,
    /// The grid of the first fingerprint that was requested, on which those of later frames are cached.
    fingerprint_grid: OnceLock<FingerprintGrid>,
}

impl InputPipeline {
    pub fn new(chain: PreprocessChain) -> Arc<Self> {
        Arc::new(Self {
            read_buffers: BufferPool::new(chain.input_bytes()),
            chain,
            fingerprint_grid: OnceLock::new(),
        })
    }
}

pub struct PreparedFrame {
    pub frame: Frame,
    pub pipeline: Arc<InputPipeline>,
    /// The samples in the scored format, or `None` if those of `frame` are read in place.
    host_copy: OnceLock<Result<Option<PooledBuffer>>>,
    derived: DerivedData,
    device_copy: OnceLock<Result<DeviceFrame>>,
    fingerprint: OnceLock<(FingerprintGrid, Result<Arc<Fingerprint>>)>,
}

impl PreparedFrame {
    pub fn new(frame: Frame, pipeline: &Arc<InputPipeline>) -> Arc<Self> {
        Arc::new(Self {
            frame,
            pipeline: pipeline.clone(),
            host_copy: OnceLock::new(),
            derived: DerivedData::default(),
            device_copy: OnceLock::new(),
            fingerprint: OnceLock::new(),
        })
    }

    /// Returns the scored planes in host memory.
    pub fn get_planes(&self, level: Level) -> Result<Planes<'_>> {
        let InputPipeline { chain, read_buffers, .. } = &*self.pipeline;
        let convert =
            || chain.convert_frame(level, &self.frame, read_buffers, |bytes| self.cache_fingerprint(bytes));
        let host_copy = self.host_copy.get_or_init(convert).as_ref().map_err(Clone::clone)?;
        Ok(Planes {
            derived: Some(&self.derived),
            ..chain.get_output_planes(&self.frame, host_copy.as_deref())
        })
    }

    /// Reads and validates the packed input samples from byte `offset`.
    pub fn read(&self, offset: usize, output: &mut [u8]) -> Result<()> {
        self.frame.read(self.pipeline.chain.input_planes().start, offset, output)
    }

    /// Returns the scored planes in device memory. The first caller's `upload` puts them there.
    pub fn get_device_frame(&self, upload: impl FnOnce() -> Result<DeviceFrame>) -> Result<&DeviceFrame> {
        self.device_copy.get_or_init(upload).as_ref().map_err(Clone::clone)
    }

    /// Computes the fingerprint from a packed copy of the unconverted frame, which saves reading the file again.
    pub fn cache_fingerprint(&self, bytes: &[u8]) {
        if self.pipeline.chain.input_planes().contains(&0) {
            let grid = self.pipeline.fingerprint_grid.get().copied().unwrap_or(FingerprintGrid::PixelRuns);
            self.fingerprint.get_or_init(|| (grid, self.compute_fingerprint(bytes, grid)));
        }
    }

    pub fn get_fingerprint(&self, grid: FingerprintGrid) -> Result<Arc<Fingerprint>> {
        self.pipeline.fingerprint_grid.get_or_init(|| grid);
        match self.fingerprint.get_or_init(|| (grid, self.compute_fingerprint(&[], grid))) {
            (cached_grid, fingerprint) if *cached_grid == grid => fingerprint.clone(),
            _ => self.compute_fingerprint(&[], grid),
        }
    }

    fn compute_fingerprint(&self, packed_copy: &[u8], grid: FingerprintGrid) -> Result<Arc<Fingerprint>> {
        Fingerprint::compute_on_grid(&self.frame, packed_copy, grid).map(Arc::new)
    }
}
