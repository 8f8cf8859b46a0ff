//! `vmaf completions`.

use clap::CommandFactory;
use clap::builder::PossibleValuesParser;
use clap_complete::Shell;
use vmaf::input::Scaler;

use crate::flags::Cli;

/// Returns the common values of a flag whose custom parser lists none to clap.
fn get_suggestions(flag: &str) -> Option<Vec<&'static str>> {
    Some(match flag {
        "backend" => vec!["auto", "cpu", "cuda", "sycl", "hip"],
        "feature" => vmaf::extractors().iter().map(|extractor| extractor.name).collect(),
        "precision" => vec!["legacy", "max"],
        "scale" => Scaler::NAMES.into(),
        _ => return None,
    })
}

pub fn generate_script(shell: Shell) -> String {
    let mut command = Cli::command().mut_args(|flag| match flag.get_long().and_then(get_suggestions) {
        Some(values) => flag.value_parser(PossibleValuesParser::new(values)),
        None => flag,
    });
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "vmaf", &mut script);
    String::from_utf8_lossy(&script).into()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[test]
    fn every_suggestion_is_accepted() {
        for flag in Cli::command().get_arguments().filter_map(|flag| flag.get_long()) {
            for value in get_suggestions(flag).unwrap_or_default() {
                let parsed = Cli::try_parse_from(["vmaf", "-ra", "-db", &format!("--{flag}={value}")]);
                assert!(parsed.is_ok(), "--{flag} {value}");
            }
        }
    }

    #[test]
    fn bash_completes_commands_flags_and_values() {
        let get_completions = |previous_word: &str, word: &str| {
            let invocation = format!(
                "COMP_WORDS=(vmaf -q {previous_word} {word}); COMP_CWORD=3; _vmaf vmaf {word} {previous_word}"
            );
            let line = format!("{}\n{invocation}; echo ${{COMPREPLY[@]}}", generate_script(Shell::Bash));
            String::from_utf8(std::process::Command::new("bash").args(["-c", &line]).output().unwrap().stdout)
        };
        assert_eq!(get_completions("-n", "mer").unwrap(), "merge\n");
        assert_eq!(get_completions("-n", "--ali").unwrap(), "--align\n");
        assert_eq!(get_completions("--align", "a").unwrap(), "auto\n");
        assert_eq!(get_completions("--backend", "c").unwrap(), "cpu cuda\n");
        assert_eq!(get_completions("--feature", "speed").unwrap(), "speed_chroma speed_temporal\n");
    }
}
