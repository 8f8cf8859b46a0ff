//! A context's settings, from `VmafConfiguration` and the environment.

use std::ffi::OsString;

use vmaf::{Backend, ColorDescription, Config, LogLevel, Logger, Setting};

use crate::api::context::VmafConfiguration;
use crate::api::context::VmafLogLevel::{self, *};
use crate::boundary::{Failure, Result, write_log};

const BACKEND_VARIABLE: &str = "VMAF_BACKEND";
const THREADS_VARIABLE: &str = "VMAF_THREADS";
const COLOR_VARIABLE: &str = "VMAF_INPUT_COLOR";

pub struct Settings {
    pub config: Config,
    /// The color of every picture, which `VmafPicture` cannot hold.
    pub color: ColorDescription,
}

impl Settings {
    /// `get_variable` looks up an environment variable. An empty one counts as unset.
    pub fn new(
        configuration: &VmafConfiguration,
        log_level: VmafLogLevel,
        get_variable: impl Fn(&'static str) -> Option<OsString>,
    ) -> Result<Self> {
        let get_entry = |name| Some((name, get_variable(name).filter(|value| !value.is_empty())?));
        let backend = parse_entry(get_entry(BACKEND_VARIABLE), "auto, cpu, cuda, hip or sycl", |text| {
            text.parse().ok()
        })?;
        let threads =
            parse_entry(get_entry(THREADS_VARIABLE), "a thread count or auto", |text| match text {
                "auto" => Some(None),
                _ => text.parse().ok().map(Some),
            })?;
        let color_syntax = "RANGE:PRIMARIES:TRANSFER:MATRIX, such as limited:bt2020:pq:bt2020nc";
        let color = parse_entry(get_entry(COLOR_VARIABLE), color_syntax, parse_color)?;
        let config = Config {
            subsample: configuration.n_subsample.into(),
            threads: threads.unwrap_or(Some(configuration.n_threads as usize)),
            // No instruction set has one of the upper bits.
            cpumask: configuration.cpumask as u32,
            backend: if configuration.gpumask == 0 { backend.unwrap_or_default() } else { Backend::Cpu },
            logger: Logger::new(move |level, message| {
                let level =
                    if level == LogLevel::Warning { VMAF_LOG_LEVEL_WARNING } else { VMAF_LOG_LEVEL_INFO };
                write_log(log_level, level, message);
            }),
            ..Config::default()
        };
        Ok(Self { config, color: color.unwrap_or_default() })
    }
}

/// Parses an environment variable's `(name, value)`, if it is set.
fn parse_entry<T>(
    entry: Option<(&str, OsString)>,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<Option<T>> {
    let parse_value = |(name, value): (&str, OsString)| {
        let parsed = value.to_str().and_then(parse);
        parsed.ok_or_else(|| {
            Failure::new(format_args!("invalid value {value:?} for {name}; expected {expected}"))
        })
    };
    entry.map(parse_value).transpose()
}

fn parse_color(text: &str) -> Option<ColorDescription> {
    let [range, primaries, transfer, matrix] = text.split(':').collect::<Vec<_>>()[..] else { return None };
    Some(ColorDescription {
        range: Some(range.parse().ok()?),
        primaries: Some(primaries.parse().ok()?),
        transfer: Some(transfer.parse().ok()?),
        matrix: Some(matrix.parse().ok()?),
        chroma_location: None,
    })
}

/// Names a setting in an error's advice as a user of the C library knows it.
pub fn get_setting_name(setting: Setting) -> &'static str {
    use Setting::*;
    match setting {
        Backend => BACKEND_VARIABLE,
        Threads => "n_threads or VMAF_THREADS",
        DeviceList => "vmaf --list-backends",
        RangeReference | PrimariesReference | TransferReference | MatrixReference | RangeDistorted
        | PrimariesDistorted | TransferDistorted | MatrixDistorted => {
            "VMAF_INPUT_COLOR=RANGE:PRIMARIES:TRANSFER:MATRIX"
        }
        _ => setting.into(),
    }
}

#[cfg(test)]
mod tests {
    use vmaf::{ColorPrimaries, ColorRange, MatrixCoefficients, TransferCharacteristics};

    use super::*;
    use crate::tests::create_configuration;

    fn create_settings(gpumask: u64, name: &str, value: &str) -> Result<Settings> {
        let configuration = VmafConfiguration { gpumask, ..create_configuration(3, 1) };
        Settings::new(&configuration, VMAF_LOG_LEVEL_NONE, |requested| {
            (requested == name).then(|| value.into())
        })
    }

    #[test]
    fn the_backend_is_auto_unless_the_environment_or_gpumask_selects_one() {
        let get_backend =
            |gpumask, value| create_settings(gpumask, "VMAF_BACKEND", value).unwrap().config.backend;
        assert_eq!([get_backend(0, ""), get_backend(0, "hip")], [Backend::Auto, Backend::Hip]);
        assert_eq!([get_backend(1 << 40, ""), get_backend(1, "hip")], [Backend::Cpu; 2]);
    }

    #[test]
    fn the_environment_overrides_the_thread_count() {
        let get_threads = |value| create_settings(0, "VMAF_THREADS", value).unwrap().config.threads;
        assert_eq!(["", "0", "12", "auto"].map(get_threads), [Some(3), Some(0), Some(12), None]);
    }

    #[test]
    fn the_color_is_range_primaries_transfer_and_matrix() {
        let expected = ColorDescription {
            range: Some(ColorRange::Limited),
            primaries: Some(ColorPrimaries::Bt2020),
            transfer: Some(TransferCharacteristics::Pq),
            matrix: Some(MatrixCoefficients::Bt2020Ncl),
            chroma_location: None,
        };
        assert_eq!(
            create_settings(0, "VMAF_INPUT_COLOR", "limited:bt2020:pq:bt2020nc").unwrap().color,
            expected
        );
    }

    #[test]
    fn a_color_with_any_one_character_replaced_is_rejected() {
        let text = "limited:bt2020:pq:bt2020nc";
        for (index, character) in
            (0..text.len()).flat_map(|index| ['\0', ' ', '=', 'é', '😀'].map(|character| (index, character)))
        {
            let mutated = format!("{}{character}{}", &text[..index], &text[index + 1..]);
            assert_eq!(parse_color(&mutated), None, "{mutated:?}");
        }
    }

    #[test]
    fn an_invalid_value_is_an_error_that_names_its_variable() {
        for (name, value) in [
            ("VMAF_BACKEND", "gpu"),
            ("VMAF_THREADS", "-1"),
            ("VMAF_INPUT_COLOR", "limited:bt2020:pq"),
            ("VMAF_INPUT_COLOR", "limited:pq:bt2020:bt2020nc"),
        ] {
            assert!(format!("{:?}", create_settings(0, name, value).err().unwrap()).contains(name));
        }
    }
}
