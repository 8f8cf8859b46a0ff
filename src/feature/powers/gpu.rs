//! Records the launch of kernels/powers.c, which `psnr` also uses.

use crate::Format;
use crate::gpu::{Buffer, CommandList, kernel_struct};

/// Number of samples that each work group processes.
const ITEMS_PER_GROUP: usize = 8192;

kernel_struct! {
    struct PowerSumParams {
        accumulator_indices: [u32; 2],
        first_sample: u32,
        sample_count: u32,
        depth: u32,
        subtract: u32,
        round_squares: u32,
    }
}

/// The terms to sum, with the index of the pass's accumulator that receives them.
pub enum Terms {
    Squares(usize),
    /// The magnitudes, and in the next accumulator the squares rounded to single precision.
    MagnitudesAndRoundedSquares(usize),
}

/// Sums `terms` over plane `plane` of `frame`, minus the same plane of `subtrahend` if it is given.
pub fn record_power_sums(
    commands: &mut CommandList,
    format: Format,
    plane: usize,
    frame: Buffer,
    subtrahend: Option<Buffer>,
    terms: Terms,
) {
    let (accumulator_indices, round_squares) = match terms {
        Terms::Squares(index) => ([0, commands.accumulator_index(index)], 0),
        Terms::MagnitudesAndRoundedSquares(index) => {
            ([commands.accumulator_index(index), commands.accumulator_index(index + 1)], 1)
        }
    };
    let (first_sample, sample_count) =
        (format.plane_offset(plane) / format.bytes_per_sample(), format.plane_sample_count(plane));
    let (depth, subtract) = (format.depth, subtrahend.is_some().into());
    let params = PowerSumParams {
        accumulator_indices,
        first_sample: first_sample as u32,
        sample_count: sample_count as u32,
        depth,
        subtract,
        round_squares,
    };
    commands.record_launch(
        ("powers", "powers"),
        sample_count.div_ceil(ITEMS_PER_GROUP),
        &[frame, subtrahend.unwrap_or(frame)],
        params,
    );
}
