//! The flags that describe or convert one side's input.

use std::str::FromStr;

use clap::Args;
use vmaf::input::InputOptions;
use vmaf::{ColorDescription, ColorPrimaries, ColorRange, Crop, MatrixCoefficients, TransferCharacteristics};

use crate::flags::parse_dimension;
use crate::setting_flags::parse_flag_value;

/// A color tag, or `None` for `unknown`, which leaves the input's own.
#[derive(Clone, Copy)]
struct ColorTag<T>(Option<T>);

fn parse_color_tag<T: FromStr>(text: &str) -> Result<ColorTag<T>, &'static str> {
    let tag = (text != "unknown").then(|| text.parse()).transpose();
    tag.map(ColorTag).map_err(|_| "expected one of the names that --help lists, or ffmpeg's name for it")
}

#[derive(Args)]
#[command(rename_all = "snake_case")]
pub struct ConversionArgs {
    /// Width of a raw reference [default: --width]
    #[arg(long, value_name = "N", value_parser = parse_dimension)]
    width_ref: Option<usize>,
    /// The same for each distorted video
    #[arg(long, value_name = "N", value_parser = parse_dimension)]
    width_dist: Option<usize>,
    /// Height of a raw reference [default: --height]
    #[arg(long, value_name = "N", value_parser = parse_dimension)]
    height_ref: Option<usize>,
    /// The same for each distorted video
    #[arg(long, value_name = "N", value_parser = parse_dimension)]
    height_dist: Option<usize>,
    /// Score only this area of the reference, after any rotation and filter
    #[arg(long, value_name = "W:H:X:Y", value_parser = parse_flag_value::<Crop>)]
    crop_ref: Option<Crop>,
    /// The same for each distorted video
    #[arg(long, value_name = "W:H:X:Y", value_parser = parse_flag_value::<Crop>)]
    crop_dist: Option<Crop>,
    /// Apply an ffmpeg filter chain to the reference, such as yadif
    #[arg(long, value_name = "FILTERS")]
    filter_ref: Option<String>,
    /// The same for each distorted video
    #[arg(long, value_name = "FILTERS")]
    filter_dist: Option<String>,
    /// Read video stream N of the reference, from 0 [default: the default stream, or else the largest]
    #[arg(long, value_name = "N")]
    stream_ref: Option<usize>,
    /// The same for each distorted video
    #[arg(long, value_name = "N")]
    stream_dist: Option<usize>,
    /// Do not apply the rotation tag of the reference
    #[arg(long)]
    ignore_rotation_ref: bool,
    /// The same for each distorted video
    #[arg(long)]
    ignore_rotation_dist: bool,
    /// Override the color range of the reference: limited or full
    #[arg(long, value_name = "NAME", value_parser = parse_color_tag::<ColorRange>)]
    color_range_ref: Option<ColorTag<ColorRange>>,
    /// The same for each distorted video
    #[arg(long, value_name = "NAME", value_parser = parse_color_tag::<ColorRange>)]
    color_range_dist: Option<ColorTag<ColorRange>>,
    /// Override the primaries of the reference: bt709, bt470bg, smpte170m, bt2020 or smpte432
    #[arg(long, value_name = "NAME", value_parser = parse_color_tag::<ColorPrimaries>)]
    color_primaries_ref: Option<ColorTag<ColorPrimaries>>,
    /// The same for each distorted video
    #[arg(long, value_name = "NAME", value_parser = parse_color_tag::<ColorPrimaries>)]
    color_primaries_dist: Option<ColorTag<ColorPrimaries>>,
    /// Override the transfer function of the reference: bt709, pq or hlg
    #[arg(long, value_name = "NAME", value_parser = parse_color_tag::<TransferCharacteristics>)]
    color_trc_ref: Option<ColorTag<TransferCharacteristics>>,
    /// The same for each distorted video
    #[arg(long, value_name = "NAME", value_parser = parse_color_tag::<TransferCharacteristics>)]
    color_trc_dist: Option<ColorTag<TransferCharacteristics>>,
    /// Override the matrix of the reference: bt601, bt709, bt2020nc or ictcp
    #[arg(long, value_name = "NAME", value_parser = parse_color_tag::<MatrixCoefficients>)]
    color_matrix_ref: Option<ColorTag<MatrixCoefficients>>,
    /// The same for each distorted video
    #[arg(long, value_name = "NAME", value_parser = parse_color_tag::<MatrixCoefficients>)]
    color_matrix_dist: Option<ColorTag<MatrixCoefficients>>,
}

impl ConversionArgs {
    /// Returns the options for the reference and for the distorted videos.
    pub fn to_input_options(&self) -> [InputOptions; 2] {
        fn get_tag<T>(flag: Option<ColorTag<T>>) -> Option<T> {
            flag?.0
        }
        [0, 1].map(|side| InputOptions {
            width: [self.width_ref, self.width_dist][side],
            height: [self.height_ref, self.height_dist][side],
            crop: [self.crop_ref, self.crop_dist][side],
            filter: [&self.filter_ref, &self.filter_dist][side].clone(),
            stream_index: [self.stream_ref, self.stream_dist][side],
            ignore_rotation: [self.ignore_rotation_ref, self.ignore_rotation_dist][side],
            color: ColorDescription {
                range: get_tag([self.color_range_ref, self.color_range_dist][side]),
                primaries: get_tag([self.color_primaries_ref, self.color_primaries_dist][side]),
                transfer: get_tag([self.color_trc_ref, self.color_trc_dist][side]),
                matrix: get_tag([self.color_matrix_ref, self.color_matrix_dist][side]),
                chroma_location: None,
            },
        })
    }
}
