//! Compares a CPU kernel with a reference formula, at every SIMD level.

use fastrand::Rng;

use super::{Feature, Options, Pass, PassInput};
use crate::gpu::PassOutput;
use crate::picture::synthetic::{self, CONTENTS, Content, DISTORTIONS};
use crate::picture::{Chroma, Format, Planes};
use crate::scorer::plan::Plan;
use crate::simd::{get_level_name, list_supported_levels};

/// One plane, for reference formulas.
#[derive(Clone)]
pub struct IntegerPlane {
    pub width: usize,
    pub height: usize,
    pub values: Vec<i64>,
}

impl IntegerPlane {
    pub fn new(width: usize, height: usize, mut get_value: impl FnMut(isize, isize) -> i64) -> Self {
        let values =
            (0..width * height).map(|index| get_value((index % width) as isize, (index / width) as isize));
        Self { width, height, values: values.collect() }
    }

    /// Coordinates outside the plane are mirrored. With `is_symmetric`, the last row and column are repeated.
    pub fn get_mirrored(&self, x: isize, y: isize, is_symmetric: bool) -> i64 {
        let mirror = |index: isize, length: usize| {
            let (index, length) = (index.abs(), length as isize);
            (if index < length { index } else { 2 * length - 2 + isize::from(is_symmetric) - index }).max(0)
                as usize
        };
        self.values[mirror(y, self.height) * self.width + mirror(x, self.width)]
    }

    /// Iterates over the part of a square window that is inside the plane.
    pub fn iterate_window(&self, x: isize, y: isize, radius: isize) -> impl Iterator<Item = i64> {
        let clip = move |center: isize, length: usize| {
            (center - radius).max(0) as usize..length.min((center + radius + 1) as usize)
        };
        clip(y, self.height).flat_map(move |y| &self.values[y * self.width..][clip(x, self.width)]).copied()
    }

    pub fn zip_with(&self, other: &Self, combine: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            values: self.values.iter().zip(&other.values).map(|(&a, &b)| combine(a, b)).collect(),
            ..*self
        }
    }

    /// Applies centered `taps` vertically and then horizontally, each followed by a rounding shift.
    pub fn filter_separable(&self, taps: &[i64], [vertical_shift, horizontal_shift]: [u32; 2]) -> Self {
        let iterate_taps = || (-(taps.len() as isize / 2)..).zip(taps);
        let vertical = Self::new(self.width, self.height, |x, y| {
            shift_rounded(
                iterate_taps().map(|(dy, tap)| tap * self.get_mirrored(x, y + dy, false)).sum(),
                vertical_shift,
            )
        });
        Self::new(self.width, self.height, |x, y| {
            shift_rounded(
                iterate_taps().map(|(dx, tap)| tap * vertical.get_mirrored(x + dx, y, false)).sum(),
                horizontal_shift,
            )
        })
    }
}

pub fn shift_rounded(value: i64, shift: u32) -> i64 {
    (value + (1 << shift >> 1)) >> shift
}

/// The input of a reference formula.
pub struct FormulaInput<'a> {
    pub format: Format,
    pub requests: &'a [Options],
    pub reference: &'a [IntegerPlane],
    pub distorted: &'a [IntegerPlane],
    /// The luma of two earlier frames, the latest first. The second also serves as the previous distorted frame.
    pub history: [&'a IntegerPlane; 2],
}

/// The result of a reference formula for one distorted frame.
pub trait ExpectedOutput {
    fn find_mismatch(&self, pass: &dyn Pass, actual: &PassOutput) -> Option<String>;
}

/// The exact accumulators.
impl ExpectedOutput for Vec<u64> {
    fn find_mismatch(&self, _: &dyn Pass, actual: &PassOutput) -> Option<String> {
        let actual = &actual.accumulators;
        let index = (0..actual.len().max(self.len())).find(|&index| actual.get(index) != self.get(index))?;
        Some(format!("accumulator {index} is {:?}, expected {:?}", actual.get(index), self.get(index)))
    }
}

/// The exact accumulators and distortion map.
impl ExpectedOutput for PassOutput {
    fn find_mismatch(&self, pass: &dyn Pass, actual: &PassOutput) -> Option<String> {
        self.accumulators
            .find_mismatch(pass, actual)
            .or((self != actual).then(|| "the distortion map differs".into()))
    }
}

/// The first request's scores, and their tolerance.
pub struct ApproximateScores(pub Vec<f64>, pub f64);

impl ExpectedOutput for ApproximateScores {
    fn find_mismatch(&self, pass: &dyn Pass, actual: &PassOutput) -> Option<String> {
        let (Self(expected, tolerance), actual) = (self, pass.compute_frame_scores(0, &actual.accumulators));
        let is_close = actual.len() == expected.len()
            && actual.iter().zip(expected).all(|(a, b)| a == b || (a - b).abs() <= *tolerance);
        (!is_close).then(|| format!("the scores are {actual:?}, expected {expected:?}"))
    }
}

fn split_into_grids(format: Format, samples: &[u16]) -> Vec<IntegerPlane> {
    let mut samples = samples.iter();
    let sizes = (0..format.planes()).map(|plane| format.plane_size(plane));
    sizes
        .map(|(width, height)| IntegerPlane::new(width, height, |_, _| (*samples.next().unwrap()).into()))
        .collect()
}

/// Plans `features` for `format`, or else for the first larger frame that they accept, if there is one.
pub fn create_plan_at_scorable_size(features: &[Feature], format: Format) -> Option<Plan> {
    let enlarge =
        |step: usize| Format { width: format.width + 32 * step, height: format.height + 16 * step, ..format };
    let plan = (0..40).find_map(|step| Plan::new(&[], features, enlarge(step), 1).ok());
    assert!(
        plan.is_some() || format.chroma == Chroma::Mono || format.depth > 12,
        "no size is scorable for {format}"
    );
    plan
}

fn parse_features(requests: &[&str]) -> Vec<Feature> {
    requests.iter().map(|request| request.parse().unwrap()).collect()
}

/// Runs `requests` as one pass on seeded sizes, depths and contents.
pub fn assert_matches_reference<E: ExpectedOutput>(requests: &[&str], formula: impl Fn(&FormulaInput) -> E) {
    let features = parse_features(requests);
    let (mut rng, min) = (Rng::with_seed(7), features[0].extractor.smallest_side);
    // The smallest frame, widths around those of a vector and of a strip, and then random sizes.
    let mut sizes =
        vec![(min, min), (min + 1, 70), (32, 33), (65, min + 2), (240, 24), (241, 19), (247, 34), (531, 41)];
    sizes.extend((0..22).map(|_| (rng.usize(min..min + 133), rng.usize(min..min + 73))));
    for (index, (width, height)) in sizes.into_iter().enumerate() {
        let chroma = [Chroma::Yuv420, Chroma::Yuv422, Chroma::Yuv444, Chroma::Mono][index % 4];
        let format = Format::new(width, height, chroma, [8, 16, 10, 8, 12, 15, 9, 8, 14][index % 9]).unwrap();
        if let Some(plan) = create_plan_at_scorable_size(&features, format) {
            assert_matches_reference_at(requests, plan.format, CONTENTS[index % CONTENTS.len()], &formula);
        }
    }
}

/// Runs `requests` as one pass on one reference, with two distorted frames at once.
pub fn assert_matches_reference_at<E: ExpectedOutput>(
    requests: &[&str],
    format: Format,
    content: Content,
    formula: impl Fn(&FormulaInput) -> E,
) {
    let (features, mut rng) = (parse_features(requests), Rng::with_seed(format.frame_bytes() as u64));
    let options: Vec<_> = features.iter().map(|feature| feature.options.clone()).collect();
    let references = [(); 3].map(|()| synthetic::generate_reference(format, content, &mut rng));
    let distortions = [(); 2].map(|()| DISTORTIONS[rng.usize(..DISTORTIONS.len())]);
    let distorted = distortions
        .map(|distortion| synthetic::apply_distortion(format, &references[0], distortion, &mut rng));

    let [reference, previous, oldest] =
        references.each_ref().map(|samples| split_into_grids(format, samples));
    let expected = distorted.each_ref().map(|samples| {
        let (distorted, history) = (&split_into_grids(format, samples), [&previous[0], &oldest[0]]);
        formula(&FormulaInput { format, requests: &options, reference: &reference, distorted, history })
    });

    let bytes: Vec<_> =
        references.iter().chain(&distorted).map(|samples| synthetic::pack_samples(format, samples)).collect();
    let planes: Vec<_> = bytes.iter().map(|bytes| Planes::from_packed(format, bytes)).collect();
    let pass = (features[0].extractor.create_pass)(&options, format).unwrap();
    let mut first_level_outputs = None;
    for level in list_supported_levels() {
        let mut kernel = pass.create_cpu_kernel(level);
        assert_eq!(kernel.instruction_set(), get_level_name(level));
        let mut run_kernel = |reference_index: usize, distorted_index: usize| {
            let input = PassInput {
                frame_index: 0,
                reference: planes[reference_index],
                history: &planes[1..3],
                distorted_history: &[(); 2].map(|()| vec![planes[2]; 2]),
                distorted: &planes[distorted_index..][..2],
            };
            kernel.compute_outputs(&input, pass.accumulator_count())
        };
        // The first run leaves other frames' values in the scratch memory.
        run_kernel(4, 0);
        let outputs = run_kernel(0, 3);
        let case = format!("{format}, {content:?}, {distortions:?}, {}", get_level_name(level));
        for (expected, actual) in expected.iter().zip(&outputs) {
            assert_eq!(expected.find_mismatch(&*pass, actual), None, "{case}");
        }
        assert!(
            *first_level_outputs.get_or_insert_with(|| outputs.clone()) == outputs,
            "the levels differ: {case}"
        );
    }
}
