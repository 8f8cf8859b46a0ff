//! Generates the manual from the flags and the registry. `VMAF_BLESS=1 cargo test` rewrites it.

use clap::CommandFactory;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, bold, roman};
use vmaf::{OptionSpec, built_in_models, extractors};

use crate::exit_status::EXIT_STATUSES;
use crate::flags::Cli;
use crate::help;

fn format_option_name(option: &OptionSpec) -> String {
    option.alias.map_or(option.name.into(), |alias| format!("{} ({alias})", option.name))
}

fn render_man_page() -> String {
    fn add_entry(roff: &mut Roff, term: &str, text: &str) {
        roff.control("TP", []).text([bold(term)]).text([roman(text)]);
    }
    let mut roff = Roff::new();
    roff.control("SH", ["COMMANDS"]);
    for command in Cli::command().get_subcommands() {
        let about = command.get_long_about().or(command.get_about()).unwrap().to_string();
        roff.control("SS", [format!("vmaf {}", command.get_name()).as_str()])
            .text([roman(about.replace("\n\n", ". "))]);
        for flag in command.get_arguments().filter(|flag| !flag.is_hide_set()) {
            let value = flag
                .get_value_names()
                .filter(|_| flag.get_action().takes_values())
                .map(|names| names[0].to_string());
            let term: Vec<_> =
                flag.get_long().map(|long| format!("--{long}")).into_iter().chain(value).collect();
            add_entry(&mut roff, &term.join(" "), &flag.get_help().unwrap().to_string());
        }
    }
    roff.control("SH", ["MODELS"]);
    built_in_models().for_each(|(name, purpose)| add_entry(&mut roff, name, purpose));
    roff.control("SH", ["FEATURES"]);
    for feature in extractors() {
        let keys = feature.default_keys().join(", ");
        roff.control("SS", [feature.name]).text([roman(format!("{}. Keys: {keys}.", feature.summary))]);
        for option in feature.options {
            let text =
                format!("{}: {}; default {}.", option.help, option.range_text(), option.default_text());
            add_entry(&mut roff, &format_option_name(option), &text);
        }
    }
    roff.control("SH", ["ENVIRONMENT"]);
    add_entry(
        &mut roff,
        "VMAF_MODEL_PATH",
        "Directories, separated as in PATH, that version=NAME searches for NAME.json.",
    );
    add_entry(
        &mut roff,
        "VMAF_EMULATE_FP64",
        "If 1, OpenCL kernels emulate double precision instead of using the device's.",
    );
    add_entry(
        &mut roff,
        "XDG_CACHE_HOME",
        "Its subdirectory vmaf, by default in ~/.cache, records which devices have passed the self-test.",
    );
    add_entry(
        &mut roff,
        "TMPDIR",
        "The directory for a partial report that cannot be saved next to its output, as with -o -.",
    );
    roff.control("SH", ["EXIT STATUS"]);
    EXIT_STATUSES.iter().for_each(|(status, _, meaning)| add_entry(&mut roff, &status.to_string(), meaning));
    roff.control("SH", ["EXAMPLES"]);
    help::EXAMPLES.iter().for_each(|(purpose, command)| add_entry(&mut roff, purpose, command));

    let (man, mut page) = (Man::new(Cli::command()).title("VMAF"), Vec::new());
    man.render_title(&mut page).unwrap();
    man.render_name_section(&mut page).unwrap();
    page.extend(b".SH SYNOPSIS\n\\fBvmaf \\-r\\fR \\fIREFERENCE\\fR \\fB\\-d\\fR \\fIDISTORTED\\fR [\\fIOPTIONS\\fR]\n");
    man.render_description_section(&mut page).unwrap();
    man.render_options_section(&mut page).unwrap();
    String::from_utf8(page).unwrap() + &roff.to_roff()
}

fn render_option_tables() -> String {
    let mut text = String::from(
        "# Feature options\n\n<!-- Generated from the registry: VMAF_BLESS=1 cargo test -->\n\n\
         Write them as `--feature NAME=OPTION=VALUE:OPTION=VALUE`. An option with an alias in parentheses appends it\n\
         to the feature's keys when it is not at its default, as in `integer_vif_scale0_egl_1`.\n",
    );
    for feature in extractors() {
        text += &format!("\n## {}\n\n{}.\n\n", feature.name, feature.summary);
        text += match feature.options {
            [] => "It has no options.\n",
            _ => "| Option | Effect | Values | Default |\n| --- | --- | --- | --- |\n",
        };
        for option in feature.options {
            text += &format!(
                "| {} | {} | {} | {} |\n",
                format_option_name(option),
                option.help,
                option.range_text(),
                option.default_text()
            );
        }
    }
    text
}

#[test]
fn generated_pages_are_current() {
    for (path, text) in [("man/vmaf.1", render_man_page()), ("docs/options.md", render_option_tables())] {
        let path = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
        if std::env::var_os("VMAF_BLESS").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(&path).unwrap() == text,
            "{} is stale: run VMAF_BLESS=1 cargo test",
            path.display()
        );
    }
}
