//! The library's operating-system calls.

pub mod function_table;
mod memory;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::fs::Metadata;
use std::io;
use std::path::Path;
use std::thread::JoinHandle;

use memmap2::MmapMut;
use rayon::{ThreadPool, ThreadPoolBuilder};

pub use self::memory::get_available_memory;
pub use self::system::*;
use crate::error::{Error, ErrorKind, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum FileType {
    Regular {
        byte_count: u64,
    },
    Directory,
    /// A pipe, a socket or a device.
    Stream,
}

impl FileType {
    fn from_stored(metadata: &Metadata) -> Self {
        if metadata.is_dir() { Self::Directory } else { Self::Regular { byte_count: metadata.len() } }
    }
}

/// Whether a path is another name for standard input.
pub fn is_standard_input(path: &Path) -> bool {
    ["-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0"].iter().any(|name| path == *name)
}

/// Starts a named thread.
pub fn spawn_thread<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    std::thread::Builder::new().name(name.into()).spawn(body).map_err(create_spawn_error)
}

/// Starts a pool of named threads for data-parallel work.
pub fn create_thread_pool(name: &'static str, thread_count: usize) -> Result<ThreadPool> {
    let started = ThreadPoolBuilder::new().num_threads(thread_count).thread_name(|_| name.into()).build();
    started.map_err(create_spawn_error)
}

fn create_spawn_error(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    ErrorKind::System.because("cannot start a thread").with_source(error)
}

/// Resolves a thread count setting: by default one per core, and never so many that they only cost memory.
pub fn resolve_thread_count(setting: Option<usize>) -> usize {
    const MAX_THREADS_PER_CORE: usize = 4;
    let get_core_count = || std::thread::available_parallelism().map_or(1, usize::from);
    match setting {
        None => get_core_count(),
        Some(count @ ..=MAX_THREADS_PER_CORE) => count,
        Some(count) => count.min(MAX_THREADS_PER_CORE * get_core_count()),
    }
}

/// Maps zeroed memory that is committed on first access, in huge pages from 1 MiB.
pub fn allocate_zeroed(byte_count: usize) -> io::Result<MmapMut> {
    const HUGE_PAGE_BYTES: usize = 2 << 20;
    if byte_count < HUGE_PAGE_BYTES / 2 {
        return MmapMut::map_anon(byte_count.max(1));
    }
    let map = MmapMut::map_anon(byte_count.next_multiple_of(HUGE_PAGE_BYTES))?;
    #[cfg(target_os = "linux")]
    let _ = map.advise(memmap2::Advice::HugePage);
    Ok(map)
}

/// Returns `, VERSION` if the kernel module `name` reports its version.
pub fn read_kernel_module_version(name: &str) -> String {
    let version = std::fs::read_to_string(format!("/sys/module/{name}/version"));
    version.map(|version| format!(", {}", version.trim())).unwrap_or_default()
}
