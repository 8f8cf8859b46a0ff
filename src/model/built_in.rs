//! The built-in models.

use serde_json::{Map, Value, json};

use self::DynamicRange::{Hdr, Sdr};
use super::file::Definition;
use super::svm::{Kernel, Svm};
use super::tables::{Regression, hd_v0_6_1, hdr_v1_1_8, uhd_v0_6_1, v1_0_16};
use super::transform::Transform;
use crate::picture::{
    Chroma, ColorDescription, ColorPrimaries, ColorRange, ConversionTarget, MatrixCoefficients,
    TransferCharacteristics,
};

/// The model that is scored when none is specified.
pub const DEFAULT_MODEL: &str = "vmaf_v0.6.1";

/// A model's name, description and constructor.
type BuiltInModel = (&'static str, &'static str, fn() -> (Definition, Svm));

const MODELS: [BuiltInModel; 23] = [
    (DEFAULT_MODEL, "1080p television at a viewing distance of 3H; with enable_transform, a phone", || {
        create_hd_model(INTEGER_PREFIX, 100.0)
    }),
    ("vmaf_v0.6.1neg", "vmaf_v0.6.1 with no enhancement gain from sharpening or added contrast", || {
        create_hd_model(INTEGER_PREFIX, 1.0)
    }),
    ("vmaf_4k_v0.6.1", "2160p television at a viewing distance of 1.5H", || {
        create_v0_model(&uhd_v0_6_1::REGRESSION, INTEGER_PREFIX, 100.0, None)
    }),
    ("vmaf_4k_v0.6.1neg", "vmaf_4k_v0.6.1 with no enhancement gain", || {
        create_v0_model(&uhd_v0_6_1::REGRESSION, INTEGER_PREFIX, 1.0, None)
    }),
    ("vmaf_float_v0.6.1", "vmaf_v0.6.1 on the floating-point features", || {
        create_hd_model(FLOAT_PREFIX, 100.0)
    }),
    ("vmaf_float_v0.6.1neg", "vmaf_v0.6.1neg on the floating-point features", || {
        create_hd_model(FLOAT_PREFIX, 1.0)
    }),
    ("vmaf_float_4k_v0.6.1", "vmaf_4k_v0.6.1 on the floating-point features", || {
        create_v0_model(&uhd_v0_6_1::REGRESSION, FLOAT_PREFIX, 100.0, None)
    }),
    ("vmaf_v1.0.16_3d0h", "1080p at 3H", || create_v1_model(Sdr, TELEVISION, false)),
    ("vmaf_v1.0.16_5d0h", "1080p at 5H, as on a phone", || create_v1_model(Sdr, PHONE, false)),
    ("vmaf_v1.0.16_1d5h_2160", "2160p at 1.5H", || create_v1_model(Sdr, NEAR_2160, false)),
    ("vmaf_v1.0.16_3d0h_2160", "2160p at 3H; scores reach 110", || create_v1_model(Sdr, FAR_2160, false)),
    ("vmaf_v1.0.16_hfr_3d0h", "For high frame rates: 1080p at 3H", || create_v1_model(Sdr, TELEVISION, true)),
    ("vmaf_v1.0.16_hfr_5d0h", "For high frame rates: 1080p at 5H, as on a phone", || {
        create_v1_model(Sdr, PHONE, true)
    }),
    ("vmaf_v1.0.16_hfr_1d5h_2160", "For high frame rates: 2160p at 1.5H", || {
        create_v1_model(Sdr, NEAR_2160, true)
    }),
    ("vmaf_v1.0.16_hfr_3d0h_2160", "For high frame rates: 2160p at 3H", || {
        create_v1_model(Sdr, FAR_2160, true)
    }),
    ("hdr_vmaf_v1.1.8_3d0h", "For HDR: 1080p at 3H", || create_v1_model(Hdr, TELEVISION, false)),
    ("hdr_vmaf_v1.1.8_5d0h", "For HDR: 1080p at 5H, as on a phone", || create_v1_model(Hdr, PHONE, false)),
    ("hdr_vmaf_v1.1.8_1d5h_2160", "For HDR: 2160p at 1.5H", || create_v1_model(Hdr, NEAR_2160, false)),
    ("hdr_vmaf_v1.1.8_3d0h_2160", "For HDR: 2160p at 3H; scores reach 110", || {
        create_v1_model(Hdr, FAR_2160, false)
    }),
    ("hdr_vmaf_v1.1.8_hfr_3d0h", "For HDR at high frame rates: 1080p at 3H", || {
        create_v1_model(Hdr, TELEVISION, true)
    }),
    ("hdr_vmaf_v1.1.8_hfr_5d0h", "For HDR at high frame rates: 1080p at 5H, as on a phone", || {
        create_v1_model(Hdr, PHONE, true)
    }),
    ("hdr_vmaf_v1.1.8_hfr_1d5h_2160", "For HDR at high frame rates: 2160p at 1.5H", || {
        create_v1_model(Hdr, NEAR_2160, true)
    }),
    ("hdr_vmaf_v1.1.8_hfr_3d0h_2160", "For HDR at high frame rates: 2160p at 3H", || {
        create_v1_model(Hdr, FAR_2160, true)
    }),
];

/// The key prefixes of the integer and floating-point features.
const INTEGER_PREFIX: &str = "integer_";
const FLOAT_PREFIX: &str = "";

/// Selects the `vmaf_v1.0.16` or the `hdr_vmaf_v1.1.8` models, which have the same features.
#[derive(Clone, Copy, PartialEq)]
enum DynamicRange {
    Sdr,
    Hdr,
}

/// The parameters in which the v1 models of one dynamic range differ.
struct ViewingCondition {
    /// In picture heights.
    distance: f64,
    display_height: usize,
    chroma_scale: f64,
    /// The coefficients of the score transform, from the constant term upward.
    sdr_polynomial: [f64; 3],
    hdr_polynomial: [f64; 3],
    max_score: f64,
}

const TELEVISION: ViewingCondition = ViewingCondition {
    distance: 3.0,
    display_height: 1080,
    chroma_scale: 1.0,
    sdr_polynomial: [5.30624188, 0.980791305, -0.000490758318],
    hdr_polynomial: [-32.0186957026, 1.4820406078, -0.0016382183045],
    max_score: 100.0,
};
const PHONE: ViewingCondition = ViewingCondition { distance: 5.0, chroma_scale: 0.6, ..TELEVISION };
const NEAR_2160: ViewingCondition = ViewingCondition {
    distance: 1.5,
    display_height: 2160,
    sdr_polynomial: [0.0, 1.0, 0.0],
    hdr_polynomial: [-11.966210805900001, 1.091456077, 0.00049633196722],
    ..TELEVISION
};
const FAR_2160: ViewingCondition = ViewingCondition {
    distance: 3.0,
    display_height: 2160,
    chroma_scale: 0.5,
    sdr_polynomial: [5.0, 1.0, 0.0],
    hdr_polynomial: [-6.9662108059, 1.091456077, 0.00049633196722],
    max_score: 110.0,
};

/// The name and description of each built-in model.
pub fn built_in_models() -> impl Iterator<Item = (&'static str, &'static str)> {
    MODELS.iter().map(|&(name, description, _)| (name, description))
}

pub fn create_model(name: &str) -> Option<(Definition, Svm)> {
    MODELS.iter().find(|entry| entry.0 == name).map(|entry| entry.2())
}

fn create_hd_model(prefix: &str, gain_limit: f64) -> (Definition, Svm) {
    let [p0, p1, p2] = [1.70674692, 1.72643844, -0.00705305].map(Some);
    create_v0_model(
        &hd_v0_6_1::REGRESSION,
        prefix,
        gain_limit,
        Some(Transform { p0, p1, p2, out_gte_in: true, ..Transform::default() }),
    )
}

fn create_v0_model(
    table: &Regression,
    prefix: &str,
    gain_limit: f64,
    transform: Option<Transform>,
) -> (Definition, Svm) {
    let mut features = vec![
        (format!("{prefix}adm2"), json!({ "adm_enhn_gain_limit": gain_limit })),
        (format!("{prefix}motion2"), json!({})),
    ];
    features
        .extend((0..4).map(|scale| {
            (format!("{prefix}vif_scale{scale}"), json!({ "vif_enhn_gain_limit": gain_limit }))
        }));
    assemble_model(
        table,
        features,
        Definition { score_transform: transform, score_clip: Some([0.0, 100.0]), ..Definition::default() },
    )
}

fn create_v1_model(
    dynamic_range: DynamicRange,
    condition: ViewingCondition,
    is_high_frame_rate: bool,
) -> (Definition, Svm) {
    let (table, polynomial, conversion_target) = match dynamic_range {
        Sdr => (&v1_0_16::REGRESSION, condition.sdr_polynomial, None),
        Hdr => (
            &hdr_v1_1_8::REGRESSION,
            condition.hdr_polynomial,
            Some(create_hdr_target(condition.display_height)),
        ),
    };
    let [p0, p1, p2] = polynomial.map(Some);
    let base_definition = Definition {
        score_transform: Some(Transform { enabled: true, p0, p1, p2, ..Transform::default() }),
        score_clip: Some([0.0, condition.max_score]),
        chroma_correction_parameter: Some(120.0),
        conversion_target,
        ..Definition::default()
    };
    assemble_model(table, list_v1_features(dynamic_range, &condition, is_high_frame_rate), base_definition)
}

/// Limited-range PQ ICtCp in 4:2:0 at 16 bits.
fn create_hdr_target(display_size: usize) -> ConversionTarget {
    ConversionTarget {
        color: ColorDescription {
            range: Some(ColorRange::Limited),
            primaries: Some(ColorPrimaries::Bt2020),
            transfer: Some(TransferCharacteristics::Pq),
            matrix: Some(MatrixCoefficients::Ictcp),
            chroma_location: None,
        },
        chroma: Some(Chroma::Yuv420),
        depth: Some(16),
        display_size: Some(display_size),
        assumed_color: None,
    }
}

/// The key and options of each input of a v1 model.
fn list_v1_features(
    dynamic_range: DynamicRange,
    condition: &ViewingCondition,
    is_high_frame_rate: bool,
) -> Vec<(String, Value)> {
    let is_hdr = dynamic_range == Hdr;
    let cambi_options = json!({
        "cambi_high_res_speedup": 1080,
        "cambi_vis_lum_threshold": 0.06,
        "cambi_max_val": 17,
        "cambi_eotf": if is_hdr { "pq" } else { "bt1886" },
    });
    let speed_options = json!({
        "speed_nn_floor": 0.1,
        "speed_sigma_nn": 0.19,
        "speed_weight_var_mode": 5,
        "speed_max_val": 45,
        "speed_prescale": condition.chroma_scale,
        // At a scale of 1 the method affects only the key.
        "speed_prescale_method": if is_hdr || condition.chroma_scale != 1.0 { "bilinear" } else { "nearest" },
    });
    let adm_options = json!({
        "adm_dlm_weight": 0.7,
        "adm_enhn_gain_limit": 1,
        "adm_noise_weight": 0.02,
        "adm_min_val": 0.5,
        "adm_csf_mode": if is_hdr { 3 } else { 2 },
        "adm_skip_scale0": is_hdr,
        "adm_norm_view_dist": condition.distance,
        "adm_ref_display_height": condition.display_height,
    });
    let motion_options = json!({
        "motion_max_val": 18,
        "motion_five_frame_window": is_high_frame_rate,
        "motion_moving_average": is_high_frame_rate,
    });
    let features = [
        ("cambi", cambi_options),
        ("speed_chroma_uv", speed_options),
        ("integer_adm3", adm_options),
        ("integer_motion3", motion_options),
    ];
    features.map(|(name, options)| (name.into(), options)).into()
}

fn assemble_model(
    table: &Regression,
    features: Vec<(String, Value)>,
    base_definition: Definition,
) -> (Definition, Svm) {
    let to_map = |options: Value| options.as_object().cloned().unwrap_or_default();
    let (names, options): (_, Vec<Map<_, _>>) =
        features.into_iter().map(|(name, options)| (name, to_map(options))).unzip();
    let definition = Definition {
        feature_names: names,
        feature_opts_dicts: Some(options),
        norm_type: "linear_rescale".into(),
        slopes: Some(table.slopes.into()),
        intercepts: Some(table.intercepts.into()),
        ..base_definition
    };
    (
        definition,
        Svm { kernel: Kernel::Rbf { gamma: table.gamma }, rho: table.rho, vectors: table.vectors.into() },
    )
}
