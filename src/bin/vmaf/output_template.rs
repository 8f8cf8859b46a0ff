//! The placeholders in the path of a report.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use clap_lex::OsStrExt;

const PLACEHOLDERS: [&str; 3] = ["{name}", "{dir}", "{index}"];

pub fn has_placeholder(template: &Path) -> bool {
    PLACEHOLDERS.iter().any(|placeholder| template.as_os_str().contains(placeholder))
}

pub fn get_video_name(video_path: &Path) -> &OsStr {
    if video_path == "-" {
        "stdin".as_ref()
    } else {
        video_path.file_stem().unwrap_or(video_path.as_os_str())
    }
}

/// `video_index` counts from 0, and `{index}` from 1. A placeholder in the video's own path stays text.
pub fn expand_template(template: &Path, video_path: &Path, video_index: usize) -> PathBuf {
    let directory =
        std::path::absolute(video_path).ok().and_then(|path| Some(path.parent()?.file_name()?.to_owned()));
    let values: [OsString; 3] = [
        get_video_name(video_path).into(),
        directory.unwrap_or("_".into()),
        (video_index + 1).to_string().into(),
    ];
    replace_placeholders(template.as_os_str(), &PLACEHOLDERS, &values).into()
}

fn replace_placeholders(text: &OsStr, placeholders: &[&str], values: &[OsString]) -> OsString {
    let Some((placeholder, others)) = placeholders.split_first() else { return text.into() };
    let parts: Vec<_> =
        text.split(placeholder).map(|part| replace_placeholders(part, others, &values[1..])).collect();
    parts.join(&values[0])
}

#[test]
fn each_placeholder_is_replaced_once() {
    let path = expand_template("{index}/{dir}-{name}.{name}".as_ref(), "a/{index}/{dir}.mp4".as_ref(), 4);
    assert_eq!(path, Path::new("5/{index}-{dir}.{dir}"));
}
