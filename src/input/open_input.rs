//! Detects an input's type, and creates its frame source.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::ffmpeg::{
    self, BackgroundTask, DecodedInput, DecodedStream, DecodingDevice, FrameTimes, HardwareStream,
    OpenRequest, PacketIndex, ProcessScope, SharedTask, StoredVideo,
};
use super::file_source::IndexedFile;
use super::frame_source::FrameSource;
use super::read_ahead::PipeGroup;
use super::reader_thread::ReaderThread;
use super::segment_queue::{DecodingBudget, SegmentQueue};
use super::sequential_source::SequentialSource;
use super::signature::{self, FileKind, Signature};
use super::video_reader::VideoReader;
use super::{DecoderKind, Geometry, InputOptions, StreamLength, convert_io_error};
use crate::error::{Result, fail};
use crate::picture::{ColorDescription, TransferCharacteristics};
use crate::platform::FileType;
use crate::report::Input;
use crate::{CancellationToken, ErrorKind, Setting, platform};

/// The settings that an input's errors name in their advice.
#[derive(Clone, Copy, Debug)]
pub struct InputSettings {
    pub filter: Setting,
    pub stream: Setting,
}

impl InputSettings {
    pub const REFERENCE: Self = Self { filter: Setting::FilterReference, stream: Setting::StreamReference };
    pub const DISTORTED: Self = Self { filter: Setting::FilterDistorted, stream: Setting::StreamDistorted };
}

/// How one input is decoded, if it is compressed or filtered.
#[derive(Clone)]
pub struct Decoding {
    pub kind: DecoderKind,
    pub thread_count: usize,
    pub budget: Arc<DecodingBudget>,
}

enum PendingSource {
    File(Arc<IndexedFile>),
    Pipe(ReaderThread),
    Decoder(BackgroundTask<DecodedInput>, ProcessScope, Arc<DecodingBudget>),
}

/// An input that may still be waiting for its writer or for ffmpeg.
pub struct PendingInput {
    name: String,
    pending: PendingSource,
    /// The path of a named regular file.
    path: Option<PathBuf>,
    /// The size of a named regular file that is not a playlist.
    file_size: Option<u64>,
    color_override: ColorDescription,
    is_filtered: bool,
}

/// An open input and its provenance for the report.
pub struct OpenInput {
    pub video: VideoReader,
    pub provenance: Input,
    /// The path at which it can be reopened. `None` for a pipe or standard input.
    pub path: Option<PathBuf>,
    /// ffmpeg's name for the codec of a compressed input.
    pub codec: Option<String>,
    /// `None` for an input without a decoder.
    stream: Option<Arc<DecodedStream>>,
    /// Its hardware decoding or the reason against that, once a device has been offered.
    pub hardware: Option<Result<Arc<HardwareStream>>>,
    is_filtered: bool,
}

/// Whether `path` can be read only once: it is `-` for standard input, a pipe or a device.
pub fn is_pipe(path: &Path) -> bool {
    path == "-" || platform::get_path_type(path).is_ok_and(|file_type| file_type == FileType::Stream)
}

/// Dark or flat raw video can match a bitstream signature. It is treated as raw if `file_size` is a multiple of the
/// frame size.
fn read_signature(path: &Path, file_size: u64, geometry: Geometry) -> Result<Option<Signature>> {
    let mut prefix = Vec::new();
    File::open(path)
        .and_then(|file| file.take(signature::PROBE_BYTES as u64).read_to_end(&mut prefix))
        .map_err(convert_io_error)?;
    let is_frame_multiple =
        geometry.to_raw_format().is_ok_and(|format| file_size.is_multiple_of(format.frame_bytes() as u64));
    Ok(signature::detect_signature(&prefix)
        .filter(|signature| signature.is_unambiguous || !is_frame_multiple))
}

impl PendingInput {
    pub fn start(
        path: &Path,
        geometry: Geometry,
        options: &InputOptions,
        settings: InputSettings,
        decoding: &Decoding,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        let is_stdin = path == "-";
        let name = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let file_type = if is_stdin {
            platform::duplicate_stdin().and_then(|file| platform::get_open_file_type(&file))
        } else {
            platform::get_path_type(path)
        };
        let file_size = match file_type.map_err(|error| convert_io_error(error).with_context(&name))? {
            FileType::Regular { byte_count } => Some(byte_count),
            FileType::Directory => fail!(Input, "{name} is a directory; name a video file"),
            FileType::Stream => None,
        };
        // ffmpeg does not inherit this process's standard input.
        let named_file_size = file_size.filter(|_| !platform::is_standard_input(path));
        let is_named_file = named_file_size.is_some();
        let owned_path = path.to_owned();
        let open = move || if is_stdin { platform::duplicate_stdin() } else { File::open(owned_path) };
        let add_name = |error: crate::Error| error.with_context(&name);
        let signature = named_file_size.map_or(Ok(None), |size| read_signature(path, size, geometry));
        let signature = signature.map_err(add_name)?;
        if signature.is_none() {
            check_uncompressed_options(options, settings, is_named_file).map_err(add_name)?;
        }
        let start_decoder = |stored| {
            let (scope, path, options) = (ProcessScope::new(cancellation), path.to_owned(), options.clone());
            let Decoding { kind: decoder, thread_count, budget } = decoding.clone();
            let request = OpenRequest { path, stored, options, settings, decoder, thread_count };
            let open = move |token: &_| ffmpeg::open_decoded_input(&request, token);
            Ok(PendingSource::Decoder(BackgroundTask::start(&scope.token, open)?, scope, budget))
        };
        let start_source = || match signature {
            Some(signature) => start_decoder(StoredVideo::Compressed(signature)),
            None if file_size.is_some() => {
                let file =
                    IndexedFile::open(&name, open().map_err(convert_io_error)?, geometry, cancellation)?;
                match (&options.filter, file.length.error.clone()) {
                    (None, _) => Ok(PendingSource::File(file)),
                    (Some(_), None) => start_decoder(StoredVideo::Uncompressed(file.header)),
                    // ffmpeg would end the video there without an error.
                    (Some(_), Some(error)) => {
                        Err(error.with_advice(|_| "a filter needs a complete file".into()))
                    }
                }
            }
            None => ReaderThread::from_pipe(open, geometry, cancellation).map(PendingSource::Pipe),
        };
        let is_playlist = signature.is_some_and(|signature| signature.kind == FileKind::Playlist);
        Ok(Self {
            pending: start_source().map_err(add_name)?,
            name,
            path: is_named_file.then(|| path.into()),
            file_size: named_file_size.filter(|_| !is_playlist),
            color_override: options.color,
            is_filtered: options.filter.is_some(),
        })
    }

    /// Makes a wait for any pipe among `inputs` read the other pipes ahead, since they may share one writer. It must
    /// precede the first [`Self::wait`].
    pub fn link_pipes<'a>(inputs: impl IntoIterator<Item = &'a mut Self>) {
        let get_reader = |input: &'a mut Self| match &mut input.pending {
            PendingSource::Pipe(reader) => Some(reader),
            _ => None,
        };
        let readers: Vec<_> = inputs.into_iter().filter_map(get_reader).collect();
        if readers.len() > 1 {
            let group = Arc::new(PipeGroup::new(
                readers.iter().map(|reader| Arc::downgrade(&reader.control)).collect(),
            ));
            readers.into_iter().for_each(|reader| reader.group = Some(group.clone()));
        }
    }

    pub fn wait(self) -> Result<OpenInput> {
        let Self { name, pending, path, file_size, color_override, is_filtered } = self;
        let add_name = |error: crate::Error| error.with_context(&name);
        let (mut decoder, mut codec, mut decoded_stream) = (None, None, None);
        let (header, length, source): (_, _, Box<dyn FrameSource>) = match pending {
            PendingSource::File(file) => (file.header, file.length.clone(), Box::new(file)),
            PendingSource::Pipe(reader) => {
                let header = reader.receive_header().map_err(add_name)?;
                (header, StreamLength::default(), Box::new(SequentialSource::from_pipe(reader)))
            }
            PendingSource::Decoder(task, scope, budget) => {
                let input = task.wait().map_err(add_name)?;
                let (header, stream) = (input.stream.header, Arc::new(input.stream));
                (decoder, codec, decoded_stream) = (input.decoder_version, input.codec, Some(stream.clone()));
                let reader = stream.start_reader(input.state, 0, input.decoder_scope)?;
                let source = SequentialSource::from_decoder(reader, SegmentQueue::new(stream, scope, budget));
                (header, StreamLength::default(), Box::new(source))
            }
        };
        let video = VideoReader::new(name, header, length, source, color_override);
        let transfer = match video.header.format.color.transfer {
            Some(TransferCharacteristics::Pq) => Some("PQ".into()),
            Some(TransferCharacteristics::Hlg) => Some("HLG".into()),
            _ => None,
        };
        let provenance = Input {
            path: video.name.clone(),
            format: header.format.to_string(),
            frame_rate: header.frame_rate,
            bytes: file_size,
            decoder,
            transfer,
            ..Input::default()
        };
        Ok(OpenInput { video, provenance, path, codec, stream: decoded_stream, hardware: None, is_filtered })
    }
}

/// Fails for the options that Y4M or raw video cannot have.
fn check_uncompressed_options(
    options: &InputOptions,
    settings: InputSettings,
    is_named_file: bool,
) -> Result<()> {
    if let Some(index @ 1..) = options.stream_index {
        let error = ErrorKind::Input.because(format!("no video stream has index {index}"));
        return Err(error.with_advice(move |name| format!("remove {}", name(settings.stream))));
    }
    if options.filter.is_some() && !is_named_file {
        let error = ErrorKind::Usage.because("only a named regular file can be filtered");
        return Err(error.with_advice(move |name| {
            format!(
                "remove {}, and apply the filter in the program that writes the pipe",
                name(settings.filter)
            )
        }));
    }
    Ok(())
}

impl OpenInput {
    pub fn is_image(&self) -> bool {
        self.video.header.is_compressed && self.get_packet_task().is_none()
    }

    /// Lets `device` decode later frames if it can. `None` returns to software.
    pub fn set_decoding_device(&mut self, device: Option<&Arc<DecodingDevice>>) {
        let stream = self.stream.as_ref().filter(|_| self.video.header.is_compressed);
        let hardware = stream.zip(device).map(|(stream, device)| HardwareStream::new(stream, device));
        self.video.set_hardware(hardware.clone().and_then(Result::ok));
        self.hardware = hardware.or(self.hardware.take());
    }

    fn get_packet_task(&self) -> Option<&SharedTask<PacketIndex>> {
        self.stream.as_ref()?.packets.as_ref()
    }

    /// The first call waits until a compressed input has been demuxed.
    fn wait_for_packets(&self) -> Result<Option<&PacketIndex>> {
        self.get_packet_task()
            .map(SharedTask::wait)
            .transpose()
            .map_err(|error| error.with_context(&self.video.name))
    }

    /// Returns the number of frames of a file. After a filter, that is an estimate from the duration.
    pub fn estimate_frame_count(&self) -> Option<u64> {
        let estimate = || {
            let duration = self.wait_for_packets().ok()??.frame_times.as_ref()?.duration;
            Some((duration * self.video.header.frame_rate?).round() as u64)
        };
        self.get_frame_count().ok().flatten().or_else(estimate)
    }

    /// Returns the time of each frame that a compressed video will deliver. `None` for other inputs, for a bitstream
    /// without timing, and after a filter. The first call waits until the file has been demuxed.
    pub fn get_frame_times(&self) -> Result<Option<&FrameTimes>> {
        if self.is_filtered {
            return Ok(None);
        }
        Ok(self.wait_for_packets()?.and_then(|packets| packets.frame_times.as_ref()))
    }

    /// Returns the number of frames, if it is known without reading them.
    pub fn get_frame_count(&self) -> Result<Option<u64>> {
        if self.is_filtered || !self.video.header.is_compressed {
            return Ok(self.video.length.is_final.then_some(self.video.length.frame_count));
        }
        // Only an image has no packet listing.
        Ok(Some(self.wait_for_packets()?.map_or(1, |packets| packets.sizes.len() as u64)))
    }

    /// Returns the bits per second of a compressed video's `frames`. A bitstream without
    /// timing is assumed to have `fallback_frame_rate`.
    pub fn get_bitrate(&self, frames: Range<u64>, fallback_frame_rate: Option<f64>) -> Option<f64> {
        self.wait_for_packets().ok()??.compute_bitrate(frames, fallback_frame_rate)
    }
}
