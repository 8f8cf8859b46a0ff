//! The launches and buffers for one frame, recorded once for all stream contexts and runtimes.

use super::KernelArgument;
#[cfg(test)]
use super::StructLayout;

/// A buffer argument of a kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Buffer {
    /// The scored planes of the current frame, packed as on the host.
    Reference,
    Distorted,
    /// The reference frame at this distance before the current one. If there is none, a launch that reads it is
    /// skipped, and so are the later launches of its section.
    PreviousReference(usize),
    /// The same frame, or a null pointer if there is none. It must not be a launch's last buffer.
    PreviousReferenceOrNull(usize),
    /// Likewise for the distorted video.
    PreviousDistorted(usize),
    PreviousDistortedOrNull(usize),
    /// The output frame of a [conversion](CommandList::for_conversion).
    Converted,
    /// An index into the command list's own buffers.
    Allocated(usize),
}

pub(super) struct Launch {
    pub section: usize,
    pub module: &'static str,
    pub kernel: &'static str,
    pub groups: u32,
    pub buffers: Vec<Buffer>,
    pub params: Vec<u8>,
    /// The structs in `params`, the outermost first.
    #[cfg(test)]
    pub params_layouts: Vec<StructLayout>,
}

/// The launches of one pass, which can be skipped together.
pub(super) struct Section {
    pub accumulator_count: usize,
    /// The index of the buffer that holds its distortion map.
    pub distortion_map: Option<usize>,
}

/// What the kernels of one pass produce for one frame pair, on the CPU or on a device.
#[derive(Clone, Debug, Default)]
pub struct PassOutput {
    pub accumulators: Vec<u64>,
    /// Per-pixel terms, which are never summed. It is empty unless an option requests it.
    pub distortion_map: Vec<f32>,
}

/// Bitwise equality.
impl PartialEq for PassOutput {
    fn eq(&self, other: &Self) -> bool {
        let [map, other_map] =
            [self, other].map(|output| bytemuck::cast_slice::<_, u32>(&output.distortion_map));
        self.accumulators == other.accumulators && map == other_map
    }
}

/// Launches in order, grouped into sections, and the buffers that they use.
///
/// Kernels add to an array of 64-bit results. Its first element counts the work groups that ran, and each section's
/// accumulators follow.
#[derive(Default)]
pub struct CommandList {
    /// Each buffer's size in bytes and its initial contents, which are empty for scratch memory.
    pub(super) buffers: Vec<(usize, Vec<u8>)>,
    pub(super) launches: Vec<Launch>,
    pub(super) sections: Vec<Section>,
    /// Each table with the structs in its elements.
    #[cfg(test)]
    pub(super) table_layouts: Vec<(Buffer, Vec<StructLayout>)>,
}

impl CommandList {
    /// The buffer to which the input of a conversion is uploaded.
    pub const CONVERSION_INPUT: Buffer = Buffer::Allocated(0);

    /// Creates a list whose launches are to convert [`Self::CONVERSION_INPUT`] into [`Buffer::Converted`].
    pub fn for_conversion(input_bytes: usize) -> Self {
        let mut commands = Self::default();
        commands.begin_section(0);
        commands.allocate_scratch::<u8>(input_bytes);
        commands
    }

    pub fn begin_section(&mut self, accumulator_count: usize) {
        self.sections.push(Section { accumulator_count, distortion_map: None });
    }

    /// The position in the results of the current section's accumulator `index`.
    pub fn accumulator_index(&self, index: usize) -> u32 {
        let earlier_sections = self.sections.iter().rev().skip(1);
        (1 + earlier_sections.map(|section| section.accumulator_count).sum::<usize>() + index) as u32
    }

    /// Adds an uninitialized buffer of `length` elements.
    pub fn allocate_scratch<T>(&mut self, length: usize) -> Buffer {
        self.buffers.push((length.max(1) * size_of::<T>(), Vec::new()));
        Buffer::Allocated(self.buffers.len() - 1)
    }

    /// Adds the current section's distortion map of `length` floats, which its kernels must write in full.
    pub fn allocate_distortion_map(&mut self, length: usize) -> Buffer {
        self.sections.last_mut().expect("a section has begun").distortion_map = Some(self.buffers.len());
        self.allocate_scratch::<f32>(length)
    }

    /// Adds a buffer that is initialized with `contents` before the first frame.
    pub fn upload_table<T: KernelArgument>(&mut self, contents: &[T]) -> Buffer {
        #[cfg(test)]
        self.table_layouts.push((Buffer::Allocated(self.buffers.len()), list_layouts::<T>()));
        self.buffers.push((size_of_val(contents).max(1), bytemuck::cast_slice(contents).into()));
        Buffer::Allocated(self.buffers.len() - 1)
    }

    /// Adds a launch of `kernel` from kernels/`module`.c. Its arguments are the results, `buffers` and `params`.
    pub fn record_launch<P: KernelArgument>(
        &mut self,
        (module, kernel): (&'static str, &'static str),
        group_count: usize,
        buffers: &[Buffer],
        params: P,
    ) {
        self.launches.push(Launch {
            section: self.sections.len() - 1,
            module,
            kernel,
            groups: group_count as u32,
            buffers: buffers.into(),
            params: bytemuck::bytes_of(&params).into(),
            #[cfg(test)]
            params_layouts: list_layouts::<P>(),
        });
    }

    /// The device memory that one stream context needs, excluding frames.
    pub fn buffer_bytes(&self) -> usize {
        self.buffers.iter().map(|(bytes, _)| bytes).sum()
    }
}

#[cfg(test)]
fn list_layouts<T: KernelArgument>() -> Vec<StructLayout> {
    let mut layouts = Vec::new();
    T::collect_layouts(&mut layouts);
    layouts
}
