use super::grid::BlockGrid;
use crate::feature::testing::{
    FormulaInput, IntegerPlane, assert_matches_reference, assert_matches_reference_at,
};
use crate::picture::synthetic::CONTENTS;
use crate::{Chroma, Format};

const TAPS_3X3: [&[i64]; 3] = [&[-1, -2, -1], &[-2, 12, -2], &[-1, -2, -1]];
const TAPS_6X6: [&[i64]; 6] = [
    &[0, -1, -1, -1, -1, 0],
    &[-1, -2, -3, -3, -2, -1],
    &[-1, -3, 12, 12, -3, -1],
    &[-1, -3, 12, 12, -3, -1],
    &[-1, -2, -3, -3, -2, -1],
    &[0, -1, -1, -1, -1, 0],
];

fn compute_accumulators(case: &FormulaInput) -> Vec<u64> {
    let grid = BlockGrid::new(case.format);
    let (cell, [width, height]) = (grid.cell_size, grid.get_cell_area());
    let mut sums = vec![0; grid.block_count() * grid.sum_count()];
    let mut add_term = |plane: usize, [x, y]: [usize; 2], sum_index: usize, term: i64| {
        let [block_width, block_height] = grid.get_block_size(plane);
        sums[(y / block_height * grid.column_count + x / block_width) * grid.sum_count() + sum_index] +=
            term.unsigned_abs();
    };
    let get_sample =
        |plane: &IntegerPlane, x: usize, y: usize| i64::from(plane.values[y * plane.width + x] as i16);
    let temporal_taps =
        if case.requests[0].get_number("frame_rate") < 32.0 { [1, -1, 0] } else { [1, -2, 1] };
    let taps = if cell == 1 { &TAPS_3X3[..] } else { &TAPS_6X6[..] };
    for (x, y) in (0..height).step_by(cell).flat_map(|y| (0..width).step_by(cell).map(move |x| (x, y))) {
        if x.min(y) >= cell && x + cell < width && y + cell < height {
            let window = (0..9 * cell * cell).map(|i| (i % (3 * cell), i / (3 * cell)));
            let products =
                window.map(|(i, j)| taps[j][i] * get_sample(&case.reference[0], x + i - cell, y + j - cell));
            add_term(0, [x, y], 0, products.sum());
        }
        let sum_cell = |plane| (0..cell * cell).map(|i| get_sample(plane, x + i % 2, y + i / 2)).sum::<i64>();
        let frames = [&case.reference[0], case.history[0], case.history[1]].into_iter().zip(temporal_taps);
        add_term(0, [x, y], 1, frames.map(|(plane, tap)| tap * sum_cell(plane)).sum());
    }
    for (plane, (reference, distorted)) in case.reference.iter().zip(case.distorted).enumerate() {
        for (index, (a, b)) in reference.values.iter().zip(&distorted.values).enumerate() {
            add_term(plane, [index % reference.width, index / reference.width], 2 + plane, (a - b).pow(2));
        }
    }
    sums
}

#[test]
fn kernel_matches_reference_formula() {
    assert_matches_reference(&["xpsnr=frame_rate=31.9"], compute_accumulators);
    assert_matches_reference(&["xpsnr=frame_rate=32"], compute_accumulators);
}

#[test]
fn kernel_matches_reference_formula_on_downsampled_cells() {
    for (request, width, height, depth) in
        [("xpsnr=frame_rate=25", 2050, 1152, 8), ("xpsnr=frame_rate=60", 2041, 1157, 16)]
    {
        let format = Format::new(width, height, Chroma::Mono, depth).unwrap();
        assert_matches_reference_at(&[request], format, CONTENTS[0], compute_accumulators);
    }
}
