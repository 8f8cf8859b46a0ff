//! The calls of Linux and macOS.

use std::ffi::c_void;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use libloading::os::unix::{Library, RTLD_LAZY};

use super::FileType;

/// The file names of the GPU runtimes.
pub const CUDA_LIBRARY: &str = "libcuda.so.1";
pub const NVDEC_LIBRARY: &str = "libnvcuvid.so.1";
#[cfg(not(feature = "rocm"))]
pub const HIP_LIBRARIES: &[&str] = &[
    "libamdhip64.so",
    "libamdhip64.so.7",
    "libamdhip64.so.6",
    "libamdhip64.so.5",
    "/opt/rocm/lib/libamdhip64.so",
];
pub const OPENCL_LIBRARIES: &[&str] = cfg_select! {
    target_os = "macos" => &["/System/Library/Frameworks/OpenCL.framework/OpenCL"],
    _ => &["libOpenCL.so.1", "libOpenCL.so"],
};

/// Fills `buffer` from `offset`. Threads may call it concurrently.
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(buffer, offset)
}

/// Writes `bytes` at `offset`. Threads may call it concurrently.
pub fn write_all_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Returns standard input as an unbuffered file.
pub fn duplicate_stdin() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

fn convert_metadata(metadata: Metadata) -> FileType {
    if metadata.is_file() || metadata.is_dir() { FileType::from_stored(&metadata) } else { FileType::Stream }
}

pub fn get_open_file_type(file: &File) -> io::Result<FileType> {
    file.metadata().map(convert_metadata)
}

pub fn get_path_type(path: &Path) -> io::Result<FileType> {
    fs::metadata(path).map(convert_metadata)
}

/// Sets the options of a child process that are particular to this system.
pub fn configure_child_process(_: &mut Command) {}

/// The CPU time that all threads of this process have used.
pub fn get_process_cpu_time() -> Duration {
    rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// Whether memory that is only reserved counts against a limit, as under `ulimit -v`.
pub fn is_address_space_limited() -> bool {
    rustix::process::getrlimit(rustix::process::Resource::As).current.is_some()
}

/// Requests a 1 MiB pipe buffer, so that the reader and the writer block less often.
pub fn enlarge_pipe_buffer(pipe: &impl AsFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(pipe, 1 << 20);
    let _ = pipe;
}

/// Whether a GPU may exist, which is known without starting a driver. Every Mac has one.
pub fn has_gpu_device_node() -> bool {
    let nodes =
        ["/dev/nvidiactl", "/dev/kfd", "/dev/dri", "/dev/mali0", "/dev/kgsl-3d0", "/dev/galcore", "/dev/dxg"];
    cfg!(target_os = "macos") || nodes.iter().any(|node| Path::new(node).exists())
}

/// Whether the program has no dynamic C library. glibc's `dlopen` would load a second one, with which drivers crash.
#[allow(unsafe_code)]
pub fn is_statically_linked() -> bool {
    // `Library::this` panics if `dlopen` fails, as it does in a static musl program.
    // SAFETY: opening the program itself runs no initializer, and the symbol is read as an untyped address.
    let has_malloc = unsafe {
        Library::open(None::<&str>, RTLD_LAZY)
            .is_ok_and(|program| program.get::<*const c_void>("malloc").is_ok())
    };
    !has_malloc
}
