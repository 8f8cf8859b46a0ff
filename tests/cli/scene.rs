//! Generates the synthetic test video. Integer arithmetic makes it bit-exact on every machine.
//!
//! The reference has a gradient with banding, scrolling noise terrain and a moving striped disk. The distorted
//! video is blurred and coarsely quantized, except for its right quarter, which is sharpened.

#[derive(Clone, Copy)]
pub struct Scene {
    pub width: usize,
    pub height: usize,
    /// `420`, `422` or `444`.
    pub chroma: &'static str,
    pub depth: u32,
    pub frame_count: usize,
}

/// The pair in fixtures/.
pub const FIXTURE_SCENE: Scene = Scene { width: 384, height: 320, chroma: "420", depth: 8, frame_count: 3 };

/// Hashes a position and a seed to a value from 0 to 255.
fn hash(x: i32, y: i32, seed: i32) -> i32 {
    let mixed =
        (x.wrapping_mul(374_761_393) ^ y.wrapping_mul(668_265_263) ^ seed.wrapping_mul(1_274_126_177)) as u32;
    ((mixed ^ (mixed >> 13)).wrapping_mul(1_103_515_245) >> 24) as i32
}

/// Returns bilinear value noise from 0 to 65280, with cells of `2^cell_size_log2` pixels.
fn sample_value_noise(x: i32, y: i32, cell_size_log2: i32, seed: i32) -> i32 {
    let size = 1 << cell_size_log2;
    let interpolate_row = |y| {
        hash(x >> cell_size_log2, y, seed) * (size - x % size)
            + hash((x >> cell_size_log2) + 1, y, seed) * (x % size)
    };
    ((interpolate_row(y >> cell_size_log2) * (size - y % size)
        + interpolate_row((y >> cell_size_log2) + 1) * (y % size))
        << 8)
        >> (2 * cell_size_log2)
}

impl Scene {
    /// Returns the 16-bit reference sample at (`x`, `y`), in luma coordinates.
    fn get_reference_sample(&self, plane: i32, x: i32, y: i32, frame: i32) -> i32 {
        let (width, height) = (self.width as i32, self.height as i32);
        let scrolled_x = x + 8 + 2 * frame + frame * frame / 2;
        let (dx, dy) = (x - width / 3 - 5 * frame, y - height / 2);
        if dx * dx + dy * dy < height * height / 36 {
            20000 + 6000 * plane + 18000 * ((dx + 2 * dy).div_euclid(7 + 9 * plane) & 1)
        } else if y < height / 4 + sample_value_noise(scrolled_x, 0, 6, 1) / 1500 {
            [14000, 36000, 30000][plane as usize] + 4000 * y / height + 1500 * x / width
        } else {
            let terrain = (1..=5)
                .map(|cell_size_log2| {
                    (sample_value_noise(scrolled_x, y + 8, cell_size_log2, plane + cell_size_log2) - 32640)
                        * (cell_size_log2 + 1)
                        / 24
                })
                .sum::<i32>();
            32768 + terrain / (1 + plane.min(1)) + 4 * (hash(x, y, frame) - 128)
        }
    }

    fn generate_plane(&self, plane: i32, frame: usize, is_distorted: bool) -> Vec<u16> {
        let get_step = |is_subsampled: bool| if plane > 0 && is_subsampled { 2 } else { 1 };
        let (step_x, step_y) = (get_step(self.chroma != "444"), get_step(self.chroma == "420"));
        let (width, height) = (self.width.div_ceil(step_x), self.height.div_ceil(step_y));
        let reference: Vec<i32> = (0..width * height)
            .map(|index| {
                self.get_reference_sample(
                    plane,
                    (index % width * step_x) as i32,
                    (index / width * step_y) as i32,
                    frame as i32,
                )
            })
            .collect();
        let get_sample = |index: usize| {
            let (x, y, reference_sample) = (index % width, index / width, reference[index]);
            let get_neighbor = |i: usize| {
                reference[(y + i / 3).clamp(1, height) * width - width + (x + i % 3).clamp(1, width) - 1]
            };
            let blurred = (0..9).map(get_neighbor).sum::<i32>() / 9;
            let value = match is_distorted {
                false => reference_sample,
                true if x > width * 3 / 4 => reference_sample + (reference_sample - blurred) / 2,
                true => (reference_sample + 3 * blurred) / 4 / 512 * 512 + 256,
            };
            (value.clamp(0, 65535) >> (16 - self.depth)) as u16
        };
        (0..width * height).map(get_sample).collect()
    }

    pub fn generate_frame(&self, frame: usize, is_distorted: bool) -> Vec<u8> {
        let samples = (0..3).flat_map(|plane| self.generate_plane(plane, frame, is_distorted));
        samples
            .flat_map(|sample| sample.to_le_bytes().into_iter().take(self.depth.div_ceil(8) as usize))
            .collect()
    }

    pub fn generate_raw(&self, is_distorted: bool) -> Vec<u8> {
        (0..self.frame_count).flat_map(|frame| self.generate_frame(frame, is_distorted)).collect()
    }

    pub fn format_y4m_header(&self) -> String {
        let depth = if self.depth > 8 { format!("p{}", self.depth) } else { String::new() };
        format!("YUV4MPEG2 W{} H{} F25:1 Ip A1:1 C{}{depth}\n", self.width, self.height, self.chroma)
    }

    /// Returns the Y4M stream header, then each frame with its `FRAME` marker.
    pub fn generate_y4m_chunks(&self, is_distorted: bool) -> Vec<Vec<u8>> {
        let frames = (0..self.frame_count)
            .map(|frame| [b"FRAME\n".to_vec(), self.generate_frame(frame, is_distorted)].concat());
        [self.format_y4m_header().into_bytes()].into_iter().chain(frames).collect()
    }

    pub fn generate_y4m(&self, is_distorted: bool) -> Vec<u8> {
        self.generate_y4m_chunks(is_distorted).concat()
    }

    pub fn format_raw_flags(&self) -> String {
        format!("-w {} -h {} -p {} -b {}", self.width, self.height, self.chroma, self.depth)
    }
}
