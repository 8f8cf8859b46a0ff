//! The destination of one report. A regular file is replaced atomically, and a partial report replaces nothing.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;
use vmaf::ErrorKind;

use crate::console::{check_stdout, print_stderr};
use crate::platform;

enum Target {
    StandardStream(File),
    /// A pipe, a device or a descriptor. Opening it can block, so that is deferred until the write.
    SpecialFile,
    /// A regular file, which need not exist yet, with its symbolic links resolved.
    RegularFile(PathBuf),
}

pub struct Output {
    pub path: PathBuf,
    target: Target,
}

/// The files that no output may replace.
pub struct InputFiles(HashMap<platform::FileId, PathBuf>);

impl InputFiles {
    pub fn new<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Self {
        Self(paths.into_iter().filter_map(|path| Some((platform::get_file_id(path)?, path.into()))).collect())
    }
}

/// Writes a file's contents.
pub type WriteContents<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

fn format_write_error(path: &Path) -> String {
    format!("cannot write the report {}", path.display())
}

fn get_parent_directory(path: &Path) -> &Path {
    path.parent().filter(|directory| !directory.as_os_str().is_empty()).unwrap_or(".".as_ref())
}

fn get_partial_path(path: &Path) -> PathBuf {
    path.with_added_extension("partial")
}

/// Creates a file in the directory of `path`, which is deleted unless it is persisted.
fn create_temporary_sibling(path: &Path) -> io::Result<NamedTempFile> {
    let (directory, mut builder) = (get_parent_directory(path), tempfile::Builder::new());
    platform::set_default_permissions(&mut builder);
    let file = builder.prefix(".vmaf-").tempfile_in(directory);
    // tempfile's own message would name the temporary file.
    file.map_err(|error| io::Error::new(error.kind(), format!("{} in {}", error.kind(), directory.display())))
}

fn resolve_target(path: &Path) -> io::Result<Target> {
    if let Some(stream) = platform::open_standard_stream(path) {
        return stream.map(Target::StandardStream);
    }
    if vmaf::input::is_pipe(path) || platform::is_null_device(path) {
        return Ok(Target::SpecialFile);
    }
    let resolved_path = match fs::metadata(path) {
        Ok(metadata) if metadata.is_dir() => return Err(io::ErrorKind::IsADirectory.into()),
        Ok(_) if platform::is_descriptor(path) => {
            return Ok(Target::SpecialFile);
        }
        Ok(_) => OpenOptions::new().write(true).open(path).and_then(|_| fs::canonicalize(path))?,
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        Err(_) if path.as_os_str().to_string_lossy().ends_with(std::path::is_separator) => {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        Err(_) => match fs::read_link(path) {
            Ok(link) => return resolve_target(&path.with_file_name("").join(link)),
            Err(_) => path.into(),
        },
    };
    // A one-byte write detects a disk that is already full.
    create_temporary_sibling(&resolved_path)?.as_file().write_all(b"\n")?;
    let directory = fs::canonicalize(get_parent_directory(&resolved_path))?;
    Ok(Target::RegularFile(directory.join(resolved_path.file_name().unwrap_or_default())))
}

impl Output {
    /// Checks, before any scoring, that `path` is writable and is none of `inputs`.
    pub fn new(path: &Path, inputs: &InputFiles, should_create_directory: bool) -> Result<Self> {
        let output_path = if path == "-" { platform::STDOUT.as_ref() } else { path };
        for output_path in [output_path, &get_partial_path(path)] {
            if let Some(input_path) = platform::get_file_id(output_path).and_then(|id| inputs.0.get(&id)) {
                let (output_path, input_path) = (output_path.display(), input_path.display());
                bail!(ErrorKind::Usage.because(format!(
                    "{output_path} would overwrite the input {input_path}; choose another output path"
                )));
            }
        }
        if platform::is_stdout(path) {
            check_stdout()?;
        }
        if should_create_directory {
            fs::create_dir_all(get_parent_directory(path)).with_context(|| format_write_error(path))?;
        }
        Ok(Self {
            path: path.into(),
            target: resolve_target(path).with_context(|| format_write_error(path))?,
        })
    }

    /// Identifies the files or the stream that it may write, a partial report included.
    pub fn list_destinations(&self) -> Vec<PathBuf> {
        match &self.target {
            Target::RegularFile(path) => {
                [path, &get_partial_path(path)].map(|path| platform::fold_path_case(path)).into()
            }
            _ if self.is_stdout() => vec![platform::STDOUT.into()],
            _ if platform::is_null_device(&self.path) => Vec::new(),
            _ => vec![self.path.clone()],
        }
    }

    pub fn is_stdout(&self) -> bool {
        platform::is_stdout(&self.path)
    }

    pub fn is_stream(&self) -> bool {
        !matches!(self.target, Target::RegularFile(_))
    }

    pub fn write(&self, write_contents: WriteContents) -> Result<()> {
        let result = match &self.target {
            Target::StandardStream(file) => write_buffered(file, write_contents),
            Target::SpecialFile if platform::is_null_device(&self.path) => Ok(()),
            Target::SpecialFile => OpenOptions::new()
                .write(true)
                .truncate(cfg!(unix))
                .open(&self.path)
                .and_then(|file| write_buffered(&file, write_contents)),
            Target::RegularFile(path) => self
                .write_temporary_sibling(path, write_contents)
                .and_then(|file| Ok(_ = file.persist(path)?)),
        };
        result.with_context(|| format_write_error(&self.path))
    }

    /// Saves a report that is incomplete or could not be written, and returns its path, or `None` if the output is
    /// the null device.
    ///
    /// The path is `PATH.partial`. For a stream, or if that fails, it is a new `vmaf-XXXXXX.EXTENSION.partial` in the
    /// temporary directory or, failing that too, the current directory.
    pub fn save_partial(&self, extension: &str, write_contents: WriteContents) -> Result<Option<PathBuf>> {
        if platform::is_null_device(&self.path) {
            return Ok(None);
        }
        if !self.is_stream()
            && let Ok(path) = self.save_partial_sibling(write_contents)
        {
            return Ok(Some(path));
        }
        let suffix = format!(".{extension}.partial");
        let save_in = |directory: &Path| -> Result<_> {
            let file = tempfile::Builder::new().prefix("vmaf-").suffix(&suffix).tempfile_in(directory)?;
            write_buffered(file.as_file(), write_contents)?;
            Ok(Some(file.keep()?.1))
        };
        save_in(&std::env::temp_dir()).or_else(|_| save_in(".".as_ref()))
    }

    /// If `PATH.partial` exists, the larger report gets that name and the other the first unused `PATH.partial.N`.
    fn save_partial_sibling(&self, write_contents: WriteContents) -> io::Result<PathBuf> {
        let partial_path = get_partial_path(&self.path);
        let file = self.write_temporary_sibling(&partial_path, write_contents)?;
        let (size, reserved_path) = (file.as_file().metadata()?.len(), reserve_path(&partial_path)?);
        let is_larger = reserved_path != partial_path
            && fs::symlink_metadata(&partial_path).is_ok_and(|old| old.is_file() && size > old.len());
        if is_larger && fs::rename(&partial_path, &reserved_path).is_ok() {
            let (old_path, new_path) = (partial_path.display(), reserved_path.display());
            print_stderr(format_args!("vmaf: an earlier run's {old_path} was renamed to {new_path}"));
            file.persist_noclobber(&partial_path)?;
            return Ok(partial_path);
        }
        file.persist(&reserved_path)?;
        if reserved_path != partial_path {
            print_stderr(format_args!("vmaf: an earlier run's {} was kept", partial_path.display()));
        }
        Ok(reserved_path)
    }

    fn write_temporary_sibling(
        &self,
        path: &Path,
        write_contents: WriteContents,
    ) -> io::Result<NamedTempFile> {
        let file = create_temporary_sibling(path)?;
        // A private report stays private, and so does its partial report.
        if let Some(existing_path) = [path, &self.path].into_iter().find(|path| path.exists()) {
            platform::copy_permissions(existing_path, &file)?;
        }
        write_buffered(file.as_file(), write_contents)?;
        Ok(file)
    }
}

/// Creates an empty file at the first unused one of `path`, `path.1`, `path.2` and so on, and returns its path.
fn reserve_path(path: &Path) -> io::Result<PathBuf> {
    let (mut candidate, mut number) = (path.to_owned(), 0);
    loop {
        match File::create_new(&candidate) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
            result => return result.map(|_| candidate),
        }
        candidate = path.with_added_extension(number.to_string());
    }
}

fn write_buffered(file: &File, write_contents: WriteContents) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(1 << 16, file);
    write_contents(&mut writer)?;
    writer.flush()
}
