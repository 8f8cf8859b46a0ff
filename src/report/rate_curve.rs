//! Rate-quality curves: their convex hull, and the Bjøntegaard deltas between two of them.

use crate::error::{Result, fail};

/// One rung. Higher `quality` is better.
#[derive(Clone, Copy, Debug)]
pub struct RatePoint {
    /// The rung's index among those of its ladder.
    pub index: usize,
    pub bitrate: f64,
    pub quality: f64,
}

/// Returns the upper convex hull by ascending bitrate, up to the maximum quality.
pub fn find_convex_hull(mut points: Vec<RatePoint>) -> Vec<RatePoint> {
    points.sort_by(|a, b| a.bitrate.total_cmp(&b.bitrate).then(b.quality.total_cmp(&a.quality)));
    let mut hull: Vec<RatePoint> = Vec::new();
    for point in points {
        if hull.last().is_some_and(|last| point.quality <= last.quality) {
            continue;
        }
        while let [.., a, b] = hull[..]
            && (b.quality - a.quality) * (point.bitrate - a.bitrate)
                < (point.quality - a.quality) * (b.bitrate - a.bitrate)
        {
            hull.pop();
        }
        hull.push(point);
    }
    hull
}

/// Returns the BD-rate in percent and the BD-quality of the hull `test` against the hull `anchor`.
///
/// Each curve is interpolated over the logarithm of the bitrate, and compared where both are defined.
pub fn compute_deltas(anchor: &[RatePoint], test: &[RatePoint]) -> Result<(f64, f64)> {
    for (role, hull) in [("anchor", anchor), ("test", test)] {
        if hull.len() < 2 {
            fail!(
                Input,
                "the {role}'s convex hull has {} rung(s) with a bitrate and a score, and needs 2",
                hull.len()
            );
        }
    }
    let compute_mean_difference = |axis_name: &str, get_knot: fn(&RatePoint) -> [f64; 2]| {
        let [anchor, test] = [anchor, test].map(|hull| hull.iter().map(get_knot).collect::<Vec<_>>());
        let (low, high) =
            (anchor[0][0].max(test[0][0]), anchor[anchor.len() - 1][0].min(test[test.len() - 1][0]));
        if low >= high {
            fail!(Input, "the curves do not overlap in {axis_name}; add rungs that extend one of them");
        }
        Ok((integrate_pchip(&test, low, high) - integrate_pchip(&anchor, low, high)) / (high - low))
    };
    let log_ratio = compute_mean_difference("quality", |point| [point.quality, point.bitrate.log10()])?;
    // A test curve can be so much cheaper that only the qualities overlap, and the BD-rate is still defined.
    let quality = compute_mean_difference("bitrate", |point| [point.bitrate.log10(), point.quality]);
    Ok((100.0 * (10f64.powf(log_ratio) - 1.0), quality.unwrap_or(f64::NAN)))
}

/// Integrates the piecewise cubic Hermite interpolation (Fritsch and Butland, 1984) of `knots`, which rise strictly in
/// both coordinates.
fn integrate_pchip(knots: &[[f64; 2]], low: f64, high: f64) -> f64 {
    let (steps, secants): (Vec<f64>, Vec<f64>) =
        knots.array_windows().map(|[[x0, y0], [x1, y1]]| (x1 - x0, (y1 - y0) / (x1 - x0))).unzip();
    let last = steps.len() - 1;
    let get_end_slope = |end: usize, next: usize| {
        let slope = ((2.0 * steps[end] + steps[next]) * secants[end] - steps[end] * secants[next])
            / (steps[end] + steps[next]);
        slope.max(0.0)
    };
    let get_slope = |knot: usize| match knot {
        _ if last == 0 => secants[0],
        0 => get_end_slope(0, 1),
        _ if knot > last => get_end_slope(last, last - 1),
        _ => {
            let weights = [2.0 * steps[knot] + steps[knot - 1], steps[knot] + 2.0 * steps[knot - 1]];
            (weights[0] + weights[1]) / (weights[0] / secants[knot - 1] + weights[1] / secants[knot])
        }
    };
    let integrate_piece = |piece: usize| {
        let ([x, y], step, [start_slope, end_slope]) =
            (knots[piece], steps[piece], [piece, piece + 1].map(get_slope));
        let quadratic = (3.0 * secants[piece] - 2.0 * start_slope - end_slope) / step;
        let cubic = (start_slope + end_slope - 2.0 * secants[piece]) / (step * step);
        let get_antiderivative = |limit: f64| {
            let t = (limit - x).clamp(0.0, step);
            t * (y + t * (start_slope / 2.0 + t * (quadratic / 3.0 + t * cubic / 4.0)))
        };
        get_antiderivative(high) - get_antiderivative(low)
    };
    (0..=last).map(integrate_piece).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_curve(points: &[(f64, f64)]) -> Vec<RatePoint> {
        points
            .iter()
            .enumerate()
            .map(|(index, &(bitrate, quality))| RatePoint { index, bitrate, quality })
            .collect()
    }

    #[test]
    fn the_hull_excludes_rungs_below_the_line_between_two_others() {
        let points =
            create_curve(&[(4.0, 90.0), (1.0, 50.0), (2.0, 55.0), (3.0, 85.0), (5.0, 89.0), (1.0, 40.0)]);
        assert_eq!(find_convex_hull(points).iter().map(|point| point.index).collect::<Vec<_>>(), [1, 3, 0]);
    }

    /// The expected values are those of the Python package bjontegaard, with `method="pchip"`.
    #[test]
    fn deltas_match_an_independent_implementation() {
        let anchor =
            create_curve(&[(300.0, 61.0), (700.0, 80.5), (1500.0, 91.2), (4000.0, 97.9), (9000.0, 98.1)]);
        for (test, expected) in [
            (
                &[(250.0, 66.0), (480.0, 79.0), (1400.0, 93.3), (2600.0, 96.4)][..],
                (-24.5360612735, 4.2342607789),
            ),
            (&[(500.0, 58.0), (5000.0, 95.0)], (163.9482806312, -13.4562230404)),
        ] {
            let (rate, quality) = compute_deltas(&anchor, &create_curve(test)).unwrap();
            assert!(
                (rate - expected.0).abs() < 1e-9 && (quality - expected.1).abs() < 1e-9,
                "{rate} {quality}"
            );
        }
    }

    #[test]
    fn curves_must_overlap_in_quality() {
        let anchor = create_curve(&[(100.0, 30.0), (200.0, 40.0)]);
        let error = compute_deltas(&anchor, &create_curve(&[(150.0, 40.0), (300.0, 50.0)])).unwrap_err();
        assert!(error.to_string().contains("do not overlap in quality"), "{error}");
        let (rate, quality) = compute_deltas(&anchor, &create_curve(&[(10.0, 30.0), (20.0, 40.0)])).unwrap();
        assert!((rate + 90.0).abs() < 1e-9 && quality.is_nan());
    }
}
