//! The behavior of `getopt_long` and `strtoul` that scripts written for libvmaf rely on.

use std::ffi::OsString;

use clap::{Arg, Command};
use clap_lex::RawArgs;
use vmaf::{ErrorKind, Result};

use crate::presets;

/// Abbreviations are matched against these first, so that a new flag never breaks an old script. All but the
/// last two are libvmaf's.
const PREFERRED_FLAGS: [&str; 27] = [
    "reference",
    "distorted",
    "width",
    "height",
    "pixel_format",
    "bitdepth",
    "model",
    "output",
    "xml",
    "json",
    "csv",
    "sub",
    "threads",
    "feature",
    "subsample",
    "cpumask",
    "gpumask",
    "aom_ctc",
    "nflx_ctc",
    "frame_cnt",
    "frame_skip_ref",
    "frame_skip_dist",
    "no_prediction",
    "version",
    "quiet",
    "ignore_range",
    "strict_backend",
];

/// Flags of libvmaf and its VMAFx fork that are not implemented, by prefix, with `_` for `-`.
const UNSUPPORTED_FLAG_PREFIXES: [&str; 8] = [
    "provenance_sidecar",
    "verify_provenance",
    "check_sample_range",
    "tiny_",
    "dnn_ep",
    "no_reference",
    "no_vulkan",
    "vulkan_",
];

/// Finds the flag that `name_or_prefix` names or abbreviates, trying `preferred_names` first for an abbreviation.
/// Hyphens and underscores are equivalent.
fn resolve_flag<'a>(
    command: &'a Command,
    preferred_names: &[&'a str],
    name_or_prefix: &str,
) -> Result<Option<&'a Arg>> {
    let normalize = |name: &str| name.replace('-', "_");
    let normalized = normalize(name_or_prefix);
    let long_names: Vec<_> = command.get_arguments().filter_map(Arg::get_long).collect();
    let filter_by_prefix = |names: &[&'a str]| {
        names.iter().copied().filter(|name| normalize(name).starts_with(&normalized)).collect()
    };
    let exact_matches = long_names.iter().copied().filter(|name| normalize(name) == normalized).collect();
    let candidates: [Vec<&str>; 3] =
        [exact_matches, filter_by_prefix(preferred_names), filter_by_prefix(&long_names)];
    let name = match candidates.iter().find(|names| !names.is_empty()).map(Vec::as_slice) {
        None => &normalized,
        Some([name]) => *name,
        Some(names) => {
            return Err(ErrorKind::Usage
                .because(format!("--{name_or_prefix} is ambiguous: it matches --{}", names.join(" or --"))));
        }
    };
    let flag = command.get_arguments().find(|flag| flag.get_long() == Some(name));
    if flag.is_none() && UNSUPPORTED_FLAG_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
        return Err(ErrorKind::Usage
            .because(format!("--{name_or_prefix} is not implemented in this vmaf; remove it")));
    }
    Ok(flag)
}

/// Expands each abbreviated long flag, inserts the flags that each preset implies after it, and repeats `-d` before each
/// further file. Unrecognized arguments are left for clap to reject.
pub fn expand_arguments(
    command: &Command,
    arguments: impl IntoIterator<Item = OsString>,
) -> Result<Vec<OsString>> {
    let takes_value = |flag: &Arg| flag.get_action().takes_values();
    let raw = RawArgs::new(arguments);
    let mut cursor = raw.cursor();
    let mut expanded: Vec<OsString> = raw.next_os(&mut cursor).into_iter().map(Into::into).collect();
    let subcommand = raw.peek_os(&cursor).and_then(|first| command.find_subcommand(first));
    let (command, preferred_names) =
        subcommand.map_or((command, &PREFERRED_FLAGS[..]), |subcommand| (subcommand, &[]));
    let mut follows_distorted = false;
    while let Some(argument) = raw.next(&mut cursor) {
        if follows_distorted && !(argument.is_long() || argument.is_short() || argument.is_escape()) {
            expanded.extend(["-d".into(), argument.to_value_os().into()]);
            continue;
        }
        follows_distorted = false;
        let mut full_argument = argument.to_value_os().to_owned();
        let (mut value_follows, mut implied_arguments) = (false, Vec::new());
        if let Some((Ok(name_or_prefix), attached_value)) = argument.to_long() {
            if let Some(flag) = resolve_flag(command, preferred_names, name_or_prefix)? {
                full_argument = format!(
                    "--{}{}",
                    flag.get_long().unwrap_or(name_or_prefix),
                    attached_value.map_or("", |_| "=")
                )
                .into();
                full_argument.extend(attached_value);
                follows_distorted = flag.get_id() == "distorted";
                value_follows = takes_value(flag) && attached_value.is_none();
                let value = attached_value.or(raw.peek_os(&cursor)).unwrap_or_default().to_string_lossy();
                implied_arguments = presets::expand_preset(flag.get_long().unwrap_or(name_or_prefix), &value);
            }
        } else if let Some(mut letters) = argument.to_short() {
            let has_value = |letter| {
                command.get_arguments().any(|flag| flag.get_short() == Some(letter) && takes_value(flag))
            };
            let letter = letters.find_map(|letter| letter.ok().filter(|&letter| has_value(letter)));
            (value_follows, follows_distorted) =
                (letter.is_some() && letters.is_empty(), letter == Some('d'));
        }
        expanded.push(full_argument);
        if argument.is_escape() {
            expanded.extend(raw.remaining(&mut cursor).map(Into::into));
        } else if value_follows {
            expanded.extend(raw.next_os(&mut cursor).map(Into::into));
        }
        expanded.extend(implied_arguments.into_iter().map(Into::into));
    }
    Ok(expanded)
}

/// Parses an integer as `strtoul` does in base 0: `0x10` is hexadecimal, `010` octal, and `-1` has all 32 bits set.
pub fn parse_c_integer(text: &str) -> Result<u32, String> {
    let text = text.trim_start();
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    let (digits, radix) = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    match u64::from_str_radix(digits, radix) {
        Ok(value) if !digits.starts_with('+') => {
            Ok(if text.starts_with('-') { value.wrapping_neg() } else { value } as u32)
        }
        _ => Err("expected an integer".into()),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn expand_line(line: &str) -> Result<String> {
        let arguments = expand_arguments(&crate::Cli::command(), line.split(' ').map(Into::into))?;
        Ok(arguments.join(" ".as_ref()).into_string().unwrap())
    }

    #[test]
    fn libvmaf_abbreviations_keep_their_meaning() {
        assert_eq!(
            expand_line("vmaf --b 8 --ba cpu --thread=1 --sub --subs 2 --p 420 --pr max --no --ignore-range")
                .unwrap(),
            "vmaf --bitdepth 8 --backend cpu --threads=1 --sub --subsample 2 --pixel_format 420 --precision max \
             --no_prediction --ignore_range"
        );
    }

    #[test]
    fn values_are_not_expanded() {
        let line = "vmaf --output --js -qr --ref -d--x --json -- --js";
        assert_eq!(expand_line(line).unwrap(), line);
    }

    #[test]
    fn files_after_the_distorted_one_are_more_rungs() {
        assert_eq!(
            expand_line("vmaf -qd a b - -r c d --dist=e f").unwrap(),
            "vmaf -qd a -d b -d - -r c d --distorted=e -d f"
        );
    }

    #[test]
    fn ambiguous_and_unsupported_flags_are_named() {
        assert!(
            expand_line("vmaf --frame_skip 1")
                .unwrap_err()
                .to_string()
                .contains("--frame_skip_ref or --frame_skip_dist")
        );
        assert!(
            expand_line("vmaf --tiny-model x")
                .unwrap_err()
                .to_string()
                .contains("--tiny-model is not implemented")
        );
    }

    #[test]
    fn integers_are_parsed_as_in_c() {
        assert_eq!(
            ["0x10", "010", "-1", "0", "+7"].map(|text| parse_c_integer(text).unwrap()),
            [16, 8, u32::MAX, 0, 7]
        );
        for text in ["", "1x", "08", "--1", "-+1", "0x"] {
            assert!(parse_c_integer(text).is_err(), "{text}");
        }
    }
}
