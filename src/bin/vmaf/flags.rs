//! The flags, defined once for parsing, help and the manual.

use std::num::ParseFloatError;
use std::path::PathBuf;

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
use vmaf::input::{Align, DecoderKind, Geometry, Pairing, Scaler};
use vmaf::{Chroma, Config, DEFAULT_MODEL, ErrorKind, Model, Precision, Result, Shard};

use crate::backend_args::BackendArgs;
use crate::conversion_args::ConversionArgs;
use crate::getopt_compat::parse_c_integer;
use crate::presets;
use crate::report_args::ReportArgs;
use crate::setting_flags::parse_flag_value;
use crate::time_args::TimeArgs;
use crate::worst_frames::WorstFrameArgs;

/// Score distorted videos against their reference
///
/// Reads Y4M, raw video and, through ffmpeg, encodes, and computes VMAF and other quality metrics for each frame, with
/// libvmaf's scores and output formats. An encode is upscaled to the reference's resolution, also if it is anamorphic, its
/// rotation tag is applied, and frames of another frame rate are paired by timestamp. Scores are bit-exact on every
/// backend. Long flags may be abbreviated.
#[derive(Parser)]
#[command(
    name = "vmaf",
    version,
    override_usage = "vmaf -r REFERENCE -d DISTORTED... [OPTIONS]\n       vmaf --pairs FILE [OPTIONS]\n       vmaf COMMAND [OPTIONS]",
    subcommand_negates_reqs = true,
    args_conflicts_with_subcommands = true,
    disable_help_subcommand = true,
    args_override_self = true,
    disable_help_flag = true,
    disable_version_flag = true,
    max_term_width = 110,
    mut_args = |flag| if flag.get_action().takes_values() { flag.allow_hyphen_values(true) } else { flag },
)]
pub struct Cli {
    #[command(subcommand)]
    pub subcommand: Option<CliCommand>,
    #[command(flatten, next_help_heading = "Input")]
    pub input: InputArgs,
    #[command(flatten, next_help_heading = "Conversion")]
    pub conversion: ConversionArgs,
    #[command(flatten, next_help_heading = "Metrics")]
    pub metrics: MetricArgs,
    #[command(flatten, next_help_heading = "Report")]
    pub report: ReportArgs,
    #[command(flatten, next_help_heading = "Report")]
    pub worst_frames: WorstFrameArgs,
    #[command(flatten, next_help_heading = "Backend")]
    pub backend_args: BackendArgs,
    /// Print each backend's devices, or why it has none, as JSON
    #[arg(long = "list-backends", help_heading = "About")]
    pub list_backends: bool,
    /// Print this help
    #[arg(long, global = true, action = ArgAction::HelpShort, help_heading = "About")]
    help: Option<bool>,
    /// Print the version on stderr
    #[arg(short, long, action = ArgAction::Version, help_heading = "About")]
    version: Option<bool>,
}

#[derive(Subcommand)]
pub enum CliCommand {
    Bdrate(crate::bdrate::BdrateArgs),
    Compare(crate::compare::CompareArgs),
    Merge(crate::merge::MergeArgs),
    Parity(crate::parity::ParityArgs),
    /// Print a shell completion script
    Completions {
        /// bash, elvish, fish, powershell or zsh
        #[arg(value_name = "SHELL", hide_possible_values = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct InputArgs {
    /// Reference video: MP4, MKV or another encode, or Y4M or raw YUV from a file, a pipe or - for stdin
    #[arg(short, long, value_name = "FILE", required_unless_present_any = ["list_backends", "pairs"])]
    pub reference: Option<PathBuf>,
    /// Distorted video. It may be repeated or followed by more files, for the rungs of a ladder
    #[arg(short, long, value_name = "FILE", required_unless_present_any = ["list_backends", "pairs"])]
    pub distorted: Vec<PathBuf>,
    /// Score each row of a CSV file with the columns reference and distorted
    #[arg(long, value_name = "FILE", conflicts_with_all = ["reference", "distorted"])]
    pub pairs: Option<PathBuf>,
    #[command(flatten)]
    pub pairing: PairingArgs,
    #[command(flatten)]
    pub time: TimeArgs,
    /// For an offset, dropped frames, a crop, a rotation or a color range that only the content reveals: check
    /// rejects the video and names the fix, auto applies the fix, and off inspects nothing
    #[arg(long, value_name = "MODE", default_value = "check", hide_possible_values = true)]
    pub align: AlignArg,
    /// What decodes encodes: software uses ffmpeg's libraries in this process where it can, ffmpeg always starts the
    /// program, nvdec uses an NVIDIA GPU's hardware decoder where it can, and auto uses both software and nvdec while
    /// cuda scores. The scores do not depend on it
    #[arg(long, value_name = "NAME", default_value = "auto", hide_possible_values = true)]
    pub decoder: DecoderArg,
    /// Score segment K of N, for vmaf merge to join. Requires --json -o FILE
    #[arg(long, value_name = "K/N", value_parser = parse_flag_value::<Shard>)]
    pub shard: Option<Shard>,
}

#[derive(Args)]
#[command(rename_all = "snake_case")]
pub struct PairingArgs {
    /// Width of raw video
    #[arg(short, long, value_name = "N", value_parser = parse_dimension)]
    width: Option<usize>,
    /// Height of raw video
    #[arg(short, long, value_name = "N", value_parser = parse_dimension)]
    height: Option<usize>,
    /// Pixel format (chroma subsampling) of raw YUV: 420, 422, 444 or mono
    #[arg(short, long, value_name = "FORMAT", hide_possible_values = true)]
    pixel_format: Option<ChromaArg>,
    /// Bit depth of raw video: 8 to 16
    #[arg(short, long, value_name = "N", value_parser = parse_bit_depth)]
    bitdepth: Option<u32>,
    /// Frames per second of raw video, such as 25 or 30000/1001
    #[arg(long, value_name = "FPS", value_parser = parse_frame_rate)]
    frame_rate: Option<f64>,
    /// Upscale or downscale any distorted video to the reference's resolution with bicubic, bilinear, lanczos, spline, area, gauss or
    /// neighbor [default: bicubic, and only to upscale an encode]
    #[arg(long, value_name = "SCALER", value_parser = parse_flag_value::<Scaler>)]
    scale: Option<Scaler>,
    /// Score at most N frames
    #[arg(long, value_name = "N", value_parser = parse_c_integer)]
    frame_cnt: Option<u32>,
    /// Discard the first N frames of the reference
    #[arg(long, value_name = "N", value_parser = parse_c_integer)]
    frame_skip_ref: Option<u32>,
    /// Discard the first N frames of the distorted video
    #[arg(long, value_name = "N", value_parser = parse_c_integer)]
    frame_skip_dist: Option<u32>,
    /// Stop at the end of the shorter input instead of rejecting unequal lengths
    #[arg(long)]
    shortest: bool,
    /// Convert no color range, whatever the tags and the content say
    #[arg(long)]
    ignore_range: bool,
}

#[derive(Args)]
#[command(rename_all = "snake_case")]
pub struct MetricArgs {
    /// A model, as version=NAME or path=FILE, then any of :name=KEY, :disable_clip, :enable_transform and
    /// :FEATURE.OPTION=VALUE. May be repeated [default: vmaf_v0.6.1, or hdr_vmaf_v1.1.8_3d0h for PQ and HLG]
    #[arg(short, long, value_name = "MODEL")]
    model: Vec<String>,
    /// An additional feature, as NAME or NAME=OPTION=VALUE:OPTION=VALUE. May be repeated
    #[arg(long, value_name = "FEATURE")]
    feature: Vec<String>,
    /// The models and features of AOM's common test conditions
    #[arg(long, value_name = "VERSION", value_parser = presets::AOM_VERSIONS)]
    aom_ctc: Option<String>,
    /// The models and features of Netflix's common test conditions
    #[arg(long, value_name = "VERSION", value_parser = presets::NETFLIX_VERSIONS)]
    nflx_ctc: Option<String>,
    /// Report features only, with no model score and no default model
    #[arg(short, long)]
    no_prediction: bool,
    /// Report and pool only every Nth frame
    #[arg(long, value_name = "N", value_parser = parse_c_integer)]
    subsample: Option<u32>,
}

pub fn parse_dimension(text: &str) -> Result<usize, String> {
    parse_c_integer(text)
        .ok()
        .filter(|&pixels| pixels > 0)
        .map(|pixels| pixels as usize)
        .ok_or("expected a positive number of pixels".into())
}

fn parse_frame_rate(text: &str) -> Result<f64, ParseFloatError> {
    let (numerator, denominator) = text.split_once('/').unwrap_or((text, "1"));
    Ok(numerator.parse::<f64>()? / denominator.parse::<f64>()?)
}

fn parse_bit_depth(text: &str) -> Result<u32, String> {
    parse_c_integer(text).ok().filter(|depth| (8..=16).contains(depth)).ok_or("expected 8 to 16".into())
}

#[derive(Clone, Copy, ValueEnum)]
pub enum AlignArg {
    Check,
    Auto,
    Off,
}

impl From<AlignArg> for Align {
    fn from(mode: AlignArg) -> Self {
        match mode {
            AlignArg::Check => Self::Check,
            AlignArg::Auto => Self::Auto,
            AlignArg::Off => Self::Off,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DecoderArg {
    Auto,
    Software,
    Nvdec,
    Ffmpeg,
}

impl From<DecoderArg> for DecoderKind {
    fn from(decoder: DecoderArg) -> Self {
        match decoder {
            DecoderArg::Auto => Self::Auto,
            DecoderArg::Software => Self::Software,
            DecoderArg::Nvdec => Self::Nvdec,
            DecoderArg::Ffmpeg => Self::Ffmpeg,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
enum ChromaArg {
    #[value(name = "420")]
    Yuv420,
    #[value(name = "422")]
    Yuv422,
    #[value(name = "444")]
    Yuv444,
    #[value(alias = "400")]
    Mono,
}

impl From<ChromaArg> for Chroma {
    fn from(chroma: ChromaArg) -> Self {
        match chroma {
            ChromaArg::Yuv420 => Self::Yuv420,
            ChromaArg::Yuv422 => Self::Yuv422,
            ChromaArg::Yuv444 => Self::Yuv444,
            ChromaArg::Mono => Self::Mono,
        }
    }
}

impl PairingArgs {
    pub fn to_pairing(&self) -> Pairing {
        let skips = [self.frame_skip_ref, self.frame_skip_dist];
        Pairing {
            geometry: Geometry {
                width: self.width,
                height: self.height,
                chroma: self.pixel_format.map(Into::into),
                depth: self.bitdepth,
                frame_rate: self.frame_rate,
                ..Geometry::default()
            },
            skips: skips.iter().any(Option::is_some).then(|| skips.map(|skip| skip.unwrap_or(0).into())),
            limit: self.frame_cnt.filter(|&count| count > 0).map(Into::into),
            shortest: self.shortest,
            ignore_range: self.ignore_range,
            scaler: self.scale,
            ..Pairing::default()
        }
    }
}

impl Cli {
    pub fn precision(&self) -> Precision {
        if self.backend_args.netflix_compat { Precision::Legacy } else { self.report.precision }
    }

    /// Whether no `--model` is given, and prediction is enabled.
    pub fn uses_default_model(&self) -> bool {
        self.metrics.model.is_empty() && !self.metrics.no_prediction
    }

    /// Loads each `--model`, or the default model for SDR.
    pub fn load_models(&self) -> Result<Vec<Model>> {
        let specs = self.metrics.model.iter().map(String::as_str);
        specs.chain(self.uses_default_model().then_some(DEFAULT_MODEL)).map(Model::load).collect()
    }

    pub fn create_config(&self, mut models: Vec<Model>) -> Result<Config> {
        let metrics = &self.metrics;
        let mut features = Vec::new();
        if metrics.no_prediction {
            features.extend(std::mem::take(&mut models).iter().flat_map(Model::features).cloned());
        }
        for feature in &metrics.feature {
            features.push(feature.parse()?);
        }
        if models.is_empty() && features.is_empty() {
            return Err(ErrorKind::Usage.because("--no_prediction leaves nothing to score; add a --feature"));
        }
        Ok(Config {
            models,
            subsample: metrics.subsample.unwrap_or(0).into(),
            ..self.backend_args.create_config(features)
        })
    }
}
