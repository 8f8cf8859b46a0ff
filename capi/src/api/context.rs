//! Contexts: configuration, registration and submission.

use std::ffi::{c_char, c_int, c_uint};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::sync::Arc;

use parking_lot::Mutex;
use vmaf::{Feature, to_report_key};

use self::VmafLogLevel::*;
use super::dictionary::{VmafFeatureDictionary, consume_dictionary};
use super::model::{VmafModel, VmafModelCollection};
use super::picture::{self, VmafPicture, VmafPictureConfiguration};
use crate::boundary::{Failure, GLOBAL_LOG_LEVEL, Result, read_enum, read_text, require, run_call};
use crate::exit_guard;
use crate::session::Session;
use crate::settings::Settings;

/// The least severe kind of message that is written to stderr.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, strum::FromRepr, strum::IntoStaticStr)]
pub enum VmafLogLevel {
    /// No messages.
    VMAF_LOG_LEVEL_NONE = 0,
    /// The reason for each failed call.
    VMAF_LOG_LEVEL_ERROR,
    /// Ignored options, and GPUs that cannot be used.
    VMAF_LOG_LEVEL_WARNING,
    /// Moves between the CPU and a GPU.
    VMAF_LOG_LEVEL_INFO,
    /// Failures that callers cause routinely, such as a query for a score that is not ready.
    VMAF_LOG_LEVEL_DEBUG,
}

/// The settings of a context. All zeros is valid.
#[repr(C)]
pub struct VmafConfiguration {
    /// It also applies to calls without a context, until the next `vmaf_init`.
    pub log_level: MaybeUninit<VmafLogLevel>,
    /// The number of CPU workers. With 0 or 1 the calling thread computes, until a long job moves to a GPU.
    pub n_threads: c_uint,
    /// Above 1, only frames whose index is a multiple of this are scored.
    pub n_subsample: c_uint,
    /// Instruction sets to disable: 1 SSE2, 2 SSSE3, 4 SSE4.1, 8 AVX2, 16 AVX-512.
    pub cpumask: u64,
    /// If it is not 0, no GPU is used.
    pub gpumask: u64,
}

/// The scoring of one pair of videos. Calls from several threads are serialized.
pub struct VmafContext {
    pub(crate) log_level: VmafLogLevel,
    pub(crate) session: Mutex<Session>,
}

/// Borrows the `Arc` whose pointer `vmaf_init` returned.
///
/// # Safety
///
/// `context` is null or an open context.
unsafe fn borrow_context(context: *mut VmafContext) -> Option<ManuallyDrop<Arc<VmafContext>>> {
    // SAFETY: the pointer is from `Arc::into_raw`, and its reference count is not changed.
    (!context.is_null()).then(|| ManuallyDrop::new(unsafe { Arc::from_raw(context) }))
}

/// Like [`run_call`], with the context's log level and its locked session.
///
/// # Safety
///
/// `context` is null or an open context.
pub(super) unsafe fn run_context_call(
    function_name: &str,
    context: *mut VmafContext,
    body: impl FnOnce(&mut Session) -> Result<()>,
) -> c_int {
    // SAFETY: the caller's contract.
    let context = unsafe { context.as_ref() };
    run_call(function_name, context.map(|context| context.log_level), || {
        body(&mut require(context, "vmaf")?.session.lock())
    })
}

/// Creates a context in `*vmaf`, which `vmaf_close` destroys. It starts no thread and no GPU.
///
/// It reads the environment variables `VMAF_BACKEND`, `VMAF_THREADS` and `VMAF_INPUT_COLOR`, and fails if one is
/// invalid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_init(
    vmaf: Option<&mut MaybeUninit<*mut VmafContext>>,
    cfg: VmafConfiguration,
) -> c_int {
    // SAFETY: the module's contract.
    let level_index = unsafe { read_enum(cfg.log_level) }.cast_signed().max(0);
    let log_level = VmafLogLevel::from_repr(level_index as usize).unwrap_or(VMAF_LOG_LEVEL_DEBUG);
    *GLOBAL_LOG_LEVEL.lock() = log_level;
    run_call("vmaf_init", Some(log_level), || {
        let (output, settings) = (require(vmaf, "vmaf")?, Settings::new(&cfg, log_level, std::env::var_os)?);
        let context =
            Arc::new(VmafContext { log_level, session: Mutex::new(Session::new(settings, log_level)) });
        exit_guard::register_context(&context);
        output.write(Arc::into_raw(context).cast_mut());
        Ok(())
    })
}

/// Destroys a context, and discards its queued pictures. Models, and pictures that the caller owns, remain valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_close(vmaf: *mut VmafContext) -> c_int {
    // SAFETY: the module's contract.
    let context = unsafe { borrow_context(vmaf) }.map(ManuallyDrop::into_inner);
    run_call("vmaf_close", context.as_ref().map(|context| context.log_level), || {
        require(context, "vmaf")?.session.lock().close();
        picture::trim_unused_buffers();
        Ok(())
    })
}

/// Registers a model and its features, before the first picture. The model may be destroyed afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_use_features_from_model(
    vmaf: *mut VmafContext,
    model: *mut VmafModel,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        run_context_call("vmaf_use_features_from_model", vmaf, |session| {
            session.add_model(&require(model.as_ref(), "model")?.0)
        })
    }
}

/// Registers a collection and its features, like `vmaf_use_features_from_model`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_use_features_from_model_collection(
    vmaf: *mut VmafContext,
    model_collection: *mut VmafModelCollection,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        run_context_call("vmaf_use_features_from_model_collection", vmaf, |session| {
            session.add_model(&require(model_collection.as_ref(), "model_collection")?.0)
        })
    }
}

/// Registers a feature such as `psnr`, before the first picture.
///
/// `opts_dict` may be null. A successful call frees it; after a failure the caller must.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_use_feature(
    vmaf: *mut VmafContext,
    feature_name: *const c_char,
    opts_dict: *mut VmafFeatureDictionary,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        run_context_call("vmaf_use_feature", vmaf, |session| {
            let feature = Feature::from_name(read_text(feature_name, "feature_name")?)?;
            consume_dictionary(opts_dict, Some(&feature), (*vmaf).log_level, |options| {
                session.add_feature(feature.clone().with_options(options.iter().copied())?)
            })
        })
    }
}

/// Stores `value` as the score of `feature_name` at frame `index`, for queries, models and the output.
///
/// It fails if that frame has, or will have, such a score.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_import_feature_score(
    vmaf: *mut VmafContext,
    feature_name: *const c_char,
    value: f64,
    index: c_uint,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        run_context_call("vmaf_import_feature_score", vmaf, |session| {
            session.import_score(
                &to_report_key(read_text(feature_name, "feature_name")?),
                index.into(),
                value,
            )
        })
    }
}

/// Submits frame `index` of both videos, or with two null pictures flushes the context, which ends the videos.
///
/// All pictures must have one format, and indices must be consecutive. A successful call takes over the samples
/// without copying them, and zeroes both structs; after a failure the caller still owns them. It blocks while the
/// queue is full.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_read_pictures(
    vmaf: *mut VmafContext,
    reference: *mut VmafPicture,
    distorted: *mut VmafPicture,
    index: c_uint,
) -> c_int {
    // SAFETY: the module's contract. The pictures may be one struct, so their mutable borrows do not overlap.
    unsafe {
        run_context_call("vmaf_read_pictures", vmaf, |session| {
            if reference.is_null() && distorted.is_null() {
                return session.flush();
            }
            borrow_context(vmaf).inspect(|context| exit_guard::register_context(context));
            let reference_samples = require(reference.as_ref(), "reference")?.get_samples()?;
            let distorted_samples = require(distorted.as_ref(), "distorted")?.get_samples()?;
            session.submit(index.into(), reference_samples, distorted_samples)?;
            (*reference).release();
            (*distorted).release();
            Ok(())
        })
    }
}

/// Sets the format of the pictures that `vmaf_fetch_preallocated_picture` returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_preallocate_pictures(
    vmaf: *mut VmafContext,
    cfg: VmafPictureConfiguration,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        run_context_call("vmaf_preallocate_pictures", vmaf, |session| {
            session.preallocated_format = Some(cfg.to_format()?);
            Ok(())
        })
    }
}

/// Allocates a picture like `vmaf_picture_alloc`, in the format of `vmaf_preallocate_pictures`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_fetch_preallocated_picture(
    vmaf: *mut VmafContext,
    pic: Option<&mut MaybeUninit<VmafPicture>>,
) -> c_int {
    let fetch_picture = |session: &mut Session| {
        let missing_format = || Failure::new("vmaf_preallocate_pictures has not been called");
        let format = session.preallocated_format.ok_or_else(missing_format)?;
        require(pic, "pic")?.write(VmafPicture::allocate(format)?);
        Ok(())
    };
    // SAFETY: the module's contract.
    unsafe { run_context_call("vmaf_fetch_preallocated_picture", vmaf, fetch_picture) }
}
