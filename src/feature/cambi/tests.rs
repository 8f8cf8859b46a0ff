use super::*;
use crate::feature::testing::{
    FormulaInput, IntegerPlane, assert_matches_reference, assert_matches_reference_at, shift_rounded,
};
use crate::gpu::PassOutput;
use crate::picture::synthetic::Content;
use crate::{Chroma, Feature};

fn compute_mode(mut values: [i64; 3]) -> i64 {
    values.sort_unstable();
    if values[1] == values[2] { values[1] } else { values[0] }
}

/// The preprocessed 10-bit levels, and their spatial mask.
fn preprocess_frame(frame: &IntegerPlane, depth: u32, config: &CambiConfig) -> [IntegerPlane; 2] {
    let ([width, height], source_indices) = (
        config.size,
        [config.compute_source_indices(0, frame.width), config.compute_source_indices(1, frame.height)],
    );
    let get_source_index = |axis: usize, index: isize| source_indices[axis][index as usize] as isize;
    let mut levels = IntegerPlane::new(width, height, |x, y| {
        shift_rounded(
            frame.get_mirrored(get_source_index(0, x), get_source_index(1, y), true) << (16 - depth),
            6,
        )
    });
    if config.uses_anti_dithering {
        let average_2x2 =
            |x, y| (0..4).map(|i| levels.get_mirrored(x + i % 2, y + i / 2, true)).sum::<i64>() / 4;
        levels = IntegerPlane::new(width, height, average_2x2);
    }
    let get_level = |x, y| levels.get_mirrored(x, y, true);
    let zero_derivative = IntegerPlane::new(width, height, |x, y| {
        (get_level(x, y) == get_level(x + 1, y) && get_level(x, y) == get_level(x, y + 1)).into()
    });
    let mask = IntegerPlane::new(width, height, |x, y| {
        (zero_derivative.iterate_window(x, y, 3).sum::<i64>() > config.mask_threshold().into()).into()
    });
    [levels, mask]
}

fn compute_c_values(levels: &IntegerPlane, mask: &IntegerPlane, config: &CambiConfig) -> Vec<f32> {
    let (masked_levels, reciprocals) = (
        levels.zip_with(mask, |level, mask| if mask == 1 { level } else { -99 }),
        config.compute_reciprocals(),
    );
    let compute_c_value = |(index, &level): (usize, &i64)| {
        let (x, y, mut histogram) =
            ((index % masked_levels.width) as isize, (index / masked_levels.width) as isize, [0usize; 65]);
        for neighbor_level in
            masked_levels.iterate_window(x, y, if level < 0 { 0 } else { config.window_size as isize / 2 })
        {
            histogram
                .get_mut((neighbor_level - level + 32) as usize)
                .into_iter()
                .for_each(|count| *count += 1);
        }
        let visible_steps = (1..)
            .zip(&config.steps)
            .filter(|(_, step)| (step.min_level.into()..=step.max_level.into()).contains(&level));
        let step_c_values = visible_steps.map(|(step_size, step): (usize, _)| {
            let neighbor_count = histogram[32 + step_size].max(histogram[32 - step_size]);
            (step.weight as usize * histogram[32] * neighbor_count) as f32
                * reciprocals[histogram[32] + neighbor_count]
        });
        step_c_values.fold(0.0, f32::max)
    };
    masked_levels.values.iter().enumerate().map(compute_c_value).collect()
}

fn compute_expected_output(case: &FormulaInput) -> PassOutput {
    let (mut sums, mut distortion_map) = (Vec::new(), Vec::new());
    for Variant { is_reference, config, has_heatmap } in
        Cambi::new(case.requests, case.format).unwrap().variants
    {
        let frame = if is_reference { case.reference } else { case.distorted };
        let [mut levels, mut mask] = preprocess_frame(&frame[0], case.format.depth, &config);
        for scale in 0..SCALE_COUNT {
            let [width, height] = config.scale_size(scale);
            if scale > 0 || config.is_decimated {
                [levels, mask] = [levels, mask].map(|grid| {
                    IntegerPlane::new(width, height, |x, y| grid.get_mirrored(2 * x, 2 * y, true))
                });
            }
            let filter_mode = |grid: &IntegerPlane, x: isize, y: isize, [dx, dy]: [isize; 2]| {
                let is_interior =
                    (dx..width as isize - dx).contains(&x) && (dy..height as isize - dy).contains(&y);
                is_interior.then(|| {
                    compute_mode([-1, 0, 1].map(|d| grid.get_mirrored(x + d * dx, y + d * dy, true)))
                })
            };
            let horizontal_modes = IntegerPlane::new(width, height, |x, y| {
                filter_mode(&levels, x, y, [1, 0]).unwrap_or(levels.get_mirrored(x, y, true))
            });
            levels = IntegerPlane::new(width, height, |x, y| {
                filter_mode(&horizontal_modes, x, y, [0, 1]).unwrap_or(levels.get_mirrored(x, y, true))
            });

            let mut c_values = compute_c_values(&levels, &mask, &config);
            distortion_map.extend(c_values.iter().filter(|_| has_heatmap));
            c_values.sort_by(|a, b| b.total_cmp(a));
            let iterate_topk = || c_values[..config.topk_count(scale)].iter();
            sums.extend([
                iterate_topk().map(|&c_value| c_value as u64).sum::<u64>(),
                iterate_topk().map(|c_value| (c_value.fract() * 16_777_216.0) as u64).sum(),
            ]);
        }
    }
    PassOutput { accumulators: sums, distortion_map }
}

#[test]
fn kernel_matches_reference_formula() {
    let requests = [
        "cambi=full_ref=true:heatmaps_path=unused:srcw=330:srch=200",
        "cambi=ws=127:mlc=5:topk=0.02:vlt=0.5:encbd=10",
        "cambi=mlc=0:eotf=pq:heatmaps_path=also_unused",
    ];
    assert_matches_reference(&requests, compute_expected_output);
}

#[test]
fn kernel_matches_reference_on_short_narrow_and_decimated_frames() {
    for (width, height) in
        [(1920, 64), (1920, 160), (3840, 128), (64, 1920), (96, 1080), (216, 1), (1, 300), (7000, 9)]
    {
        assert_matches_reference_at(
            &["cambi"],
            Format::new(width, height, Chroma::Mono, 8).unwrap(),
            Content::Banding,
            compute_expected_output,
        );
    }
    assert_matches_reference_at(
        &["cambi=hrs=1080:ws=31"],
        Format::new(1921, 1081, Chroma::Mono, 10).unwrap(),
        Content::Banding,
        compute_expected_output,
    );
}

#[test]
fn kernel_matches_reference_at_144p_encode_sizes() {
    assert_matches_reference_at(
        &["cambi=encw=256:ench=144", "cambi=encw=144:ench=256", "cambi=encw=216:ench=144:ws=15"],
        Format::new(480, 270, Chroma::Mono, 8).unwrap(),
        Content::Banding,
        compute_expected_output,
    );
}

#[test]
fn encode_size_needs_both_sides_of_144_and_one_of_216() {
    let create_config = |[width, height]: [usize; 2]| {
        let feature: Feature = format!("cambi=enc_width={width}:enc_height={height}").parse()?;
        CambiConfig::from_options(&feature.options, Format::new(1920, 1080, Chroma::Mono, 8)?)
    };
    for size in [[256, 144], [144, 256], [216, 144]] {
        let (config, _) = create_config(size).unwrap();
        assert_eq!((config.size, config.mask_threshold()), (size, 12));
    }
    for (size, cause) in [([256, 143], "from 144"), ([143, 256], "from 144"), ([176, 144], "at least 216")] {
        let error = create_config(size).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn reciprocal_table_differs_from_f32_division_as_in_libvmaf() {
    let feature: Feature = "cambi".parse().unwrap();
    let (config, _) =
        CambiConfig::from_options(&feature.options, Format::new(3840, 2160, Chroma::Mono, 8).unwrap())
            .unwrap();
    let table = config.compute_reciprocals();
    let differing_counts: Vec<_> =
        (1..table.len()).filter(|&count| table[count] != 1.0 / count as f32).collect();
    assert_eq!((table.len(), differing_counts.len(), differing_counts[0]), (4226, 42, 82));
}
