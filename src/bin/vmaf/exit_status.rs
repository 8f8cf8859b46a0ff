//! Converts an error into a message on stderr and an exit status.

use vmaf::ErrorKind;

use crate::console::print_stderr;
use crate::gates::GateFailure;
use crate::setting_flags::with_flag_names;

const GATE_EXIT_STATUS: u8 = 104;
pub const DEFAULT_EXIT_STATUS: u8 = 255;

/// Each exit status, the error kinds that map to it, and its description in the manual.
pub const EXIT_STATUSES: [(u8, &[ErrorKind], &str); 8] = [
    (0, &[], "Every frame was scored and the report written."),
    (1, &[ErrorKind::Usage], "The command line is invalid."),
    (100, &[ErrorKind::Backend], "The requested backend is unavailable or failed."),
    (102, &[ErrorKind::Length], "An input is empty, truncated, or shorter than the other."),
    (
        103,
        &[ErrorKind::Alignment],
        "The content shows an offset, a dropped frame, a crop or a color range that needs a flag.",
    ),
    (
        GATE_EXIT_STATUS,
        &[],
        "A score missed a limit of --fail_below or --fail_above. The reports were written.",
    ),
    (234, &[ErrorKind::Unscorable], "A feature cannot score these frames with these options."),
    (
        DEFAULT_EXIT_STATUS,
        &[],
        "An invalid input, model or feature, too little memory, or a report that cannot be written.",
    ),
];

/// Joins the chain of causes. It ends at a library error, whose message already includes its source.
fn format_error(error: &anyhow::Error) -> String {
    let mut messages = Vec::new();
    for cause in error.chain() {
        if let Some(error) = cause.downcast_ref::<vmaf::Error>() {
            messages.push(with_flag_names(error.clone()).to_string());
            break;
        }
        messages.push(cause.to_string());
    }
    messages.join(": ")
}

fn get_exit_status(error: &anyhow::Error) -> u8 {
    if error.is::<GateFailure>() {
        return GATE_EXIT_STATUS;
    }
    let kind = error.downcast_ref::<vmaf::Error>().map(vmaf::Error::kind);
    let entry = kind.and_then(|kind| EXIT_STATUSES.iter().find(|(_, kinds, _)| kinds.contains(&kind)));
    entry.map_or(DEFAULT_EXIT_STATUS, |&(status, ..)| status)
}

/// Prints `errors` without consecutive duplicates. Returns the exit status of the first, or 0 if there is none.
pub fn report_errors(errors: &[anyhow::Error]) -> u8 {
    let mut messages: Vec<_> = errors.iter().map(format_error).collect();
    messages.dedup();
    messages.iter().for_each(|message| print_stderr(format_args!("vmaf: error: {message}")));
    errors.first().map_or(0, get_exit_status)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn context_keeps_the_exit_status_and_each_cause_appears_once() {
        let error = anyhow::Error::from(ErrorKind::Length.because("no frames")).context("a.y4m");
        assert_eq!((format_error(&error).as_str(), get_exit_status(&error)), ("a.y4m: no frames", 102));
        let error = anyhow::Error::from(std::io::Error::other("disk removed")).context("cannot write");
        assert_eq!(
            (format_error(&error).as_str(), get_exit_status(&error)),
            ("cannot write: disk removed", 255)
        );
        let error = vmaf::Model::load("path=/absent/model.json").unwrap_err().into();
        assert_eq!(format_error(&error).matches("os error").count(), 1, "{error}");
    }
}
