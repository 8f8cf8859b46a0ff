//! Writes each scale's c-values as raw 16-bit grayscale video.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::{CambiConfig, SCALE_COUNT};
use crate::error::{Result, fail};
use crate::{ErrorKind, platform};

pub struct Heatmaps {
    output_directory: PathBuf,
    config: CambiConfig,
    /// Created when the first frame is written.
    files: OnceLock<io::Result<Vec<File>>>,
}

/// Rejects requests that would overwrite each other's files.
pub fn check_distinct_directories<'a>(all_heatmaps: impl Iterator<Item = &'a Heatmaps>) -> Result<()> {
    let mut directories = std::collections::HashSet::new();
    match all_heatmaps.into_iter().find(|heatmaps| !directories.insert(&heatmaps.output_directory)) {
        Some(duplicate) => fail!(
            Feature,
            "two requests would write heatmaps to {}; give each a different heatmaps_path",
            duplicate.output_directory.display()
        ),
        None => Ok(()),
    }
}

impl Heatmaps {
    pub fn new(output_directory: &Path, config: &CambiConfig) -> Self {
        Self { output_directory: output_directory.into(), config: config.clone(), files: OnceLock::new() }
    }

    /// `c_values` holds all scales consecutively.
    pub fn write(&self, frame_index: u64, c_values: &[f32]) -> Result<()> {
        let to_write_error = |error: &io::Error| {
            ErrorKind::System
                .because(format!("cannot write heatmaps to {}: {error}", self.output_directory.display()))
        };
        let create_file = |scale: usize| {
            let [width, height] = self.config.scale_size(scale);
            File::create(
                self.output_directory.join(format!("cambi_heatmap_scale_{scale}_{width}x{height}_16b.gray")),
            )
        };
        let files = self.files.get_or_init(|| {
            fs::create_dir_all(&self.output_directory)
                .and_then(|()| (0..SCALE_COUNT).map(create_file).collect())
        });
        let max_weight = self.config.steps.iter().fold(0, |maximum, step| maximum.max(step.weight as usize));
        let gain = 65535.0 / (max_weight * self.config.window_size.pow(2) / 4) as f64;
        for (scale, file) in files.as_ref().map_err(to_write_error)?.iter().enumerate() {
            let c_values = &c_values[self.config.scale_offset(scale)..self.config.scale_offset(scale + 1)];
            let bytes: Vec<u8> = c_values
                .iter()
                .flat_map(|&c_value| ((gain * f64::from(c_value)) as u16).to_le_bytes())
                .collect();
            platform::write_all_at(file, &bytes, frame_index * bytes.len() as u64)
                .map_err(|error| to_write_error(&error))?;
        }
        Ok(())
    }
}
