//! NVDEC, the video decoding engines of an NVIDIA GPU. Its library is loaded at run time.

mod api;
mod decoder;
#[cfg(test)]
pub mod mock;

use std::sync::Arc;

pub use api::VideoCodec;
use bytemuck::Zeroable;
pub use decoder::{NvdecDecoder, Surface};

use self::api::{CHROMA_420, Capabilities, Functions, call, check_status, load_functions};
use super::Gpu;
use crate::error::{Result, fail};

#[derive(Clone)]
pub struct Nvdec {
    pub gpu: Arc<Gpu>,
    functions: &'static Functions,
}

impl Nvdec {
    /// `gpu` must be a CUDA device.
    pub fn load(gpu: &Arc<Gpu>) -> Result<Self> {
        Ok(Self { gpu: gpu.clone(), functions: load_functions()? })
    }

    /// Returns the functions, after making the device current on the calling thread.
    fn get_functions(&self) -> Result<&'static Functions> {
        self.gpu.check_not_lost()?;
        self.gpu.device().make_current().map(|()| self.functions)
    }

    /// Returns the number of bytes of device memory that no process is using.
    pub fn get_free_memory(&self) -> Result<usize> {
        let (functions, mut free_bytes, mut total_bytes) = (self.get_functions()?, 0, 0);
        call!(functions, cuMemGetInfo_v2(&mut free_bytes, &mut total_bytes)).map(|()| free_bytes)
    }

    /// Returns the number of engines that decode 4:2:0 video of `codec` and `depth`. It is an error if there is none.
    pub fn count_engines(&self, codec: VideoCodec, depth: u32) -> Result<usize> {
        let mut capabilities = Capabilities {
            codec: codec as _,
            chroma_format: CHROMA_420,
            depth_minus_8: depth - 8,
            ..Zeroable::zeroed()
        };
        let functions = self.get_functions()?;
        call!(functions, cuvidGetDecoderCaps(&mut capabilities))?;
        if capabilities.is_supported == 0 {
            fail!(Backend, "{} does not decode this codec at {depth} bits", self.gpu.info.name);
        }
        // Older drivers leave the count at 0.
        Ok(capabilities.engine_count.max(1).into())
    }
}
