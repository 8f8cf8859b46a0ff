//! libvmaf's JSON model files.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};
use strum::{EnumString, VariantNames};

use super::conversion_target::deserialize_target;
use super::parse_variant;
use super::svm::Svm;
use super::transform::Transform;
use crate::ErrorKind;
use crate::error::{Result, fail};
use crate::picture::ConversionTarget;

const MAX_FILE_BYTES: u64 = 64 << 20;
const SYSTEM_DIRECTORIES: [&str; 6] = [
    "/usr/local/share/model",
    "/usr/local/share/vmaf/model",
    "/usr/share/model",
    "/usr/share/vmaf/model",
    "/usr/local/share/libvmaf/model",
    "/opt/homebrew/share/libvmaf/model",
];

/// Members that describe a model or its training, and cannot affect a score.
const METADATA_MEMBERS: [&str; 8] =
    ["param_dict", "feature_dict", "name", "description", "comment", "version", "author", "license"];

/// The supported values of `model_type`. All predict in the same way.
#[derive(EnumString, VariantNames)]
enum ModelType {
    #[strum(serialize = "LIBSVMNUSVR")]
    Single,
    #[strum(serialize = "BOOTSTRAP_LIBSVMNUSVR")]
    Bootstrap,
    #[strum(serialize = "RESIDUEBOOTSTRAP_LIBSVMNUSVR")]
    ResidueBootstrap,
}

/// A `model_dict`: all parameters of one model except its SVM.
#[derive(Default, Deserialize)]
pub struct Definition {
    pub feature_names: Vec<String>,
    pub feature_opts_dicts: Option<Vec<Map<String, Value>>>,
    pub norm_type: String,
    pub slopes: Option<Vec<f64>>,
    pub intercepts: Option<Vec<f64>>,
    pub score_transform: Option<Transform>,
    pub score_clip: Option<[f64; 2]>,
    pub chroma_correction_parameter: Option<f64>,
    #[serde(default, deserialize_with = "deserialize_target")]
    pub conversion_target: Option<ConversionTarget>,
    /// All other members, which are checked by name.
    #[serde(flatten)]
    pub other_members: Map<String, Value>,
}

/// Searches each model directory for `NAME.json`, including the subdirectories `NAME` and `other_models` that
/// Netflix's repository uses.
pub fn find_model_file(name: &str) -> Option<PathBuf> {
    let search_path = std::env::var_os("VMAF_MODEL_PATH").unwrap_or_default();
    let user_directories =
        std::env::split_paths(&search_path).filter(|directory| !directory.as_os_str().is_empty());
    let file_name = format!("{name}.json");
    user_directories
        .chain(SYSTEM_DIRECTORIES.map(PathBuf::from))
        .flat_map(|directory| {
            ["", name, "other_models"].map(|subdirectory| directory.join(subdirectory).join(&file_name))
        })
        .find(|path| path.is_file())
}

/// Returns the model in `path`, followed by the bootstrap members if the file is a collection.
pub fn read_model_file(path: &Path) -> Result<Vec<(Definition, Svm)>> {
    if path.extension().is_some_and(|extension| extension == "pkl") {
        fail!(Model, "pickled models cannot be read; use the .json form of the model");
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| ErrorKind::Model.because("cannot be read").with_source(error))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        fail!(Model, "too large for a model: the limit is {} MiB", MAX_FILE_BYTES >> 20);
    }
    parse_model_file(&encoding_rs::UTF_8.decode(&bytes).0)
}

fn parse_model_file(text: &str) -> Result<Vec<(Definition, Svm)>> {
    let root: Map<String, Value> = serde_json::from_str(text)
        .map_err(|error| ErrorKind::Model.because("invalid JSON model").with_source(error))?;
    if !root.contains_key("0") {
        return Ok(vec![parse_model(&root)?]);
    }
    let is_index = |key: &str| key.parse::<u32>().is_ok();
    reject_unknown_members(&root, is_index).map_err(|error| error.with_context("collection"))?;
    let parse_member = |index: usize| match root.get(&index.to_string()).and_then(Value::as_object) {
        Some(member) => parse_model(member).map_err(|error| error.with_context(format!("member {index}"))),
        None => fail!(Model, "collection: member {index} is missing or is not an object"),
    };
    (0..root.keys().filter(|key| is_index(key)).count()).map(parse_member).collect()
}

fn parse_model(object: &Map<String, Value>) -> Result<(Definition, Svm)> {
    let Some(dict) = object.get("model_dict") else {
        fail!(Model, "not a libvmaf model: it has no model_dict");
    };
    reject_unknown_members(object, |key| key == "model_dict")?;
    parse_variant::<ModelType>("model_type", dict["model_type"].as_str().unwrap_or("(none)"))?;
    let definition = Definition::deserialize(dict)
        .map_err(|error| ErrorKind::Model.because("invalid model_dict").with_source(error))?;
    reject_unknown_members(&definition.other_members, |key| matches!(key, "model_type" | "model"))
        .map_err(|error| error.with_context("model_dict"))?;
    let Some(text) = dict["model"].as_str() else {
        fail!(Model, "model_dict has no LIBSVM model in its \"model\" member");
    };
    let svm = Svm::parse(text, definition.feature_names.len())
        .map_err(|error| error.with_context("LIBSVM model"))?;
    Ok((definition, svm))
}

/// Fails if `object` has a member that is neither supported nor metadata, since ignoring it could change a score.
fn reject_unknown_members(object: &Map<String, Value>, is_supported: impl Fn(&str) -> bool) -> Result<()> {
    match object.keys().map(String::as_str).find(|key| !is_supported(key) && !METADATA_MEMBERS.contains(key))
    {
        Some(key) => fail!(Model, "unsupported member {key:?}; remove it if it does not affect scores"),
        None => Ok(()),
    }
}
