//! `--worst_frames`: writes the pictures of each video's worst frames.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use vmaf::report::WorstFrame;
use vmaf::{ErrorKind, Report, Run};

use crate::console::print_warning;
use crate::output::{InputFiles, Output};
use crate::output_template::get_video_name;
use crate::video_list::VideoPair;

#[derive(Args)]
#[command(rename_all = "snake_case")]
pub struct WorstFrameArgs {
    /// Write PNG files of each video's worst frames to DIR: the reference, the distorted picture, and a map of the
    /// distortion. --html shows them too
    #[arg(long, value_name = "DIR", conflicts_with = "shard")]
    worst_frames: Option<PathBuf>,
    /// The number of worst frames of each video
    #[arg(long, value_name = "N", default_value = "3", requires = "worst_frames", value_parser = clap::value_parser!(u16).range(1..))]
    worst_frame_count: u16,
}

pub struct WorstFrameWriter<'a> {
    directory: &'a Path,
    frame_count: usize,
    pairs: &'a [VideoPair],
    inputs: &'a InputFiles,
    has_html: bool,
}

impl<'a> WorstFrameWriter<'a> {
    /// Returns `None` if the flag is not given. It checks that the directory is writable and that no input is a pipe.
    pub fn new(
        flags: &'a WorstFrameArgs,
        pairs: &'a [VideoPair],
        inputs: &'a InputFiles,
        has_html: bool,
    ) -> Result<Option<Self>> {
        let Some(directory) = &flags.worst_frames else { return Ok(None) };
        if let Some(path) = pairs
            .iter()
            .flat_map(|pair| [&pair.reference, &pair.distorted])
            .find(|path| vmaf::input::is_pipe(path))
        {
            let message = format!(
                "--worst_frames reads its frames again, but {} is a pipe; write it to a file",
                path.display()
            );
            bail!(ErrorKind::Usage.because(message));
        }
        let writability = fs::create_dir_all(directory).and_then(|()| tempfile::tempfile_in(directory));
        writability.with_context(|| format!("cannot write to the directory {}", directory.display()))?;
        Ok(Some(Self { directory, frame_count: flags.worst_frame_count.into(), pairs, inputs, has_html }))
    }

    /// `results` are those of `run`, whose videos have `video_indices`. Returns the errors.
    pub fn write_pictures(
        &self,
        run: &mut Run,
        video_indices: &[usize],
        results: &mut [vmaf::Result<Report>],
    ) -> Vec<anyhow::Error> {
        let reports: Vec<_> = results.iter().map(|result| result.as_ref().ok().cloned()).collect();
        let mut errors = Vec::new();
        let write_frame = |rung_index: usize, frame: WorstFrame| {
            errors.extend(self.write_files(video_indices[rung_index], &frame).err());
            if let (Ok(report), true) = (&mut results[rung_index], self.has_html) {
                report.add_preview(&frame, self.frame_count * self.pairs.len());
            }
        };
        let result = run.visit_worst_frames(
            &reports.iter().map(Option::as_ref).collect::<Vec<_>>(),
            self.frame_count,
            write_frame,
        );
        errors.extend(result.err().map(Into::into));
        errors
    }

    fn write_files(&self, video_index: usize, frame: &WorstFrame) -> Result<()> {
        if frame.map.is_none() {
            print_warning(&format!("{} has no per-pixel terms, so its worst frames have no map", frame.key));
        }
        for (role, image) in [
            ("reference", Some(&frame.reference)),
            ("distorted", Some(&frame.distorted)),
            ("map", frame.map.as_ref()),
        ] {
            let mut name = OsString::from(format!("{}-", video_index + 1));
            name.push(get_video_name(&self.pairs[video_index].distorted));
            name.push(format!("-frame{:06}-{role}.png", frame.frame));
            if let Some(image) = image {
                Output::new(&self.directory.join(name), self.inputs, false)?
                    .write(&|out| image.write_png(out))?;
            }
        }
        Ok(())
    }
}
