/* Kernels for the frames of a hardware decoder: unpacking, and the window sums of a fingerprint. */

#define ITEMS_PER_GROUP 4096

typedef struct {
    u32 input_origin, input_pitch, input_step, output_origin, width, sample_count, depth;
} UnpackParams;

/* Writes one plane without padding, from NV12 or P016. Positions count samples. */
KERNEL unpack_plane(GLOBAL Accumulator *results, GLOBAL const u8 *surface, GLOBAL u8 *output,
                    UnpackParams p) {
    bool is_16bit = p.depth > 8;
    FOR_EACH_GROUP_ITEM(i, p.sample_count) {
        u32 index = p.input_origin + i / p.width * p.input_pitch + i % p.width * p.input_step;
        u32 sample = load_sample(surface, index, is_16bit) >> (is_16bit ? 16 - p.depth : 0);
        store_sample(output, p.output_origin + i, is_16bit, sample);
    }
    count_completed_group(results);
}

typedef struct {
    u32 first_result, width, depth, column_count, column_tap_count, row_tap_count;
} WindowSumParams;

/* Each work group sums one window of luma. A filter has, for each window, its first pixel and then its
 * weights. Only a pixel with a nonzero weight exists. */
KERNEL sum_windows(GLOBAL Accumulator *results, GLOBAL const u8 *luma, GLOBAL const u32 *column_filter,
                   GLOBAL const u32 *row_filter, WindowSumParams p) {
    GLOBAL const u32 *columns = column_filter + GROUP_ID % p.column_count * (1 + p.column_tap_count);
    GLOBAL const u32 *rows = row_filter + GROUP_ID / p.column_count * (1 + p.row_tap_count);
    FOR_EACH_IN_GROUP(x, p.column_tap_count) {
        if (!columns[1 + x]) continue;
        u32 column_sum = 0;
        for (u32 y = 0; y < p.row_tap_count; y++) {
            if (!rows[1 + y]) continue;
            u32 sample = load_sample(luma, (rows[0] + y) * p.width + columns[0] + x, p.depth > 8);
            column_sum += (sample << (16 - p.depth)) * rows[1 + y] >> 8;
        }
        accumulate_global(&results[p.first_result + GROUP_ID], column_sum * columns[1 + x]);
    }
    count_completed_group(results);
}
