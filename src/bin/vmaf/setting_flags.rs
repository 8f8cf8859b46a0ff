//! The flag for each setting that the library's errors can name.

use std::str::FromStr;

use vmaf::{Error, Result, Setting};

/// Returns the flag that controls `setting`.
fn get_flag(setting: Setting) -> &'static str {
    match setting {
        Setting::Backend => "--backend",
        Setting::Threads => "--threads",
        Setting::ExcludedBackends => "--no_cuda, --no_hip or --no_sycl",
        Setting::DeviceList => "--list-backends",
        Setting::Width => "--width",
        Setting::Height => "--height",
        Setting::Chroma => "--pixel_format",
        Setting::Depth => "--bitdepth",
        Setting::FrameRate => "--frame_rate",
        Setting::SkipReference => "--frame_skip_ref",
        Setting::SkipDistorted => "--frame_skip_dist",
        Setting::FrameLimit => "--frame_cnt",
        Setting::Shortest => "--shortest",
        Setting::IgnoreRange => "--ignore_range",
        Setting::Scaler => "--scale",
        Setting::Align => "--align",
        Setting::TimeRange => "--start and --duration",
        Setting::Shard => "--shard",
        Setting::CropReference => "--crop_ref",
        Setting::CropDistorted => "--crop_dist",
        Setting::FilterReference => "--filter_ref",
        Setting::FilterDistorted => "--filter_dist",
        Setting::StreamReference => "--stream_ref",
        Setting::StreamDistorted => "--stream_dist",
        Setting::RangeReference => "--color_range_ref",
        Setting::RangeDistorted => "--color_range_dist",
        Setting::PrimariesReference => "--color_primaries_ref",
        Setting::PrimariesDistorted => "--color_primaries_dist",
        Setting::TransferReference => "--color_trc_ref",
        Setting::TransferDistorted => "--color_trc_dist",
        Setting::MatrixDistorted => "--color_matrix_dist",
        Setting::MatrixReference => "--color_matrix_ref",
        Setting::IgnoreRotationReference => "--ignore_rotation_ref",
        Setting::IgnoreRotationDistorted => "--ignore_rotation_dist",
        other => other.into(),
    }
}

/// Makes `error` name flags instead of the library's settings.
pub fn with_flag_names(error: Error) -> Error {
    error.with_setting_names(get_flag)
}

/// A clap value parser for a library type, whose error names flags.
pub fn parse_flag_value<T: FromStr<Err = Error>>(text: &str) -> Result<T> {
    text.parse().map_err(with_flag_names)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use strum::VariantArray;

    use super::*;

    #[test]
    fn every_setting_maps_to_flags_that_exist() {
        let command = crate::flags::Cli::command();
        let long_names: Vec<_> = command.get_arguments().filter_map(clap::Arg::get_long).collect();
        for &setting in Setting::VARIANTS {
            let flags: Vec<_> =
                get_flag(setting).split([' ', ',']).filter_map(|word| word.strip_prefix("--")).collect();
            assert!(!flags.is_empty() && flags.iter().all(|flag| long_names.contains(flag)), "{setting:?}");
        }
    }
}
