//! The `vmaf` command.

mod allocator;
mod backend_args;
mod bdrate;
mod compare;
mod completions;
mod console;
mod conversion_args;
mod exit_status;
mod flags;
mod gates;
mod getopt_compat;
mod help;
mod list_backends;
#[cfg(test)]
mod manual;
mod merge;
mod output;
mod output_template;
mod parity;
mod platform;
mod presets;
mod repeated_flags;
mod report_args;
mod report_writer;
mod score;
mod score_text;
mod setting_flags;
mod time_args;
mod video_list;
mod worst_frames;

use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches};

use crate::console::{print_stderr, print_stdout};
use crate::flags::{Cli, CliCommand};

fn main() -> ExitCode {
    platform::prepare_process();
    // These subcommands have one exit status for every error.
    let error_status = match std::env::args_os().nth(1) {
        Some(name) if name == "compare" => Some(compare::ERROR_EXIT_CODE),
        Some(name) if name == "parity" => Some(parity::ERROR_EXIT_CODE),
        _ => None,
    };
    let status = parse_arguments().and_then(|cli| run_command(&cli)).unwrap_or_else(|error| {
        let status = match error.downcast::<clap::Error>() {
            Ok(error) => report_parser_exit(&error),
            Err(error) => exit_status::report_errors(&[error]),
        };
        error_status.filter(|_| status != 0).unwrap_or(status)
    });
    status.into()
}

fn parse_arguments() -> Result<Cli> {
    let command = Cli::command();
    // On Windows, whose shells leave that to the program, `wild` expands wildcards.
    let arguments = getopt_compat::expand_arguments(&command, wild::args_os())?;
    repeated_flags::check_repeated_flags(&command, &arguments)?;
    let is_help = arguments.iter().any(|argument| argument == "--help");
    let command = if is_help { command.after_help(help::format_appendix()) } else { command };
    Ok(Cli::from_arg_matches(&command.try_get_matches_from(arguments)?)?)
}

/// Prints the help, the version or a usage error, and returns the exit status.
fn report_parser_exit(error: &clap::Error) -> u8 {
    match error.kind() {
        clap::error::ErrorKind::DisplayVersion => print_stderr(env!("CARGO_PKG_VERSION")),
        _ => drop(error.print()),
    }
    error.use_stderr().into()
}

/// Returns the exit status.
fn run_command(cli: &Cli) -> Result<u8> {
    match &cli.subcommand {
        Some(CliCommand::Bdrate(flags)) => bdrate::run(flags),
        Some(CliCommand::Compare(flags)) => compare::run(flags),
        Some(CliCommand::Merge(flags)) => merge::run(flags),
        Some(CliCommand::Parity(flags)) => parity::run(flags),
        Some(CliCommand::Completions { shell }) => {
            print_stdout(&completions::generate_script(*shell)).map(|()| 0)
        }
        None if cli.list_backends => print_stdout(&list_backends::format_backend_list()).map(|()| 0),
        None => score::run(cli),
    }
}
