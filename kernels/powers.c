/* The sums of the magnitudes and of the squares of a plane's samples, or of the differences of two planes. */

#define ITEMS_PER_GROUP 8192

typedef struct {
    /* For the magnitudes and for the squares. The magnitudes are skipped if their index is 0. */
    u32 accumulator_indices[2];
    /* If `round_squares` is set, each square is rounded to single precision. */
    u32 first_sample, sample_count, depth, subtract, round_squares;
} PowerSumParams;

KERNEL powers(GLOBAL Accumulator *results, GLOBAL const u8 *plane, GLOBAL const u8 *subtrahend,
              PowerSumParams params) {
    SHARED Accumulator totals[2];
    clear_accumulators(totals, 2);
    BARRIER();
    u32 magnitude_sum = 0;
    u64 square_sum = 0;
    FOR_EACH_GROUP_ITEM(i, params.sample_count) {
        u32 index = params.first_sample + i;
        i32 value = (i32)(load_sample(plane, index, params.depth > 8) -
                          (params.subtract ? load_sample(subtrahend, index, params.depth > 8) : 0));
        u32 magnitude = (u32)ABS(value);
        magnitude_sum += magnitude;
        square_sum += params.round_squares ? (u32)((float)value * (float)value) : magnitude * magnitude;
    }
    if (params.accumulator_indices[0]) accumulate_local(totals, magnitude_sum);
    accumulate_local(totals + 1, square_sum);
    BARRIER();
    FOR_EACH_IN_GROUP(i, 2)
        accumulate_global(results + (i ? params.accumulator_indices[1] : params.accumulator_indices[0]),
                   READ_ACCUMULATOR(totals[i]));
    count_completed_group(results);
}
