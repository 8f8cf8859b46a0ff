//! The calls of Windows. Each is described in unix.rs.

#![allow(unsafe_code)]

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::windows::fs::FileExt;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::os::windows::process::CommandExt;
use std::path::{Component, Path, Prefix};
use std::process::Command;
use std::time::Duration;

use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_DISK, GetFileType};
use windows_sys::Win32::System::Threading::{CREATE_NO_WINDOW, GetCurrentProcess, GetProcessTimes};

use super::FileType;

pub const CUDA_LIBRARY: &str = "nvcuda.dll";
pub const NVDEC_LIBRARY: &str = "nvcuvid.dll";
#[cfg(not(feature = "rocm"))]
pub const HIP_LIBRARIES: &[&str] = &["amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"];
pub const OPENCL_LIBRARIES: &[&str] = &["OpenCL.dll"];

/// Reads or writes from its own offset. Each call also moves the file's cursor.
struct OffsetCursor<'a>(&'a File, u64);

impl Read for OffsetCursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.seek_read(buffer, self.1).inspect(|&byte_count| self.1 += byte_count as u64)
    }
}

impl Write for OffsetCursor<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.seek_write(bytes, self.1).inspect(|&byte_count| self.1 += byte_count as u64)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    OffsetCursor(file, offset).read_exact(buffer)
}

pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    OffsetCursor(file, offset).write_all(bytes)
}

pub fn duplicate_stdin() -> io::Result<File> {
    io::stdin().as_handle().try_clone_to_owned().map(File::from)
}

/// The metadata of a pipe describes a regular file, so the handle's type comes first.
pub fn get_open_file_type(file: &File) -> io::Result<FileType> {
    // SAFETY: the handle is open.
    match unsafe { GetFileType(file.as_raw_handle()) } {
        FILE_TYPE_DISK => Ok(FileType::from_stored(&file.metadata()?)),
        _ => Ok(FileType::Stream),
    }
}

/// A query for a named pipe's metadata would connect to it, so a pipe or a device is recognized by its name.
pub fn get_path_type(path: &Path) -> io::Result<FileType> {
    let is_stream = match std::path::absolute(path)?.components().next() {
        Some(Component::Prefix(prefix)) => match prefix.kind() {
            Prefix::DeviceNS(name) => !name.as_encoded_bytes().ends_with(b":"),
            Prefix::Verbatim(name) | Prefix::UNC(_, name) => name.eq_ignore_ascii_case("pipe"),
            _ => false,
        },
        _ => false,
    };
    Ok(if is_stream { FileType::Stream } else { FileType::from_stored(&fs::metadata(path)?) })
}

/// The child opens no console window in a graphical program, and gets no Ctrl-C, since its owner ends it.
pub fn configure_child_process(command: &mut Command) {
    command.creation_flags(CREATE_NO_WINDOW);
}

pub fn get_process_cpu_time() -> Duration {
    let [mut creation, mut exit, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: each output points to a local.
    unsafe { GetProcessTimes(GetCurrentProcess(), &mut creation, &mut exit, &mut kernel, &mut user) };
    let count_ticks = |time: FILETIME| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime);
    Duration::from_nanos(100 * (count_ticks(kernel) + count_ticks(user)))
}

pub fn is_address_space_limited() -> bool {
    false
}

/// A pipe's buffer size is fixed by its creator.
pub fn enlarge_pipe_buffer(_: &impl AsHandle) {}

/// Every display driver may have a compute runtime.
pub fn has_gpu_device_node() -> bool {
    true
}

pub fn is_statically_linked() -> bool {
    false
}
