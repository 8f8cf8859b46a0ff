//! `Scorer` as another crate uses it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use vmaf::{
    AsPicture, Backend, Chroma, ColorDescription, Config, ErrorKind, Format, Frame, Model, Picture,
    Preprocessing, Preprocessor, Scorer, TransferCharacteristics,
};

use crate::scene::Scene;
use crate::support::{SMALL_SCENE, TestDirectory};

fn create_format(depth: u32) -> Format {
    Format::new(SMALL_SCENE.width, SMALL_SCENE.height, Chroma::Yuv420, depth).unwrap()
}

fn create_config(features: &[&str], thread_count: usize) -> Config {
    Config {
        models: vec![Model::load(vmaf::DEFAULT_MODEL).unwrap()],
        features: features.iter().map(|feature| feature.parse().unwrap()).collect(),
        threads: Some(thread_count),
        backend: Backend::Cpu,
        ..Config::default()
    }
}

fn create_scorer(thread_count: usize) -> Scorer {
    Scorer::new(&create_config(&["psnr"], thread_count), create_format(8)).unwrap()
}

fn create_frame(frame_index: u64, is_distorted: bool) -> Frame {
    Frame::new(create_format(8), SMALL_SCENE.generate_frame(frame_index as usize, is_distorted))
}

fn submit_pair(scorer: &mut Scorer, frame_index: u64) -> vmaf::Result<()> {
    scorer.submit(frame_index, create_frame(frame_index, false), create_frame(frame_index, true))
}

/// The binary's scores of `key` for `scene`.
fn score_with_binary(scene: Scene, arguments: &str, key: &str) -> Vec<f64> {
    let frames = TestDirectory::with_scene(scene).get_frames(arguments);
    frames.iter().map(|frame| frame["metrics"][key].as_f64().unwrap()).collect()
}

/// A luma plane whose rows start `stride` bytes apart, from byte `offset`.
struct PaddedLuma {
    bytes: Vec<u8>,
    offset: usize,
    stride: usize,
}

impl PaddedLuma {
    fn new(packed: &[u8], row_bytes: usize, offset: usize, padding: usize) -> Self {
        let rows = packed
            .chunks(row_bytes)
            .take(SMALL_SCENE.height)
            .collect::<Vec<_>>()
            .join(&vec![255; padding][..]);
        Self { bytes: [vec![255; offset], rows].concat(), offset, stride: row_bytes + padding }
    }
}

impl AsPicture for PaddedLuma {
    fn as_picture(&self) -> Picture<'_> {
        Picture::Planes([(&self.bytes[self.offset..], self.stride), (&[], 0), (&[], 0)])
    }
}

#[test]
fn any_stride_and_alignment_scores_like_a_file() {
    for (depth, offset, padding) in [(8, 0, 7), (8, 1, 0), (10, 0, 0), (10, 1, 0), (10, 0, 3)] {
        let (scene, row_bytes) =
            (Scene { depth, ..SMALL_SCENE }, SMALL_SCENE.width * depth.div_ceil(8) as usize);
        let (config, format) = (create_config(&[], 2), create_format(depth));
        let [mut copying, mut borrowing] = [(); 2].map(|()| Scorer::new(&config, format).unwrap());
        for index in 0..scene.frame_count {
            let reference = PaddedLuma::new(&scene.generate_frame(index, false), row_bytes, offset, padding);
            let distorted = scene.generate_frame(index, true);
            copying.push(reference.as_picture(), Picture::Packed(&distorted)).unwrap();
            borrowing
                .submit(index as u64, Frame::new(format, reference), Frame::new(format, distorted))
                .unwrap();
        }
        let expected = score_with_binary(scene, "", "vmaf");
        for scorer in [copying, borrowing] {
            assert_eq!(
                scorer.finish().unwrap().scores("vmaf").unwrap(),
                expected,
                "{depth} {offset} {padding}"
            );
        }
    }
}

#[test]
fn large_frames_that_several_threads_copy_are_complete() {
    let (width, height, stride) = (1001, 703, 1024);
    let format = Format::new(width, height, Chroma::Yuv444, 8).unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    let reference: Vec<u8> = (0..format.frame_bytes()).map(|_| rng.u8(..250)).collect();
    // Every sample of plane N has an error of N + 1.
    let planes = [0, 1, 2].map(|plane| {
        let rows = reference.chunks(width).skip(plane * height).take(height);
        let pad_row =
            |row: &[u8]| row.iter().map(|sample| sample + plane as u8 + 1).chain([0; 23]).collect::<Vec<_>>();
        rows.flat_map(pad_row).collect::<Vec<_>>()
    });
    let config = Config { models: Vec::new(), ..create_config(&["psnr"], 4) };
    let mut scorer = Scorer::new(&config, format).unwrap();
    let distorted = Picture::Planes(planes.each_ref().map(|plane| (&plane[..], stride)));
    scorer.push(Picture::Packed(&reference), distorted).unwrap();
    let report = scorer.finish().unwrap();
    for (key, error) in [("psnr_y", 1.0), ("psnr_cb", 2.0), ("psnr_cr", 3.0)] {
        assert!((report.scores(key).unwrap()[0] - 20.0 * f64::log10(255.0 / error)).abs() < 1e-12, "{key}");
    }
}

#[test]
fn a_lower_bit_depth_is_shifted_to_the_scored_one() {
    let config = Config { models: Vec::new(), ..create_config(&["psnr=enable_mse=true"], 1) };
    let mut scorer = Scorer::new(&config, create_format(12)).unwrap();
    let sample_count = create_format(8).frame_bytes();
    let reference = Frame::new(create_format(8), vec![200; sample_count]);
    let distorted = Frame::new(create_format(10), 803u16.to_le_bytes().repeat(sample_count));
    scorer.submit(0, reference, distorted).unwrap();
    // 200 << 4 and 803 << 2 differ by 12.
    for key in ["mse_y", "mse_cb", "mse_cr"] {
        assert_eq!(scorer.get_score(key, 0).unwrap(), Some(144.0));
    }
}

#[test]
fn invalid_pictures_and_indices_are_rejected_and_can_be_submitted_again() {
    let (mut scorer, samples) = (create_scorer(2), SMALL_SCENE.generate_frame(0, false));
    for invalid in [
        Picture::Packed(&samples[1..]),
        Picture::Planes([(&samples, 95); 3]),
        Picture::Planes([(&samples, usize::MAX); 3]),
    ] {
        assert_eq!(scorer.push(Picture::Packed(&samples), invalid).unwrap_err().kind(), ErrorKind::Input);
    }
    let mono = Format::new(SMALL_SCENE.width, SMALL_SCENE.height, Chroma::Mono, 8).unwrap();
    let other_size = Format::new(SMALL_SCENE.height, SMALL_SCENE.width, Chroma::Yuv420, 8).unwrap();
    for invalid in [
        Frame::new(create_format(8), samples[1..].to_vec()),
        Frame::new(other_size, samples.clone()),
        Frame::new(mono, vec![0; mono.frame_bytes()]),
    ] {
        assert_eq!(scorer.submit(7, create_frame(0, false), invalid).unwrap_err().kind(), ErrorKind::Input);
    }
    submit_pair(&mut scorer, 3).unwrap();
    for frame_index in [3, 5, 0] {
        assert_eq!(submit_pair(&mut scorer, frame_index).unwrap_err().kind(), ErrorKind::Usage);
    }
    scorer.flush().unwrap();
    assert_eq!(submit_pair(&mut scorer, 4).unwrap_err().kind(), ErrorKind::Usage);
    assert_eq!(scorer.finish().unwrap().frames(), [3]);
    assert_eq!(create_scorer(2).finish().unwrap_err().kind(), ErrorKind::Length);
}

#[test]
fn contradictory_color_tags_are_rejected() {
    let tag_format = |transfer| {
        create_format(8).with_color(ColorDescription { transfer: Some(transfer), ..Default::default() })
    };
    let mut scorer = Scorer::new(&create_config(&[], 1), tag_format(TransferCharacteristics::Bt709)).unwrap();
    let distorted = Frame::new(tag_format(TransferCharacteristics::Pq), SMALL_SCENE.generate_frame(0, true));
    let error = scorer.submit(0, create_frame(0, false), distorted).unwrap_err();
    assert!(error.to_string().starts_with("distorted frame 0: transfer function mismatch"), "{error}");
    submit_pair(&mut scorer, 0).unwrap();
}

#[test]
fn each_frame_is_converted_by_its_own_format_and_preprocessing() {
    let tag_format = |format: Format, range: &str, matrix: &str| {
        format.with_color(ColorDescription {
            range: range.parse().ok(),
            matrix: matrix.parse().ok(),
            ..Default::default()
        })
    };
    let scored_format = tag_format(create_format(8), "limited", "bt709");
    let resize = Preprocessing { scaler: Some(Default::default()), ..Preprocessing::default() };
    let inputs = [
        (tag_format(create_format(8), "full", "bt709"), Preprocessing::default()),
        (tag_format(create_format(8), "limited", "bt601"), Preprocessing::default()),
        (tag_format(Format::new(30, 20, Chroma::Yuv444, 8).unwrap(), "full", "rgb"), resize),
        (Format::new(30, 20, Chroma::Yuv411, 16).unwrap(), resize),
        (create_format(8), Preprocessing { crop: Some("20:10:2:4".parse().unwrap()), ..resize }),
        (create_format(8), Preprocessing::default()),
    ];
    // The model alone reads only luma.
    for features in [&[][..], &["psnr"]] {
        let [mut expected, mut actual] = [1, 3]
            .map(|thread_count| Scorer::new(&create_config(features, thread_count), scored_format).unwrap());
        for (frame_index, (format, preprocessing)) in (0..).zip(inputs) {
            let samples: Vec<u8> =
                (0..format.frame_bytes()).map(|index| (index * index % 251) as u8).collect();
            let frame = Frame::new(format, samples).with_preprocessing(preprocessing);
            let converted = Preprocessor::new(format, preprocessing, scored_format)
                .unwrap()
                .convert_frame(&frame)
                .unwrap();
            expected
                .submit(frame_index, Frame::new(scored_format, converted), create_frame(frame_index, true))
                .unwrap();
            actual.submit(frame_index, frame, create_frame(frame_index, true)).unwrap();
        }
        let [expected, actual] = [expected, actual].map(|scorer| scorer.finish().unwrap());
        for key in ["vmaf", "integer_adm2", "integer_motion2", "psnr_cb"] {
            assert_eq!(actual.scores(key), expected.scores(key), "{key}");
        }
    }
}

#[test]
fn rgb_and_unusual_subsampling_cannot_be_the_scored_format() {
    let rgb = ColorDescription { matrix: Some("rgb".parse().unwrap()), ..Default::default() };
    for (chroma, color, expected) in
        [(Chroma::Yuv444, rgb, "RGB cannot be"), (Chroma::Yuv411, Default::default(), "4:1:1 cannot be")]
    {
        let format = Format::new(64, 48, chroma, 8).unwrap().with_color(color);
        let error = Scorer::new(&create_config(&[], 1), format).err().unwrap();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn a_score_is_available_as_soon_as_its_temporal_window_is_submitted() {
    let scene = Scene { frame_count: 9, ..SMALL_SCENE };
    let five_frame_motion = "motion=motion_five_frame_window=true:motion_moving_average=true";
    // Each key, with the number of later frames that frame 0 needs, and that any other frame needs.
    for (feature, key, first_lookahead, lookahead) in [
        ("psnr", "psnr_y", 0, 0),
        ("psnr", "vmaf", 1, 1),
        ("float_motion", "motion2", 1, 1),
        (five_frame_motion, "integer_motion3_mffw_mma", 2, 1),
    ] {
        let expected = score_with_binary(scene, &format!("--feature {feature}"), key);
        for thread_count in [1, 3] {
            let config = create_config(&[feature], thread_count);
            let config = if key == "vmaf" { config } else { Config { models: Vec::new(), ..config } };
            let mut scorer = Scorer::new(&config, create_format(8)).unwrap();
            for submitted in 0..9 {
                submit_pair(&mut scorer, submitted).unwrap();
                for queried in 0..9 {
                    let is_ready =
                        queried + if queried == 0 { first_lookahead } else { lookahead } <= submitted;
                    let score = scorer.get_score(key, queried).unwrap();
                    assert_eq!(
                        score,
                        is_ready.then(|| expected[queried as usize]),
                        "{key} {queried} {submitted}"
                    );
                }
            }
            assert_eq!(scorer.get_pooled(key, 2..9).unwrap().is_some(), lookahead == 0);
            scorer.flush().unwrap();
            assert_eq!(
                scorer.get_pooled(key, 2..9).unwrap().unwrap().mean,
                expected[2..].iter().sum::<f64>() / 7.0
            );
            assert_eq!(
                [2..10, 4..4, 0..u64::MAX].map(|range| scorer.get_pooled(key, range).unwrap()),
                [None; 3]
            );
            assert_eq!(scorer.get_score(key, u64::MAX).unwrap(), None);
            assert_eq!(scorer.get_score("no_such_key", 0).unwrap_err().kind(), ErrorKind::Usage);
        }
    }
}

#[test]
fn subsampling_from_any_first_index_lists_the_scores_of_a_full_run() {
    let score = |subsample| {
        let config = Config { subsample, ..create_config(&["motion=motion_five_frame_window=true"], 2) };
        let mut scorer = Scorer::new(&config, create_format(8)).unwrap();
        for frame_index in 5..17 {
            let distorted =
                create_frame(frame_index, true).with_timestamp(Duration::from_secs(3 * frame_index));
            scorer.submit(frame_index, create_frame(frame_index, false), distorted).unwrap();
        }
        assert_eq!(scorer.get_score("vmaf", 6).unwrap().is_some(), subsample == 1);
        scorer.finish().unwrap()
    };
    let (full, subsampled) = (score(1), score(5));
    assert_eq!(subsampled.frames(), [5, 10, 15]);
    assert_eq!([4, 5, 15, 17].map(|index| subsampled.time(index)), [None, Some(15.0), Some(45.0), None]);
    for key in full.keys() {
        let expected: Vec<_> = full.scores(key).unwrap().iter().copied().step_by(5).collect();
        assert_eq!(subsampled.scores(key).unwrap(), expected, "{key}");
    }
}

#[test]
fn each_of_100_000_frames_can_be_queried_by_index() {
    let config = Config { models: Vec::new(), ..create_config(&["motion"], 1) };
    let format = Format::new(4, 4, Chroma::Mono, 8).unwrap();
    let frames = [0, 10].map(|value| Frame::new(format, vec![value; 16]));
    let mut scorer = Scorer::new(&config, format).unwrap();
    for index in 0..=100_000 {
        let frame = &frames[index as usize % 2];
        scorer.submit(index, frame.clone(), frame.clone()).unwrap();
        if index > 1 {
            assert_eq!(scorer.get_score("integer_motion2", index - 1).unwrap(), Some(10.0));
        }
    }
}

#[test]
fn a_model_predicts_from_imported_features() {
    let mut scorer = create_scorer(1);
    (0..3).for_each(|frame_index| submit_pair(&mut scorer, frame_index).unwrap());
    scorer.import_score("bitrate", 1, 4.5).unwrap();
    for (key, frame_index) in [("bitrate", 1), ("psnr_y", 2), ("vmaf", 9), ("frameNum", 0), ("", 0)] {
        assert_eq!(scorer.import_score(key, frame_index, 0.0).unwrap_err().kind(), ErrorKind::Usage, "{key}");
    }
    assert_eq!([0, 1].map(|index| scorer.get_score("bitrate", index).unwrap()), [None, Some(4.5)]);
    let computed = scorer.finish().unwrap();
    assert_eq!((computed.keys().last(), computed.scores("bitrate").unwrap()[1]), (Some("bitrate"), 4.5));

    let (mut importer, frame_index) = (create_scorer(1), 1 << 40);
    for key in computed.keys().filter(|key| key.starts_with("integer_")) {
        importer.import_score(key, frame_index, computed.scores(key).unwrap()[2]).unwrap();
    }
    let expected = computed.scores("vmaf").unwrap()[2];
    assert_eq!(importer.get_score("vmaf", frame_index).unwrap(), Some(expected));
    let error = importer.submit(frame_index, create_frame(0, false), create_frame(0, true)).unwrap_err();
    assert!(error.to_string().contains("was imported"), "{error}");
    let report = importer.finish().unwrap();
    assert_eq!((report.frames(), report.scores("vmaf").unwrap()), (&[frame_index][..], &[expected][..]));
}

#[test]
fn every_borrowed_frame_is_released_once() {
    for (thread_count, is_flushed) in [(1, true), (3, true), (3, false)] {
        let (mut scorer, release_count) = (create_scorer(thread_count), Arc::new(AtomicUsize::new(0)));
        for frame_index in 0..20 {
            let [reference, distorted] = [false, true].map(|is_distorted| {
                let (release_count, samples) =
                    (release_count.clone(), SMALL_SCENE.generate_frame(frame_index, is_distorted));
                Frame::with_release_callback(create_format(8), samples, move |_| {
                    release_count.fetch_add(1, Ordering::Relaxed);
                })
            });
            scorer.submit(frame_index as u64, reference, distorted).unwrap();
        }
        // Only the frames in flight, and the motion history, are still borrowed.
        assert!((28..40).contains(&release_count.load(Ordering::Relaxed)), "{release_count:?}");
        if is_flushed {
            scorer.flush().unwrap()
        } else {
            drop(scorer)
        }
        assert_eq!(release_count.load(Ordering::Relaxed), 40);
    }
}

/// Panics when it is read for the second time, which is after the scorer has accepted it.
struct PanickingPicture(Vec<u8>, AtomicUsize);

impl AsPicture for PanickingPicture {
    fn as_picture(&self) -> Picture<'_> {
        assert!(self.1.fetch_add(1, Ordering::Relaxed) == 0, "picture was freed");
        Picture::Packed(&self.0)
    }
}

#[test]
fn a_panic_becomes_an_error_on_any_thread_count() {
    for thread_count in [0, 1, 3] {
        for (distorted, message) in [
            (
                Frame::new(create_format(8), PanickingPicture(SMALL_SCENE.generate_frame(1, true), 0.into())),
                "picture was freed",
            ),
            (
                Frame::with_release_callback(create_format(8), SMALL_SCENE.generate_frame(1, true), |_| {
                    panic!("in release")
                }),
                "in release",
            ),
        ] {
            let mut scorer = Scorer::new(&create_config(&[], thread_count), create_format(8)).unwrap();
            submit_pair(&mut scorer, 0).unwrap();
            let monitor = scorer.monitor();
            let error = scorer.submit(1, create_frame(1, false), distorted).and(scorer.flush()).unwrap_err();
            assert!(error.kind() == ErrorKind::System && error.to_string().contains(message), "{error}");
            assert_eq!(monitor.report().unwrap().frames(), [0]);
        }
    }
}

#[test]
fn cancellation_stops_the_scorer_and_keeps_the_scored_frames() {
    for thread_count in [1, 3] {
        let config = create_config(&["psnr"], thread_count);
        let mut scorer = Scorer::new(&config, create_format(8)).unwrap();
        (0..4).for_each(|frame_index| submit_pair(&mut scorer, frame_index).unwrap());
        assert!(scorer.get_score("psnr_y", 3).unwrap().is_some());
        config.cancellation.cancel();
        assert_eq!(submit_pair(&mut scorer, 4).unwrap_err().kind(), ErrorKind::Cancelled);
        let monitor = scorer.monitor();
        assert_eq!(scorer.finish().unwrap_err().kind(), ErrorKind::Cancelled);
        assert_eq!(monitor.report().unwrap().frames(), [0, 1, 2, 3]);
    }
}

#[test]
fn any_model_predicts_from_computed_or_imported_features() {
    let mut scorer = create_scorer(2);
    (0..3).for_each(|frame_index| submit_pair(&mut scorer, frame_index).unwrap());
    let model = Model::load("vmaf_v0.6.1:name=other").unwrap();
    assert!(scorer.predict(&model, 0..3).unwrap().is_none());
    let (prediction, report) = (scorer.predict(&model, 0..2).unwrap().unwrap(), scorer.get_report().unwrap());
    assert_eq!(prediction.scores("other").unwrap(), &report.scores("vmaf").unwrap()[..2]);
    let other_features = Model::load("vmaf_v0.6.1neg").unwrap();
    assert_eq!(scorer.predict(&other_features, 0..1).unwrap_err().kind(), ErrorKind::Usage);

    let mut importer = Scorer::without_frames(&Config::default()).unwrap();
    for key in report.keys().filter(|key| key.starts_with("integer_")) {
        importer.import_score(key, 7, report.scores(key).unwrap()[1]).unwrap();
    }
    let prediction = importer.predict(&model, 7..8).unwrap().unwrap();
    assert_eq!(prediction.scores("other").unwrap(), &report.scores("vmaf").unwrap()[1..2]);
    assert_eq!(submit_pair(&mut importer, 0).unwrap_err().kind(), ErrorKind::Input);
}

/// Scores a 4:2:0 pair of 35x21 with 17x10 chroma, and the same pair with the last chroma column and row repeated.
fn score_truncated_and_padded_chroma(backend: Backend) -> [vmaf::Report; 2] {
    let features = ["psnr=enable_mse=true", "ciede", "ssimulacra2"].map(|name| name.parse().unwrap()).into();
    let (config, padded) =
        (Config { features, backend, ..Config::default() }, Format::new(35, 21, Chroma::Yuv420, 8).unwrap());
    [padded.with_truncated_chroma(), padded].map(|format| {
        let [reference, distorted] = [0, 1].map(|gain| {
            let generate_plane = |plane: usize| {
                let ((width, height), (last_x, last_y)) =
                    (format.plane_size(plane), [(34, 20), (16, 9)][plane.min(1)]);
                let get_sample = move |x: usize, y: usize| (60 + 3 * x + 2 * y + gain * (x / 16 * 10)) as u8;
                (0..width * height)
                    .map(move |index| get_sample((index % width).min(last_x), (index / width).min(last_y)))
            };
            Frame::new(format, (0..3).flat_map(generate_plane).collect::<Vec<_>>())
        });
        let mut scorer = Scorer::new(&config, format).unwrap();
        scorer.submit(0, reference, distorted).unwrap();
        scorer.finish().unwrap()
    })
}

fn assert_truncated_chroma_is_scored(backend: Backend) {
    let [truncated, padded] = score_truncated_and_padded_chroma(backend);
    assert_eq!(truncated.scores("mse_cr").unwrap(), [100.0 / 17.0]);
    for key in ["mse_y", "ciede2000", "ssimulacra2"] {
        assert_eq!(truncated.scores(key).unwrap(), padded.scores(key).unwrap(), "{key}");
    }
}

#[test]
fn truncated_chroma_is_scored_but_not_converted() {
    assert_truncated_chroma_is_scored(Backend::Cpu);
    assert_eq!(create_format(8).with_truncated_chroma(), create_format(8));
    let padded = Format::new(35, 21, Chroma::Yuv420, 8).unwrap();
    let frame = Frame::new(padded.with_truncated_chroma(), vec![0; 35 * 21 + 2 * 17 * 10]);
    for format in [padded, Format::new(35, 21, Chroma::Yuv420, 10).unwrap().with_truncated_chroma()] {
        let mut scorer = Scorer::new(&create_config(&["psnr"], 0), format).unwrap();
        let error = scorer.submit(0, frame.clone(), frame.clone()).unwrap_err();
        assert!(error.to_string().contains("rounded down"), "{error}");
    }
}

#[test]
#[ignore = "needs an OpenCL device"]
fn on_device_truncated_chroma_is_scored() {
    assert_truncated_chroma_is_scored(Backend::Sycl);
}
