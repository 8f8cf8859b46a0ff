//! The library's error type.

use std::fmt;
use std::sync::Arc;

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A request is malformed or contradicts another.
    Usage,
    /// A model cannot be found, read or applied.
    Model,
    /// A feature, one of its options or an option's value is unknown.
    Feature,
    /// An input cannot be opened or parsed, or two inputs are incompatible.
    Input,
    /// Frames are missing: an input is empty, truncated, or shorter than the other.
    Length,
    /// The content shows a mismatch that a setting can correct: an offset, a dropped frame, a crop or a range.
    Alignment,
    /// A feature cannot score pictures of this size or with these options.
    Unscorable,
    /// The requested backend is unavailable or has failed.
    Backend,
    /// Memory or threads are exhausted, a report cannot be written, or an internal error occurred.
    System,
    /// A [`CancellationToken`](crate::CancellationToken) stopped the operation.
    Cancelled,
}

/// A setting that an error's advice can name. It is displayed as its Rust path, unless the application supplies
/// its own names with [`Error::with_setting_names`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[non_exhaustive]
pub enum Setting {
    /// [`Config::backend`](crate::Config::backend).
    #[strum(serialize = "Config::backend")]
    Backend,
    /// [`Config::threads`](crate::Config::threads).
    #[strum(serialize = "Config::threads")]
    Threads,
    /// [`Config::excluded`](crate::Config::excluded).
    #[strum(serialize = "Config::excluded")]
    ExcludedBackends,
    /// [`Backend::devices`](crate::Backend::devices).
    #[strum(serialize = "Backend::devices")]
    DeviceList,
    /// [`Geometry::width`](crate::input::Geometry::width).
    #[strum(serialize = "Geometry::width")]
    Width,
    /// [`Geometry::height`](crate::input::Geometry::height).
    #[strum(serialize = "Geometry::height")]
    Height,
    /// [`Geometry::chroma`](crate::input::Geometry::chroma).
    #[strum(serialize = "Geometry::chroma")]
    Chroma,
    /// [`Geometry::depth`](crate::input::Geometry::depth).
    #[strum(serialize = "Geometry::depth")]
    Depth,
    /// [`Geometry::frame_rate`](crate::input::Geometry::frame_rate).
    #[strum(serialize = "Geometry::frame_rate")]
    FrameRate,
    /// The first element of [`Pairing::skips`](crate::input::Pairing::skips).
    #[strum(serialize = "Pairing::skips[0]")]
    SkipReference,
    /// The second element of [`Pairing::skips`](crate::input::Pairing::skips).
    #[strum(serialize = "Pairing::skips[1]")]
    SkipDistorted,
    /// [`Pairing::limit`](crate::input::Pairing::limit).
    #[strum(serialize = "Pairing::limit")]
    FrameLimit,
    /// [`Pairing::shortest`](crate::input::Pairing::shortest).
    #[strum(serialize = "Pairing::shortest")]
    Shortest,
    /// [`Pairing::ignore_range`](crate::input::Pairing::ignore_range).
    #[strum(serialize = "Pairing::ignore_range")]
    IgnoreRange,
    /// [`Pairing::scaler`](crate::input::Pairing::scaler).
    #[strum(serialize = "Pairing::scaler")]
    Scaler,
    /// [`Pairing::align`](crate::input::Pairing::align).
    #[strum(serialize = "Pairing::align")]
    Align,
    /// [`Pairing::time_range`](crate::input::Pairing::time_range).
    #[strum(serialize = "Pairing::time_range")]
    TimeRange,
    /// [`Pairing::shard`](crate::input::Pairing::shard).
    #[strum(serialize = "Pairing::shard")]
    Shard,
    /// `reference.color.primaries` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::reference.color.primaries")]
    PrimariesReference,
    /// `distorted.color.primaries` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::distorted.color.primaries")]
    PrimariesDistorted,
    /// `reference.crop` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::reference.crop")]
    CropReference,
    /// `distorted.crop` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::distorted.crop")]
    CropDistorted,
    /// `reference.filter` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::reference.filter")]
    FilterReference,
    /// `distorted.filter` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::distorted.filter")]
    FilterDistorted,
    /// `reference.stream_index` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::reference.stream_index")]
    StreamReference,
    /// `distorted.stream_index` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::distorted.stream_index")]
    StreamDistorted,
    /// `reference.color.range` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::reference.color.range")]
    RangeReference,
    /// `distorted.color.range` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::distorted.color.range")]
    RangeDistorted,
    /// `reference.color.transfer` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::reference.color.transfer")]
    TransferReference,
    /// `distorted.color.transfer` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::distorted.color.transfer")]
    TransferDistorted,
    /// `distorted.color.matrix` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::distorted.color.matrix")]
    MatrixDistorted,
    /// `reference.color.matrix` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::reference.color.matrix")]
    MatrixReference,
    /// `reference.ignore_rotation` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::reference.ignore_rotation")]
    IgnoreRotationReference,
    /// `distorted.ignore_rotation` of [`LadderOptions`](crate::input::LadderOptions).
    #[strum(serialize = "LadderOptions::distorted.ignore_rotation")]
    IgnoreRotationDistorted,
}

/// Maps each setting to the name under which the user knows it.
pub type SettingNames = fn(Setting) -> &'static str;

/// Formats the fix for an error.
type FormatAdvice = dyn Fn(SettingNames) -> String + Send + Sync;

/// Displays as `; ADVICE`, or as nothing if there is no advice.
#[derive(Clone)]
struct Advice {
    format: Option<Arc<FormatAdvice>>,
    setting_names: SettingNames,
}

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.format.as_ref().map_or(Ok(()), |format| write!(f, "; {}", format(self.setting_names)))
    }
}

impl fmt::Debug for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.format.as_ref().map(|format| format(self.setting_names)).fmt(f)
    }
}

/// A failure. Its message names the cause and, where there is one, the fix.
///
/// The message is complete by itself. [`source`](std::error::Error::source) returns the underlying I/O or parser
/// error for callers that inspect it.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    advice: Advice,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.message, self.advice)
    }
}

// A derived implementation would return the `Arc`, which callers cannot downcast to the source's type.
impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause, without the advice.
    pub(crate) fn message(&self) -> &str {
        &self.message
    }

    /// Displays the settings in the advice under an application's own names, such as its command-line flags.
    pub fn with_setting_names(mut self, setting_names: SettingNames) -> Self {
        self.advice.setting_names = setting_names;
        self
    }

    /// Sets the fix that follows the message. `format` gets the name of each [`Setting`] from its argument.
    pub(crate) fn with_advice(
        mut self,
        format: impl Fn(SettingNames) -> String + Send + Sync + 'static,
    ) -> Self {
        self.advice.format = Some(Arc::new(format));
        self
    }

    /// Appends `: SOURCE` to the message, and keeps `source` for inspection.
    pub(crate) fn with_source(mut self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.message = format!("{}: {source}", self.message);
        self.source = Some(Arc::new(source));
        self
    }

    /// Prefixes the message with `CONTEXT: `, unless it already starts with that.
    pub(crate) fn with_context(mut self, context: impl fmt::Display) -> Self {
        let prefix = format!("{context}: ");
        if !self.message.starts_with(&prefix) {
            self.message.insert_str(0, &prefix);
        }
        self
    }

    /// Appends ` (DETAIL)` to the message, before the advice.
    pub(crate) fn with_detail(mut self, detail: impl fmt::Display) -> Self {
        self.message = format!("{} ({detail})", self.message);
        self
    }
}

impl ErrorKind {
    /// Creates an error of this kind.
    pub fn because(self, message: impl Into<String>) -> Error {
        let advice = Advice { format: None, setting_names: |setting| setting.into() };
        Error { kind: self, message: message.into(), advice, source: None }
    }
}

/// Runs `operation`, and converts a panic in it into an [`ErrorKind::System`] error.
///
/// The caller must discard any state that `operation` was modifying when it panicked.
pub(crate) fn catch_panic<T>(operation: impl FnOnce() -> Result<T>) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(operation)).unwrap_or_else(|payload| {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("unknown panic");
        Err(ErrorKind::System.because(format!("internal error: {text}; please report it")))
    })
}

/// Returns an error of the named kind, with a formatted message.
macro_rules! fail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::ErrorKind::$kind.because(format!($($message)+)))
    };
}
pub(crate) use fail;

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn advice_names_settings_as_the_application_does() {
        let error = ErrorKind::Length.because("frame 7 is truncated");
        let error =
            error.with_advice(|name| format!("use {} 7", name(Setting::FrameLimit))).with_context("a.y4m");
        assert_eq!(error.to_string(), "a.y4m: frame 7 is truncated; use Pairing::limit 7");
        assert_eq!(error.with_setting_names(|_| "-n").to_string(), "a.y4m: frame 7 is truncated; use -n 7");
    }

    #[test]
    fn the_source_is_in_the_message_and_can_be_inspected() {
        let error =
            ErrorKind::Input.because("read failed").with_source(std::io::Error::other("disk removed"));
        assert_eq!(error.to_string(), "read failed: disk removed");
        assert!(error.source().unwrap().is::<std::io::Error>());
    }
}
