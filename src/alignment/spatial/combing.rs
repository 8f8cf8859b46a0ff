//! Detects deinterlacing, in the blocks where the reference's two fields differ.
//!
//! There, a deinterlaced frame has the mean of one field. A frame that keeps both has the mean of the two, even if
//! compression or scaling has removed the combing.

use super::view::{LinearFit, View};
use crate::error::Result;
use crate::picture::Windows;

const BLOCK_WIDTH: usize = 8;
const BLOCK_HEIGHT: usize = 8;
/// Minimum amplitude of a combed block, which is half the difference of its fields, in 8-bit steps.
const MIN_AMPLITUDE: f64 = 3.0;
/// Minimum number of combed blocks for a result.
const MIN_BLOCK_COUNT: usize = 32;

/// Sums over the combed blocks. The deviation is the distorted block's mean minus the reference block's.
#[derive(Clone, Default)]
pub struct CombingStatistics {
    block_count: usize,
    amplitude_energy: f64,
    deviation_energy: f64,
    /// The sum of the deviation times the amplitude.
    field_product: f64,
    /// The sum of the two videos' amplitudes' product.
    retained_product: f64,
    is_scaled: bool,
}

impl CombingStatistics {
    /// `levels` is the fit of the views' thumbnails.
    pub fn add_frames(&mut self, reference: View, distorted: View, levels: &LinearFit) -> Result<()> {
        let counts = [reference.area.width / BLOCK_WIDTH, (reference.area.height - 1) / BLOCK_HEIGHT];
        if counts.contains(&0) {
            return Ok(());
        }
        let get_columns = |view: View| Windows::divide(0, view.area.width, counts[0], 1.0);
        let sample_rows =
            |view: View| view.sample([get_columns(view), Windows::from_pixels(0..view.area.height)]);
        let reference_rows = sample_rows(reference)?;
        let is_scaled = reference.area.height != distorted.area.height;
        let distorted_rows = if is_scaled { None } else { Some(sample_rows(distorted)?) };
        let rows =
            Windows { start: 0.5, step: BLOCK_HEIGHT as f64, length: BLOCK_HEIGHT as f64, count: counts[1] };
        let rows = rows.scale(distorted.area.height as f64 / reference.area.height as f64, 0.0);
        for (block, distorted_mean) in
            distorted.sample([get_columns(distorted), rows])?.into_iter().enumerate()
        {
            let (mean, amplitude) = measure_block(&reference_rows, counts[0], block);
            if amplitude.abs() < MIN_AMPLITUDE {
                continue;
            }
            let deviation = (f64::from(distorted_mean) - levels.means[1]) / levels.deviation_ratio()
                + levels.means[0]
                - mean;
            self.block_count += 1;
            self.amplitude_energy += amplitude * amplitude;
            self.deviation_energy += deviation * deviation;
            self.field_product += deviation * amplitude;
            if let Some(rows) = &distorted_rows {
                self.retained_product += amplitude * measure_block(rows, counts[0], block).1;
            }
        }
        self.is_scaled |= is_scaled;
        Ok(())
    }

    pub fn is_conclusive(&self) -> bool {
        self.block_count >= 8 * MIN_BLOCK_COUNT
    }

    pub fn is_deinterlaced(&self) -> bool {
        let [deviation, field_weight, retained] =
            [self.deviation_energy, self.field_product, self.retained_product]
                .map(|sum| sum / self.amplitude_energy);
        let shows_one_field =
            field_weight.abs() > 0.5 && deviation < 2.0 * field_weight.powi(2) && retained < 0.5;
        // Compression that removes all combing also changes the blocks' means.
        let is_blended = !self.is_scaled && retained < 0.1 && deviation < 0.02;
        self.block_count >= MIN_BLOCK_COUNT && (shows_one_field || is_blended)
    }
}

/// Returns a block's mean and amplitude. The outer rows have half the weight, so a gradient has no amplitude.
fn measure_block(rows: &[f32], column_count: usize, block: usize) -> (f64, f64) {
    let (first_row, column) = (block / column_count * BLOCK_HEIGHT, block % column_count);
    let mut fields = [0.0; 2];
    for row in 0..=BLOCK_HEIGHT {
        let weight = if row % BLOCK_HEIGHT == 0 { 0.5 } else { 1.0 } / BLOCK_HEIGHT as f64;
        fields[row % 2] += weight * f64::from(rows[(first_row + row) * column_count + column]);
    }
    (fields[0] + fields[1], fields[0] - fields[1])
}
