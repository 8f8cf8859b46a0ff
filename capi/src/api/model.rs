//! Models and bootstrap collections.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;
use std::sync::Arc;

use vmaf::Model;

use self::VmafModelFlags::*;
use super::context::VmafLogLevel;
use super::dictionary::{VmafFeatureDictionary, consume_dictionary};
use crate::boundary::{Failure, GLOBAL_LOG_LEVEL, Result, free_handle, read_text, require, run_call};

/// A mapping from features to a score. Several contexts and threads may use one.
pub struct VmafModel(pub(super) Arc<Model>);

/// The bootstrap models from which a confidence interval is computed.
pub struct VmafModelCollection(pub(super) Arc<Model>);

/// The bits of `VmafModelConfig.flags`.
#[repr(C)]
#[allow(dead_code)]
pub enum VmafModelFlags {
    /// The model as its file defines it.
    VMAF_MODEL_FLAGS_DEFAULT = 0,
    /// Scores may leave the model's range.
    VMAF_MODEL_FLAG_DISABLE_CLIP = 1,
    /// The model's optional score transform is applied, such as the one for phones.
    VMAF_MODEL_FLAG_ENABLE_TRANSFORM = 2,
    /// It has no effect, as in libvmaf.
    VMAF_MODEL_FLAG_DISABLE_TRANSFORM = 4,
}

/// How a model is loaded. A null pointer to it means all zeros.
#[repr(C)]
pub struct VmafModelConfig {
    /// The key of its scores in the output, or null for `vmaf`. It is copied.
    pub name: *const c_char,
    /// A union of `VmafModelFlags`.
    pub flags: u64,
}

/// Loads the model whose specification has `source_key`, which is `version` or `path`, set to `source`.
///
/// # Safety
///
/// The module's contract.
unsafe fn load_model(
    config: *mut VmafModelConfig,
    source_key: &str,
    source: *const c_char,
) -> Result<Arc<Model>> {
    // SAFETY: the caller's contract.
    let (config, source) = unsafe { (config.as_ref(), read_text(source, source_key)?) };
    let mut spec = format!("{source_key}={}", Model::escape_value(source));
    if let Some(config) = config.filter(|config| !config.name.is_null()) {
        // SAFETY: the caller's contract.
        spec += &format!(":name={}", Model::escape_value(unsafe { read_text(config.name, "name") }?));
    }
    for (flag, item) in [
        (VMAF_MODEL_FLAG_DISABLE_CLIP, ":disable_clip"),
        (VMAF_MODEL_FLAG_ENABLE_TRANSFORM, ":enable_transform"),
    ] {
        if config.is_some_and(|config| config.flags & flag as u64 != 0) {
            spec += item;
        }
    }
    Ok(Arc::new(Model::load(&spec)?))
}

/// Callers try this first, and load a collection if it fails.
fn store_single_model(model: Arc<Model>, output: Option<&mut MaybeUninit<*mut VmafModel>>) -> Result<()> {
    if model.is_collection() {
        let failure = Failure::new(format_args!("{} is a collection, not a single model", model.label()));
        return Err(failure.with_level(VmafLogLevel::VMAF_LOG_LEVEL_INFO));
    }
    require(output, "model")?.write(Box::into_raw(Box::new(VmafModel(model))));
    Ok(())
}

fn store_collection(
    model: Arc<Model>,
    model_output: Option<&mut MaybeUninit<*mut VmafModel>>,
    collection_output: Option<&mut MaybeUninit<*mut VmafModelCollection>>,
) -> Result<()> {
    if !model.is_collection() {
        return Err(Failure::new(format_args!("{} is a single model, not a collection", model.label())));
    }
    let (model_output, collection_output) =
        (require(model_output, "model")?, require(collection_output, "model_collection")?);
    model_output.write(Box::into_raw(Box::new(VmafModel(model.clone()))));
    collection_output.write(Box::into_raw(Box::new(VmafModelCollection(model))));
    Ok(())
}

/// Replaces `model` with one that has the options of `dictionary`. Contexts keep the model that they were given.
///
/// # Safety
///
/// The module's contract.
unsafe fn overload_feature(
    model: &mut Arc<Model>,
    feature_name: *const c_char,
    dictionary: *mut VmafFeatureDictionary,
) -> Result<()> {
    require(std::ptr::NonNull::new(dictionary), "opts_dict")?;
    // SAFETY: the caller's contract.
    let feature_name = unsafe { read_text(feature_name, "feature_name") }?;
    let feature = model.features().find(|feature| feature.name() == feature_name).cloned();
    let log_level = *GLOBAL_LOG_LEVEL.lock();
    let apply = |options: &[(&str, &str)]| {
        *model = Arc::new(model.with_feature_options(feature_name, options)?);
        Ok(())
    };
    // SAFETY: the caller's contract.
    unsafe { consume_dictionary(dictionary, feature.as_ref(), log_level, apply) }
}

/// Loads a model by name, such as `vmaf_v0.6.1`, into `*model`, which `vmaf_model_destroy` frees.
///
/// A name that is not built in is searched for as `NAME.json` in `VMAF_MODEL_PATH` and the system's model directories.
/// It fails for a collection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_model_load(
    model: Option<&mut MaybeUninit<*mut VmafModel>>,
    cfg: *mut VmafModelConfig,
    version: *const c_char,
) -> c_int {
    run_call("vmaf_model_load", None, || {
        // SAFETY: the module's contract.
        store_single_model(unsafe { load_model(cfg, "version", version) }?, model)
    })
}

/// Loads a JSON model file, like `vmaf_model_load`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_model_load_from_path(
    model: Option<&mut MaybeUninit<*mut VmafModel>>,
    cfg: *mut VmafModelConfig,
    path: *const c_char,
) -> c_int {
    run_call("vmaf_model_load_from_path", None, || {
        // SAFETY: the module's contract.
        store_single_model(unsafe { load_model(cfg, "path", path) }?, model)
    })
}

/// Overrides options of one of a model's features, before the model is registered. A feature that the model does not
/// use is ignored.
///
/// A successful call frees `opts_dict`; after a failure the caller must.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_model_feature_overload(
    model: Option<&mut VmafModel>,
    feature_name: *const c_char,
    opts_dict: *mut VmafFeatureDictionary,
) -> c_int {
    run_call("vmaf_model_feature_overload", None, || {
        // SAFETY: the module's contract.
        unsafe { overload_feature(&mut require(model, "model")?.0, feature_name, opts_dict) }
    })
}

/// Frees a model, unless it is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_model_destroy(model: *mut VmafModel) {
    // SAFETY: the module's contract.
    unsafe { free_handle(model) }
}

/// Loads a collection by name, such as `vmaf_b_v0.6.3`, which is searched for as by `vmaf_model_load`.
///
/// `*model` receives its main model. The caller destroys both handles.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_model_collection_load(
    model: Option<&mut MaybeUninit<*mut VmafModel>>,
    model_collection: Option<&mut MaybeUninit<*mut VmafModelCollection>>,
    cfg: *mut VmafModelConfig,
    version: *const c_char,
) -> c_int {
    run_call("vmaf_model_collection_load", None, || {
        // SAFETY: the module's contract.
        store_collection(unsafe { load_model(cfg, "version", version) }?, model, model_collection)
    })
}

/// Loads a JSON collection file, like `vmaf_model_collection_load`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_model_collection_load_from_path(
    model: Option<&mut MaybeUninit<*mut VmafModel>>,
    model_collection: Option<&mut MaybeUninit<*mut VmafModelCollection>>,
    cfg: *mut VmafModelConfig,
    path: *const c_char,
) -> c_int {
    run_call("vmaf_model_collection_load_from_path", None, || {
        // SAFETY: the module's contract.
        store_collection(unsafe { load_model(cfg, "path", path) }?, model, model_collection)
    })
}

/// Like `vmaf_model_feature_overload`, for a collection and the main model that was loaded with it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_model_collection_feature_overload(
    model: Option<&mut VmafModel>,
    model_collection: Option<&mut Option<&mut VmafModelCollection>>,
    feature_name: *const c_char,
    opts_dict: *mut VmafFeatureDictionary,
) -> c_int {
    run_call("vmaf_model_collection_feature_overload", None, || {
        let model = require(model, "model")?;
        let collection = require(model_collection.and_then(Option::as_mut), "model_collection")?;
        // SAFETY: the module's contract.
        unsafe { overload_feature(&mut collection.0, feature_name, opts_dict) }?;
        model.0 = collection.0.clone();
        Ok(())
    })
}

/// Frees a collection, unless it is null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_model_collection_destroy(model_collection: *mut VmafModelCollection) {
    // SAFETY: the module's contract.
    unsafe { free_handle(model_collection) }
}
