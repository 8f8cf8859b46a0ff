//! Planes as the CPU kernels read them.

use super::{DerivedData, Format};

#[cfg(target_endian = "big")]
compile_error!("16-bit samples are read in place, which needs a little-endian processor");

/// A picture's planes, each without padding. A plane that no pass reads may be empty.
#[derive(Clone, Copy)]
pub struct Planes<'a> {
    pub format: Format,
    pub bytes: [&'a [u8]; 3],
    /// Present if the picture belongs to a frame that other jobs may read.
    pub derived: Option<&'a DerivedData>,
}

impl<'a> Planes<'a> {
    /// Splits `bytes`, which hold any number of leading planes.
    pub fn from_packed(format: Format, bytes: &'a [u8]) -> Self {
        Self {
            derived: None,
            format,
            bytes: [0, 1, 2].map(|plane| bytes.get(format.plane_bytes(plane..plane + 1)).unwrap_or(&[])),
        }
    }

    pub fn plane(&self, index: usize) -> Plane<'a> {
        let (width, height) = self.format.plane_size(index);
        let samples = match self.format.depth {
            8 => Samples::U8(self.bytes[index]),
            _ => Samples::U16(bytemuck::cast_slice(self.bytes[index])),
        };
        Plane { samples, width, height, depth: self.format.depth }
    }

    /// Like [`Plane::read_floats`], with chroma upsampled to the luma size by replication. `x` must be even.
    /// The last column and row of truncated chroma cover three luma samples.
    #[inline(always)]
    pub fn read_upsampled_floats(&self, index: usize, x: usize, y: usize, offset: f32, output: &mut [f32]) {
        let plane = self.plane(index);
        let y = if plane.height < self.format.height { (y / 2).min(plane.height - 1) } else { y };
        if plane.width == self.format.width {
            return plane.read_floats(x, y, offset, output);
        }
        let mut chroma = [0.0; 128];
        for (x, output) in (x..).step_by(2 * chroma.len()).zip(output.chunks_mut(2 * chroma.len())) {
            let (pairs, remainder) = output.as_chunks_mut();
            plane.read_floats(x / 2, y, offset, &mut chroma[..pairs.len()]);
            plane.read_floats((x / 2 + pairs.len()).min(plane.width - 1), y, offset, remainder);
            pairs.iter_mut().zip(&chroma).for_each(|(pair, &value)| *pair = [value; 2]);
        }
    }
}

#[derive(Clone, Copy)]
pub enum Samples<'a> {
    U8(&'a [u8]),
    U16(&'a [u16]),
}

#[derive(Clone, Copy)]
pub struct Plane<'a> {
    pub samples: Samples<'a>,
    pub width: usize,
    pub height: usize,
    pub depth: u32,
}

/// The padding after the last sample of a row or column. The padding before the first is always `Reflect`.
#[derive(Clone, Copy)]
pub enum Edge {
    /// `a b c | b a`
    Reflect,
    /// `a b c | c b`
    Symmetric,
}

impl Edge {
    /// Maps `index`, which may be out of bounds, to a sample of a line of `length`.
    #[inline(always)]
    pub fn mirror_index(self, index: isize, length: usize) -> usize {
        let index = index.unsigned_abs();
        if index < length {
            index
        } else {
            (2 * length - 1).saturating_sub(index + usize::from(matches!(self, Self::Reflect)))
        }
    }

    /// Fills `line` with converted samples of `row` from column `start`, which may be negative.
    #[inline(always)]
    pub fn copy_padded<T: Copy, U>(self, row: &[T], start: isize, line: &mut [U], convert: impl Fn(T) -> U) {
        let first = start.max(0) as usize;
        let left_padding = (first as isize - start) as usize;
        let interior = (line.len() - left_padding).min(row.len() - first);
        for (output, &sample) in line[left_padding..][..interior].iter_mut().zip(&row[first..][..interior]) {
            *output = convert(sample);
        }
        for i in (0..left_padding).chain(left_padding + interior..line.len()) {
            line[i] = convert(row[self.mirror_index(start + i as isize, row.len())]);
        }
    }
}

impl<'a> Plane<'a> {
    /// Row `y`. `T` must be the type of its samples.
    #[inline(always)]
    pub fn get_row<T: bytemuck::Pod>(&self, y: usize) -> &'a [T] {
        let samples: &[T] = match self.samples {
            Samples::U8(samples) => bytemuck::cast_slice(samples),
            Samples::U16(samples) => bytemuck::cast_slice(samples),
        };
        &samples[y * self.width..][..self.width]
    }

    /// Fills `output` from column `x` of row `y`, scaled to the 8-bit range, minus `offset`. The result is exact.
    #[inline(always)]
    pub fn read_floats(&self, x: usize, y: usize, offset: f32, output: &mut [f32]) {
        let (row, scale) = (y * self.width + x..(y + 1) * self.width, 1.0 / (1 << (self.depth - 8)) as f32);
        match self.samples {
            Samples::U8(samples) => {
                output.iter_mut().zip(&samples[row]).for_each(|(value, &x)| *value = f32::from(x) - offset)
            }
            Samples::U16(samples) => output
                .iter_mut()
                .zip(&samples[row])
                .for_each(|(value, &x)| *value = f32::from(x) * scale - offset),
        }
    }

    /// Fills `line` from column `start` of row `y`, with every sample shifted up to 16 bits.
    ///
    /// The metrics round at bit positions that depend on the depth and coincide after this shift, so one kernel
    /// serves all depths. Coordinates outside the plane are mirrored according to `edge`.
    #[inline(always)]
    pub fn read_line(&self, y: isize, start: isize, edge: Edge, line: &mut [u16]) {
        let (offset, shift) = (edge.mirror_index(y, self.height) * self.width, (16 - self.depth) & 15);
        match self.samples {
            Samples::U8(samples) => {
                edge.copy_padded(&samples[offset..][..self.width], start, line, |x| u16::from(x) << 8)
            }
            Samples::U16(samples) => {
                edge.copy_padded(&samples[offset..][..self.width], start, line, |x| x << shift)
            }
        }
    }
}
