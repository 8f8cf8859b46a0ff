//! Prepares one input's frames for the scorer, and records their conversions.

use crate::error::Result;
use crate::input::{InputOptions, StreamInfo};
use crate::picture::{ConversionTarget, Format, Frame};
use crate::preprocess::PreprocessChain;
use crate::report::{Conversion, Input};

/// A stream may change its format on every frame, and the provenance lists only this many conversions.
const MAX_RECORDED_CONVERSIONS: usize = 64;

pub struct InputConverter {
    stream: StreamInfo,
    /// Each format that it is converted to, with the target that prescribes it.
    outputs: Vec<(Format, Option<ConversionTarget>)>,
    /// The format of the latest frame.
    current_format: Format,
    /// The conversions that the user has requested, by the first word of their descriptions.
    requested_steps: Vec<&'static str>,
}

impl InputConverter {
    /// Fails if the first frame cannot be converted to all `outputs`.
    pub fn new(
        stream: StreamInfo,
        outputs: Vec<(Format, Option<ConversionTarget>)>,
        options: &InputOptions,
        is_scaling_requested: bool,
    ) -> Result<Self> {
        let requested_steps = [options.crop.map(|_| "crop"), is_scaling_requested.then_some("resize")];
        let requested_steps = requested_steps.into_iter().flatten().collect();
        let mut converter = Self { current_format: stream.format, stream, outputs, requested_steps };
        converter.record_conversions(0).map(|()| converter)
    }

    fn record_conversions(&mut self, frame_index: u64) -> Result<()> {
        let StreamInfo { adapter, provenance, .. } = &mut self.stream;
        let (input, preprocessing) = (adapter.adapt_format(self.current_format), adapter.preprocessing);
        for &(output, target) in &self.outputs {
            let chain = PreprocessChain::new(input, output, preprocessing, 0..3, target.as_ref());
            let chain = chain.map_err(|error| match frame_index {
                0 => error.with_context(&provenance.path),
                _ => error.with_context(format!("{}: frame {frame_index}", provenance.path)),
            })?;
            let area = preprocessing.get_area(input)?;
            if target.is_none()
                && (area.width, area.height, input.chroma) != (output.width, output.height, output.chroma)
            {
                provenance.scaler = Some(preprocessing.scaler.unwrap_or_default().to_string());
            }
            let named_target = target.filter(|_| self.outputs.len() > 1);
            let suffix =
                named_target.map_or(String::new(), |target| format!(" for {}", target.format_name()));
            provenance.conversions.extend(chain.describe_steps().into_iter().map(|step| Conversion {
                requested: self.requested_steps.iter().any(|requested| step.starts_with(requested)),
                first_frame: frame_index,
                step: step + &suffix,
            }));
        }
        provenance.conversions.truncate(MAX_RECORDED_CONVERSIONS);
        Ok(())
    }

    /// `frame_index` is numbered as in the report. Fails if the frame's format has changed to one that cannot be
    /// converted.
    pub fn adapt_frame(&mut self, frame_index: u64, frame: Frame) -> Result<Frame> {
        if std::mem::replace(&mut self.current_format, frame.format) != frame.format {
            self.record_conversions(frame_index)?;
        }
        Ok(self.stream.adapter.adapt_frame(frame))
    }

    pub fn provenance(&self) -> &Input {
        &self.stream.provenance
    }
}
