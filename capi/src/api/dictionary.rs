//! Dictionaries of feature options.

use std::ffi::{c_char, c_int};

use vmaf::Feature;

use super::context::VmafLogLevel;
use crate::boundary::{Result, free_handle, read_text, require, run_call, write_log};

/// The options of one feature. A null pointer is an empty dictionary.
#[derive(Default)]
pub struct VmafFeatureDictionary(Vec<(String, String)>);

/// Passes the options that `feature` has to `apply`, and frees `dictionary` if that succeeds.
///
/// libvmaf ignores unknown options, so they are only a warning. Without a `feature`, all are ignored silently.
///
/// # Safety
///
/// `dictionary` is null or a dictionary that is not used after a success.
pub(super) unsafe fn consume_dictionary(
    mut dictionary: *mut VmafFeatureDictionary,
    feature: Option<&Feature>,
    log_level: VmafLogLevel,
    apply: impl FnOnce(&[(&str, &str)]) -> Result<()>,
) -> Result<()> {
    // SAFETY: the caller's contract.
    let entries = unsafe { dictionary.as_ref() }.map_or(&[][..], |dictionary| &dictionary.0);
    let mut options = Vec::new();
    for (feature, (key, value)) in entries.iter().filter_map(|entry| Some((feature?, entry))) {
        if feature.has_option(key) {
            options.push((key.as_str(), value.as_str()));
        } else {
            let message = format_args!("ignoring unknown option {key:?} of feature {}", feature.name());
            write_log(log_level, VmafLogLevel::VMAF_LOG_LEVEL_WARNING, message);
        }
    }
    apply(&options)?;
    // SAFETY: the caller's contract.
    unsafe { vmaf_feature_dictionary_free(Some(&mut dictionary)) };
    Ok(())
}

/// Sets option `key` to `val`, copying both. If `*dict` is null, a dictionary is created there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_feature_dictionary_set(
    dict: Option<&mut *mut VmafFeatureDictionary>,
    key: *const c_char,
    val: *const c_char,
) -> c_int {
    run_call("vmaf_feature_dictionary_set", None, || {
        // SAFETY: the module's contract.
        let (dictionary, key, value) =
            unsafe { (require(dict, "dict")?, read_text(key, "key")?, read_text(val, "val")?) };
        if dictionary.is_null() {
            *dictionary = Box::into_raw(Box::default());
        }
        // SAFETY: the module's contract.
        let entries = unsafe { &mut (**dictionary).0 };
        entries.retain(|(known_key, _)| known_key != key);
        entries.push((key.into(), value.into()));
        Ok(())
    })
}

/// Frees the dictionary in `*dict`, if there is one, and sets `*dict` to null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_feature_dictionary_free(
    dict: Option<&mut *mut VmafFeatureDictionary>,
) -> c_int {
    run_call("vmaf_feature_dictionary_free", None, || {
        let dictionary = std::mem::take(require(dict, "dict")?);
        // SAFETY: the module's contract.
        unsafe { free_handle(dictionary) };
        Ok(())
    })
}
