//! The alignment mode and the offset changes that a report records.

use serde::{Deserialize, Serialize};

/// How to handle a mismatch that only the content reveals: an offset, dropped or duplicated frames, a crop, a
/// rotation or a color range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Align {
    /// Fail, with the setting that corrects it in the message.
    #[default]
    Check,
    /// Correct it, and record that in the report.
    Auto,
    /// Do not inspect the content.
    Off,
}

/// A change of the offset, where frames of the distorted video were dropped or duplicated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Slip {
    /// The first frame with the new offset, numbered as in the report.
    pub frame: u64,
    /// From `frame` on, distorted frame `n` shows reference frame `n + offset`.
    pub offset: i64,
}

/// Formats the magnitude of `count`, as in `1 frame` or `2 frames`.
pub(crate) fn format_frame_count(count: i64) -> String {
    format!("{} frame{}", count.abs(), if count.abs() == 1 { "" } else { "s" })
}

impl std::fmt::Display for Slip {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (frame, count) = (self.frame, format_frame_count(self.offset));
        match self.offset {
            0 => write!(f, "from frame {frame} it is in step with the reference again"),
            ..0 => {
                write!(f, "from frame {frame} it is {count} behind the reference, as if frames were repeated")
            }
            _ => write!(
                f,
                "from frame {frame} it is {count} ahead of the reference, as if frames were dropped"
            ),
        }
    }
}
