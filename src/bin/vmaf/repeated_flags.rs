//! Rejects a repeated flag whose earlier value would be dropped at the cost of a wrong score or a missing output.
//!
//! For every other flag the last value wins, as in libvmaf, so that a script can override its own defaults.

use std::ffi::OsString;

use clap::{Arg, ArgAction, ArgMatches, Command};
use vmaf::{ErrorKind, Result};

/// Returns why the flag `id` cannot have two different values, or `None` if the last value may win.
fn get_conflict_reason(id: &str, is_ladder: bool) -> Option<&'static str> {
    Some(match id {
        "reference" => "a run has one reference, so run vmaf once for each",
        "distorted" => "vmaf parity takes one distorted video",
        "pairs" => "join the lists",
        "output" | "html" | "summary" | "worst_frames" | "shard" => "only one of them would be written",
        "width" | "height" | "pixel_format" | "bitdepth" => "one value applies to every raw input",
        "width_ref" | "height_ref" => "a run has one reference",
        "start" | "duration" | "frame_cnt" | "frame_skip_ref" | "frame_skip_dist" | "scale" | "align"
        | "subsample"
            if is_ladder =>
        {
            "one value applies to every distorted video, so run vmaf once for each"
        }
        _ if id.starts_with("filter_") => "join the filters with a comma",
        _ if is_ladder && id.ends_with("_dist") => {
            "one value applies to every distorted video, so run vmaf once for each"
        }
        _ => return None,
    })
}

fn is_single_valued(flag: &Arg) -> bool {
    matches!(flag.get_action(), ArgAction::Set) && !flag.is_positional()
}

/// Makes each single-valued flag keep all of its values.
fn retain_all_values(command: Command) -> Command {
    let append = |flag: Arg| if is_single_valued(&flag) { flag.action(ArgAction::Append) } else { flag };
    command.mut_args(append).mut_subcommands(retain_all_values)
}

fn check_matches(command: &Command, matches: &ArgMatches) -> Result<()> {
    if let Some((name, matches)) = matches.subcommand() {
        return check_matches(command.find_subcommand(name).expect("clap matched it"), matches);
    }
    let get_values = |id: &str| matches.try_get_raw(id).ok().flatten().unwrap_or_default();
    let is_ladder = get_values("distorted").len() > 1;
    for flag in command.get_arguments().filter(|flag| is_single_valued(flag)) {
        let id = flag.get_id().as_str();
        let mut values = get_values(id);
        if let Some(first) = values.next()
            && let Some(second) = values.find(|&value| value != first)
            && let Some(reason) = get_conflict_reason(id, is_ladder)
        {
            let (first, second) = (first.display(), second.display());
            let message = format!("--{id} is given twice, as {first} and {second}; {reason}");
            return Err(ErrorKind::Usage.because(message));
        }
    }
    Ok(())
}

/// Fails if `arguments` give such a flag two different values. Other errors are left for the main parser to report.
pub fn check_repeated_flags(command: &Command, arguments: &[OsString]) -> Result<()> {
    let matches = retain_all_values(command.clone()).try_get_matches_from(arguments);
    matches.map_or(Ok(()), |matches| check_matches(command, &matches))
}
