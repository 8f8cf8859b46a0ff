//! Scalar reference implementations of the filters and sums, for tests.

use crate::feature::testing::IntegerPlane;
use crate::picture::Edge;

#[derive(Clone)]
pub struct ScalarPlane(pub Vec<Vec<f32>>);

impl ScalarPlane {
    pub fn new([width, height]: [usize; 2], get_value: impl Fn(usize, usize) -> f32) -> Self {
        Self((0..height).map(|y| (0..width).map(|x| get_value(x, y)).collect()).collect())
    }

    pub fn from_grid(plane: &IntegerPlane, depth: u32) -> Self {
        let depth_scale = (1 << (depth - 8)) as f32;
        Self::new([plane.width, plane.height], |x, y| {
            plane.values[y * plane.width + x] as f32 / depth_scale - 128.0
        })
    }

    pub fn size(&self) -> [usize; 2] {
        [self.0[0].len(), self.0.len()]
    }

    pub fn at(&self, x: isize, y: isize, edge: Edge) -> f32 {
        self.0[edge.mirror_index(y, self.0.len())][edge.mirror_index(x, self.0[0].len())]
    }

    pub fn zip(&self, other: &Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        Self::new(self.size(), |x, y| combine(self.0[y][x], other.0[y][x]))
    }

    pub fn blur(&self, taps: &[f32]) -> Self {
        let filter = |source: &Self, [dx, dy]: [isize; 2]| {
            Self::new(source.size(), |x, y| {
                let get_neighbor = |offset: isize| {
                    source.at(x as isize + dx * offset, y as isize + dy * offset, Edge::Reflect)
                };
                (-(taps.len() as isize / 2)..)
                    .zip(taps)
                    .fold(0.0, |sum, (offset, tap)| sum + tap * get_neighbor(offset))
            })
        };
        filter(&filter(self, [0, 1]), [1, 0])
    }

    pub fn sum(&self) -> u64 {
        self.0.iter().fold(0.0, |total, row| total + row.iter().sum::<f32>()).to_bits().into()
    }
}
