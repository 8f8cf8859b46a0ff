//! Scores and output files.

use std::ffi::{OsStr, c_char, c_int, c_uint};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use vmaf::{Layout, Model, Pooled, to_report_key};

use self::VmafOutputFormat::*;
use self::VmafPoolingMethod::*;
use super::context::{VmafContext, VmafLogLevel, run_context_call};
use super::model::{VmafModel, VmafModelCollection};
use crate::boundary::{Failure, Result, read_enum, read_path, read_text, require};
use crate::session::Session;

/// The major version of the libvmaf interface that this library implements.
pub const VMAF_API_VERSION_MAJOR: c_int = 3;
/// Its minor version.
pub const VMAF_API_VERSION_MINOR: c_int = 2;
/// Its patch version.
pub const VMAF_API_VERSION_PATCH: c_int = 0;

/// The version of the interface, then that of this implementation, then a NUL.
static VERSION: LazyLock<String> = LazyLock::new(|| {
    let implementation = env!("CARGO_PKG_VERSION");
    format!(
        "{VMAF_API_VERSION_MAJOR}.{VMAF_API_VERSION_MINOR}.{VMAF_API_VERSION_PATCH}+vmaf.{implementation}\0"
    )
});

/// How the scores of several frames become one.
#[repr(C)]
#[derive(Clone, Copy, strum::FromRepr)]
pub enum VmafPoolingMethod {
    /// Invalid.
    VMAF_POOL_METHOD_UNKNOWN = 0,
    /// The lowest score.
    VMAF_POOL_METHOD_MIN,
    /// The highest score.
    VMAF_POOL_METHOD_MAX,
    /// The arithmetic mean.
    VMAF_POOL_METHOD_MEAN,
    /// The harmonic mean of each score plus 1, minus 1.
    VMAF_POOL_METHOD_HARMONIC_MEAN,
    /// The number of enumerators before this one.
    VMAF_POOL_METHOD_NB,
}

/// The file format of `vmaf_write_output`.
#[repr(C)]
#[derive(Clone, Copy, strum::FromRepr)]
pub enum VmafOutputFormat {
    /// Invalid.
    VMAF_OUTPUT_FORMAT_NONE = 0,
    /// Frames, pooled scores and aggregates as XML.
    VMAF_OUTPUT_FORMAT_XML,
    /// The same as JSON.
    VMAF_OUTPUT_FORMAT_JSON,
    /// One row per frame.
    VMAF_OUTPUT_FORMAT_CSV,
    /// One MicroDVD subtitle per frame.
    VMAF_OUTPUT_FORMAT_SUB,
}

/// Whether a `VmafModelCollectionScore` is valid.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VmafModelCollectionScoreType {
    /// The query failed.
    VMAF_MODEL_COLLECTION_SCORE_UNKNOWN = 0,
    /// The member `bootstrap` has the scores.
    VMAF_MODEL_COLLECTION_SCORE_BOOTSTRAP,
}

/// The bounds of an interval.
#[repr(C)]
pub struct VmafInterval {
    /// The lower one.
    pub lo: f64,
    /// The upper one.
    pub hi: f64,
}

/// The confidence intervals of a score.
#[repr(C)]
pub struct VmafConfidenceIntervals {
    /// From percentile 2.5 to percentile 97.5.
    pub p95: VmafInterval,
}

/// Statistics of the scores of a collection's members.
#[repr(C)]
pub struct VmafBootstrapScore {
    /// Their mean.
    pub bagging_score: f64,
    /// Their standard deviation.
    pub stddev: f64,
    /// Their percentiles.
    pub ci: VmafConfidenceIntervals,
}

/// The result of a query for a collection.
#[repr(C)]
pub struct VmafModelCollectionScore {
    /// Whether it is valid.
    pub r#type: VmafModelCollectionScoreType,
    /// The statistics.
    pub bootstrap: VmafBootstrapScore,
}

/// The frames and the pooling method of a query.
struct Query {
    pool_method: c_uint,
    first_index: c_uint,
    last_index: c_uint,
}

impl Query {
    fn for_frame(index: c_uint) -> Self {
        Self { pool_method: VMAF_POOL_METHOD_MIN as c_uint, first_index: index, last_index: index }
    }

    /// # Safety
    ///
    /// `pool_method` is initialized.
    unsafe fn for_range(
        pool_method: MaybeUninit<VmafPoolingMethod>,
        first_index: c_uint,
        last_index: c_uint,
    ) -> Self {
        // SAFETY: the caller's contract.
        Self { pool_method: unsafe { read_enum(pool_method) }, first_index, last_index }
    }

    fn get_frames(&self) -> Result<Range<u64>> {
        let Self { first_index, last_index, .. } = *self;
        if first_index > last_index {
            return Err(Failure::new(format_args!(
                "index_low {first_index} exceeds index_high {last_index}"
            )));
        }
        Ok(first_index.into()..u64::from(last_index) + 1)
    }

    /// `pooled` is `None` if `key` has no score for one of the frames.
    fn select_score(&self, key: &str, pooled: Option<Pooled>) -> Result<f64> {
        let Self { pool_method, first_index, last_index } = *self;
        let Some(pooled) = pooled else {
            // Polling for one frame is routine.
            let level = match first_index == last_index {
                true => VmafLogLevel::VMAF_LOG_LEVEL_DEBUG,
                false => VmafLogLevel::VMAF_LOG_LEVEL_ERROR,
            };
            let failure = Failure::new(format_args!(
                "{key} is not available for frames {first_index} to {last_index}: a frame is not submitted, is omitted \
                 by n_subsample, or needs a later frame or the flush"
            ));
            return Err(failure.with_level(level));
        };
        match VmafPoolingMethod::from_repr(pool_method as usize) {
            Some(VMAF_POOL_METHOD_MIN) => Ok(pooled.min),
            Some(VMAF_POOL_METHOD_MAX) => Ok(pooled.max),
            Some(VMAF_POOL_METHOD_MEAN) => Ok(pooled.mean),
            Some(VMAF_POOL_METHOD_HARMONIC_MEAN) => Ok(pooled.harmonic_mean),
            _ => Err(Failure::new(format_args!("invalid pool_method {pool_method}"))),
        }
    }

    fn get_feature_score(&self, session: &mut Session, feature_name: &str) -> Result<f64> {
        let key = to_report_key(feature_name);
        self.select_score(&key, session.get_scorer()?.get_pooled(&key, self.get_frames()?)?)
    }

    fn get_model_score(&self, session: &mut Session, model: &Arc<Model>) -> Result<f64> {
        let report = session.predict(model, self.get_frames()?)?;
        self.select_score(model.name(), report.and_then(|report| report.pooled(model.name())))
    }

    fn get_collection_score(
        &self,
        session: &mut Session,
        model: &Arc<Model>,
    ) -> Result<VmafModelCollectionScore> {
        let report = session.predict(model, self.get_frames()?)?;
        let [bagging_score, stddev, lo, hi] = Model::interval_keys(model.name())
            .map(|key| self.select_score(&key, report.as_ref().and_then(|report| report.pooled(&key))));
        let score_type = VmafModelCollectionScoreType::VMAF_MODEL_COLLECTION_SCORE_BOOTSTRAP;
        Ok(VmafModelCollectionScore::new(score_type, [bagging_score?, stddev?, lo?, hi?]))
    }
}

impl VmafModelCollectionScore {
    const fn new(r#type: VmafModelCollectionScoreType, [bagging_score, stddev, lo, hi]: [f64; 4]) -> Self {
        let ci = VmafConfidenceIntervals { p95: VmafInterval { lo, hi } };
        Self { r#type, bootstrap: VmafBootstrapScore { bagging_score, stddev, ci } }
    }
}

/// The result of a query.
trait Score {
    /// What a failed query stores. FFmpeg prints the score even then.
    const INVALID: Self;
}

impl Score for f64 {
    const INVALID: Self = Self::NAN;
}

impl Score for VmafModelCollectionScore {
    const INVALID: Self =
        Self::new(VmafModelCollectionScoreType::VMAF_MODEL_COLLECTION_SCORE_UNKNOWN, [f64::NAN; 4]);
}

/// Like [`run_context_call`], and stores the result of `query` in `output`.
///
/// # Safety
///
/// `context` is null or an open context.
unsafe fn run_query<T: Score>(
    function_name: &str,
    context: *mut VmafContext,
    output: Option<&mut MaybeUninit<T>>,
    query: impl FnOnce(&mut Session) -> Result<T>,
) -> c_int {
    let output = output.map(|output| output.write(T::INVALID));
    let store_score = |session: &mut Session| {
        *require(output, "score")? = query(session)?;
        Ok(())
    };
    // SAFETY: the caller's contract.
    unsafe { run_context_call(function_name, context, store_score) }
}

/// Stores a model's score for frame `index` in `*score`, or NaN if the call fails.
///
/// Every query waits for the submitted frames that it needs, and needs no flush, except where motion looks ahead to a
/// frame that is not submitted. The model's features must be registered or imported.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_score_at_index(
    vmaf: *mut VmafContext,
    model: *mut VmafModel,
    score: Option<&mut MaybeUninit<f64>>,
    index: c_uint,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        run_query("vmaf_score_at_index", vmaf, score, |session| {
            Query::for_frame(index).get_model_score(session, &require(model.as_ref(), "model")?.0)
        })
    }
}

/// Like `vmaf_score_at_index`, for a collection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_score_at_index_model_collection(
    vmaf: *mut VmafContext,
    model_collection: *mut VmafModelCollection,
    score: Option<&mut MaybeUninit<VmafModelCollectionScore>>,
    index: c_uint,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        run_query("vmaf_score_at_index_model_collection", vmaf, score, |session| {
            let collection = require(model_collection.as_ref(), "model_collection")?;
            Query::for_frame(index).get_collection_score(session, &collection.0)
        })
    }
}

/// Like `vmaf_score_at_index`, for a key of the output such as `psnr_y`, or for a feature name of a model file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_feature_score_at_index(
    vmaf: *mut VmafContext,
    feature_name: *const c_char,
    score: Option<&mut MaybeUninit<f64>>,
    index: c_uint,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        run_query("vmaf_feature_score_at_index", vmaf, score, |session| {
            Query::for_frame(index).get_feature_score(session, read_text(feature_name, "feature_name")?)
        })
    }
}

/// Pools a model's scores from frame `index_low` to frame `index_high`, inclusive, except those that `n_subsample`
/// omits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_score_pooled(
    vmaf: *mut VmafContext,
    model: *mut VmafModel,
    pool_method: MaybeUninit<VmafPoolingMethod>,
    score: Option<&mut MaybeUninit<f64>>,
    index_low: c_uint,
    index_high: c_uint,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        run_query("vmaf_score_pooled", vmaf, score, |session| {
            let model = require(model.as_ref(), "model")?;
            Query::for_range(pool_method, index_low, index_high).get_model_score(session, &model.0)
        })
    }
}

/// Like `vmaf_score_pooled`, for each statistic of a collection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_score_pooled_model_collection(
    vmaf: *mut VmafContext,
    model_collection: *mut VmafModelCollection,
    pool_method: MaybeUninit<VmafPoolingMethod>,
    score: Option<&mut MaybeUninit<VmafModelCollectionScore>>,
    index_low: c_uint,
    index_high: c_uint,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        run_query("vmaf_score_pooled_model_collection", vmaf, score, |session| {
            let collection = require(model_collection.as_ref(), "model_collection")?;
            Query::for_range(pool_method, index_low, index_high).get_collection_score(session, &collection.0)
        })
    }
}

/// Like `vmaf_score_pooled`, for the names that `vmaf_feature_score_at_index` accepts.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_feature_score_pooled(
    vmaf: *mut VmafContext,
    feature_name: *const c_char,
    pool_method: MaybeUninit<VmafPoolingMethod>,
    score: Option<&mut MaybeUninit<f64>>,
    index_low: c_uint,
    index_high: c_uint,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        run_query("vmaf_feature_score_pooled", vmaf, score, |session| {
            let feature_name = read_text(feature_name, "feature_name")?;
            Query::for_range(pool_method, index_low, index_high).get_feature_score(session, feature_name)
        })
    }
}

/// Writes all scores to a file: those of the features, of the models that were queried, and imported ones.
///
/// Before the flush, they are as if the videos ended with the last submitted frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn vmaf_write_output(
    vmaf: *mut VmafContext,
    output_path: *const c_char,
    fmt: MaybeUninit<VmafOutputFormat>,
) -> c_int {
    // SAFETY: the module's contract.
    unsafe {
        run_context_call("vmaf_write_output", vmaf, |session| {
            write_report(session, read_path(output_path, "output_path")?, read_enum(fmt))
        })
    }
}

fn write_report(session: &mut Session, path: &OsStr, output_format: c_uint) -> Result<()> {
    let layout = match VmafOutputFormat::from_repr(output_format as usize) {
        Some(VMAF_OUTPUT_FORMAT_XML) => Layout::Xml,
        Some(VMAF_OUTPUT_FORMAT_JSON) => Layout::Json,
        Some(VMAF_OUTPUT_FORMAT_CSV) => Layout::Csv,
        Some(VMAF_OUTPUT_FORMAT_SUB) => Layout::Sub,
        _ => return Err(Failure::new(format_args!("invalid fmt {output_format}"))),
    };
    let report = session.get_report()?;
    let write_file = || -> io::Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        report.write_as_libvmaf(&mut file, layout, VERSION.trim_end_matches('\0'))?;
        file.flush()
    };
    write_file().map_err(|error| Failure::new(format_args!("cannot write {}: {error}", path.display())))
}

/// Returns a static string: the version of the interface, `+vmaf.`, and the version of this implementation.
#[unsafe(no_mangle)]
pub extern "C" fn vmaf_version() -> *const c_char {
    VERSION.as_ptr().cast()
}
