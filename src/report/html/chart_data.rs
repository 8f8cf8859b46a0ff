//! The input of `page.js`. Its size is independent of the length of the clip.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::Report;
use crate::report::Provenance;
use crate::report::rate_curve::{RatePoint, find_convex_hull};

/// A longer clip is reduced to this many bins, each with its mean and worst score.
const MAX_BINS: usize = 8192;

fn get_frames_per_bin(report: &Report) -> usize {
    report.frames.len().div_ceil(MAX_BINS).max(1)
}

/// Rounds to five significant digits, which is more than a chart can show.
fn round_for_chart(value: f64) -> Value {
    format!("{value:.4e}").parse::<f64>().ok().into()
}

pub fn describe_rung(report: &Report) -> Value {
    let first_frames: Vec<_> = report.frames.iter().copied().step_by(get_frames_per_bin(report)).collect();
    let times: Option<Vec<_>> =
        first_frames.iter().map(|&frame| Some((report.time(frame)? * 1e3).round() / 1e3)).collect();
    let offset_changes = report.provenance.alignment.iter().flat_map(|alignment| &alignment.slips);
    json!({
        "name": report.name(),
        "frames": first_frames,
        "times": times,
        "bitrate": get_bitrate(report),
        "offsetChanges": offset_changes.map(|slip| slip.frame).take(MAX_BINS).collect::<Vec<_>>(),
    })
}

fn get_bitrate(report: &Report) -> Option<f64> {
    report.provenance.distorted.as_ref()?.bitrate
}

pub fn describe_metric(reports: &[&Report], key: &str) -> Value {
    let sign = reports.first().map_or(1.0, |report| report.get_score_sign(key));
    let get_mean = |report: &Report| report.get_clip_score(key).filter(|mean| mean.is_finite());
    let create_series = |report: &&Report| {
        let bins = || report.scores(key).unwrap_or_default().chunks(get_frames_per_bin(report));
        let means: Vec<_> =
            bins().map(|bin| round_for_chart(bin.iter().sum::<f64>() / bin.len() as f64)).collect();
        let worst = bins()
            .map(|bin| round_for_chart(sign * bin.iter().map(|score| sign * score).fold(f64::NAN, f64::min)));
        json!({ "mean": get_mean(report), "means": means, "worst": (get_frames_per_bin(report) > 1).then(|| worst.collect::<Vec<_>>()) })
    };
    let mut curves = BTreeMap::<_, Vec<_>>::new();
    for (index, report) in reports.iter().enumerate() {
        let Provenance { reference, distorted, .. } = &report.provenance;
        let (reference, codec) = (
            reference.as_ref().map(|input| &input.path),
            distorted.as_ref().and_then(|input| input.codec.as_ref()),
        );
        if let Some((bitrate, mean)) =
            get_bitrate(report).filter(|&bitrate| bitrate > 0.0).zip(get_mean(report))
        {
            curves.entry((reference, codec)).or_default().push(RatePoint {
                index,
                bitrate,
                quality: sign * mean,
            });
        }
    }
    let describe_hull = |((_, codec), points)| json!({ "codec": codec, "rungs": find_convex_hull(points).iter().map(|point| point.index).collect::<Vec<_>>() });
    let (series, hulls): (Vec<_>, Vec<_>) =
        (reports.iter().map(create_series).collect(), curves.into_iter().map(describe_hull).collect());
    json!({ "key": key, "sign": sign, "series": series, "hulls": hulls })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binning_keeps_the_worst_frame_of_a_long_clip() {
        let scores = (0..200_000).map(|frame| if frame == 123_456 { 3.0 } else { 95.0 }).collect();
        let report = Report {
            frames: (0..200_000).collect(),
            columns: vec![("vmaf".into(), scores)],
            ..Report::default()
        };
        let worst = describe_metric(&[&report], "vmaf")["series"][0]["worst"].as_array().unwrap().clone();
        assert!(worst.len() <= MAX_BINS && worst[123_456 / 25] == 3.0);
    }
}
