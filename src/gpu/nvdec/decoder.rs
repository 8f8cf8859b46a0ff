//! One NVDEC session: NVIDIA's bitstream parser, and the decoder that the parser's callbacks drive.

use std::collections::{HashMap, VecDeque};
use std::ffi::{c_int, c_ulong};
use std::ptr::NonNull;

use bytemuck::Zeroable;

use super::Nvdec;
use super::api::*;
use crate::error::{Error, Result, catch_panic, fail};
use crate::gpu::device_context::wait_until;
use crate::gpu::{DeviceMemory, RawHandle, StreamContext};

/// The number of pictures that are submitted before the first of them is awaited. It keeps the engine busy.
const DISPLAY_DELAY: u8 = 3;

/// A decoded picture in device memory: rows of luma, and then rows of interleaved chroma. Above 8 bits, a sample is
/// high-aligned in 16.
pub struct Surface<'a> {
    pub memory: DeviceMemory<'a>,
    /// Bytes per row.
    pub pitch: usize,
    /// The number of luma rows.
    pub row_count: usize,
    /// The column and row at which the picture starts.
    pub origin: [usize; 2],
}

/// What the parser's callbacks access. `T` identifies a packet.
struct SessionState<T> {
    nvdec: Nvdec,
    codec: VideoCodec,
    /// The width, height and bit depth that the stream must have.
    expected_layout: [usize; 3],
    /// The decoder, and the format for which it was created.
    decoder: Option<(RawHandle, SequenceFormat)>,
    /// The packet that is being parsed.
    current_packet: Option<T>,
    /// The packet that was last decoded into each surface.
    surface_packets: HashMap<c_int, T>,
    /// The surfaces that are ready, in display order, each with its packet.
    display_queue: VecDeque<(c_int, T)>,
    /// The surfaces whose status has not been checked, in decoding order.
    unchecked_surfaces: VecDeque<c_int>,
    error: Option<Error>,
}

impl<T: Copy> SessionState<T> {
    /// Returns the number of surfaces.
    fn start_sequence(&mut self, format: &SequenceFormat) -> Result<c_int> {
        let format = SequenceFormat { frame_rate: [0; 2], unused: [0; 5], ..*format };
        let surface_count = c_int::from(format.min_surface_count) + c_int::from(DISPLAY_DELAY) + 2;
        match self.decoder {
            Some((_, known_format)) if known_format == format => return Ok(surface_count),
            Some(_) => fail!(Input, "the format changes in mid-stream"),
            None => {}
        }
        let ([left, top, right, bottom], [width, height, depth]) =
            (format.display_area, self.expected_layout);
        if format.is_progressive == 0
            || format.chroma_format != CHROMA_420
            || format.depths_minus_8.map(usize::from) != [depth - 8; 2]
            || [left, top].iter().any(|&edge| edge < 0 || edge % 2 != 0)
            || [right - left, bottom - top] != [width as c_int, height as c_int]
        {
            fail!(Input, "the bitstream is not progressive {width}x{height} 4:2:0 at {depth} bits");
        }
        // With the whole coded picture as the output, the driver neither crops nor scales.
        let output_size = format.coded_size.map(|length| length.next_multiple_of(2));
        let mut parameters = DecoderParameters {
            coded_size: format.coded_size.map(c_ulong::from),
            surface_count: surface_count as c_ulong,
            codec: self.codec as _,
            chroma_format: CHROMA_420,
            flags: CREATE_PREFER_CUVID,
            depth_minus_8: depth as c_ulong - 8,
            display_area: [0, 0, output_size[0] as i16, output_size[1] as i16],
            output_format: if depth == 8 { SURFACE_NV12 } else { SURFACE_P016 },
            output_size: output_size.map(c_ulong::from),
            output_surface_count: 1,
            ..Zeroable::zeroed()
        };
        let mut decoder = 0;
        call!(self.nvdec.functions, cuvidCreateDecoder(&mut decoder, &mut parameters))?;
        self.decoder = Some((decoder, format));
        Ok(surface_count)
    }

    fn decode_picture(&mut self, picture: *const PictureParameters, surface_index: c_int) -> Result<c_int> {
        let is_surface_free = self.display_queue.iter().all(|&(index, _)| index != surface_index);
        let (Some((decoder, _)), Some(packet), true) = (self.decoder, self.current_packet, is_surface_free)
        else {
            fail!(Backend, "the parser decodes into surface {surface_index} out of order");
        };
        self.surface_packets.insert(surface_index, packet);
        self.unchecked_surfaces.extend(self.codec.has_decode_status().then_some(surface_index));
        call!(self.nvdec.functions, cuvidDecodePicture(decoder, picture)).map(|()| 1)
    }

    fn queue_picture(&mut self, surface_index: c_int) -> Result<c_int> {
        // The parser's own timestamps are not used, since it may assign them to other pictures. A VP9 or AV1 packet
        // always shows one picture, which an earlier packet may have decoded.
        let packet = match self.codec.has_nal_units() {
            true => self.surface_packets.remove(&surface_index),
            false => self.current_packet.take(),
        };
        let Some(packet) = packet else {
            fail!(Backend, "the parser shows surface {surface_index} without a packet")
        };
        self.display_queue.push_back((surface_index, packet));
        Ok(1)
    }

    /// # Safety
    ///
    /// `user_data` must point to a live `Self` that nothing else is accessing.
    unsafe fn run_callback(user_data: RawHandle, callback: impl FnOnce(&mut Self) -> Result<c_int>) -> c_int {
        // SAFETY: the caller guarantees it.
        let state = unsafe { &mut *(user_data as *mut Self) };
        catch_panic(|| callback(state)).unwrap_or_else(|error| {
            state.error.get_or_insert(error);
            0
        })
    }

    // The parser calls these from within `cuvidParseVideoData`, with its user data and a valid argument.

    unsafe extern "C" fn on_sequence(user_data: RawHandle, format: *const SequenceFormat) -> c_int {
        // SAFETY: see above.
        unsafe { Self::run_callback(user_data, |state| state.start_sequence(&*format)) }
    }

    unsafe extern "C" fn on_decode(user_data: RawHandle, picture: *const PictureParameters) -> c_int {
        // SAFETY: see above.
        unsafe {
            Self::run_callback(user_data, |state| state.decode_picture(picture, (*picture).surface_index))
        }
    }

    unsafe extern "C" fn on_display(user_data: RawHandle, surface_index: *const c_int) -> c_int {
        // SAFETY: see above.
        unsafe { Self::run_callback(user_data, |state| state.queue_picture(*surface_index)) }
    }
}

/// Decodes progressive 4:2:0 video of one format. `T` identifies a packet.
pub struct NvdecDecoder<T: Copy> {
    /// An owned allocation. The parser has its address too.
    state: NonNull<SessionState<T>>,
    parser: Option<RawHandle>,
    /// The address and pitch of the current picture.
    mapping: Option<(RawHandle, usize)>,
    /// Whether the driver has told, for the current picture, that it was decoded without an error.
    pub is_picture_verified: bool,
}

// SAFETY: a session may move between threads, and the parser accesses the state only during our calls.
unsafe impl<T: Copy + Send> Send for NvdecDecoder<T> {}

impl<T: Copy> NvdecDecoder<T> {
    /// `expected_layout` is the stream's width, height and bit depth.
    pub fn new(nvdec: &Nvdec, codec: VideoCodec, expected_layout: [usize; 3]) -> Self {
        let state = SessionState {
            nvdec: nvdec.clone(),
            codec,
            expected_layout,
            decoder: None,
            current_packet: None,
            surface_packets: HashMap::new(),
            display_queue: VecDeque::new(),
            unchecked_surfaces: VecDeque::new(),
            error: None,
        };
        Self {
            state: Box::leak(Box::new(state)).into(),
            parser: None,
            mapping: None,
            is_picture_verified: false,
        }
    }

    fn get_state(&mut self) -> &mut SessionState<T> {
        // SAFETY: no callback is running.
        unsafe { self.state.as_mut() }
    }

    /// Discards all pictures, so that the next packet can be any key frame. It keeps the decoder, which is slow to create.
    pub fn reset(&mut self) -> Result<()> {
        let functions = self.get_state().nvdec.get_functions()?;
        self.unmap_picture()?;
        self.parser.take().map_or(Ok(()), |parser| call!(functions, cuvidDestroyVideoParser(parser)))?;
        self.get_state().surface_packets.clear();
        self.get_state().display_queue.clear();
        self.get_state().unchecked_surfaces.clear();
        Ok(())
    }

    fn create_parser(&mut self, functions: &Functions) -> Result<RawHandle> {
        let codec = self.get_state().codec;
        let mut parameters = ParserParameters {
            codec: codec as _,
            // The sequence callback replaces it.
            surface_count: 1,
            max_display_delay: if codec.has_nal_units() { DISPLAY_DELAY.into() } else { 0 },
            user_data: self.state.as_ptr() as RawHandle,
            on_sequence: Some(SessionState::<T>::on_sequence),
            on_decode: Some(SessionState::<T>::on_decode),
            on_display: Some(SessionState::<T>::on_display),
            ..ParserParameters::default()
        };
        let mut parser = 0;
        call!(functions, cuvidCreateVideoParser(&mut parser, &mut parameters))?;
        Ok(*self.parser.insert(parser))
    }

    /// Submits the bytes of one picture, with start codes for H.264 and HEVC, or else the end of the stream.
    pub fn send_packet(&mut self, packet: Option<(&[u8], T)>) -> Result<()> {
        let functions = self.get_state().nvdec.get_functions()?;
        let parser = self.parser.map_or_else(|| self.create_parser(functions), Ok)?;
        self.get_state().current_packet = packet.map(|(_, identifier)| identifier);
        let mut source = SourcePacket {
            flags: if packet.is_some() { PACKET_END_OF_PICTURE } else { PACKET_END_OF_STREAM },
            byte_count: packet.map_or(0, |(bytes, _)| bytes.len() as c_ulong),
            bytes: packet.map_or(std::ptr::null(), |(bytes, _)| bytes.as_ptr()),
            timestamp: 0,
        };
        let parsed = call!(functions, cuvidParseVideoData(parser, &mut source));
        self.get_state().error.take().map_or(parsed, Err)
    }

    /// Waits for the next picture in display order, and returns its packet, or `None` if more packets are needed. It
    /// fails if the driver reports damage in it, or in a picture that precedes it in decoding order. The surface is
    /// ready for the commands of `context`.
    pub fn receive_picture(&mut self, context: &StreamContext) -> Result<Option<T>> {
        let Some((surface_index, packet)) = self.get_state().display_queue.pop_front() else {
            return Ok(None);
        };
        let unchecked_surfaces = &mut self.get_state().unchecked_surfaces;
        let checked_count = unchecked_surfaces
            .iter()
            .position(|&index| index == surface_index)
            .map_or(0, |position| position + 1);
        let earlier_surfaces: Vec<_> =
            unchecked_surfaces.drain(..checked_count).filter(|&index| index != surface_index).collect();
        for index in earlier_surfaces.into_iter().chain([surface_index]) {
            self.map_picture(index, context)?;
        }
        Ok(Some(packet))
    }

    /// Makes a surface the current picture, and checks its status.
    fn map_picture(&mut self, surface_index: c_int, context: &StreamContext) -> Result<()> {
        let functions = self.get_state().nvdec.get_functions()?;
        self.unmap_picture()?;
        let state = self.get_state();
        let Some((decoder, _)) = state.decoder else {
            fail!(Backend, "the parser shows a picture before any sequence header")
        };
        let mut parameters =
            MappingParameters { is_progressive: 1, stream: context.get_queue(), ..Zeroable::zeroed() };
        let (mut address, mut pitch, timeout) = (0, 0, state.nvdec.gpu.base_timeout);
        call!(
            functions,
            cuvidMapVideoFrame64(decoder, surface_index, &mut address, &mut pitch, &mut parameters)
        )?;
        self.mapping = Some((address, pitch as usize));
        let get_status = || {
            let mut result = DecodeStatus::zeroed();
            // SAFETY: the decoder is live, and `result` is writable.
            match unsafe { (functions.cuvidGetDecodeStatus.pointer)(decoder, surface_index, &mut result) } {
                ERROR_NOT_SUPPORTED => Ok(DECODE_INVALID),
                status => check_status("cuvidGetDecodeStatus", status).map(|()| result.status),
            }
        };
        wait_until(timeout, || Ok(get_status()? != DECODE_IN_PROGRESS))?;
        self.is_picture_verified = match get_status()? {
            DECODE_SUCCESS => true,
            DECODE_INVALID => false,
            status => fail!(Input, "a picture is damaged, with decoding status {status}"),
        };
        Ok(())
    }

    /// The picture that was last received. All commands that read it must complete before the next call.
    pub fn get_surface(&mut self) -> Option<Surface<'_>> {
        let ((address, pitch), (_, format)) = self.mapping.zip(self.get_state().decoder)?;
        let row_count = format.coded_size[1].next_multiple_of(2) as usize;
        // SAFETY: the mapping has the luma rows and half as many chroma rows, and lasts while `self` is borrowed.
        let memory = unsafe { DeviceMemory::from_raw(address, pitch * (row_count + row_count / 2)) };
        let [left, top, ..] = format.display_area;
        Some(Surface { memory, pitch, row_count, origin: [left as usize, top as usize] })
    }

    fn unmap_picture(&mut self) -> Result<()> {
        let mapping = self.mapping.take();
        let SessionState { nvdec, decoder, .. } = self.get_state();
        let Some(((address, _), (decoder, _))) = mapping.zip(*decoder) else { return Ok(()) };
        call!(nvdec.functions, cuvidUnmapVideoFrame64(decoder, address))
    }
}

impl<T: Copy> Drop for NvdecDecoder<T> {
    /// After a device error, the driver's objects are leaked, since their release could block.
    fn drop(&mut self) {
        let is_reset = self.reset().is_ok();
        // SAFETY: `new` allocated it, and the parser is never called again.
        let state = unsafe { Box::from_raw(self.state.as_ptr()) };
        if let Some((decoder, _)) = state.decoder.filter(|_| is_reset) {
            let _ = call!(state.nvdec.functions, cuvidDestroyDecoder(decoder));
        }
    }
}
