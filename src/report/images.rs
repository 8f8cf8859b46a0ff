//! The pictures of a worst frame, as PNG files and as previews for the HTML report.

use std::io::{self, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use jpeg_encoder::{ColorType, Encoder};

use super::Report;

/// The limit on the pictures of one HTML report, as they are stored in it.
pub const MAX_PREVIEW_BYTES: usize = 24 << 20;
const MAX_PREVIEW_SIDE: usize = 1920;
/// From 90 on, the encoder does not subsample chroma.
const JPEG_QUALITY: u8 = 92;

/// An 8-bit RGB picture.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RgbImage {
    /// The width and the height.
    pub size: [usize; 2],
    /// Row by row, from the top.
    pub pixels: Vec<[u8; 3]>,
}

impl RgbImage {
    /// Writes it as a PNG file. `out` should be buffered.
    pub fn write_png(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut encoder = png::Encoder::new(out, self.size[0] as u32, self.size[1] as u32);
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_compression(png::Compression::Fast);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(self.pixels.as_flattened())?;
        Ok(writer.finish()?)
    }

    /// Averages blocks of `factor` pixels along each axis.
    fn shrink(&self, factor: usize) -> Self {
        let ([width, height], size) = (self.size, self.size.map(|side| side.div_ceil(factor)));
        let average_block = |index: usize| {
            let (left, top) = (index % size[0] * factor, index / size[0] * factor);
            let (columns, rows) = (left..width.min(left + factor), top..height.min(top + factor));
            let count = columns.len() * rows.len();
            let block = rows.flat_map(|y| &self.pixels[y * width..][columns.clone()]);
            let sums = block.fold([count / 2; 3], |sums, pixel| {
                [0, 1, 2].map(|channel| sums[channel] + usize::from(pixel[channel]))
            });
            sums.map(|sum| (sum / count) as u8)
        };
        Self { size, pixels: (0..size[0] * size[1]).map(average_block).collect() }
    }

    /// Returns it as a JPEG `data:` URL. No side may exceed 65535.
    fn encode_data_url(&self) -> Option<String> {
        let (mut bytes, [width, height]) = (Vec::new(), self.size.map(|side| side as u16));
        Encoder::new(&mut bytes, JPEG_QUALITY)
            .encode(self.pixels.as_flattened(), width, height, ColorType::Rgb)
            .ok()?;
        Some(format!("data:image/jpeg;base64,{}", BASE64_STANDARD.encode(bytes)))
    }
}

/// One of a video's worst frames, at the scored size.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorstFrame {
    /// Its number in the report.
    pub frame: u64,
    /// The key by which it was selected.
    pub key: String,
    /// Its score for `key`.
    pub score: f64,
    /// The reference picture.
    pub reference: RgbImage,
    /// The distorted picture.
    pub distorted: RgbImage,
    /// The distortion map over the distorted picture, if `key` has per-pixel terms.
    pub map: Option<RgbImage>,
}

/// A [`WorstFrame`] whose pictures are `data:` URLs: the reference, the distorted one and any map.
#[derive(Debug)]
pub(crate) struct Preview {
    pub frame: u64,
    pub score: f64,
    pub urls: Vec<String>,
}

impl Report {
    /// Adds a worst frame to the HTML report. `total_count` is the greatest number that all reports of that page will
    /// have together. The pictures shrink until that many fit [`MAX_PREVIEW_BYTES`].
    pub fn add_preview(&mut self, worst_frame: &WorstFrame, total_count: usize) {
        let WorstFrame { frame, score, reference, distorted, map, .. } = worst_frame;
        let (max_bytes, longer_side) =
            (MAX_PREVIEW_BYTES / total_count.max(1), reference.size[0].max(reference.size[1]));
        let mut factor = longer_side.div_ceil(MAX_PREVIEW_SIDE);
        while factor <= longer_side {
            let urls = [reference, distorted]
                .into_iter()
                .chain(map)
                .map(|image| image.shrink(factor).encode_data_url());
            let Some(urls) = urls.collect::<Option<Vec<_>>>() else { return };
            let byte_count: usize = urls.iter().map(String::len).sum();
            if byte_count <= max_bytes {
                return self.previews.push(Arc::new(Preview { frame: *frame, score: *score, urls }));
            }
            factor =
                (factor + 1).max((factor as f64 * (byte_count as f64 / max_bytes as f64).sqrt()) as usize);
        }
    }
}

#[test]
fn previews_shrink_to_their_share_of_the_limit() {
    let mut rng = fastrand::Rng::with_seed(1);
    let noise = RgbImage {
        size: [321, 200],
        pixels: (0..321 * 200).map(|_| [rng.u8(..), rng.u8(..), rng.u8(..)]).collect(),
    };
    let (reference, distorted) = (noise.clone(), noise.clone());
    let worst_frame =
        WorstFrame { frame: 7, key: "vmaf".into(), score: 1.0, reference, distorted, map: Some(noise) };
    let mut report = Report::default();
    for total_count in [1, 100, 2000] {
        report.add_preview(&worst_frame, total_count);
        let byte_count: usize = report.previews.pop().unwrap().urls.iter().map(String::len).sum();
        assert!(
            byte_count * total_count <= MAX_PREVIEW_BYTES && byte_count > 3000,
            "{total_count}: {byte_count}"
        );
    }
    report.add_preview(&worst_frame, MAX_PREVIEW_BYTES);
    assert!(report.previews.is_empty());
}
