/* XPSNR: each block's spatial activity, temporal activity and squared errors. Each work group processes one strip
 * of a block. */

#define STRIP_HEIGHT 16

typedef struct {
    u32 accumulator_index, width, height, chroma_width, chroma_height, plane_count, depth;
    u32 block_size, chroma_block_width, chroma_block_height, cell_size;
} XpsnrParams;

typedef struct {
    u32 left, top, width, height;
} Strip;

/* Sets `strip` to the part of strip `strip_index` of block (`column`, `row`) that lies in a plane of
 * `width` x `height`. Oclgrind cannot run an inlined function that returns a struct. */
INLINE void locate_strip(Strip *strip, u32 column, u32 row, u32 strip_index, u32 block_width,
                         u32 block_height, u32 width, u32 height) {
    u32 bottom = MIN((row + 1) * block_height, height);
    strip->left = MIN(column * block_width, width);
    strip->top = MIN(row * block_height + strip_index * STRIP_HEIGHT, bottom);
    strip->width = MIN(block_width, width - strip->left);
    strip->height = MIN(STRIP_HEIGHT, bottom - strip->top);
}

/* Activity is measured on samples that are read as signed 16-bit numbers. A null frame is black. */
INLINE i32 load_signed(GLOBAL const u8 *frame, u32 index, bool is_16bit) {
    return frame ? (i32)(load_sample(frame, index, is_16bit) ^ 0x8000) - 0x8000 : 0;
}

/* The high-pass filter of the cell that starts at sample `index`. */
INLINE i32 apply_highpass(GLOBAL const u8 *luma, u32 index, XpsnrParams params) {
    i32 sum = 0;
    if (params.cell_size == 1) {
        UNROLL for (u32 tap = 0; tap < 9; tap++) {
            i32 weight = tap == 4 ? 12 : tap % 2 ? -2 : -1;
            sum += weight *
                   load_signed(luma, index + (tap / 3 - 1) * params.width + tap % 3 - 1, params.depth > 8);
        }
        return sum;
    }
    UNROLL for (u32 tap = 0; tap < 36; tap++) {
        /* The distances from the cell: 0, 1 or 2. */
        u32 x = tap % 6, y = tap / 6, dx = x < 3 ? 2 - x : x - 3, dy = y < 3 ? 2 - y : y - 3;
        i32 weight = dx + dy == 0 ? 12 : dx + dy == 4 ? 0 : MAX(dx, dy) == 2 ? -1 : (i32)(dx + dy) - 4;
        sum += weight * load_signed(luma, index + (y - 2) * params.width + x - 2, params.depth > 8);
    }
    return sum;
}

/* For a first difference, `oldest` is `previous`. */
KERNEL xpsnr(GLOBAL Accumulator *results, GLOBAL const u8 *previous, GLOBAL const u8 *oldest,
             GLOBAL const u8 *reference, GLOBAL const u8 *distorted, XpsnrParams params) {
    SHARED Accumulator totals[5];
    clear_accumulators(totals, 5);
    BARRIER();
    bool is_16bit = params.depth > 8;
    u32 strip_count = (params.block_size + STRIP_HEIGHT - 1) / STRIP_HEIGHT,
        column_count = (params.width + params.block_size - 1) / params.block_size;
    u32 block = GROUP_ID / strip_count, strip_index = GROUP_ID % strip_count, column = block % column_count,
        row = block / column_count;

    u32 cell = params.cell_size, area_width = params.width / cell * cell,
        area_height = params.height / cell * cell;
    Strip cells;
    locate_strip(&cells, column, row, strip_index, params.block_size, params.block_size, area_width,
                 area_height);
    u32 cells_per_row = cells.width / cell;
    u64 spatial = 0, temporal = 0;
    FOR_EACH_IN_GROUP(i, cells_per_row * (cells.height / cell)) {
        u32 x = cells.left + i % cells_per_row * cell, y = cells.top + i / cells_per_row * cell;
        if (MIN(x, y) >= cell && x + cell < area_width && y + cell < area_height) {
            i32 filtered = apply_highpass(reference, y * params.width + x, params);
            spatial += (u32)ABS(filtered);
        }
        i32 difference = 0;
        for (u32 pixel = 0; pixel < cell * cell; pixel++) {
            u32 index = (y + pixel / 2) * params.width + x + pixel % 2;
            difference += load_signed(reference, index, is_16bit) -
                          2 * load_signed(previous, index, is_16bit) + load_signed(oldest, index, is_16bit);
        }
        temporal += (u32)ABS(difference);
    }
    accumulate_local(totals, spatial);
    accumulate_local(totals + 1, temporal);

    u32 first_sample = 0;
    for (u32 plane = 0; plane < params.plane_count; plane++) {
        u32 width = plane ? params.chroma_width : params.width,
            height = plane ? params.chroma_height : params.height;
        Strip strip;
        locate_strip(&strip, column, row, strip_index, plane ? params.chroma_block_width : params.block_size,
                     plane ? params.chroma_block_height : params.block_size, width, height);
        u64 squared_error = 0;
        FOR_EACH_IN_GROUP(i, strip.width * strip.height) {
            u32 index = first_sample + (strip.top + i / strip.width) * width + strip.left + i % strip.width;
            u32 error = load_sample(reference, index, is_16bit) - load_sample(distorted, index, is_16bit);
            squared_error += error * error;
        }
        accumulate_local(totals + 2 + plane, squared_error);
        first_sample += width * height;
    }
    BARRIER();
    u32 sum_count = 2 + params.plane_count;
    FOR_EACH_IN_GROUP(i, sum_count) {
        accumulate_global(results + params.accumulator_index + block * sum_count + i,
                          READ_ACCUMULATOR(totals[i]));
    }
    count_completed_group(results);
}
