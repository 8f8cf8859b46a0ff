//! Finds the rectangle of one picture, the container, that the whole of another shows.

use super::view::{Edges, LinearFit, View};
use crate::error::Result;
use crate::picture::Windows;

/// Largest shift that is searched for, in pixels. The grids leave out a margin of this size.
pub const MAX_SHIFT: i64 = 8;
/// Positions per axis of the exhaustive stage of a translation search.
const TRANSLATION_GRID_SIZE: i64 = 12;
/// Bounds the time of a descent.
const MAX_ITERATIONS_PER_STEP: usize = 16;
/// Moves of both edges of one axis that keep the size.
pub const TRANSLATIONS: [Edges; 2] = [[[1, 1], [0, 0]], [[0, 0], [1, 1]]];
/// Moves of one edge, and of several edges toward the center.
pub const EDGE_MOVES: [Edges; 7] = [
    [[1, 0], [0, 0]],
    [[0, 1], [0, 0]],
    [[0, 0], [1, 0]],
    [[0, 0], [0, 1]],
    [[1, -1], [0, 0]],
    [[0, 0], [1, -1]],
    [[1, -1], [1, -1]],
];

/// The windows at which two pictures are compared.
#[derive(Clone, Copy)]
pub enum Grid {
    /// Whole blocks, whose residual varies smoothly with the position.
    Coarse,
    /// Few small windows, for a quick check.
    Sparse,
    /// Many small windows, which resolve single pixels.
    Fine,
}

pub struct Registration<'a> {
    container: View<'a>,
    content_size: [usize; 2],
    windows: [Windows; 2],
    content_samples: Vec<f32>,
}

impl<'a> Registration<'a> {
    pub fn new(container: View<'a>, content: View, grid: Grid) -> Result<Self> {
        let counts = match grid {
            Grid::Coarse => [32, 24],
            Grid::Sparse => [96, 12],
            Grid::Fine => [160, 72],
        };
        let windows = [0, 1].map(|axis| {
            let size = content.size()[axis];
            let margin = (size / 8).min(MAX_SHIFT as usize);
            let (length, count) = (size - 2 * margin, counts[axis].min(size - 2 * margin));
            // A small window is two pixels of the picture with the lower resolution.
            let window_length = 2.0 * (size as f64 / container.size()[axis] as f64).max(1.0);
            let coverage =
                if matches!(grid, Grid::Coarse) { 1.0 } else { window_length * count as f64 / length as f64 };
            Windows::divide(margin, length, count, coverage)
        });
        Ok(Self {
            container,
            content_size: content.size(),
            windows,
            content_samples: content.sample(windows)?,
        })
    }

    pub fn fit(&self, edges: Edges) -> Result<LinearFit> {
        let windows = [0, 1].map(|axis| {
            let ([start, end], windows) = (edges[axis], self.windows[axis]);
            windows.scale((end - start) as f64 / self.content_size[axis] as f64, start as f64)
        });
        Ok(LinearFit::new(&self.container.sample(windows)?, &self.content_samples))
    }

    pub fn compute_residual(&self, edges: Edges) -> Result<f64> {
        Ok(self.fit(edges)?.residual())
    }

    /// Returns the first of `candidates` with the lowest residual, or `initial` if none is lower than its own.
    pub fn select_best(
        &self,
        initial: Edges,
        candidates: impl IntoIterator<Item = Edges>,
    ) -> Result<(Edges, f64)> {
        candidates.into_iter().try_fold((initial, self.compute_residual(initial)?), |best, edges| {
            let residual = self.compute_residual(edges)?;
            Ok(if residual < best.1 { (edges, residual) } else { best })
        })
    }

    /// Returns the best of `edges` and its neighbors within the container, each `step` times a move away.
    pub fn select_best_neighbor(&self, edges: Edges, moves: &[Edges], step: i64) -> Result<(Edges, f64)> {
        let is_valid = |edges: &Edges| {
            let mut axes = edges.iter().zip(self.container.size());
            axes.all(|(&[start, end], size)| {
                start >= 0 && end <= size as i64 && 8 * (end - start) >= size as i64
            })
        };
        self.select_best(edges, iterate_neighbors(edges, moves, step).filter(is_valid))
    }

    /// A pattern search whose step is halved from `max_step` to `min_step`.
    pub fn descend(&self, mut edges: Edges, moves: &[Edges], max_step: i64, min_step: i64) -> Result<Edges> {
        for step in
            std::iter::successors(Some(max_step), |step| Some(step / 2)).take_while(|&step| step >= min_step)
        {
            for _ in 0..MAX_ITERATIONS_PER_STEP {
                let previous = edges;
                edges = self.select_best_neighbor(edges, moves, step)?.0;
                if edges == previous {
                    break;
                }
            }
        }
        Ok(edges)
    }

    /// Searches all positions of a rectangle of `size`, which must fit in the container, to within a few pixels.
    pub fn search_translations(&self, size: [usize; 2]) -> Result<Edges> {
        let [x_range, y_range] = [0, 1].map(|axis| (self.container.size()[axis] - size[axis]) as i64);
        let step = x_range.max(y_range) / TRANSLATION_GRID_SIZE + 1;
        let create_edges = |x: i64, y: i64| [[x, x + size[0] as i64], [y, y + size[1] as i64]];
        let iterate_positions = |range: i64| (0..range).step_by(step as usize).chain([range]);
        let candidates = iterate_positions(y_range)
            .flat_map(|y| iterate_positions(x_range).map(move |x| create_edges(x, y)));
        let (edges, _) = self.select_best(create_edges(x_range / 2, y_range / 2), candidates)?;
        self.descend(edges, &TRANSLATIONS, step / 2, 2)
    }
}

pub fn iterate_neighbors(edges: Edges, moves: &[Edges], step: i64) -> impl Iterator<Item = Edges> {
    moves.iter().flat_map(move |direction| {
        [step, -step].map(|step| {
            [0, 1].map(|axis| [0, 1].map(|side| edges[axis][side] + step * direction[axis][side]))
        })
    })
}
