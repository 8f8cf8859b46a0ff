//! The comparison of one feature on one backend.

use serde::Serialize;

use crate::gpu::Backend;
use crate::report::Report;

/// The result of a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    /// Every key of every frame is bit-identical to the CPU's.
    Pass,
    /// Something differs, or the device failed.
    Fail,
    /// Nothing was compared.
    Skip,
}

/// One feature on one backend.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Cell {
    /// The feature with its option suffix, or the preprocessing stage.
    pub feature: String,
    /// The backend that was compared with the CPU.
    pub backend: Backend,
    /// The device's name, if one was opened.
    pub device: Option<String>,
    /// The result.
    pub verdict: Verdict,
    /// The reason for a failure or a skip.
    pub reason: Option<String>,
    /// The number of frames that were compared.
    pub frames: usize,
    /// The number of frames in which every key was identical.
    pub identical_frames: usize,
    /// The maximum absolute difference over all keys. It is infinite, or `null`, if only one side is a number.
    pub largest_difference: f64,
    /// Wall time on the backend, including its allocations.
    pub ms_per_frame: Option<f64>,
    /// Wall time on the CPU.
    pub cpu_ms_per_frame: Option<f64>,
}

impl Cell {
    pub(super) fn new(feature: String, backend: Backend) -> Self {
        Self {
            feature,
            backend,
            device: None,
            verdict: Verdict::Skip,
            reason: None,
            frames: 0,
            identical_frames: 0,
            largest_difference: 0.0,
            ms_per_frame: None,
            cpu_ms_per_frame: None,
        }
    }

    /// Adds the frames of two reports to the counts, and keeps the first difference as the reason.
    pub(super) fn compare_reports(&mut self, expected: &Report, actual: &Report) {
        let mut is_identical = vec![true; expected.frames.len()];
        let mut compare_score = |key: &str, row: Option<usize>, expected: f64, actual: Option<f64>| {
            if actual.is_some_and(|actual| actual.to_bits() == expected.to_bits()) {
                return true;
            }
            let (actual, scope) =
                (actual.unwrap_or(f64::NAN), row.map_or("the clip".into(), |row| format!("frame {row}")));
            // `min` turns NaN into infinity.
            self.largest_difference =
                self.largest_difference.max((actual - expected).abs().min(f64::INFINITY));
            self.reason.get_or_insert_with(|| format!("{key} of {scope} is {actual}, expected {expected}"));
            false
        };
        for (key, scores) in &expected.columns {
            for (row, &score) in scores.iter().enumerate() {
                let actual = actual.scores(key).and_then(|scores| scores.get(row).copied());
                is_identical[row] &= compare_score(key, Some(row), score, actual);
            }
        }
        for (key, score) in expected.aggregates() {
            let actual = actual.aggregates().find(|(known, _)| *known == key).map(|(_, score)| score);
            compare_score(key, None, score, actual);
        }
        self.frames += is_identical.len();
        self.identical_frames += is_identical.iter().filter(|&&is_identical| is_identical).count();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::parity::Clip;
    use crate::{Chroma, Feature, Format};

    #[test]
    fn one_bit_in_any_key_is_a_difference() {
        let format = Format::new(16, 16, Chroma::Yuv420, 8).unwrap();
        let feature = "psnr".parse::<Feature>().unwrap().with_all_keys();
        let expected = Clip::generate(format, 0).score(&feature, None).unwrap();
        let compare_modified = |modify: &dyn Fn(&mut Report)| {
            let (mut cell, mut actual) = (Cell::new("psnr".into(), Backend::Sycl), expected.clone());
            modify(&mut actual);
            cell.compare_reports(&expected, &actual);
            (cell.identical_frames, cell.largest_difference, cell.reason.unwrap_or_default())
        };
        assert_eq!(compare_modified(&|_| ()), (6, 0.0, String::new()));
        let (frame_count, difference, reason) =
            compare_modified(&|actual| actual.columns[5].1[2] = actual.columns[5].1[2].next_up());
        assert!(frame_count == 5 && difference > 0.0 && reason.starts_with("mse_cr of frame 2"), "{reason}");
        assert_eq!(compare_modified(&|actual| actual.columns[0].1[0] = f64::NAN).1, f64::INFINITY);
        assert!(compare_modified(&|actual| actual.aggregates.clear()).2.starts_with("apsnr_y of the clip"));
    }
}
