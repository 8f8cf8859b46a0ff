/* The sum of absolute differences (SAD) of two frames, blurred before the absolute value. Each work group
 * processes one tile. */

#define PADDED_WIDTH 128
#define TILE_WIDTH (PADDED_WIDTH - 4)
#define TILE_HEIGHT 16

typedef struct {
    u32 accumulator_index, width, height, depth;
    i32 outer_tap, inner_tap;
} MotionParams;

/* The five-tap blur, as the center value x2 plus weighted differences from it. The exact sum needs 33 bits,
 * so it is computed divided by 4. */
INLINE i32 apply_blur(MotionParams params, i32 x0, i32 x1, i32 x2, i32 x3, i32 x4) {
    return x2 + ((((x0 + x4 - 2 * x2) * params.outer_tap >> 2) +
                  (x1 + x3 - 2 * x2) * (params.inner_tap >> 2) + 8192) >>
                 14);
}

KERNEL motion(GLOBAL Accumulator *results, GLOBAL const u8 *previous, GLOBAL const u8 *current,
              MotionParams params) {
    SHARED i32 vertical[TILE_HEIGHT][PADDED_WIDTH];
    SHARED Accumulator total[1];
    u32 tiles_per_row = (params.width + TILE_WIDTH - 1) / TILE_WIDTH,
        left = GROUP_ID % tiles_per_row * TILE_WIDTH, top = GROUP_ID / tiles_per_row * TILE_HEIGHT;
    clear_accumulators(total, 1);
    FOR_EACH_IN_GROUP(column, PADDED_WIDTH) {
        u32 x = mirror_index((i32)(left + column) - 2, params.width, false);
        i32 differences[TILE_HEIGHT + 4];
        UNROLL for (u32 row = 0; row < TILE_HEIGHT + 4; row++) {
            u32 index = mirror_index((i32)(top + row) - 2, params.height, false) * params.width + x;
            differences[row] = (i32)((load_sample(previous, index, params.depth > 8) -
                                      load_sample(current, index, params.depth > 8))
                                     << (16 - params.depth));
        }
        UNROLL for (u32 row = 0; row < TILE_HEIGHT; row++) {
            vertical[row][column] =
                apply_blur(params, differences[row], differences[row + 1], differences[row + 2],
                           differences[row + 3], differences[row + 4]);
        }
    }
    BARRIER();
    u32 sum = 0;
    FOR_EACH_IN_GROUP(column, MIN(TILE_WIDTH, params.width - left)) {
        for (u32 row = 0; row < MIN(TILE_HEIGHT, params.height - top); row++) {
            LOCAL const i32 *window = &vertical[row][column];
            i32 blurred = apply_blur(params, window[0], window[1], window[2], window[3], window[4]);
            sum += (u32)ABS(blurred);
        }
    }
    accumulate_local(total, sum);
    BARRIER();
    if (LOCAL_ID == 0) accumulate_global(results + params.accumulator_index, READ_ACCUMULATOR(total[0]));
    count_completed_group(results);
}
