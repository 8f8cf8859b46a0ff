/* Separable resampling of one plane or field, in the fixed-point arithmetic of src/preprocess/resize/mod.rs.
 *
 * Each work group writes one tile. A thread filters one column of it: horizontally into a window of rows in local
 * memory, and then vertically. No thread reads another's column, so there is no barrier. */

#define TILE_WIDTH 128
#define TILE_HEIGHT 32
#define WINDOW_HEIGHT 40
/* The rows that are filtered horizontally with one load of each coefficient. It divides WINDOW_HEIGHT. */
#define BATCH_HEIGHT 4
#define COEFFICIENT_BITS 14

typedef struct {
    u32 origin, stride, width, height, depth;
} FieldLayout;

typedef struct {
    FieldLayout input, output;
    u32 horizontal_tap_count, vertical_tap_count, horizontal_shift, vertical_shift;
} ResizeParams;

INLINE i32 round_and_clamp(i32 sum, u32 shift, i32 limit) {
    i32 value = (sum + (1 << (shift - 1))) >> shift;
    return MIN(MAX(value, -limit), limit - 1);
}

/* Filters output column `x` of the input rows `start` to `end` - 1 into a column of the window. */
INLINE void filter_horizontal(GLOBAL const u8 *input, bool is_16bit, GLOBAL const i32 *filter, ResizeParams p,
                              u32 x, u32 start, u32 end, LOCAL short *window) {
    u32 first = p.input.origin + (u32)filter[x];
    for (u32 row = start; row < end; row += BATCH_HEIGHT) {
        u32 sums[BATCH_HEIGHT], indices[BATCH_HEIGHT];
        UNROLL for (u32 i = 0; i < BATCH_HEIGHT; i++) {
            sums[i] = 0;
            indices[i] = first + MIN(row + i, end - 1) * p.input.stride;
        }
        for (u32 tap = 0; tap < p.horizontal_tap_count; tap++) {
            u32 coefficient = (u32)filter[(tap + 1) * p.output.width + x];
            UNROLL for (u32 i = 0; i < BATCH_HEIGHT; i++) {
                sums[i] += coefficient * load_sample(input, indices[i] + tap, is_16bit);
            }
        }
        UNROLL for (u32 i = 0; i < BATCH_HEIGHT; i++) {
            /* The coefficients sum to one, so the sum can be scaled and centered instead of each sample. */
            i32 sum = (i32)((sums[i] << (16 - p.input.depth)) - (32768u << COEFFICIENT_BITS));
            window[(row - start + i) * TILE_WIDTH] = (short)round_and_clamp(sum, p.horizontal_shift, 32768);
        }
    }
}

/* A filter table has the first input index of every output, then every output's first coefficient, and so on. */
KERNEL resize(GLOBAL Accumulator *results, GLOBAL const u8 *input, GLOBAL u8 *output,
              GLOBAL const i32 *horizontal, GLOBAL const i32 *vertical, ResizeParams p) {
    SHARED short windows[WINDOW_HEIGHT * TILE_WIDTH];
    u32 tiles_per_row = (p.output.width + TILE_WIDTH - 1) / TILE_WIDTH;
    u32 left = GROUP_ID % tiles_per_row * TILE_WIDTH, top = GROUP_ID / tiles_per_row * TILE_HEIGHT;
    u32 bottom = MIN(top + TILE_HEIGHT, p.output.height);
    u32 input_bottom = (u32)vertical[bottom - 1] + p.vertical_tap_count;
    i32 midpoint = 1 << (p.output.depth - 1);
    FOR_EACH_IN_GROUP(column, MIN(TILE_WIDTH, p.output.width - left)) {
        LOCAL short *window = windows + column;
        u32 x = left + column, start = 0, end = 0;
        for (u32 y = top; y < bottom; y++) {
            i32 sum = 0;
            for (u32 first_tap = 0; first_tap < p.vertical_tap_count; first_tap += WINDOW_HEIGHT) {
                u32 row = (u32)vertical[y] + first_tap,
                    count = MIN(p.vertical_tap_count - first_tap, WINDOW_HEIGHT);
                if (row < start || row + count > end) {
                    start = row;
                    end = MIN(row + WINDOW_HEIGHT, input_bottom);
                    /* A constant sample size keeps the branch out of the inner loop. */
                    if (p.input.depth > 8)
                        filter_horizontal(input, true, horizontal, p, x, start, end, window);
                    else filter_horizontal(input, false, horizontal, p, x, start, end, window);
                }
                for (u32 i = 0; i < count; i++) {
                    sum += vertical[(first_tap + i + 1) * p.output.height + y] *
                           window[(row - start + i) * TILE_WIDTH];
                }
            }
            u32 sample = (u32)(round_and_clamp(sum, p.vertical_shift, midpoint) + midpoint);
            store_sample(output, p.output.origin + y * p.output.stride + x, p.output.depth > 8, sample);
        }
    }
    count_completed_group(results);
}
