use std::sync::Arc;

use fastrand::Rng;

use super::*;
use crate::{Chroma, Format, Frame};

const SIZE: [usize; 2] = [160, 48];

/// A zero-mean sum of sinusoids of several wavelengths that move with `time`.
fn sample_scene(time: f64, x: f64, y: f64) -> f64 {
    let compute_sinusoid =
        |n: f64| (x / (2.3 * n) + 0.35 * time / n.sqrt() + y * n.sin() / 3.0 + n * n).sin();
    (1..9).map(|n| 14.0 * compute_sinusoid(n.into())).sum()
}

/// `get_luma(frame, x, y)` gives each sample, to which uniform noise of amplitude `noise` is added.
fn generate_clip(
    frame_count: usize,
    noise: f64,
    get_luma: impl Fn(f64, f64, f64) -> f64,
) -> Vec<Arc<Fingerprint>> {
    let (format, mut rng) =
        (Format::new(SIZE[0], SIZE[1], Chroma::Mono, 8).unwrap(), Rng::with_seed(noise.to_bits()));
    let compute_fingerprint = |frame: usize| {
        let compute_sample =
            |index: usize| get_luma(frame as f64, (index % SIZE[0]) as f64, (index / SIZE[0]) as f64);
        let samples = (0..SIZE[0] * SIZE[1])
            .map(|index| (compute_sample(index) + noise * (2.0 * rng.f64() - 1.0)) as u8);
        Arc::new(Fingerprint::compute(&Frame::new(format, samples.collect::<Vec<_>>())).unwrap())
    };
    (0..frame_count).map(compute_fingerprint).collect()
}

/// Frame `n` shows the scene at `time(n)`.
fn render_scene(frame_count: usize, noise: f64, time: impl Fn(f64) -> f64) -> Vec<Arc<Fingerprint>> {
    generate_clip(frame_count, noise, |n, x, y| 128.0 + sample_scene(time(n), x, y))
}

fn detect_offsets(
    reference: &[Arc<Fingerprint>],
    distorted: &[Arc<Fingerprint>],
) -> (Option<i64>, Vec<(u64, i64)>) {
    let mut tracker = OffsetTracker::default();
    for frame in 0..reference.len().max(distorted.len()) {
        tracker.push(reference.get(frame).cloned(), distorted.get(frame).cloned());
    }
    let findings = tracker.evaluate_all_frames(true);
    (findings.start_offset, findings.slips.iter().map(|slip| (slip.frame, slip.offset)).collect())
}

#[test]
fn a_start_offset_is_detected_at_any_clip_length() {
    for (frame_count, offset) in
        [(5, 1), (5, -1), (12, 3), (40, -7), (200, 1), (200, MAX_OFFSET_FRAMES), (200, -MAX_OFFSET_FRAMES)]
    {
        let distorted = render_scene(frame_count, 6.0, |n| n + offset as f64);
        assert_eq!(
            detect_offsets(&render_scene(frame_count, 2.0, |n| n), &distorted),
            (Some(offset), vec![]),
            "{frame_count} frames"
        );
    }
}

#[test]
fn a_start_offset_is_detected_after_a_static_intro_or_a_repeated_first_frame() {
    let delay_start = |n: f64| (n - 300.0).max(0.0);
    assert_eq!(
        detect_offsets(
            &render_scene(340, 2.0, delay_start),
            &render_scene(340, 6.0, |n| delay_start(n + 2.0))
        ),
        (Some(2), vec![])
    );
    assert_eq!(
        detect_offsets(&render_scene(30, 2.0, |n| n), &render_scene(30, 6.0, |n| (n - 3.0).max(0.0))),
        (Some(-3), vec![])
    );
}

#[test]
fn offset_changes_are_reported_at_their_first_frame() {
    let time = |n: f64| match n as u64 {
        ..3 => n,
        3..50 => n + 1.0,
        50..400 => n + 31.0,
        400..420 => n,
        _ => n - 1.0,
    };
    let slips = vec![(3, 1), (50, 31), (400, 0), (420, -1)];
    assert_eq!(detect_offsets(&render_scene(450, 2.0, |n| n), &render_scene(450, 6.0, time)), (None, slips));
}

#[test]
fn held_frames_and_loops_give_the_nearest_offset() {
    let hold_two_frames = |n: f64| (n / 2.0).floor() * 2.0;
    assert_eq!(
        detect_offsets(
            &render_scene(40, 2.0, hold_two_frames),
            &render_scene(40, 6.0, |n| hold_two_frames(n + 1.0))
        )
        .0,
        Some(1)
    );
    let hold_four_frames = |n: f64| (n / 4.0).floor() * 4.0;
    assert_eq!(
        detect_offsets(
            &render_scene(60, 0.0, hold_four_frames),
            &render_scene(60, 0.0, |n| hold_four_frames(n + 14.0))
        )
        .0,
        Some(14)
    );
    assert_eq!(
        detect_offsets(&render_scene(90, 0.0, |n| n % 12.0), &render_scene(90, 6.0, |n| (n + 2.0) % 12.0)).0,
        Some(2)
    );
}

#[test]
fn aligned_pairs_give_no_false_positives() {
    let moving = render_scene(90, 2.0, |n| n);
    let generate_fade = |noise, gain: f64, lag: f64| {
        generate_clip(90, noise, move |n, x, y| {
            gain * (1.0 - (n - lag).max(0.0) / 95.0) * (110.0 + sample_scene(0.0, x, y))
        })
    };
    let blend_frames = |n: f64, x, y| 128.0 + (sample_scene(n, x, y) + sample_scene(n - 1.0, x, y)) / 2.0;
    for (name, reference, distorted) in [
        ("still", render_scene(90, 5.0, |_| 0.0), render_scene(90, 9.0, |_| 0.0)),
        ("black", generate_clip(90, 0.0, |_, _, _| 16.0), generate_clip(90, 0.0, |_, _, _| 17.0)),
        ("noise", generate_clip(90, 100.0, |_, _, _| 128.0), generate_clip(90, 99.0, |_, _, _| 128.0)),
        ("loop", render_scene(90, 2.0, |n| n % 5.0), render_scene(90, 6.0, |n| n % 5.0)),
        ("half rate", moving.clone(), render_scene(90, 6.0, |n| n - n % 2.0)),
        ("a fifth of the rate", moving.clone(), render_scene(90, 6.0, |n| n - n % 5.0)),
        (
            "frozen",
            moving.clone(),
            render_scene(90, 6.0, |n| if (20.0..60.0).contains(&n) { 20.0 } else { n }),
        ),
        ("smeared", moving.clone(), generate_clip(90, 6.0, blend_frames)),
        ("inverted", moving.clone(), generate_clip(90, 6.0, |n, x, y| 128.0 - sample_scene(n, x, y))),
        ("darker fade with its grain removed", generate_fade(8.0, 1.0, 0.0), generate_fade(0.0, 0.86, 0.0)),
        ("fade that lags", generate_fade(2.0, 1.0, 0.0), generate_fade(3.0, 1.0, 3.0)),
    ] {
        assert_eq!(detect_offsets(&reference, &distorted), (None, vec![]), "{name}");
    }
}

/// Frame `n` shows independent noise with the seed `get_seed(n)`.
fn render_noise(frame_count: usize, get_seed: impl Fn(u64) -> u64) -> Vec<Arc<Fingerprint>> {
    let format = Format::new(32, 32, Chroma::Mono, 8).unwrap();
    let compute_fingerprint = |frame| {
        let mut rng = Rng::with_seed(get_seed(frame));
        let samples: Vec<u8> = (0..format.frame_bytes()).map(|_| rng.u8(..)).collect();
        Arc::new(Fingerprint::compute(&Frame::new(format, samples)).unwrap())
    };
    (0..frame_count as u64).map(compute_fingerprint).collect()
}

#[test]
fn a_slow_pan_gives_its_offset_and_a_denoisers_lag_gives_none() {
    let reference = render_scene(60, 1.0, |n| n / 8.0);
    for offset in [0, 1, 5, -4] {
        let distorted = render_scene(60, 3.0, |n| (n + offset as f64) / 8.0);
        assert_eq!(detect_offsets(&reference, &distorted), ((offset != 0).then_some(offset), vec![]));
    }
    // The error is lowest at offset -1, but each change begins in its own frame.
    let sample_flicker =
        |n: f64, x: f64, y: f64| sample_scene(n / 2.0, x, y) + 6.0 * (n * n + x * n / 9.0 + y).sin();
    let denoised = generate_clip(60, 0.0, |n, x, y| {
        128.0
            + (0..8)
                .map(|age| 0.4 * 0.6_f64.powi(age) * sample_flicker(n - f64::from(age), x, y))
                .sum::<f64>()
    });
    let reference = generate_clip(60, 0.0, |n, x, y| 128.0 + sample_flicker(n, x, y));
    assert_eq!(detect_offsets(&reference, &denoised), (None, vec![]));
}

#[test]
fn the_frame_mapping_has_offsets_and_slips_of_any_size() {
    let film = render_noise(2000, |n| n);
    let find_mapping = |reference: &[_], distorted: &[_]| {
        let findings = find_frame_mapping(reference, distorted)?;
        Some((findings.start_offset, findings.slips.iter().map(|slip| (slip.frame, slip.offset)).collect()))
    };
    assert_eq!(find_mapping(&film, &film[..50]), Some((None, vec![])));
    assert_eq!(find_mapping(&film, &film[1234..1259]), Some((Some(1234), vec![])));
    assert_eq!(find_mapping(&film[1234..1300], &film), Some((Some(-1234), vec![])));
    let edited = [&film[500..520], &film[521..560], &film[559..600], &film[1500..1600]].concat();
    assert_eq!(find_mapping(&film, &edited), Some((Some(500), vec![(20, 501), (59, 500), (100, 1400)])));
    assert_eq!(find_mapping(&film[..1000], &film[1000..]), None);
    let still = render_noise(50, |_| 1);
    assert_eq!(find_mapping(&still, &still[..20]), Some((None, vec![])));
}
