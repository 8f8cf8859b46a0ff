//! The header, and the layouts that libvmaf's binaries expect.

use std::mem::offset_of;
use std::path::Path;

use crate::api::context::VmafConfiguration;
use crate::api::model::VmafModelConfig;
use crate::api::picture::{VmafPicture, VmafPictureConfiguration};
use crate::api::query::VmafModelCollectionScore;

#[test]
fn the_generated_header_is_current() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR"));
    let builder = cbindgen::Builder::new().with_config(cbindgen::Config::from_root_or_default(directory));
    let mut expected = Vec::new();
    builder.with_src(directory.join("src/api/mod.rs")).generate().unwrap().write(&mut expected);
    let path = directory.join("include/libvmaf/libvmaf.h");
    if std::env::var_os("VMAF_BLESS").is_some() {
        std::fs::write(&path, &expected).unwrap();
    }
    assert!(
        std::fs::read(&path).unwrap() == expected,
        "{} is stale: run VMAF_BLESS=1 cargo test",
        path.display()
    );
}

#[test]
#[cfg(target_pointer_width = "64")]
fn structs_have_the_layouts_of_libvmaf() {
    macro_rules! get_layout {
        ($struct:ty: $($($field:ident).+),+) => { [$(offset_of!($struct, $($field).+),)+ size_of::<$struct>()] };
    }
    assert_eq!(
        get_layout!(VmafPicture: pix_fmt, bpc, w, h, stride, data, r#ref, r#priv),
        [0, 4, 8, 20, 32, 56, 80, 88, 96]
    );
    assert_eq!(
        get_layout!(VmafConfiguration: log_level, n_threads, n_subsample, cpumask, gpumask),
        [0, 4, 8, 16, 24, 32]
    );
    assert_eq!(get_layout!(VmafModelConfig: name, flags), [0, 8, 16]);
    assert_eq!(
        get_layout!(VmafPictureConfiguration: pic_params.w, pic_params.h, pic_params.bpc, pic_params.pix_fmt, pic_cnt),
        [0, 4, 8, 12, 16, 20]
    );
    assert_eq!(
        get_layout!(VmafModelCollectionScore: r#type, bootstrap.bagging_score, bootstrap.stddev, bootstrap.ci.p95.lo, bootstrap.ci.p95.hi),
        [0, 8, 16, 24, 32, 40]
    );
}
