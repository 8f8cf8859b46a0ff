//! Calls the exported functions as C does. The programs in tests/ cover the installed files, leaks and process exit.

// All calls follow the contract in `api`.
#![allow(clippy::undocumented_unsafe_blocks)]

mod hdr;
mod header;
mod models;
mod pictures;
mod scores;

use std::ffi::{CStr, CString, c_int, c_uint};
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use crate::api::context::*;
use crate::api::dictionary::*;
use crate::api::model::*;
use crate::api::picture::VmafPixelFormat::*;
use crate::api::picture::*;
use crate::api::query::VmafOutputFormat::*;
use crate::api::query::VmafPoolingMethod::*;
use crate::api::query::*;

const EINVAL: c_int = -libc::EINVAL;
/// The size of the bundled pair.
const WIDTH: c_uint = 384;
const HEIGHT: c_uint = 320;
const FRAME_COUNT: c_uint = 3;

/// Returns what `call` stores in its output parameter, or its error.
fn get_output<T>(call: impl FnOnce(Option<&mut MaybeUninit<T>>) -> c_int) -> Result<T, c_int> {
    let mut output = MaybeUninit::uninit();
    match call(Some(&mut output)) {
        0 => Ok(unsafe { output.assume_init() }),
        status => Err(status),
    }
}

fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(name)
}

fn to_c_path(path: &Path) -> CString {
    CString::new(path.to_str().unwrap()).unwrap()
}

/// libvmaf's scores for the default model and for the models `neg` and `phone`, of a clip that starts with the bundled
/// pair.
fn read_expected_scores(key: &str) -> Vec<f64> {
    let jobs: serde_json::Value =
        serde_json::from_slice(&std::fs::read(get_fixture_path("libvmaf_scores.json")).unwrap()).unwrap();
    serde_json::from_value(jobs.as_object().unwrap().values().next().unwrap()[key].clone()).unwrap()
}

/// Allows for last-bit differences in libm.
#[track_caller]
fn assert_close(actual: Result<f64, c_int>, expected: f64) {
    assert!(actual.is_ok_and(|score| (score - expected).abs() < 1e-10), "{actual:?}, expected {expected}");
}

pub fn create_configuration(n_threads: c_uint, n_subsample: c_uint) -> VmafConfiguration {
    let log_level = MaybeUninit::new(VmafLogLevel::VMAF_LOG_LEVEL_NONE);
    VmafConfiguration { log_level, n_threads, n_subsample, cpumask: 0, gpumask: 0 }
}

fn create_dictionary(key: &CStr, value: &CStr) -> *mut VmafFeatureDictionary {
    let mut dictionary = null_mut();
    assert_eq!(
        unsafe { vmaf_feature_dictionary_set(Some(&mut dictionary), key.as_ptr(), value.as_ptr()) },
        0
    );
    dictionary
}

fn allocate_picture(
    pixel_format: VmafPixelFormat,
    depth: c_uint,
    width: c_uint,
    height: c_uint,
) -> Result<VmafPicture, c_int> {
    get_output(|output| unsafe {
        vmaf_picture_alloc(output, MaybeUninit::new(pixel_format), depth, width, height)
    })
}

fn read_fixture_picture(name: &str, frame_index: c_uint) -> VmafPicture {
    let (file, frame_bytes) =
        (std::fs::read(get_fixture_path(name)).unwrap(), (WIDTH * HEIGHT * 3 / 2) as usize);
    let end = file.len() - (FRAME_COUNT - 1 - frame_index) as usize * (frame_bytes + b"FRAME\n".len());
    let (picture, mut samples) =
        (allocate_picture(VMAF_PIX_FMT_YUV420P, 8, WIDTH, HEIGHT).unwrap(), &file[end - frame_bytes..]);
    for plane in 0..3 {
        for row in 0..picture.h[plane] as isize {
            let source = samples.split_off(..picture.w[plane] as usize).unwrap();
            unsafe {
                picture.data[plane]
                    .offset(row * picture.stride[plane])
                    .copy_from(source.as_ptr().cast(), source.len())
            };
        }
    }
    picture
}

struct TestModel(*mut VmafModel);

impl TestModel {
    fn load(version: &CStr, name: &CStr, flags: u64) -> Result<Self, c_int> {
        let mut config = VmafModelConfig { name: name.as_ptr(), flags };
        get_output(|output| unsafe { vmaf_model_load(output, &mut config, version.as_ptr()) }).map(Self)
    }

    fn load_default() -> Self {
        Self(
            get_output(|output| unsafe { vmaf_model_load(output, null_mut(), c"vmaf_v0.6.1".as_ptr()) })
                .unwrap(),
        )
    }
}

impl Drop for TestModel {
    fn drop(&mut self) {
        unsafe { vmaf_model_destroy(self.0) }
    }
}

struct TestContext(*mut VmafContext);

impl TestContext {
    fn new(n_threads: c_uint, n_subsample: c_uint, models: &[&TestModel]) -> Self {
        let context = Self(
            get_output(|output| unsafe { vmaf_init(output, create_configuration(n_threads, n_subsample)) })
                .unwrap(),
        );
        models
            .iter()
            .for_each(|model| assert_eq!(unsafe { vmaf_use_features_from_model(context.0, model.0) }, 0));
        context
    }

    fn use_feature(&self, name: &CStr, options: *mut VmafFeatureDictionary) -> c_int {
        unsafe { vmaf_use_feature(self.0, name.as_ptr(), options) }
    }

    fn import_score(&self, name: &CStr, score: f64, frame_index: c_uint) -> c_int {
        unsafe { vmaf_import_feature_score(self.0, name.as_ptr(), score, frame_index) }
    }

    fn submit_pictures(&self, [reference, distorted]: &mut [VmafPicture; 2], frame_index: c_uint) -> c_int {
        unsafe { vmaf_read_pictures(self.0, reference, distorted, frame_index) }
    }

    fn submit_frame(&self, frame_index: c_uint) {
        let mut pictures =
            ["reference.y4m", "distorted.y4m"].map(|name| read_fixture_picture(name, frame_index));
        assert_eq!(self.submit_pictures(&mut pictures, frame_index), 0);
    }

    fn flush(&self) -> c_int {
        unsafe { vmaf_read_pictures(self.0, null_mut(), null_mut(), 0) }
    }

    fn score_frames(&self, frame_count: c_uint) {
        (0..frame_count).for_each(|frame_index| self.submit_frame(frame_index));
        assert_eq!(self.flush(), 0);
    }

    fn get_score(&self, model: &TestModel, frame_index: c_uint) -> Result<f64, c_int> {
        get_output(|output| unsafe { vmaf_score_at_index(self.0, model.0, output, frame_index) })
    }

    fn get_feature_score(&self, name: &CStr, frame_index: c_uint) -> Result<f64, c_int> {
        get_output(|output| unsafe {
            vmaf_feature_score_at_index(self.0, name.as_ptr(), output, frame_index)
        })
    }

    fn get_output_text(&self, output_format: VmafOutputFormat) -> Result<String, c_int> {
        let file = tempfile::NamedTempFile::new().unwrap();
        match unsafe {
            vmaf_write_output(self.0, to_c_path(file.path()).as_ptr(), MaybeUninit::new(output_format))
        } {
            0 => Ok(std::fs::read_to_string(file).unwrap()),
            status => Err(status),
        }
    }
}

impl Drop for TestContext {
    fn drop(&mut self) {
        assert_eq!(unsafe { vmaf_close(self.0) }, 0);
    }
}
