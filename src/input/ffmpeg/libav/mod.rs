//! Demuxes and decodes in this process, with the libraries that the `ffmpeg` on the PATH is linked to.

#![allow(unsafe_code)]

mod api;
mod decoder;
mod demuxer;
mod layout;
mod log;
mod undecoded_blocks;

use std::fs::File;
use std::path::PathBuf;
use std::sync::OnceLock;

pub use decoder::LibraryDecoder;
pub use demuxer::Demuxer;
use goblin::elf::Elf;

use self::api::{Functions, read_name};
use self::layout::Layout;
use crate::platform::function_table::{find_symbol, load_library};
use crate::platform::is_statically_linked;

/// libavformat, with the libavcodec and libavutil that it depends on.
pub struct Libav {
    functions: Functions,
    layout: &'static Layout,
}

impl Libav {
    /// Returns `None` if `ffmpeg` is no ELF program, is linked statically, or has a version with an unknown layout.
    pub fn load() -> Option<&'static Self> {
        static LIBAV: OnceLock<Option<Libav>> = OnceLock::new();
        let load = || {
            let paths = list_library_paths().filter(|_| !is_statically_linked())?;
            let library = load_library(&paths, "").ok()?;
            let functions = Functions::load(&|name| find_symbol(library, name)).ok()?;
            // SAFETY: it only returns a constant.
            let layout = Layout::select(unsafe { (functions.avformat_version.pointer)() })?;
            log::install_callback(&functions);
            Some(Self { functions, layout })
        };
        LIBAV.get_or_init(load).as_ref()
    }

    pub fn format_version(&self) -> String {
        // SAFETY: it returns a static string.
        let version = unsafe { read_name((self.functions.av_version_info.pointer)()) };
        format!("ffmpeg {} (libavcodec)", version.split(' ').next().unwrap_or_default())
    }
}

/// The candidates for the libavformat of `ffmpeg`: in its own search path, and then by name in the system's.
fn list_library_paths() -> Option<Vec<PathBuf>> {
    let program_path = which::which("ffmpeg").ok()?.canonicalize().ok()?;
    // SAFETY: an installed program is replaced, not modified in place.
    let bytes = unsafe { memmap2::Mmap::map(&File::open(&program_path).ok()?) }.ok()?;
    let (program, origin) = (Elf::parse(&bytes).ok()?, program_path.parent()?.to_str()?);
    let name = program.libraries.iter().find(|name| name.starts_with("libavformat.so"))?;
    let directories = program.rpaths.iter().chain(&program.runpaths).flat_map(|paths| paths.split(':'));
    let directories = directories.map(|path| path.replace("${ORIGIN}", origin).replace("$ORIGIN", origin));
    Some(directories.map(|path| PathBuf::from(path).join(name)).chain([name.into()]).collect())
}
