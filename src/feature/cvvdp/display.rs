//! The display that the videos are watched on, and the light that it emits for a sample.

use super::tables::{BT709_TO_XYZ, BT2020_TO_XYZ, LMS_TO_OPPONENT, XYZ_TO_LMS};
use crate::error::{Result, fail};
use crate::feature::Options;
use crate::feature::linear_rgb::get_matrix_weights;
use crate::gpu::kernel_struct;
use crate::picture::hdr_transfer::{HLG_A, HLG_B, HLG_C, decode_pq, encode_pq};
use crate::picture::{ColorPrimaries, Format, MatrixCoefficients, TransferCharacteristics};
use crate::preprocess::Matrix;

const COEFFICIENT_COUNT: usize = 10;
const METERS_PER_INCH: f64 = 0.0254;
/// The fraction of the ambient light that the screen reflects.
const REFLECTIVITY: f64 = 0.005;
const MIN_PQ_LUMINANCE: f64 = 0.005;
const MIN_PIXELS_PER_DEGREE: f64 = 4.0;

/// The discriminants are those of kernels/cvvdp.c.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Eotf {
    Srgb,
    Pq,
    Hlg,
}

#[derive(Clone, Copy)]
pub struct Display {
    pub eotf: Eotf,
    resolution: [f64; 2],
    /// In inches.
    diagonal: f64,
    /// In meters.
    distance: f64,
    /// In cd/m².
    peak: f64,
    contrast: f64,
    /// In lux.
    ambient: f64,
}

pub const DISPLAY_NAMES: [&str; 7] = [
    "auto",
    "standard_4k",
    "standard_hdr_pq",
    "standard_hdr_hlg",
    "standard_fhd",
    "standard_phone",
    "standard_hmd",
];

const SDR_4K: Display = Display {
    eotf: Eotf::Srgb,
    resolution: [3840.0, 2160.0],
    diagonal: 30.0,
    distance: 0.7472,
    peak: 200.0,
    contrast: 1e3,
    ambient: 250.0,
};
const HDR_4K: Display = Display { eotf: Eotf::Pq, peak: 1500.0, contrast: 1e6, ambient: 10.0, ..SDR_4K };

/// In the order of [`DISPLAY_NAMES`], after `auto`. That selects the first with the video's EOTF.
const DISPLAYS: [Display; 6] = [
    SDR_4K,
    HDR_4K,
    Display { eotf: Eotf::Hlg, ..HDR_4K },
    Display { resolution: [1920.0, 1080.0], diagonal: 24.0, distance: 0.6, ..SDR_4K },
    Display {
        resolution: [2400.0, 1080.0],
        diagonal: 6.0,
        distance: 0.4,
        peak: 500.0,
        contrast: 1e4,
        ..SDR_4K
    },
    // The virtual screen spans 110 degrees.
    Display {
        resolution: [1440.0, 1600.0],
        diagonal: 337.35779,
        distance: 3.0,
        peak: 100.0,
        ambient: 0.0,
        ..SDR_4K
    },
];

kernel_struct! {
    /// From Y'CbCr samples to the opponent channels of the emitted light.
    pub struct LightConversion {
        pub eotf: u32,
        /// The gain and the offset that normalize luma, then those of chroma.
        pub sample_map: [f32; 4],
        /// The coefficients of Cr in R, of Cb and Cr in G, and of Cb in B.
        pub chroma_to_rgb: [f32; 4],
        pub signal_range: [f32; 2],
        /// Up to this signal, the light is proportional to it, or for HLG to its square.
        pub toe_limit: f32,
        pub toe_gain: f32,
        /// Above it, the light is the square of a polynomial of the signal. For PQ, it is the eighth power of a polynomial
        /// of the signal's root. This gain and offset map the argument to [-1, 1].
        pub argument_map: [f32; 2],
        /// The highest power first.
        pub polynomial: [f32; COEFFICIENT_COUNT],
        /// HLG's light is scaled by a power of its luminance: the weights of R, G and B, and the exponent.
        pub hlg_ootf: [f32; 4],
        /// For each opponent channel, the weights of R, G and B, and the offset from black and reflected light.
        pub opponent_map: [f32; 12],
    }
}

impl Display {
    /// Fails if the display does not show the transfer function of `format`.
    pub fn new(options: &Options, format: Format) -> Result<Self> {
        let tagged_eotf = format.color.transfer.map(|transfer| match transfer {
            TransferCharacteristics::Pq => Eotf::Pq,
            TransferCharacteristics::Hlg => Eotf::Hlg,
            _ => Eotf::Srgb,
        });
        let index = (options.get_number("display") as usize)
            .checked_sub(1)
            .unwrap_or(tagged_eotf.unwrap_or(Eotf::Srgb) as usize);
        let display = DISPLAYS[index];
        if let Some(transfer) = format.color.transfer.filter(|_| tagged_eotf != Some(display.eotf)) {
            fail!(
                Unscorable,
                "display {} does not show the transfer function {transfer}; use display=auto",
                DISPLAY_NAMES[index + 1]
            );
        }
        let get_override = |name: &str| Some(options.get_number(name)).filter(|&value| value > 0.0);
        let display = Self {
            diagonal: get_override("diagonal").unwrap_or(display.diagonal),
            distance: get_override("distance").unwrap_or(display.distance),
            peak: get_override("peak").unwrap_or(display.peak),
            ambient: Some(options.get_number("ambient")).filter(|&lux| lux >= 0.0).unwrap_or(display.ambient),
            ..display
        };
        let resolution = display.get_pixels_per_degree();
        if !(MIN_PIXELS_PER_DEGREE..1e4).contains(&resolution) {
            fail!(
                Unscorable,
                "the diagonal and the distance give {resolution:.1} pixels per degree; expected {MIN_PIXELS_PER_DEGREE} to 10000"
            );
        }
        Ok(display)
    }

    pub fn get_pixels_per_degree(&self) -> f64 {
        let pixel_size =
            self.diagonal * METERS_PER_INCH / libm::hypot(self.resolution[0], self.resolution[1]);
        0.5 / libm::atan(0.5 * pixel_size / self.distance).to_degrees()
    }

    /// Tags that `format` lacks are those of the display: BT.709 for SDR, and BT.2020 for HDR.
    pub fn create_conversion(&self, format: Format) -> Result<LightConversion> {
        use ColorPrimaries::{Bt470Bg, Bt709, Bt2020, Ebu3213, Smpte170M};
        let is_sdr = self.eotf == Eotf::Srgb;
        let matrix = format.color.matrix.unwrap_or(if is_sdr {
            MatrixCoefficients::Bt709
        } else {
            MatrixCoefficients::Bt2020Ncl
        });
        let [red, green, blue] = get_matrix_weights(matrix)?;
        let rgb_to_xyz = match format.color.primaries.unwrap_or(if is_sdr { Bt709 } else { Bt2020 }) {
            Bt709 | Bt470Bg | Smpte170M | Ebu3213 => BT709_TO_XYZ,
            Bt2020 => BT2020_TO_XYZ,
            primaries => fail!(
                Unscorable,
                "the tagged primaries {primaries} are not supported; expected those of BT.601, BT.709 or BT.2020"
            ),
        };
        let (step, max_sample) = (f64::from(1 << (format.depth - 8)), f64::from((1 << format.depth) - 1));
        let sample_map = match format.color.is_full_range() {
            true => [max_sample.recip(), 0.0, max_sample.recip(), -128.0 * step / max_sample],
            false => [1.0 / (219.0 * step), -16.0 / 219.0, 1.0 / (224.0 * step), -128.0 / 224.0],
        };
        let (cr_to_red, cb_to_blue) = (2.0 * (1.0 - red), 2.0 * (1.0 - blue));

        let (signal_range, toe_limit, toe_gain) = match self.eotf {
            Eotf::Srgb => ([0.0, 1.0], 0.04045, 1.0 / 12.92),
            Eotf::Hlg => ([0.0, 1.0], 0.5, 1.0 / 3.0),
            Eotf::Pq => ([MIN_PQ_LUMINANCE, self.peak.max(1.0)].map(encode_pq), 0.0, 0.0),
        };
        let [start, end] = if self.eotf == Eotf::Pq { signal_range.map(f64::sqrt) } else { [toe_limit, 1.0] };
        let polynomial =
            fit_polynomial(|x| self.eotf.compute_root_of_light(start + (x + 1.0) / 2.0 * (end - start)));
        let gamma_increase =
            0.42 * libm::log10(self.peak / 1000.0) - 0.07623 * libm::log10(self.ambient.max(0.01) / 5.0);
        let black = self.peak / self.contrast;
        let (gain, offset) = (
            if self.eotf == Eotf::Pq { 1.0 } else { self.peak - black },
            black + self.ambient / std::f64::consts::PI * REFLECTIVITY,
        );
        let opponent_map = (Matrix(LMS_TO_OPPONENT) * (Matrix(XYZ_TO_LMS) * Matrix(rgb_to_xyz)))
            .0
            .map(|[r, g, b]| narrow([r * gain, g * gain, b * gain, (r + g + b) * offset]));
        Ok(LightConversion {
            eotf: self.eotf as u32,
            sample_map: narrow(sample_map),
            chroma_to_rgb: narrow([
                cr_to_red,
                -cb_to_blue * blue / green,
                -cr_to_red * red / green,
                cb_to_blue,
            ]),
            signal_range: narrow(signal_range),
            toe_limit: toe_limit as f32,
            toe_gain,
            argument_map: narrow([2.0 / (end - start), -(end + start) / (end - start)]),
            polynomial: narrow(polynomial),
            hlg_ootf: narrow([
                0.2627,
                0.678,
                0.0593,
                0.2 + if self.peak > 1000.0 { gamma_increase } else { 0.0 },
            ]),
            opponent_map: bytemuck::cast::<[[f32; 4]; 3], _>(opponent_map),
        })
    }
}

impl Eotf {
    /// The function that [`LightConversion::polynomial`] approximates.
    fn compute_root_of_light(self, argument: f64) -> f64 {
        match self {
            Self::Srgb => libm::pow((argument + 0.055) / 1.055, 1.2),
            Self::Hlg => ((libm::exp((argument - HLG_C) / HLG_A) + HLG_B) / 12.0).sqrt(),
            Self::Pq => libm::pow(decode_pq(argument * argument), 0.125),
        }
    }
}

/// Interpolates `function` at the Chebyshev nodes of [-1, 1]. The highest power is first.
fn fit_polynomial(function: impl Fn(f64) -> f64) -> [f64; COEFFICIENT_COUNT] {
    let nodes: [f64; COEFFICIENT_COUNT] = std::array::from_fn(|index| {
        libm::cos(std::f64::consts::PI * (index as f64 + 0.5) / COEFFICIENT_COUNT as f64)
    });
    let mut sum = [0.0; COEFFICIENT_COUNT];
    for node in nodes {
        let mut basis = [0.0; COEFFICIENT_COUNT];
        basis[COEFFICIENT_COUNT - 1] = function(node);
        for other in nodes.into_iter().filter(|&other| other != node) {
            basis = std::array::from_fn(|index| {
                (basis.get(index + 1).unwrap_or(&0.0) - other * basis[index]) / (node - other)
            });
        }
        sum.iter_mut().zip(basis).for_each(|(sum, term)| *sum += term);
    }
    sum
}

fn narrow<const N: usize>(values: [f64; N]) -> [f32; N] {
    values.map(|value| value as f32)
}

#[test]
fn polynomials_follow_their_transfer_functions() {
    for (eotf, start) in
        [(Eotf::Srgb, 0.04045), (Eotf::Hlg, 0.5), (Eotf::Pq, encode_pq(MIN_PQ_LUMINANCE).sqrt())]
    {
        let function = |x: f64| eotf.compute_root_of_light(start + (x + 1.0) / 2.0 * (1.0 - start));
        let polynomial = fit_polynomial(function);
        for x in (-100..=100).map(|step| f64::from(step) / 100.0) {
            let actual = polynomial.iter().fold(0.0, |sum, coefficient| sum * x + coefficient);
            assert!(
                (actual / function(x) - 1.0).abs() < 1e-4,
                "{eotf:?} at {x}: {actual}, expected {}",
                function(x)
            );
        }
    }
}
