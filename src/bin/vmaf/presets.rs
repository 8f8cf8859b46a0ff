//! Expands the common test condition (CTC) presets into `--model` and `--feature` flags.

pub const AOM_VERSIONS: [&str; 7] = ["v1.0", "v2.0", "v3.0", "v4.0", "v5.0", "v6.0", "v7.0"];
pub const NETFLIX_VERSIONS: [&str; 1] = ["v1.0"];

/// Returns the arguments that `--FLAG VERSION` implies, or none if it is not a preset.
pub fn expand_preset(flag: &str, version: &str) -> Vec<String> {
    let (model, features) = match flag {
        "aom_ctc" if AOM_VERSIONS.contains(&version) => {
            let mut features = vec![
                "psnr=reduced_hbd_peak=true:enable_apsnr=true:min_sse=0.5",
                "ciede",
                if version < "v7.0" {
                    "float_ssim=enable_db=true:clip_db=true"
                } else {
                    "float_ssim=scale=1:enable_db=true:clip_db=true"
                },
                "float_ms_ssim=enable_db=true:clip_db=true",
                "psnr_hvs",
            ];
            features.extend((version >= "v3.0").then_some("cambi"));
            ("vmaf_v0.6.1", features)
        }
        "nflx_ctc" if NETFLIX_VERSIONS.contains(&version) => (
            "vmaf_4k_v0.6.1",
            vec!["psnr=enable_apsnr=true", "float_ssim=enable_db=true:clip_db=true", "cambi"],
        ),
        _ => return Vec::new(),
    };
    let models =
        [format!("--model=version={model}:name=vmaf"), format!("--model=version={model}neg:name=vmaf_neg")];
    models.into_iter().chain(features.iter().map(|feature| format!("--feature={feature}"))).collect()
}
