//! How sample values map to colors, in the terms of ITU-T H.273. Each value parses from FFmpeg's and libvmaf's names.

use strum::{Display, EnumString};

/// The range of sample values that spans black to white.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
pub enum ColorRange {
    /// At 8 bits, 16 to 235 for luma and 16 to 240 for chroma.
    #[strum(to_string = "limited", serialize = "tv")]
    Limited,
    /// All values of the bit depth.
    #[strum(to_string = "full", serialize = "pc")]
    Full,
}

/// The matrix from R'G'B' to luma and chroma.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum MatrixCoefficients {
    /// The identity: the three 4:4:4 planes are G', B' and R'.
    #[strum(to_string = "rgb", serialize = "gbr")]
    Rgb,
    /// ITU-R BT.601, also tagged as BT.470 BG or SMPTE 170M.
    #[strum(to_string = "bt601", serialize = "bt470bg", serialize = "smpte170m")]
    Bt601,
    /// ITU-R BT.709.
    Bt709,
    /// United States FCC title 47.
    Fcc,
    /// SMPTE ST 240.
    Smpte240M,
    /// YCgCo.
    Ycgco,
    /// ITU-R BT.2020, non-constant luminance.
    #[strum(to_string = "bt2020nc")]
    Bt2020Ncl,
    /// ITU-R BT.2020, constant luminance.
    #[strum(to_string = "bt2020c")]
    Bt2020Cl,
    /// ITU-R BT.2100 ICtCp.
    Ictcp,
    /// Any other tagged matrix, which cannot be converted.
    Other,
}

impl MatrixCoefficients {
    /// The weights of R', G' and B' in luma, if the chroma planes are the scaled differences of B' and R' from it.
    pub(crate) fn luma_weights(self) -> Option<[f64; 3]> {
        match self {
            Self::Bt601 => Some([0.299, 0.587, 0.114]),
            Self::Bt709 => Some([0.2126, 0.7152, 0.0722]),
            Self::Fcc => Some([0.30, 0.59, 0.11]),
            Self::Smpte240M => Some([0.212, 0.701, 0.087]),
            Self::Bt2020Ncl => Some([0.2627, 0.6780, 0.0593]),
            Self::Rgb | Self::Ycgco | Self::Bt2020Cl | Self::Ictcp | Self::Other => None,
        }
    }
}

/// The chromaticities of the red, green and blue primaries and of the white point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum ColorPrimaries {
    /// ITU-R BT.709 and sRGB.
    Bt709,
    /// ITU-R BT.470 System M.
    Bt470M,
    /// ITU-R BT.601 with 625 lines.
    Bt470Bg,
    /// ITU-R BT.601 with 525 lines, and SMPTE ST 240.
    #[strum(to_string = "smpte170m", serialize = "smpte240m")]
    Smpte170M,
    /// Generic film.
    Film,
    /// ITU-R BT.2020.
    Bt2020,
    /// DCI-P3, SMPTE RP 431-2.
    Smpte431,
    /// Display P3, SMPTE EG 432-1.
    Smpte432,
    /// EBU Tech. 3213-E.
    #[strum(to_string = "ebu3213", serialize = "jedec-p22")]
    Ebu3213,
    /// Any other tagged primaries, which cannot be converted.
    Other,
}

/// The transfer function between linear light and R'G'B'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
#[non_exhaustive]
pub enum TransferCharacteristics {
    /// SDR. The gamma curves of BT.709, BT.601, BT.2020, BT.470 and sRGB are tagged interchangeably in practice, and
    /// count as one.
    #[strum(to_string = "bt709", serialize = "smpte170m", serialize = "smpte240m", serialize = "bt470m")]
    #[strum(serialize = "bt470bg", serialize = "gamma22", serialize = "gamma28", serialize = "bt1361e")]
    #[strum(
        serialize = "bt2020-10",
        serialize = "bt2020-12",
        serialize = "iec61966-2-1",
        serialize = "iec61966-2-4"
    )]
    Bt709,
    /// The perceptual quantizer of SMPTE ST 2084.
    #[strum(to_string = "pq", serialize = "smpte2084")]
    Pq,
    /// Hybrid log-gamma.
    #[strum(to_string = "hlg", serialize = "arib-std-b67")]
    Hlg,
    /// Any other tagged transfer function, such as linear or logarithmic.
    #[strum(to_string = "other")]
    Other,
}

/// The position of a subsampled chroma sample relative to the luma samples that it covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum ChromaLocation {
    /// On the left column, between the rows: the default of MPEG-2, H.264 and HEVC.
    Left,
    /// Between the columns and the rows, as in JPEG.
    Center,
    /// On the top left sample, as in BT.2020.
    TopLeft,
}

/// A picture's color tags. `None` means unspecified.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ColorDescription {
    /// The range of sample values.
    pub range: Option<ColorRange>,
    /// The matrix coefficients.
    pub matrix: Option<MatrixCoefficients>,
    /// The color primaries.
    pub primaries: Option<ColorPrimaries>,
    /// The transfer characteristics.
    pub transfer: Option<TransferCharacteristics>,
    /// The chroma sample location.
    pub chroma_location: Option<ChromaLocation>,
}

impl ColorDescription {
    /// No tags.
    pub const UNSPECIFIED: Self =
        Self { range: None, matrix: None, primaries: None, transfer: None, chroma_location: None };

    /// Returns these tags, with those of `fallback` where they are unspecified.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            range: self.range.or(fallback.range),
            matrix: self.matrix.or(fallback.matrix),
            primaries: self.primaries.or(fallback.primaries),
            transfer: self.transfer.or(fallback.transfer),
            chroma_location: self.chroma_location.or(fallback.chroma_location),
        }
    }

    /// The name and value of the range, the primaries, the transfer function and the matrix.
    pub(crate) fn list_tags(&self) -> [(&'static str, Option<String>); 4] {
        [
            ("range", self.range.map(|tag| tag.to_string())),
            ("primaries", self.primaries.map(|tag| tag.to_string())),
            ("transfer", self.transfer.map(|tag| tag.to_string())),
            ("matrix", self.matrix.map(|tag| tag.to_string())),
        ]
    }

    /// Joins those four values, as in `limited:bt2020:pq:bt2020nc`.
    pub(crate) fn format_tags(&self) -> String {
        self.list_tags().map(|(_, value)| value.unwrap_or_else(|| "unknown".into())).join(":")
    }

    /// Whether the range, the primaries, the transfer function and the matrix are all specified.
    pub fn is_complete(&self) -> bool {
        self.range.is_some() && self.primaries.is_some() && self.transfer.is_some() && self.matrix.is_some()
    }

    /// Whether the transfer function is PQ or HLG.
    pub fn is_hdr(&self) -> bool {
        matches!(self.transfer, Some(TransferCharacteristics::Pq | TransferCharacteristics::Hlg))
    }

    /// Whether the planes are G', B' and R'.
    pub fn is_rgb(&self) -> bool {
        self.matrix == Some(MatrixCoefficients::Rgb)
    }

    /// Whether the range is tagged as full.
    pub fn is_full_range(&self) -> bool {
        self.range == Some(ColorRange::Full)
    }
}
