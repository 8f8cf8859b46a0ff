//! A regular Y4M or raw file. Its length is known on opening, and any thread can read any frame.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use super::frame_source::{AccessPattern, FrameResult, FrameSource};
use super::{Geometry, StreamHeader, StreamLength, convert_io_error, y4m};
use crate::error::{Result, fail};
use crate::picture::{DeferredRead, PictureStorage};
use crate::{CancellationToken, platform};

/// The file offset of each frame's samples.
enum FrameOffsets {
    /// Every frame has a marker of `marker_size` bytes, which is validated when the frame is read.
    Uniform {
        first_offset: u64,
        marker_size: u64,
        stride: u64,
    },
    Indexed(Vec<u64>),
}

pub struct IndexedFile {
    name: String,
    file: File,
    offsets: FrameOffsets,
    pub header: StreamHeader,
    pub length: StreamLength,
}

impl IndexedFile {
    /// Reads from the file's current position, which matters for a redirected stdin.
    pub fn open(
        name: &str,
        file: File,
        geometry: Geometry,
        cancellation: &CancellationToken,
    ) -> Result<Arc<Self>> {
        let file_size = file.metadata().map_err(convert_io_error)?.len();
        let mut reader = BufReader::with_capacity(256, &file);
        let (header, consumed) = StreamHeader::read(&mut reader, geometry)?;
        let first_offset = reader.stream_position().map_err(convert_io_error)? - consumed.len() as u64;
        let marker_size = if header.is_y4m {
            y4m::read_line(&mut reader).map_err(convert_io_error)?.len() as u64
        } else {
            0
        };
        let stride = marker_size + header.format.frame_bytes() as u64;
        let (frame_count, trailing_bytes) = (
            file_size.saturating_sub(first_offset) / stride,
            file_size.saturating_sub(first_offset) % stride,
        );

        let is_uniform = !header.is_y4m
            || (frame_count > 0
                && trailing_bytes == 0
                && has_frame_marker(&file, file_size - stride, marker_size).map_err(convert_io_error)?);
        let (offsets, length) = match is_uniform {
            true => {
                let error =
                    (trailing_bytes > 0).then(|| header.create_truncation_error(frame_count, trailing_bytes));
                (
                    FrameOffsets::Uniform { first_offset, marker_size, stride },
                    StreamLength { frame_count, error, is_final: true },
                )
            }
            false => {
                let mut offsets = Vec::new();
                let error =
                    index_frames(&mut reader, header, first_offset..file_size, &mut offsets, cancellation)
                        .err();
                let frame_count = offsets.len() as u64;
                (FrameOffsets::Indexed(offsets), StreamLength { frame_count, error, is_final: true })
            }
        };
        Ok(Arc::new(Self { name: name.into(), file, offsets, header, length }))
    }

    fn read(&self, frame_index: u64, byte_offset: usize, buffer: &mut [u8]) -> Result<()> {
        let convert_error = |error: io::Error| match error.kind() {
            io::ErrorKind::UnexpectedEof => crate::ErrorKind::Length
                .because(format!("the file was truncated at frame {frame_index} during reading")),
            _ => convert_io_error(error),
        };
        let offset = match self.offsets {
            FrameOffsets::Indexed(ref offsets) => offsets[frame_index as usize],
            FrameOffsets::Uniform { first_offset, marker_size, stride } => {
                let start = first_offset + frame_index * stride;
                if byte_offset == 0
                    && marker_size > 0
                    && !has_frame_marker(&self.file, start, marker_size).map_err(convert_error)?
                {
                    fail!(Input, "frame {frame_index} does not start with FRAME: the file is corrupt");
                }
                start + marker_size
            }
        };
        platform::read_exact_at(&self.file, buffer, offset + byte_offset as u64).map_err(convert_error)
    }
}

impl FrameSource for Arc<IndexedFile> {
    fn access_pattern(&self) -> AccessPattern {
        AccessPattern::Random
    }

    fn can_seek(&self, _indices: Range<u64>) -> bool {
        true
    }

    fn read_frame(&mut self, frame_index: u64) -> FrameResult {
        let frame = DeferredFrame { file: self.clone(), frame_index };
        let storage = PictureStorage::Deferred(Arc::new(frame));
        Ok((frame_index < self.length.frame_count).then(|| self.header.create_frame(frame_index, storage)))
    }
}

fn has_frame_marker(file: &File, offset: u64, marker_size: u64) -> io::Result<bool> {
    let mut line = vec![0; marker_size as usize];
    platform::read_exact_at(file, &mut line, offset)?;
    Ok(y4m::is_frame_marker(&line) && !line[..line.len() - 1].contains(&b'\n'))
}

/// Appends the offset of each complete frame, for a Y4M file that has markers of several sizes or is corrupt.
fn index_frames(
    reader: &mut BufReader<&File>,
    header: StreamHeader,
    mut byte_range: Range<u64>,
    offsets: &mut Vec<u64>,
    cancellation: &CancellationToken,
) -> Result<()> {
    loop {
        cancellation.check()?;
        reader.seek(SeekFrom::Start(byte_range.start)).map_err(convert_io_error)?;
        let frame_index = offsets.len() as u64;
        let Some(marker_size) = y4m::read_frame_marker(reader, frame_index)? else { return Ok(()) };
        let sample_offset = byte_range.start + marker_size as u64;
        byte_range.start = sample_offset + header.format.frame_bytes() as u64;
        if byte_range.start > byte_range.end {
            return Err(
                header.create_truncation_error(frame_index, byte_range.end.saturating_sub(sample_offset))
            );
        }
        offsets.push(sample_offset);
    }
}

struct DeferredFrame {
    file: Arc<IndexedFile>,
    frame_index: u64,
}

impl DeferredRead for DeferredFrame {
    fn read(&self, byte_offset: usize, buffer: &mut [u8]) -> Result<()> {
        self.file
            .read(self.frame_index, byte_offset, buffer)
            .map_err(|error| error.with_context(&self.file.name))
    }
}
