//! Conversions from an input's format to the format that the passes require, on the CPU and on a device.

mod builder;
mod color;
mod depth;
mod geometry;
mod preprocessor;
mod resize;
mod target;
mod test_conversions;
#[cfg(test)]
mod testing;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use self::builder::ChainBuilder;
pub use self::color::Matrix;
pub use self::preprocessor::Preprocessor;
pub use self::test_conversions::TestConversion;
use crate::error::Result;
use crate::gpu::{Buffer, CommandList, DeviceConversion};
use crate::picture::{BufferPool, ConversionTarget, Format, Frame, Planes, PooledBuffer, Preprocessing};
use crate::simd::Level;

/// One conversion step. Its CPU kernel and its device kernel are bit-identical.
trait PreprocessStage: Send + Sync {
    fn output_format(&self) -> Format;

    /// Converts `planes` of `input` into their positions in the packed frame `output`.
    fn run_on_cpu(&self, level: Level, input: Planes, planes: Range<usize>, output: &mut [u8]);

    /// Records the same conversion between two packed frames in device memory.
    fn record_launches(
        &self,
        commands: &mut CommandList,
        planes: Range<usize>,
        input: Buffer,
        output: Buffer,
    );
}

struct ChainLink {
    stage: Box<dyn PreprocessStage>,
    /// The planes that the stage writes.
    planes: Range<usize>,
    /// Its output buffers on the host.
    pool: Arc<BufferPool>,
}

impl ChainLink {
    fn output_bytes(&self) -> usize {
        self.stage.output_format().plane_offset(self.planes.end)
    }
}

/// The stages between two formats. It has none if the samples need no conversion.
pub struct PreprocessChain {
    pub input_format: Format,
    pub output_format: Format,
    pub preprocessing: Preprocessing,
    /// The planes that the passes read. Earlier planes keep their position in a buffer, but are not written.
    pub planes: Range<usize>,
    input_planes: Range<usize>,
    links: Vec<ChainLink>,
    step_descriptions: Vec<String>,
    device_conversion: OnceLock<Option<Arc<DeviceConversion>>>,
}

impl PreprocessChain {
    /// Fails if no stages convert between the formats. It allocates no frame buffer.
    ///
    /// With a `target`, `output_format` must be one that it prescribes.
    pub fn new(
        input_format: Format,
        output_format: Format,
        preprocessing: Preprocessing,
        planes: Range<usize>,
        target: Option<&ConversionTarget>,
    ) -> Result<Self> {
        let planes = planes.start..planes.end.min(output_format.planes());
        let ChainBuilder { input_planes, stages, step_descriptions, .. } = match target {
            Some(target) => ChainBuilder::build_for_target(
                input_format,
                output_format,
                preprocessing,
                planes.clone(),
                target,
            ),
            None => ChainBuilder::build(input_format, output_format, preprocessing, planes.clone()),
        }?;
        let create_link = |(stage, planes): (Box<dyn PreprocessStage>, Range<usize>)| {
            let pool = BufferPool::new(stage.output_format().plane_offset(planes.end));
            ChainLink { stage, planes, pool }
        };
        Ok(Self {
            input_format,
            output_format,
            preprocessing,
            planes,
            input_planes,
            links: stages.into_iter().map(create_link).collect(),
            step_descriptions,
            device_conversion: OnceLock::new(),
        })
    }

    /// The planes of an input frame that are read. A matrix conversion reads all three to write any one.
    pub fn input_planes(&self) -> Range<usize> {
        self.input_planes.clone()
    }

    /// Returns a short phrase for each conversion, such as "range full to limited". They do not depend on `planes`.
    pub fn describe_steps(&self) -> Vec<String> {
        self.step_descriptions.clone()
    }

    /// Bytes of an input frame up to the last plane that is read.
    pub fn input_bytes(&self) -> usize {
        self.input_format.plane_offset(self.input_planes.end)
    }

    /// Bytes of the input and intermediate buffers that converting one frame needs.
    pub fn scratch_bytes(&self) -> usize {
        let Some((_, earlier_links)) = self.links.split_last() else { return 0 };
        self.input_bytes() + earlier_links.iter().map(ChainLink::output_bytes).sum::<usize>()
    }

    /// Validates and converts `frame` on the CPU. Returns `None` if its planes are to be read in place.
    ///
    /// A frame without contiguous planes is first copied to one of `read_buffers`, and `on_copy` receives that copy.
    pub fn convert_frame(
        &self,
        level: Level,
        frame: &Frame,
        read_buffers: &Arc<BufferPool>,
        on_copy: impl FnOnce(&[u8]),
    ) -> Result<Option<PooledBuffer>> {
        if let Some(planes) = frame.get_contiguous_planes(self.input_planes()) {
            planes.bytes.iter().try_for_each(|bytes| frame.validate_samples(bytes))?;
            return self.run_on_cpu(level, planes);
        }
        let mut buffer = read_buffers.acquire()?;
        frame.read(self.input_planes.start, 0, &mut buffer)?;
        on_copy(&buffer);
        let converted = self.run_on_cpu(level, Planes::from_packed(self.input_format, &buffer))?;
        Ok(converted.or(Some(buffer)))
    }

    /// Returns the output planes of `frame`, given its result of [`Self::convert_frame`].
    pub fn get_output_planes<'a>(&self, frame: &'a Frame, converted: Option<&'a [u8]>) -> Planes<'a> {
        match converted {
            Some(bytes) => Planes::from_packed(self.output_format, bytes),
            None => {
                let planes = frame.get_contiguous_planes(self.planes.clone());
                Planes { format: self.output_format, ..planes.expect("the frame's samples do not move") }
            }
        }
    }

    /// Converts `input`. Returns `None` if there is no stage.
    fn run_on_cpu(&self, level: Level, input: Planes) -> Result<Option<PooledBuffer>> {
        let mut previous: Option<(Format, PooledBuffer)> = None;
        for ChainLink { stage, planes, pool } in &self.links {
            let mut output = pool.acquire()?;
            let input =
                previous.as_ref().map_or(input, |(format, bytes)| Planes::from_packed(*format, bytes));
            stage.run_on_cpu(level, input, planes.clone(), &mut output);
            previous = Some((stage.output_format(), output));
        }
        Ok(previous.map(|(_, output)| output))
    }

    /// Returns the launches that convert an uploaded frame, or `None` if there is no stage.
    pub fn device_conversion(&self) -> Option<&Arc<DeviceConversion>> {
        let record_conversion = || {
            let (last_link, earlier_links) = self.links.split_last()?;
            let mut commands = CommandList::for_conversion(self.input_bytes());
            let mut input = CommandList::CONVERSION_INPUT;
            for link in earlier_links {
                let output = commands.allocate_scratch::<u8>(link.output_bytes());
                link.stage.record_launches(&mut commands, link.planes.clone(), input, output);
                input = output;
            }
            last_link.stage.record_launches(
                &mut commands,
                last_link.planes.clone(),
                input,
                Buffer::Converted,
            );
            Some(Arc::new(DeviceConversion { commands: Arc::new(commands) }))
        };
        self.device_conversion.get_or_init(record_conversion).as_ref()
    }
}

/// Records conversions that together launch every preprocessing kernel.
#[cfg(test)]
pub fn record_all_stages() -> Vec<Arc<CommandList>> {
    let record_conversion = |TestConversion {
                                 input_format, preprocessing, output_format, target, ..
                             }| {
        let chain =
            PreprocessChain::new(input_format, output_format, preprocessing, 0..3, target.as_ref()).unwrap();
        chain.device_conversion().unwrap().commands.clone()
    };
    TestConversion::list_all(TestConversion::SMALL_FORMAT).into_iter().map(record_conversion).collect()
}
