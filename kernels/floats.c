/* Kernels that the floating-point features share. src/feature/floats specifies their arithmetic. */

#define ITEMS_PER_GROUP 1024
#define ROWS_PER_GROUP 16
#define CHUNK_WIDTH 256

typedef struct {
    u32 width, height, tap_count, decimation;
} BlurParams;

typedef struct {
    /* `accumulator_index` receives the first row's total. If it is 0, the totals are written to `totals` for
     * another launch. */
    u32 width, row_count, accumulator_index;
} RowSumParams;

KERNEL floats_read(GLOBAL Accumulator *results, GLOBAL const u8 *frame, GLOBAL const Tap *taps,
                   GLOBAL float *output, ResamplingParams params) {
    SampleSource source = {frame, frame, params.first_sample, false};
    FOR_EACH_GROUP_ITEM(index, params.scaled_width * params.scaled_height) {
        output[index] =
            load_resampled(source, taps, &params, index % params.scaled_width, index / params.scaled_width);
    }
    count_completed_group(results);
}

INLINE float blur_pixel(GLOBAL const float *plane, GLOBAL const float *window, BlurParams params,
                        u32 tap_count, u32 x, u32 y) {
    float sum = 0;
    for (u32 i = 0; i < tap_count; i++) {
        GLOBAL const float *column = plane + get_tap_index(tap_count, i, x, params.width);
        float vertical_sum = 0;
        for (u32 j = 0; j < tap_count; j++)
            vertical_sum += window[j] * column[get_tap_index(tap_count, j, y, params.height) * params.width];
        sum += window[i] * vertical_sum;
    }
    return sum;
}

KERNEL floats_blur(GLOBAL Accumulator *results, GLOBAL const float *plane, GLOBAL const float *window,
                   GLOBAL float *output, BlurParams params) {
    u32 width = params.width / params.decimation;
    FOR_EACH_GROUP_ITEM(index, width * (params.height / params.decimation)) {
        u32 x = index % width * params.decimation, y = index / width * params.decimation;
        /* The common tap counts are constants here, so that the loops unroll. */
        output[index] = params.tap_count == 5   ? blur_pixel(plane, window, params, 5, x, y)
                        : params.tap_count == 9 ? blur_pixel(plane, window, params, 9, x, y)
                                                : blur_pixel(plane, window, params, params.tap_count, x, y);
    }
    count_completed_group(results);
}

KERNEL floats_absolute_difference(GLOBAL Accumulator *results, GLOBAL const float *first,
                                  GLOBAL const float *second, GLOBAL float *terms, Size size) {
    FOR_EACH_GROUP_ITEM(index, size.width * size.height) terms[index] = ABS(first[index] - second[index]);
    count_completed_group(results);
}

/* All threads load CHUNK_WIDTH columns of the group's rows into shared memory; then one thread per row sums
 * them from left to right. */
KERNEL floats_sum_rows(GLOBAL Accumulator *results, GLOBAL const float *terms, GLOBAL float *totals,
                       RowSumParams params) {
    SHARED float tile[ROWS_PER_GROUP][CHUNK_WIDTH + 1];
    GLOBAL const float *first_row = terms + (u64)GROUP_ID * ROWS_PER_GROUP * params.width;
    u32 row_count = MIN(ROWS_PER_GROUP, params.row_count - GROUP_ID * ROWS_PER_GROUP);
    float total = 0;
    for (u32 left = 0; left < params.width; left += CHUNK_WIDTH) {
        FOR_EACH_IN_GROUP(column, CHUNK_WIDTH) {
            /* Unconditional loads are issued together, which hides their latency. */
            u32 x = MIN(left + column, params.width - 1);
            float values[ROWS_PER_GROUP];
            UNROLL for (u32 row = 0; row < ROWS_PER_GROUP; row++) values[row] =
                first_row[MIN(row, row_count - 1) * params.width + x];
            UNROLL for (u32 row = 0; row < ROWS_PER_GROUP; row++) tile[row][column] =
                left + column < params.width ? values[row] : 0;
        }
        BARRIER();
        if (LOCAL_ID < row_count) {
            UNROLL_BY_8 for (u32 column = 0; column < CHUNK_WIDTH; column++) total += tile[LOCAL_ID][column];
        }
        BARRIER();
    }
    if (LOCAL_ID < row_count && params.accumulator_index)
        accumulate_global(results + params.accumulator_index + GROUP_ID * ROWS_PER_GROUP + LOCAL_ID,
                          F32_TO_BITS(total));
    if (LOCAL_ID < row_count && !params.accumulator_index)
        totals[GROUP_ID * ROWS_PER_GROUP + LOCAL_ID] = total;
    count_completed_group(results);
}
