//! A thread that reads frames sequentially from one pipe.
//!
//! One program may write both inputs, in either order, and blocks if the pipe that it is writing is not being read.
//! So each pipe is opened and read through its first frame without waiting for the other.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;

use crossbeam_channel::{Receiver, Sender, unbounded};

use super::channel::receive_result;
use super::frame_source::FrameResult;
use super::read_ahead::{PipeGroup, ReadControl, ReadProgress};
use super::sample_reader::SampleReader;
use super::{Geometry, StreamHeader, convert_io_error, y4m};
use crate::error::{Result, catch_panic};
use crate::picture::PictureStorage;
use crate::{CancellationToken, platform};

pub struct ReaderThread {
    header_receiver: Receiver<Result<StreamHeader>>,
    frame_receiver: Receiver<FrameResult>,
    pub control: Arc<ReadControl>,
    /// The pipes that are read ahead while this one is awaited.
    pub group: Option<Arc<PipeGroup>>,
    cancellation: CancellationToken,
    /// Dropping it kills the process that writes the pipe, if any.
    _writer: Box<dyn Send>,
    /// The thread ends soon after this struct is dropped, unless a pipe blocks it.
    pub thread: Option<JoinHandle<()>>,
}

impl ReaderThread {
    pub fn from_pipe(
        open: impl FnOnce() -> io::Result<File> + Send + 'static,
        geometry: Geometry,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        let open = move || {
            let pipe = open().map_err(convert_io_error)?;
            platform::enlarge_pipe_buffer(&pipe);
            let mut reader = BufReader::with_capacity(256, pipe);
            let (header, consumed) = StreamHeader::read(&mut reader, geometry)?;
            let (mut reader, mut samples) = (io::Cursor::new(consumed).chain(reader), SampleReader::new());
            Ok((header, move |index, plane_count| {
                read_frame(&mut reader, &mut samples, header, index, plane_count)
            }))
        };
        let thread = Self::start(open, 0, Box::new(()), cancellation)?;
        thread.control.request_frames(1, 3);
        Ok(thread)
    }

    /// Calls `read_frame` with each frame index from `first_index` on, and with the number of planes to keep.
    pub fn from_process(
        header: StreamHeader,
        read_frame: impl FnMut(u64, usize) -> FrameResult + Send + 'static,
        first_index: u64,
        writer: impl Send + 'static,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        Self::start(move || Ok((header, read_frame)), first_index, Box::new(writer), cancellation)
    }

    fn start<R: FnMut(u64, usize) -> FrameResult>(
        open: impl FnOnce() -> Result<(StreamHeader, R)> + Send + 'static,
        first_index: u64,
        writer: Box<dyn Send>,
        cancellation: &CancellationToken,
    ) -> Result<Self> {
        let (header_sender, header_receiver) = unbounded();
        let (request_sender, request_receiver) = unbounded();
        let (frame_sender, frame_receiver) = unbounded();
        let progress = Arc::new(ReadProgress { read_end: first_index.into(), ..ReadProgress::default() });
        let control = Arc::new(ReadControl::new(request_sender, progress.clone(), first_index));
        let thread = platform::spawn_thread("vmaf-read", move || {
            let opened = catch_panic(open);
            let _ = header_sender.send(opened.as_ref().map(|(header, _)| *header).map_err(Clone::clone));
            let Ok((header, read_frame)) = opened else { return };
            progress.frame_bytes.store(header.format.frame_bytes() as u64, Ordering::Relaxed);
            let result = catch_panic(|| send_frames(read_frame, request_receiver, &frame_sender, &progress));
            progress.has_ended.store(true, Ordering::Relaxed);
            let _ = frame_sender.send(result.map(|()| None));
        })?;
        let cancellation = cancellation.clone();
        Ok(Self {
            header_receiver,
            frame_receiver,
            control,
            group: None,
            cancellation,
            _writer: writer,
            thread: Some(thread),
        })
    }

    pub fn receive_header(&self) -> Result<StreamHeader> {
        self.receive_result(&self.header_receiver)
    }

    /// Waits for the next requested frame.
    pub fn receive_frame(&self) -> FrameResult {
        let result = self.receive_result(&self.frame_receiver);
        self.control.received_end.fetch_add(1, Ordering::Relaxed);
        result
    }

    fn receive_result<T>(&self, receiver: &Receiver<Result<T>>) -> Result<T> {
        match &self.group {
            Some(group) => group.receive_result(&self.control, receiver, &self.cancellation),
            None => receive_result(receiver, &self.cancellation),
        }
    }
}

/// Reads and sends the requested frames, until the input ends or the receiver is dropped.
fn send_frames(
    mut read_frame: impl FnMut(u64, usize) -> FrameResult,
    requests: Receiver<(u64, usize)>,
    sender: &Sender<FrameResult>,
    progress: &ReadProgress,
) -> Result<()> {
    for (end, plane_count) in requests {
        for frame_index in progress.read_end.load(Ordering::Relaxed)..end {
            let frame = read_frame(frame_index, plane_count)?;
            if frame.is_none() || sender.send(Ok(frame)).is_err() {
                return Ok(());
            }
            progress.read_end.store(frame_index + 1, Ordering::Relaxed);
        }
    }
    Ok(())
}

/// Reads a Y4M or raw frame, and keeps its first `plane_count` planes.
fn read_frame(
    reader: &mut impl BufRead,
    samples: &mut SampleReader,
    header: StreamHeader,
    frame_index: u64,
    plane_count: usize,
) -> FrameResult {
    if header.is_y4m && y4m::read_frame_marker(reader, frame_index)?.is_none() {
        return Ok(None);
    }
    let (format, frame_bytes) = (header.format, header.format.frame_bytes());
    match samples.read(reader, format, format.plane_offset(plane_count), frame_bytes)? {
        (_, 0) if !header.is_y4m => Ok(None),
        (_, byte_count) if byte_count < frame_bytes => {
            Err(header.create_truncation_error(frame_index, byte_count as u64))
        }
        (buffer, _) => Ok(Some(header.create_frame(frame_index, PictureStorage::Memory(Arc::new(buffer))))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    #[test]
    fn a_panic_in_the_thread_becomes_an_error() {
        let (header, cancellation) = (y4m::parse_header(b" W16 H16\n").unwrap(), CancellationToken::new());
        let opening = ReaderThread::from_pipe(|| panic!("open panicked"), Geometry::default(), &cancellation);
        let reading =
            ReaderThread::from_process(header, |_, _| panic!("read panicked"), 0, (), &cancellation).unwrap();
        reading.control.request_frames(1, 3);
        for (error, expected) in [
            (opening.unwrap().receive_header().err(), "open panicked"),
            (reading.receive_frame().err(), "read panicked"),
        ] {
            let error = error.unwrap();
            assert!(error.kind() == ErrorKind::System && error.to_string().contains(expected), "{error}");
        }
    }

    #[test]
    fn a_stall_fails_once_the_other_pipe_has_filled_the_buffer() {
        let (header, cancellation) =
            (y4m::parse_header(b" W512 H512 Cmono\n").unwrap(), CancellationToken::new());
        let mut samples = SampleReader::new();
        let raw_header = StreamHeader { is_y4m: false, ..header };
        let read_endless = move |index, _| {
            read_frame(&mut BufReader::new(io::repeat(0)), &mut samples, raw_header, index, 3)
        };
        let endless = ReaderThread::from_process(header, read_endless, 0, (), &cancellation).unwrap();
        // Nothing is requested from this thread, so it stays silent.
        let mut silent = ReaderThread::from_process(header, |_, _| Ok(None), 0, (), &cancellation).unwrap();
        let mut group =
            PipeGroup::new(vec![Arc::downgrade(&endless.control), Arc::downgrade(&silent.control)]);
        (group.max_buffered_bytes, group.stall_timeout) = (1 << 20, std::time::Duration::ZERO);
        silent.group = Some(Arc::new(group));
        let error = silent.receive_frame().unwrap_err();
        assert!(error.to_string().contains("read ahead to the limit of 1 MiB"), "{error}");
        assert_eq!(endless.frame_receiver.len(), 4);
    }
}
