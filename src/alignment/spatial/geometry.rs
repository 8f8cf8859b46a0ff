//! Determines the geometric relation of one pair of frames.

use super::SpatialMatch;
use super::registration::{EDGE_MOVES, Grid, MAX_SHIFT, Registration, TRANSLATIONS, iterate_neighbors};
use super::view::{Edges, LinearFit, View};
use crate::error::Result;
use crate::picture::{Frame, Orientation, Preprocessing, Windows};

/// Areas with a shorter side are not analyzed.
pub const MIN_SIDE: usize = 16;
/// A picture with a lower standard deviation, in 8-bit steps, is flat.
const MIN_DEVIATION: f64 = 2.0;
/// A lower standard deviation cannot show that two pictures are unrelated, or locate a scaled crop.
const MIN_TEXTURED_DEVIATION: f64 = 6.0;
/// Maximum residual of a local minimum that ends the search.
const MAX_CLOSE_RESIDUAL: f64 = 0.15;
/// Maximum residual of a crop, shift or rotation.
pub const MAX_MATCH_RESIDUAL: f64 = 0.35;
/// Thumbnails with a higher residual are unrelated.
const MAX_RELATED_RESIDUAL: f64 = 0.6;
/// The factors by which each kind of explanation must lower the residual of the simpler ones.
const UNSCALED_CROP_RATIO: f64 = 0.95;
const BORDER_CROP_RATIO: f64 = 0.9;
const SCALED_CROP_RATIO: f64 = 0.6;
const SHIFT_RATIO: f64 = 0.7;
const ROTATION_RATIO: f64 = 0.25;
/// The factor by which a centered crop, or one at the edge of a border, may raise the residual.
const MAX_LIKELY_POSITION_RATIO: f64 = 1.08;
/// The most that a row or column of a border deviates from its corner, in 8-bit steps.
const MAX_BORDER_DEVIATION: f32 = 4.0;

/// `thumbnail_fit` is the fit of the two whole views.
pub fn detect_geometry(reference: View, distorted: View, thumbnail_fit: &LinearFit) -> Result<SpatialMatch> {
    if let Some(mismatch) = detect_rotation_mismatch(reference, distorted, thumbnail_fit)? {
        return Ok(mismatch);
    }
    let is_same_size = reference.size() == distorted.size();
    if is_same_size && is_unshifted(reference, distorted)? {
        return Ok(SpatialMatch::Matching);
    }
    let copies = [reference.read_packed_copy()?, distorted.read_packed_copy()?];
    let copies = copies.each_ref().map(|copy| copy.as_deref().unwrap_or_default());
    let (reference, distorted) =
        (View { packed_copy: copies[0], ..reference }, View { packed_copy: copies[1], ..distorted });
    let fine = Registration::new(reference, distorted, Grid::Fine)?;
    let fit = fine.fit(reference.edges())?;
    if fit.min_deviation() < MIN_DEVIATION {
        return Ok(SpatialMatch::Inconclusive);
    }
    let mismatch = match is_same_size {
        true => detect_shift(&fine, reference.edges(), fit.residual())?,
        false => detect_crop(reference, distorted)?,
    };
    // With another size, a loose match may be a crop that a temporal offset hides.
    let max_residual = if is_same_size { MAX_RELATED_RESIDUAL } else { MAX_MATCH_RESIDUAL };
    Ok(mismatch.unwrap_or(match fit.residual().min(thumbnail_fit.residual()) {
        residual if residual < max_residual => SpatialMatch::Matching,
        residual if residual < MAX_RELATED_RESIDUAL => SpatialMatch::Inconclusive,
        _ if thumbnail_fit.min_deviation() < MIN_TEXTURED_DEVIATION => SpatialMatch::Inconclusive,
        _ => SpatialMatch::NoMatch,
    }))
}

fn detect_rotation_mismatch(
    reference: View,
    distorted: View,
    fit: &LinearFit,
) -> Result<Option<SpatialMatch>> {
    let frames = [reference.frame, distorted.frame];
    let mut best = (None, MAX_MATCH_RESIDUAL.min(ROTATION_RATIO * fit.residual()));
    for ignored in [[true, false], [false, true], [true, true]] {
        if (0..2).any(|i| ignored[i] && frames[i].preprocessing.orientation == Orientation::default()) {
            continue;
        }
        let [reference, distorted]: [Frame; 2] = [0, 1].map(|i| {
            let preprocessing = frames[i].preprocessing;
            let orientation = if ignored[i] { Orientation::default() } else { preprocessing.orientation };
            frames[i].clone().with_preprocessing(Preprocessing { orientation, ..preprocessing })
        });
        // A crop may fit only the oriented picture.
        let (Ok(reference), Ok(distorted)) = (View::new(&reference), View::new(&distorted)) else { continue };
        let fit = LinearFit::new(
            &reference.sample_thumbnail(&distorted)?,
            &distorted.sample_thumbnail(&reference)?,
        );
        if fit.residual() < best.1 && fit.min_deviation() >= MIN_DEVIATION {
            let [ignore_reference, ignore_distorted] = ignored;
            best =
                (Some(SpatialMatch::RotationMismatch { ignore_reference, ignore_distorted }), fit.residual());
        }
    }
    Ok(best.0)
}

/// Whether a few rows match closely, and no better after a shift by one pixel.
fn is_unshifted(reference: View, distorted: View) -> Result<bool> {
    let (sparse, whole) = (Registration::new(reference, distorted, Grid::Sparse)?, reference.edges());
    let fit = sparse.fit(whole)?;
    Ok(fit.min_deviation() >= MIN_DEVIATION
        && fit.residual() < MAX_MATCH_RESIDUAL
        && sparse.select_best(whole, iterate_neighbors(whole, &TRANSLATIONS, 1))?.0 == whole)
}

fn detect_shift(fine: &Registration, whole: Edges, unshifted_residual: f64) -> Result<Option<SpatialMatch>> {
    if unshifted_residual < MAX_MATCH_RESIDUAL
        && fine.select_best(whole, iterate_neighbors(whole, &TRANSLATIONS, 1))?.0 == whole
    {
        return Ok(None);
    }
    let shifts = -MAX_SHIFT..=MAX_SHIFT;
    let mut candidates: Vec<[i64; 2]> =
        shifts.clone().flat_map(|y| shifts.clone().map(move |x| [x, y])).collect();
    candidates.sort_by_key(|[x, y]| x.abs() + y.abs());
    let shift_edges = |shift: [i64; 2]| [0, 1].map(|axis| whole[axis].map(|edge| edge - shift[axis]));
    let ([[left, _], [top, _]], residual) =
        fine.select_best(whole, candidates.into_iter().map(shift_edges))?;
    let is_shifted = residual < MAX_MATCH_RESIDUAL.min(SHIFT_RATIO * unshifted_residual);
    Ok(is_shifted.then_some(SpatialMatch::Shifted { x: -left as i32, y: -top as i32 }))
}

fn detect_crop(reference: View, distorted: View) -> Result<Option<SpatialMatch>> {
    let views = [(reference, distorted), (distorted, reference)];
    let mut searches = Vec::new();
    let mut is_local_minimum = true;
    for (container, content) in views {
        let fine = Registration::new(container, content, Grid::Fine)?;
        let residual = fine.compute_residual(container.edges())?;
        let (_, neighbor_residual) = fine.select_best_neighbor(container.edges(), &EDGE_MOVES, 1)?;
        is_local_minimum &= residual < MAX_CLOSE_RESIDUAL && neighbor_residual > 0.99 * residual;
        searches.push((fine, residual));
    }
    if is_local_minimum {
        return Ok(None);
    }
    let mut best = (None, 1.0);
    for (index, ((container, content), (fine, whole_residual))) in views.into_iter().zip(searches).enumerate()
    {
        let (edges, residual) = find_content(container, content, &fine, whole_residual)?;
        if residual < MAX_MATCH_RESIDUAL && residual / whole_residual < best.1 {
            let create_match = [SpatialMatch::CropReference, SpatialMatch::CropDistorted][index];
            best = (Some(create_match(container.to_crop(edges))), residual / whole_residual);
        }
    }
    Ok(best.0)
}

/// Returns the simplest rectangle of `container` that shows `content`, and its residual.
fn find_content(
    container: View,
    content: View,
    fine: &Registration,
    whole_residual: f64,
) -> Result<(Edges, f64)> {
    let (coarse, whole) = (Registration::new(container, content, Grid::Coarse)?, container.edges());
    let mut best = (whole, whole_residual);
    let mut consider = |edges: Edges, max_ratio: f64| {
        let residual = fine.compute_residual(edges)?;
        if residual < max_ratio * best.1 {
            best = (edges, residual);
        }
        Ok::<_, crate::Error>(())
    };
    let sizes = [container.size(), content.size()];
    if (0..2).all(|axis| sizes[1][axis] <= sizes[0][axis]) {
        let edges = fine.descend(coarse.search_translations(sizes[1])?, &TRANSLATIONS, 2, 1)?;
        consider(edges, UNSCALED_CROP_RATIO)?;
    }
    let interior = find_interior(container)?;
    let (interior, _) = fine.select_best(interior, [[interior[0], whole[1]], [whole[0], interior[1]]])?;
    let is_textured = |edges| coarse.fit(edges).map(|fit| fit.min_deviation() >= MIN_TEXTURED_DEVIATION);
    if interior != whole && is_textured(interior)? {
        // Ringing and dark content blur the border's edge.
        consider(fine.descend(interior, &EDGE_MOVES, 2, 1)?, BORDER_CROP_RATIO)?;
    }
    // The largest rectangle with the content's aspect ratio.
    let scale = (sizes[0][0] as f64 / sizes[1][0] as f64).min(sizes[0][1] as f64 / sizes[1][1] as f64);
    let undistorted_size =
        [0, 1].map(|axis| ((sizes[1][axis] as f64 * scale) as usize).clamp(1, sizes[0][axis]));
    let (start, _) = coarse.select_best(whole, [interior, coarse.search_translations(undistorted_size)?])?;
    let approximate = coarse.descend(start, &EDGE_MOVES, sizes[0][0].max(sizes[0][1]) as i64 / 32, 2)?;
    if is_textured(approximate)? {
        consider(fine.descend(approximate, &EDGE_MOVES, 2, 1)?, SCALED_CROP_RATIO)?;
    }
    // Compression displaces content by up to a pixel, so a nearly equal fit at a more likely position wins.
    let centered = [0, 1].map(|axis| {
        let [start, end] = best.0[axis];
        let margin = (whole[axis][1] - (end - start)) / 2;
        [margin, margin + end - start]
    });
    for edges in [interior, centered] {
        let is_near =
            edges.as_flattened().iter().zip(best.0.as_flattened()).all(|(a, b)| a.abs_diff(*b) <= 1);
        if is_near && edges != whole && fine.compute_residual(edges)? < MAX_LIKELY_POSITION_RATIO * best.1 {
            return Ok((edges, best.1));
        }
    }
    Ok(best)
}

/// Returns the rectangle inside any uniform borders.
fn find_interior(view: View) -> Result<Edges> {
    const BLOCK_COUNT: usize = 16;
    let (size, mut edges) = (view.size(), view.edges());
    for axis in 0..2 {
        let mut windows = [Windows::divide(0, size[1 - axis], BLOCK_COUNT, 1.0); 2];
        windows[axis] = Windows::from_pixels(0..size[axis]);
        let samples = view.sample(windows)?;
        let get_sample = |line: usize, block: usize| match axis {
            0 => samples[block * size[0] + line],
            _ => samples[line * BLOCK_COUNT + block],
        };
        let differs = |line: usize, outer_line: usize| {
            (0..BLOCK_COUNT).any(|block| {
                (get_sample(line, block) - get_sample(outer_line, 0)).abs() > MAX_BORDER_DEVIATION
            })
        };
        let first = (0..size[axis]).find(|&line| differs(line, 0));
        let last = (0..size[axis]).rfind(|&line| differs(line, size[axis] - 1));
        if let Some((first, last)) = first.zip(last).filter(|&(first, last)| first + size[axis] / 8 < last) {
            edges[axis] = [first as i64, last as i64 + 1];
        }
    }
    Ok(edges)
}
