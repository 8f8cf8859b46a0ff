//! Chooses a model for inputs whose caller has named none.

use crate::input::Ladder;
use crate::model::DEFAULT_MODEL;

/// The model that is scored for HDR inputs when none is specified.
pub const DEFAULT_HDR_MODEL: &str = "hdr_vmaf_v1.1.8_3d0h";

impl Ladder {
    /// Returns [`DEFAULT_HDR_MODEL`] if the reference and a distorted video are PQ or HLG and have all their color
    /// tags, and otherwise [`DEFAULT_MODEL`].
    pub fn select_default_model(&self) -> &'static str {
        let mut colors =
            self.iter_stream_pairs().flatten().map(|pair| pair.streams.map(|stream| stream.format.color));
        let is_hdr = colors.any(|colors| colors.iter().all(|color| color.is_hdr() && color.is_complete()));
        if is_hdr { DEFAULT_HDR_MODEL } else { DEFAULT_MODEL }
    }
}
