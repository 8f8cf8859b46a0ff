//! Where a frame pair loses score: a metric's per-pixel terms, before they are pooled.

/// A grid that covers the whole picture, at any resolution. Only the ratios of its values have a meaning.
#[derive(Clone, Debug)]
pub(crate) struct LossMap {
    pub size: [usize; 2],
    pub values: Vec<f32>,
}

impl LossMap {
    pub fn new(size: [usize; 2]) -> Self {
        Self { size, values: vec![0.0; size[0] * size[1]] }
    }

    /// Adds `losses` to row `y` from column `left`. Those outside the grid, such as padding lanes, are ignored.
    pub fn add_row(&mut self, left: usize, y: usize, losses: impl IntoIterator<Item = f32>) {
        let row = self.values.chunks_exact_mut(self.size[0]).nth(y).unwrap_or_default();
        row.iter_mut().skip(left).zip(losses).for_each(|(value, loss)| *value += loss);
    }

    /// Adds `weight` times the positive values of `other`, which is resized by nearest neighbor.
    pub fn add_resized(&mut self, other: &Self, weight: f64) {
        let ([width, height], [other_width, other_height]) = (self.size, other.size);
        for y in 0..height {
            let row = &other.values[y * other_height / height * other_width..][..other_width];
            self.add_row(0, y, (0..width).map(|x| weight as f32 * row[x * other_width / width].max(0.0)));
        }
    }

    /// Returns the weighted sum of `maps`, at the size of the first.
    pub fn combine<'a>(maps: impl IntoIterator<Item = (&'a Self, f64)>) -> Self {
        let mut sum = None;
        for (map, weight) in maps {
            sum.get_or_insert_with(|| Self::new(map.size)).add_resized(map, weight);
        }
        sum.unwrap_or_else(|| Self::new([1, 1]))
    }

    /// The mean of the positive parts of its values.
    pub fn compute_mean(&self) -> f64 {
        self.values.iter().map(|&value| f64::from(value.max(0.0))).sum::<f64>() / self.values.len() as f64
    }

    /// Replaces each value with the mean of those within `radius` along each axis.
    pub fn blur(&mut self, radius: usize) {
        let [width, height] = self.size;
        for (line_count, line_stride, length, stride) in
            [(height, width, width, 1), (width, 1, height, width)]
        {
            for start in (0..line_count).map(|line| line * line_stride) {
                let mut sums = vec![0.0; length + 1];
                (0..length).for_each(|i| sums[i + 1] = sums[i] + f64::from(self.values[start + i * stride]));
                for i in 0..length {
                    let (first, end) = (i.saturating_sub(radius), length.min(i + radius + 1));
                    self.values[start + i * stride] =
                        ((sums[end] - sums[first]) / (end - first) as f64) as f32;
                }
            }
        }
    }
}
