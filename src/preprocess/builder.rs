//! Selects the stages between two formats.
//!
//! A plane's samples never depend on which other planes are converted. Intermediate results have 16 bits.

use std::ops::Range;

use super::PreprocessStage;
use super::color::{AffineConversion, ColorMapping, SampleLayout};
use super::depth::DepthConversion;
use super::geometry::GeometryConversion;
use super::resize::Resize;
use super::target::TargetConversion;
use crate::error::{Result, fail};
use crate::picture::{Chroma, ColorDescription, ConversionTarget, Crop, Format, Preprocessing};

const INTERMEDIATE_DEPTH: u32 = 16;

pub struct ChainBuilder {
    /// The planes that the first stage reads.
    pub input_planes: Range<usize>,
    /// Each stage with the planes that it writes.
    pub stages: Vec<(Box<dyn PreprocessStage>, Range<usize>)>,
    pub step_descriptions: Vec<String>,
    preprocessing: Preprocessing,
    /// The format and the planes that the last stage writes.
    format: Format,
    planes: Range<usize>,
}

impl ChainBuilder {
    /// Selects the stages that write `planes` of `output`. Fails if there is no such conversion.
    pub fn build(
        input: Format,
        output: Format,
        preprocessing: Preprocessing,
        planes: Range<usize>,
    ) -> Result<Self> {
        let input = match input.chroma {
            // Every matrix and all primaries encode gray alike.
            Chroma::Mono => {
                input.with_color(ColorDescription { matrix: None, primaries: None, ..input.color })
            }
            _ => input,
        };
        let mut builder = Self::new(input, output, preprocessing, &planes, None)?;
        let mapping = ColorMapping::new(input.color, output.color)?;
        builder.add_geometry(mapping.mixes_planes())?;
        builder.step_descriptions.extend(mapping.describe_steps());
        let suffix = if preprocessing.is_interlaced { ", field by field" } else { "" };
        builder.describe_resampling(output, &format!("{}{suffix}", preprocessing.scaler.unwrap_or_default()));

        // Without chroma to write, the input's subsampling is kept.
        let ignores_chroma = output.chroma == Chroma::Mono || (planes.end <= 1 && !mapping.mixes_planes());
        let chroma = if ignores_chroma { builder.format.chroma } else { output.chroma };
        let output = Format { chroma, color: output.color.or(input.color), ..output };
        let is_chroma_kept = builder.format.chroma == chroma;
        let can_mix_subsampled = is_chroma_kept
            && !mapping.needs_full_chroma()
            && AffineConversion::can_mix_planes(chroma, preprocessing.is_interlaced);
        if mapping.is_shift(input.depth, output.depth) {
            builder.add_resampling(output)?;
        } else if !mapping.mixes_planes() || can_mix_subsampled {
            builder.add_color_conversion(&mapping, output, output.depth, planes)?;
        } else {
            builder.add_full_chroma_conversion(&mapping, output, planes)?;
        }
        builder.stages.retain(|(_, planes)| !planes.is_empty());
        builder.check_truncated_chroma(
            input,
            output,
            input.has_truncated_chroma == output.has_truncated_chroma,
        )?;
        Ok(builder)
    }

    /// Like [`Self::build`], with the filters and the color conversion that `target` prescribes.
    pub fn build_for_target(
        input: Format,
        output: Format,
        preprocessing: Preprocessing,
        planes: Range<usize>,
        target: &ConversionTarget,
    ) -> Result<Self> {
        let color = target.resolve_color(input.color);
        let mut builder = Self::new(input.with_color(color), output, preprocessing, &planes, Some(target))?;
        let Crop { width, height, .. } = preprocessing.get_area(input)?;
        let conversion = TargetConversion::new(Format { width, height, ..builder.format }, output)?;
        builder.add_geometry(conversion.mixes_planes())?;
        builder.check_truncated_chroma(input, output, !output.has_truncated_chroma)?;
        let assumption = (color != input.color).then(|| format!("assume the color {}", color.format_tags()));
        builder.step_descriptions.extend(assumption.into_iter().chain(conversion.describe_color_steps()));
        builder.describe_resampling(output, conversion.get_scaler_name());
        if builder.format.with_color(ColorDescription { chroma_location: None, ..color }) != output {
            builder.planes = planes;
            builder.add_stage(Box::new(conversion));
        }
        builder.stages.retain(|(_, planes)| !planes.is_empty());
        Ok(builder)
    }

    /// No stage but a [`TargetConversion`] reads truncated chroma, and none writes it.
    fn check_truncated_chroma(&self, input: Format, output: Format, is_output_valid: bool) -> Result<()> {
        if !is_output_valid || (input.has_truncated_chroma && !self.stages.is_empty()) {
            fail!(
                Input,
                "cannot convert {input} to {output}: the chroma size of an odd-sized frame is rounded down"
            );
        }
        Ok(())
    }

    /// Validates the formats, and returns a builder without stages.
    fn new(
        input: Format,
        output: Format,
        preprocessing: Preprocessing,
        planes: &Range<usize>,
        target: Option<&ConversionTarget>,
    ) -> Result<Self> {
        let Crop { width, height, .. } = preprocessing.get_area(input)?;
        check_formats(input, output, planes)?;
        let may_scale = preprocessing.scaler.is_some()
            || target.is_some_and(|target| target.scales_to([width, height], output));
        if !may_scale && (width, height) != (output.width, output.height) {
            let input = Format { width, height, ..input };
            fail!(
                Input,
                "cannot convert {input} to the scored format, {output}: the sizes differ, and no scaler is set"
            );
        }
        let (stages, step_descriptions) = (Vec::new(), Vec::new());
        Ok(Self {
            input_planes: planes.clone(),
            planes: planes.clone(),
            stages,
            step_descriptions,
            preprocessing,
            format: input,
        })
    }

    fn add_stage(&mut self, stage: Box<dyn PreprocessStage>) {
        self.format = stage.output_format();
        self.stages.push((stage, self.planes.clone()));
    }

    /// This is the first stage. If a later one `mixes_planes`, all planes are read.
    fn add_geometry(&mut self, mixes_planes: bool) -> Result<()> {
        if mixes_planes && !self.planes.is_empty() {
            (self.input_planes, self.planes) = (0..self.format.planes(), 0..self.format.planes());
        }
        let (orientation, area) = (self.preprocessing.orientation, self.preprocessing.get_area(self.format)?);
        let whole_area = Preprocessing { crop: None, ..self.preprocessing }.get_area(self.format)?;
        let descriptions = [
            orientation.is_mirrored.then(|| "mirror horizontally".into()),
            (orientation.degrees() != 0)
                .then(|| format!("rotate {} degrees clockwise", orientation.degrees())),
            (area != whole_area).then(|| format!("crop {area}")),
        ];
        if descriptions.iter().any(Option::is_some) {
            self.add_stage(Box::new(GeometryConversion::new(self.format, orientation, area)?));
        }
        self.step_descriptions.extend(descriptions.into_iter().flatten());
        Ok(())
    }

    fn describe_resampling(&mut self, output: Format, scaler: &str) {
        let (Format { width, height, chroma, depth, .. }, steps) = (self.format, &mut self.step_descriptions);
        if (width, height) != (output.width, output.height) {
            steps
                .push(format!("resize {width}x{height} to {}x{} with {scaler}", output.width, output.height));
        }
        if chroma != output.chroma && ![chroma, output.chroma].contains(&Chroma::Mono) {
            steps.push(format!("chroma {chroma} to {}", output.chroma));
        }
        if depth != output.depth {
            steps.push(format!("depth {depth} to {} bits", output.depth));
        }
    }

    fn has_sampling_grid_of(&self, other: Format) -> bool {
        (self.format.width, self.format.height, self.format.chroma)
            == (other.width, other.height, other.chroma)
    }

    /// Converts to the size, chroma subsampling and depth of `output`, which must not be lower.
    fn add_resampling(&mut self, output: Format) -> Result<()> {
        if !self.has_sampling_grid_of(output) {
            let Preprocessing { scaler, is_interlaced, .. } = self.preprocessing;
            self.add_stage(Box::new(Resize::new(
                self.format,
                output,
                scaler.unwrap_or_default(),
                is_interlaced,
            )));
        } else if self.format.depth != output.depth {
            self.add_stage(Box::new(DepthConversion { input_format: self.format, output_format: output }));
        }
        Ok(())
    }

    /// Resamples to the grid of `output`, and then applies `mapping` to write its `planes`.
    fn add_color_conversion(
        &mut self,
        mapping: &ColorMapping,
        output: Format,
        nominal_depth: u32,
        planes: Range<usize>,
    ) -> Result<()> {
        let input_depth = self.format.depth;
        if !self.has_sampling_grid_of(output) {
            self.add_resampling(Format { depth: INTERMEDIATE_DEPTH, ..output })?;
        }
        let input = SampleLayout { format: self.format, nominal_depth: input_depth };
        self.planes = planes;
        self.add_stage(mapping.create_stage(input, SampleLayout { format: output, nominal_depth }));
        Ok(())
    }

    /// Applies `mapping` in 4:4:4 at the input's size, and then resamples to `output`.
    fn add_full_chroma_conversion(
        &mut self,
        mapping: &ColorMapping,
        output: Format,
        planes: Range<usize>,
    ) -> Result<()> {
        let Format { width, height, .. } = self.format;
        let converted = Format { width, height, chroma: Chroma::Yuv444, ..output };
        if converted == output {
            return self.add_color_conversion(mapping, output, output.depth, planes);
        }
        self.add_color_conversion(
            mapping,
            Format { depth: INTERMEDIATE_DEPTH, ..converted },
            output.depth,
            planes,
        )?;
        // If only luma is written and its size is kept, resampling would copy it.
        let is_copy = self.planes.end <= 1 && (width, height) == (output.width, output.height);
        let output = if is_copy { converted } else { output };
        self.add_resampling(Format { depth: INTERMEDIATE_DEPTH, ..output })?;
        if output.depth != INTERMEDIATE_DEPTH {
            self.add_stage(Box::new(AffineConversion::for_rounding(self.format, output)));
        }
        Ok(())
    }
}

fn check_formats(input: Format, output: Format, planes: &Range<usize>) -> Result<()> {
    if let Some(format) =
        [input, output].iter().find(|format| format.color.is_rgb() && format.chroma != Chroma::Yuv444)
    {
        fail!(Input, "{format} is tagged as RGB, which requires 4:4:4");
    }
    if input.chroma == Chroma::Mono && planes.end > 1 {
        fail!(
            Input,
            "cannot convert {input} to the scored format, {output}: a monochrome frame has no chroma planes"
        );
    }
    Ok(())
}
