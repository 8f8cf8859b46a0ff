//! Detects crops, shifts, lost rotation tags, range mismatches and deinterlacing.

mod combing;
mod geometry;
mod registration;
#[cfg(test)]
mod tests;
mod view;

use combing::CombingStatistics;
use view::{LinearFit, View};

use crate::error::Result;
use crate::picture::{Crop, Frame};

/// Number of frames that establish a mismatch.
const MIN_AGREEING_FRAME_COUNT: usize = 3;
/// Number of frames that are searched for a geometric mismatch, at most.
const MAX_SEARCH_COUNT: usize = 8;
/// Number of frames whose thumbnails are kept.
const MAX_OBSERVATION_COUNT: usize = 128;
/// Minimum standard deviation, in 8-bit steps, and maximum residual of thumbnails that give a luma slope.
const MIN_SLOPE_DEVIATION: f64 = 5.0;
const MAX_SLOPE_RESIDUAL: f64 = 0.1;
/// Maximum relative error of the slope, and maximum error of the mean in 8-bit steps, of a range conversion.
const SLOPE_TOLERANCE: f64 = 0.05;
const MEAN_TOLERANCE: f64 = 1.5;
/// The amount by which the logarithm of such a slope must exceed the residual, which bounds its error.
const MIN_SLOPE_MARGIN: f64 = 0.09;

/// How the distorted picture's area relates to the reference's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SpatialMatch {
    /// It is the whole reference, scaled if the sizes differ.
    Matching,
    /// The content cannot tell.
    #[default]
    Inconclusive,
    /// It shows this area of the whole oriented reference.
    CropReference(Crop),
    /// This area of the whole oriented distorted picture shows the reference.
    CropDistorted(Crop),
    /// The content lies `x` pixels further right and `y` pixels further down than in the reference.
    Shifted { x: i32, y: i32 },
    /// The pictures match only if these orientations are ignored.
    RotationMismatch { ignore_reference: bool, ignore_distorted: bool },
    /// The pictures are unrelated.
    NoMatch,
}

/// How the stored luma ranges relate, whatever their tags say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Levels {
    Equal,
    DistortedIsFull,
    ReferenceIsFull,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SpatialFindings {
    pub geometry: SpatialMatch,
    /// The slope of the distorted video's stored luma against the reference's, both at 8-bit scale.
    pub luma_slope: Option<f64>,
    /// Set only if both the slope and the intercept clearly fit.
    pub levels: Option<Levels>,
    /// Whether the reference shows combing that the distorted video has lost.
    pub is_deinterlaced: bool,
}

/// What one pair of frames shows.
#[derive(Clone)]
struct Observation {
    geometry: SpatialMatch,
    /// The thumbnails of the reference's and the distorted video's whole areas.
    thumbnails: [Vec<f32>; 2],
    /// The fit of the thumbnails of the areas that correspond.
    fit: LinearFit,
}

/// Combines the findings of several pairs of frames.
#[derive(Clone, Default)]
pub struct SpatialDetector {
    observations: Vec<Observation>,
    /// Present if the reference is interlaced.
    combing: Option<CombingStatistics>,
}

impl SpatialDetector {
    /// Analyzes a pair of unconverted frames.
    pub fn push(&mut self, reference: &Frame, distorted: &Frame) -> Result<()> {
        let mut views = [View::new(reference)?, View::new(distorted)?];
        if self.observations.len() == MAX_OBSERVATION_COUNT
            || views.iter().flat_map(View::size).any(|side| side < geometry::MIN_SIDE)
        {
            return Ok(());
        }
        let sample_thumbnails =
            |[a, b]: [View; 2]| Ok::<_, crate::Error>([a.sample_thumbnail(&b)?, b.sample_thumbnail(&a)?]);
        let thumbnails = sample_thumbnails(views)?;
        let mut fit = LinearFit::new(&thumbnails[0], &thumbnails[1]);
        let (established, vote_count) = find_majority(self.iterate_geometries()).unwrap_or_default();
        let is_established = established == SpatialMatch::Matching
            || vote_count >= MIN_AGREEING_FRAME_COUNT && established != SpatialMatch::NoMatch
            || self.iterate_geometries().count() >= MAX_SEARCH_COUNT && fit.residual() > MAX_SLOPE_RESIDUAL;
        let geometry = match is_established {
            true => SpatialMatch::Inconclusive,
            false => geometry::detect_geometry(views[0], views[1], &fit)?,
        };
        let mut compared = (views, fit);
        if let Some((index, area)) = get_cropped_area(if is_established { established } else { geometry }) {
            // The motion between two fields resembles a small scaled crop.
            let is_small =
                8 * area.width * area.height > 7 * views[index].area.width * views[index].area.height;
            views[index].area = area;
            let [reference, distorted] = sample_thumbnails(views)?;
            fit = LinearFit::new(&reference, &distorted);
            if !is_small || views[0].size() == views[1].size() {
                compared = (views, fit);
            }
        }
        if reference.preprocessing.is_interlaced {
            let ([reference, distorted], fit) = compared;
            self.combing.get_or_insert_default().add_frames(reference, distorted, &fit)?;
        }
        self.observations.push(Observation { geometry, thumbnails, fit });
        Ok(())
    }

    /// Whether every pair so far has a picture too flat to show anything.
    pub fn is_flat(&self) -> bool {
        !self.observations.is_empty()
            && self
                .observations
                .iter()
                .all(|observation| observation.fit.min_deviation() < MIN_SLOPE_DEVIATION)
    }

    /// Whether more frames are unlikely to change the findings. A crop, a shift or unrelated content never is, since
    /// a later frame may show that a temporal offset is the cause.
    pub fn is_conclusive(&self) -> bool {
        let has_levels = find_majority(self.iterate_levels()).is_some_and(|(levels, count)| {
            levels == Some(Levels::Equal) || count >= MIN_AGREEING_FRAME_COUNT
        });
        match find_majority(self.iterate_geometries()) {
            Some((SpatialMatch::Matching, _)) => {
                has_levels && self.combing.as_ref().is_none_or(CombingStatistics::is_conclusive)
            }
            Some((SpatialMatch::RotationMismatch { .. }, count)) => count >= MIN_AGREEING_FRAME_COUNT,
            _ => false,
        }
    }

    pub fn findings(&self) -> SpatialFindings {
        let geometry = find_majority(self.iterate_geometries()).unwrap_or_default().0;
        let is_temporal = geometry != SpatialMatch::Matching && self.has_temporal_offset(geometry);
        let mut slopes: Vec<f64> = self.iterate_close_fits().map(|fit| fit.slope()).collect();
        slopes.sort_by(f64::total_cmp);
        SpatialFindings {
            geometry: if is_temporal { SpatialMatch::Inconclusive } else { geometry },
            luma_slope: slopes.get(slopes.len() / 2).copied(),
            levels: find_majority(self.iterate_levels()).and_then(|(levels, _)| levels),
            is_deinterlaced: self.combing.as_ref().is_some_and(CombingStatistics::is_deinterlaced),
        }
    }

    fn iterate_geometries(&self) -> impl Iterator<Item = SpatialMatch> + Clone {
        let geometries = self.observations.iter().map(|observation| observation.geometry);
        geometries.filter(|&geometry| geometry != SpatialMatch::Inconclusive)
    }

    fn iterate_close_fits(&self) -> impl Iterator<Item = LinearFit> + Clone {
        let fits = self.observations.iter().map(|observation| observation.fit);
        fits.filter(|fit| fit.min_deviation() >= MIN_SLOPE_DEVIATION && fit.residual() <= MAX_SLOPE_RESIDUAL)
    }

    fn iterate_levels(&self) -> impl Iterator<Item = Option<Levels>> + Clone {
        self.iterate_close_fits().map(classify_levels)
    }

    /// Whether a frame that showed `geometry` matches another frame of the other video as well without it, as in a
    /// pan or a zoom.
    fn has_temporal_offset(&self, geometry: SpatialMatch) -> bool {
        let compute_residual = |reference: &Observation, distorted: &Observation| {
            LinearFit::new(&reference.thumbnails[0], &distorted.thumbnails[1]).residual()
        };
        self.observations.iter().filter(|observation| observation.geometry == geometry).any(|observation| {
            let (whole, cropped) = (compute_residual(observation, observation), observation.fit.residual());
            let max_residual =
                (0.85 * whole).min(0.9 * cropped + 0.1 * whole).min(geometry::MAX_MATCH_RESIDUAL);
            self.observations.iter().any(|other| {
                compute_residual(observation, other).min(compute_residual(other, observation)) < max_residual
            })
        })
    }
}

/// Returns the index of the video that `geometry` crops, the reference being 0, and the area.
fn get_cropped_area(geometry: SpatialMatch) -> Option<(usize, Crop)> {
    match geometry {
        SpatialMatch::CropReference(area) => Some((0, area)),
        SpatialMatch::CropDistorted(area) => Some((1, area)),
        _ => None,
    }
}

/// Returns the value that more than half of `values` have, and their number.
fn find_majority<T: Copy + PartialEq>(values: impl Iterator<Item = T> + Clone) -> Option<(T, usize)> {
    let total_count = values.clone().count();
    let mut counts =
        values.clone().map(|value| (value, values.clone().filter(|&other| other == value).count()));
    counts.find(|&(_, count)| 2 * count > total_count)
}

fn classify_levels(fit: LinearFit) -> Option<Levels> {
    const EXPANSION: f64 = 255.0 / 219.0;
    let maps = [
        (Levels::Equal, 1.0, 0.0),
        (Levels::DistortedIsFull, EXPANSION, -16.0 * EXPANSION),
        (Levels::ReferenceIsFull, 1.0 / EXPANSION, 16.0),
    ];
    let is_slope_significant = fit.slope().ln().abs() - fit.residual() > MIN_SLOPE_MARGIN;
    let fits_map = |&(levels, slope, intercept): &(Levels, f64, f64)| {
        (levels == Levels::Equal || is_slope_significant)
            && (fit.slope() / slope - 1.0).abs() <= SLOPE_TOLERANCE
            && (slope * fit.means[0] + intercept - fit.means[1]).abs() <= MEAN_TOLERANCE
    };
    maps.into_iter().find(fits_map).map(|(levels, ..)| levels)
}
