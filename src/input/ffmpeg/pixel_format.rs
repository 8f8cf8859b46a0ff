//! Maps ffmpeg's pixel formats to planar layouts.

use crate::error::{Result, fail};
use crate::{Chroma, Format};

const PLANAR_NAMES: [(&str, Chroma); 8] = [
    ("yuv420p", Chroma::Yuv420),
    ("yuv422p", Chroma::Yuv422),
    ("yuv444p", Chroma::Yuv444),
    ("yuv411p", Chroma::Yuv411),
    ("yuv440p", Chroma::Yuv440),
    ("yuv410p", Chroma::Yuv410),
    ("gray", Chroma::Mono),
    ("gbrp", Chroma::Yuv444),
];

/// Packed and semi-planar formats, without their byte order, and the formats through which ffmpeg repacks them
/// without changing a sample.
const REPACKING_STEPS: [(&str, &[&str]); 13] = [
    ("nv12 nv21", &["yuv420p"]),
    ("nv16 yuyv422 uyvy422 yvyu422", &["yuv422p"]),
    ("nv24 nv42", &["yuv444p"]),
    ("p010", &["yuv420p10le"]),
    ("p016", &["yuv420p16le"]),
    ("p210 y210", &["yuv422p10le"]),
    ("p216", &["yuv422p16le"]),
    ("p410", &["yuv444p10le"]),
    ("p416 ayuv64", &["yuv444p16le"]),
    ("rgb24 bgr24 rgba bgra argb abgr rgb0 bgr0 0rgb 0bgr", &["gbrp"]),
    ("pal8 rgb565 bgr565 rgb555 bgr555", &["rgb24", "gbrp"]),
    ("rgb48 bgr48 rgba64 bgra64", &["gbrp16le"]),
    ("ya8 monow monob", &["gray"]),
];

/// A planar, little-endian pixel format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlanarLayout {
    pub chroma: Chroma,
    pub depth: u32,
    pub is_rgb: bool,
    /// Whether an alpha plane follows the others.
    pub has_alpha: bool,
}

impl PlanarLayout {
    fn parse(name: &str) -> Option<Self> {
        let opaque_name = name.replacen("yuva", "yuv", 1).replacen("gbrap", "gbrp", 1);
        PLANAR_NAMES.iter().find_map(|&(base_name, chroma)| {
            let depth = match opaque_name.replacen("yuvj", "yuv", 1).strip_prefix(base_name)? {
                "" => 8,
                suffix => suffix.strip_suffix("le")?.parse().ok().filter(|&depth| depth <= 16)?,
            };
            Some(Self { chroma, depth, is_rgb: base_name == "gbrp", has_alpha: opaque_name != name })
        })
    }
}

/// How frames of one pixel format become planar.
#[derive(Clone, Debug, PartialEq)]
pub struct Repacking {
    /// Filters, each with a leading comma. Empty if the format is planar already.
    pub filters: String,
    pub layout: PlanarLayout,
}

impl Repacking {
    pub fn select(name: &str) -> Result<Self> {
        if let Some(layout) = PlanarLayout::parse(name) {
            return Ok(Self { filters: String::new(), layout });
        }
        let base_name = name.strip_suffix("le").or(name.strip_suffix("be")).unwrap_or(name);
        let little_endian_name = format!("{}le", base_name.replace("ya16", "gray16"));
        let steps = REPACKING_STEPS
            .iter()
            .find(|(names, _)| names.split(' ').any(|name| name == base_name))
            .map_or(vec![little_endian_name], |(_, steps)| steps.iter().map(|&step| step.into()).collect());
        let Some(layout) = steps.last().and_then(|name| PlanarLayout::parse(name)) else {
            fail!(
                Input,
                "unsupported pixel format {name}: its samples are not 8- to 16-bit YUV, RGB or gray"
            );
        };
        // The scale filter rejects some color tags, and by default converts the range and keeps the first size.
        let mut filters =
            ",setparams=colorspace=unknown:color_primaries=unknown:color_trc=unknown".to_owned();
        filters.extend(
            steps.iter().map(|step| format!(",scale=eval=frame:in_range=pc:out_range=pc,format={step}")),
        );
        Ok(Self { filters, layout })
    }
}

/// Returns the name of the pixel format of raw video.
pub fn get_planar_name(format: Format) -> String {
    let (name, _) = PLANAR_NAMES.iter().find(|(_, chroma)| *chroma == format.chroma).expect("all are listed");
    if format.depth > 8 { format!("{name}{}le", format.depth) } else { name.to_string() }
}
