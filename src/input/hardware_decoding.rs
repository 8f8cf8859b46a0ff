//! Offers a GPU's decoding engines to a ladder's inputs, and records what they have decoded.

use std::sync::Arc;

use super::ffmpeg::DecodingDevice;
use super::{DecoderKind, Ladder};
use crate::error::Result;
use crate::gpu::{Gpu, Nvdec};
use crate::report::Provenance;

impl Ladder {
    /// Lets `gpu`, a CUDA device, decode the later frames of each video that it can. `None` returns to software.
    pub(crate) fn set_decoding_device(&mut self, gpu: Option<&Arc<Gpu>>) -> Result<()> {
        let is_required = self.options.decoder == DecoderKind::Nvdec;
        let gpu =
            gpu.filter(|_| is_required || self.iter_inputs().any(|input| input.video.header.is_compressed));
        let device = gpu.map(|gpu| DecodingDevice::new(Nvdec::load(gpu)?, is_required)).transpose()?;
        self.reference.set_decoding_device(device.as_ref());
        self.rungs.iter_mut().flatten().for_each(|rung| rung.input.set_decoding_device(device.as_ref()));
        Ok(())
    }

    /// Adds the use of NVDEC to the `provenance` of a rung's report. Returns the fallbacks to software that it has added.
    pub(crate) fn record_hardware_decoding(
        &self,
        rung_index: usize,
        provenance: &mut Provenance,
    ) -> Vec<String> {
        let inputs =
            [&self.reference].into_iter().chain(self.rungs[rung_index].iter().map(|rung| &rung.input));
        let records = provenance.reference.iter_mut().chain(&mut provenance.distorted);
        let mut fallbacks = Vec::new();
        for (input, record) in inputs.zip(records) {
            let failure = match &input.hardware {
                Some(Ok(hardware)) => {
                    if let Some(decoder) = record.decoder.as_mut().filter(|_| hardware.has_delivered_frame())
                    {
                        decoder.insert_str(0, "NVDEC and ");
                    }
                    hardware.get_failure()
                }
                Some(Err(reason)) if self.options.decoder == DecoderKind::Nvdec => Some(reason),
                _ => None,
            };
            let name = &input.video.name;
            fallbacks.extend(
                failure.map(|error| format!("software replaced NVDEC for {name}: {}", error.message())),
            );
        }
        provenance.fallbacks.extend_from_slice(&fallbacks);
        fallbacks
    }
}
