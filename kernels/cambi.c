/* CAMBI: the spatial mask, each scale's mode filter, the c-values, and top-k pooling of each scale. */

#define SCALE_COUNT 5
#define MASK_BIT 0x8000
#define LEVEL_MASK 0x7ff

typedef struct {
    u32 frame_width, depth, width, height, uses_anti_dithering, is_decimated, mask_threshold;
    /* `rows_per_thread` is the number of rows for which a thread of cambi_c_values computes c-values. */
    u32 radius, step_count, min_level, max_level, rows_per_thread;
    /* `launch_argument` is the scale index, the digit index or the c-value count, depending on the kernel. */
    u32 accumulator_index, launch_argument;
} CambiParams;

typedef struct {
    u32 width, height, offset, topk_count, first_groups[2];
} ScaleLayout;

typedef struct {
    u32 min_level, max_level;
    float weight;
} ContrastStep;

/* A mask tile reads 3 pixels before it and 5 after: the mask radius, plus 1 each for the derivative and the
 * anti-dithering filter. */
#define MASK_PITCH 64
#define MASK_COLUMNS (MASK_PITCH - 8)
#define MASK_ROWS 32

KERNEL cambi_spatial_mask(GLOBAL Accumulator *results, GLOBAL const u8 *frame,
                          GLOBAL const u32 *source_indices, GLOBAL u16 *masked, CambiParams p) {
    SHARED u16 resized[MASK_ROWS + 8][MASK_PITCH], levels[MASK_ROWS + 7][MASK_PITCH];
    SHARED u8 zero_derivative[MASK_ROWS + 6][MASK_PITCH], row_sums[MASK_ROWS + 6][MASK_PITCH];
    u32 tiles_per_row = (p.width + MASK_COLUMNS - 1) / MASK_COLUMNS;
    u32 left = GROUP_ID % tiles_per_row * MASK_COLUMNS - 3, top = GROUP_ID / tiles_per_row * MASK_ROWS - 3;
    /* Replicating the last column and row avoids special cases at the borders. */
    FOR_EACH_IN_GROUP(i, (MASK_ROWS + 8) * MASK_PITCH) {
        u32 x = MIN(left + i % MASK_PITCH, p.width - 1), y = MIN(top + i / MASK_PITCH, p.height - 1);
        u32 value =
            load_sample(frame, source_indices[p.width + y] * p.frame_width + source_indices[x], p.depth > 8);
        resized[i / MASK_PITCH][i % MASK_PITCH] = (u16)(((value << (16 - p.depth)) + 32) >> 6);
    }
    BARRIER();
    FOR_EACH_IN_GROUP(i, (MASK_ROWS + 7) * MASK_PITCH) {
        u32 y = i / MASK_PITCH, x = i % MASK_PITCH, next_x = MIN(x + 1, MASK_PITCH - 1);
        levels[y][x] =
            p.uses_anti_dithering
                ? (resized[y][x] + resized[y][next_x] + resized[y + 1][x] + resized[y + 1][next_x]) >> 2
                : resized[y][x];
    }
    BARRIER();
    FOR_EACH_IN_GROUP(i, (MASK_ROWS + 6) * MASK_PITCH) {
        u32 y = i / MASK_PITCH, x = i % MASK_PITCH;
        bool is_inside = left + x < p.width && top + y < p.height;
        zero_derivative[y][x] = is_inside && levels[y][x] == levels[y][MIN(x + 1, MASK_PITCH - 1)] &&
                                levels[y][x] == levels[y + 1][x];
    }
    BARRIER();
    FOR_EACH_IN_GROUP(i, (MASK_ROWS + 6) * (MASK_COLUMNS >> p.is_decimated)) {
        u32 y = i / (MASK_COLUMNS >> p.is_decimated),
            x = i % (MASK_COLUMNS >> p.is_decimated) << p.is_decimated, sum = 0;
        UNROLL for (u32 d = 0; d < 7; d++) sum += zero_derivative[y][x + d];
        row_sums[y][x] = (u8)sum;
    }
    BARRIER();
    FOR_EACH_IN_GROUP(i, (MASK_ROWS >> p.is_decimated) * (MASK_COLUMNS >> p.is_decimated)) {
        u32 y = i / (MASK_COLUMNS >> p.is_decimated) << p.is_decimated,
            x = i % (MASK_COLUMNS >> p.is_decimated) << p.is_decimated, sum = 0;
        if (left + 3 + x >= p.width || top + 3 + y >= p.height) continue;
        UNROLL for (u32 d = 0; d < 7; d++) sum += row_sums[y + d][x];
        u32 index = ((top + 3 + y) >> p.is_decimated) * ((p.width + p.is_decimated) >> p.is_decimated) +
                    ((left + 3 + x) >> p.is_decimated);
        masked[index] = levels[y + 3][x + 3] | (sum > p.mask_threshold ? MASK_BIT : 0);
    }
    count_completed_group(results);
}

/* The value that occurs at least twice, or else the minimum. */
INLINE u32 compute_mode(u32 a, u32 b, u32 c) { return a == b || a == c ? a : b == c ? b : MIN(a, MIN(b, c)); }

#define TILE_COLUMNS 128
#define FILTER_ROWS 32
#define DIGIT_BINS 1024
#define DIGIT_COUNT 3

/* A run's low 11 bits hold a level, or NO_LEVEL for a pixel that is not counted. Its high bits hold how many
 * more pixels of that level follow in its segment. */
#define NO_LEVEL LEVEL_MASK
#define SEGMENT_LEN 32

KERNEL cambi_mode_filter(GLOBAL Accumulator *results, GLOBAL const ScaleLayout *scales,
                         GLOBAL const u16 *masked, GLOBAL u16 *filtered, GLOBAL u16 *runs,
                         GLOBAL u32 *histograms, CambiParams p) {
    SHARED u16 tile_runs[FILTER_ROWS][TILE_COLUMNS + 2];
    ScaleLayout scale = scales[p.launch_argument],
                finer_scale = scales[p.launch_argument ? p.launch_argument - 1 : 0];
    GLOBAL const u16 *input = p.launch_argument ? filtered + finer_scale.offset : masked;
    u32 tiles_per_row = (scale.width + TILE_COLUMNS - 1) / TILE_COLUMNS,
        left = GROUP_ID % tiles_per_row * TILE_COLUMNS, top = GROUP_ID / tiles_per_row * FILTER_ROWS;
    u32 stride = p.launch_argument ? 2 : 1, row_count = MIN(FILTER_ROWS, scale.height - top);
    FOR_EACH_IN_GROUP(i, GROUP_ID ? 0 : DIGIT_COUNT * DIGIT_BINS)
    histograms[p.launch_argument * DIGIT_COUNT * DIGIT_BINS + i] = 0;
    FOR_EACH_IN_GROUP(column, TILE_COLUMNS) {
        /* The first and last columns skip the horizontal filter; the first and last rows skip both
         * filters. */
        u32 x = MIN(left + column, scale.width - 1),
            neighbor_offset = x > 0 && x + 1 < scale.width ? stride : 0;
        u32 above = 0, center = 0, pixel = 0;
        for (u32 i = 0; i < row_count + 2; i++) {
            u32 y = top + i - 2;
            GLOBAL const u16 *next_row =
                input + (MIN(y + 1, scale.height - 1) * finer_scale.width + x) * stride;
            u32 below = compute_mode(*(next_row - neighbor_offset) & LEVEL_MASK, *next_row & LEVEL_MASK,
                                     next_row[neighbor_offset] & LEVEL_MASK);
            if (i >= 2) {
                if (y > 0 && y + 1 < scale.height)
                    pixel = (pixel & MASK_BIT) | compute_mode(above, center, below);
                if (left + column < scale.width) filtered[scale.offset + y * scale.width + x] = (u16)pixel;
                bool is_counted = pixel + p.step_count >= MASK_BIT + p.min_level && pixel >= MASK_BIT &&
                                  pixel <= MASK_BIT + p.max_level + p.step_count;
                tile_runs[i - 2][column] = is_counted ? pixel & LEVEL_MASK : NO_LEVEL;
            }
            above = center, center = below, pixel = *next_row;
        }
    }
    BARRIER();
    FOR_EACH_IN_GROUP(i, FILTER_ROWS * TILE_COLUMNS / SEGMENT_LEN) {
        if (i % FILTER_ROWS >= row_count) continue;
        LOCAL u16 *segment = &tile_runs[i % FILTER_ROWS][i / FILTER_ROWS * SEGMENT_LEN];
        u32 run = segment[SEGMENT_LEN - 1];
        for (i32 x = SEGMENT_LEN - 2; x >= 0; x--)
            segment[x] = (u16)(run = segment[x] == (run & LEVEL_MASK) ? run + LEVEL_MASK + 1 : segment[x]);
    }
    BARRIER();
    FOR_EACH_IN_GROUP(i, row_count * TILE_COLUMNS) {
        u32 x = left + i % TILE_COLUMNS;
        if (x < scale.width)
            runs[scale.offset + (top + i / TILE_COLUMNS) * scale.width + x] =
                tile_runs[i / TILE_COLUMNS][i % TILE_COLUMNS];
    }
    count_completed_group(results);
}

INLINE u32 find_group_scale(GLOBAL const ScaleLayout *scales, u32 kernel_index) {
    u32 scale = SCALE_COUNT - 1;
    while (scales[scale].first_groups[kernel_index] > GROUP_ID) scale--;
    return scale;
}

/* Bins in a thread's histogram, which covers the window of its column. */
#define LEVEL_BINS 96

INLINE void update_histogram(LOCAL u16 *histogram, u32 first_level, GLOBAL const u16 *row, u32 x, u32 end,
                             i32 sign) {
    while (x < end) {
        u32 run = row[x], len = MIN((run >> 11) + 1, end - x), bin = (run & LEVEL_MASK) - first_level;
        if (bin < LEVEL_BINS) histogram[bin * GROUP_SIZE] += (u16)(sign * (i32)len);
        x += len;
    }
}

INLINE float compute_c_value(LOCAL const u16 *center_count, u32 level, GLOBAL const ContrastStep *steps,
                             GLOBAL const float *reciprocals, u32 step_count) {
    float max_c_value = 0;
    for (u32 step_size = 1; step_size <= step_count; step_size++) {
        ContrastStep step = steps[step_size - 1];
        u32 neighbor_count =
            MAX(center_count[step_size * GROUP_SIZE], *(center_count - step_size * GROUP_SIZE));
        if (neighbor_count == 0 || level < step.min_level || level > step.max_level) continue;
        float c_value = (float)*center_count * step.weight * (float)neighbor_count *
                        reciprocals[*center_count + neighbor_count];
        max_c_value = MAX(max_c_value, c_value);
    }
    return max_c_value;
}

/* A thread slides a window down its column, once for each range of levels that fits in its histogram. */
KERNEL cambi_c_values(GLOBAL Accumulator *results, GLOBAL const ScaleLayout *scales,
                      GLOBAL const u16 *all_runs, GLOBAL const ContrastStep *steps,
                      GLOBAL const float *reciprocals, GLOBAL float *all_c_values, CambiParams p) {
    SHARED u16 all_histograms[LEVEL_BINS * GROUP_SIZE];
    ScaleLayout scale = scales[find_group_scale(scales, 0)];
    u32 tiles_per_row = (scale.width + TILE_COLUMNS - 1) / TILE_COLUMNS,
        tile = GROUP_ID - scale.first_groups[0];
    u32 left = tile % tiles_per_row * TILE_COLUMNS, top = tile / tiles_per_row * p.rows_per_thread,
        bottom = MIN(top + p.rows_per_thread, scale.height);
    GLOBAL const u16 *runs = all_runs + scale.offset;
    GLOBAL float *c_values = all_c_values + scale.offset;
    LOCAL u16 *histogram = all_histograms + LOCAL_ID;
    FOR_EACH_IN_GROUP(column, MIN(TILE_COLUMNS, scale.width - left)) {
        u32 x = left + column, window_start = x - MIN(x, p.radius),
            window_end = MIN(x + p.radius + 1, scale.width), range_start = NO_LEVEL;
        for (u32 y = top; y < bottom; y++) {
            u32 level = runs[y * scale.width + x] & LEVEL_MASK;
            if (level >= p.min_level) range_start = MIN(range_start, level);
            c_values[y * scale.width + x] = 0;
        }
        while (range_start <= p.max_level) {
            u32 first_level = range_start - p.step_count,
                range_end = MIN(first_level + LEVEL_BINS - p.step_count, p.max_level + 1),
                next_range_start = NO_LEVEL, first_y = bottom, last_y = 0;
            for (u32 y = top; y < bottom; y++) {
                u32 level = runs[y * scale.width + x] & LEVEL_MASK;
                if (level >= range_end) next_range_start = MIN(next_range_start, level);
                else if (level >= range_start) first_y = MIN(first_y, y), last_y = y;
            }
            for (u32 bin = 0; bin < LEVEL_BINS; bin++) histogram[bin * GROUP_SIZE] = 0;
            for (u32 entering_y = first_y - MIN(first_y, p.radius); entering_y <= last_y + p.radius;
                 entering_y++) {
                if (entering_y < scale.height)
                    update_histogram(histogram, first_level, runs + entering_y * scale.width, window_start,
                                     window_end, 1);
                if (entering_y < first_y + p.radius) continue;
                u32 y = entering_y - p.radius, level = runs[y * scale.width + x] & LEVEL_MASK;
                if (level >= range_start && level < range_end) {
                    c_values[y * scale.width + x] =
                        compute_c_value(histogram + (level - first_level) * GROUP_SIZE, level, steps,
                                        reciprocals, p.step_count);
                }
                if (y >= p.radius && y < last_y)
                    update_histogram(histogram, first_level, runs + (y - p.radius) * scale.width,
                                     window_start, window_end, -1);
            }
            range_start = next_range_start;
        }
    }
    count_completed_group(results);
}

#define ITEMS_PER_GROUP 8192
/* Keys sort like c-values: 0.5 has the key 4, and every key is below 2^30. */
#define KEY_BASE (0x3f000000 - 1)

typedef struct {
    u32 bins[DIGIT_BINS], partial_counts[32], prefix, remaining_count;
    Accumulator totals[2];
} RadixSelection;

/* Derives the next digit of the k-th largest key from `histogram`. If it counts fewer than `remaining_count`
 * keys, all are pooled. */
INLINE void select_digit(LOCAL RadixSelection *selection, GLOBAL const u32 *histogram) {
    FOR_EACH_IN_GROUP(partition, 32) {
        u32 sum = 0;
        for (u32 i = 0; i < DIGIT_BINS / 32; i++) sum += histogram[partition * (DIGIT_BINS / 32) + i];
        selection->partial_counts[partition] = sum;
    }
    BARRIER();
    if (LOCAL_ID == 0) {
        u32 partition = 32, remaining_count = selection->remaining_count;
        while (partition > 0 && selection->partial_counts[partition - 1] < remaining_count)
            remaining_count -= selection->partial_counts[--partition];
        u32 bin = partition * (DIGIT_BINS / 32);
        while (bin > 0 && histogram[bin - 1] < remaining_count) remaining_count -= histogram[--bin];
        selection->remaining_count = bin ? remaining_count : 0;
        selection->prefix = selection->remaining_count ? selection->prefix * DIGIT_BINS + bin - 1 : 0;
    }
    BARRIER();
}

INLINE void add_c_value(u64 *sums, float c_value, u32 multiplicity) {
    u32 integer_part = (u32)c_value;
    sums[0] += (u64)integer_part * multiplicity;
    sums[1] += (u64)(u32)((c_value - (float)integer_part) * 0x1p24f) * multiplicity;
}

/* Radix selection. Each of the first DIGIT_COUNT launches builds the histogram of one digit of the keys that
 * share the k-th largest key's prefix. The last launch sums the top-k c-values. */
KERNEL cambi_select_topk(GLOBAL Accumulator *results, GLOBAL const ScaleLayout *scales,
                         GLOBAL const float *c_values, GLOBAL u32 *all_histograms, CambiParams p) {
    SHARED RadixSelection selection;
    u32 scale_index = find_group_scale(scales, 1);
    ScaleLayout scale = scales[scale_index];
    GLOBAL u32 *histograms = all_histograms + scale_index * DIGIT_COUNT * DIGIT_BINS;
    u32 first_item = (GROUP_ID - scale.first_groups[1]) * ITEMS_PER_GROUP,
        shift = 10 * (DIGIT_COUNT - p.launch_argument);
    FOR_EACH_IN_GROUP(i, DIGIT_BINS) selection.bins[i] = 0;
    clear_accumulators(selection.totals, 2);
    if (LOCAL_ID == 0) selection.prefix = 0, selection.remaining_count = scale.topk_count;
    BARRIER();
    for (u32 digit = 0; digit < p.launch_argument; digit++)
        select_digit(&selection, histograms + digit * DIGIT_BINS);

    u32 prefix = selection.prefix, remaining_count = selection.remaining_count;
    u64 sums[2] = {0};
    FOR_EACH_IN_GROUP(i, remaining_count || p.launch_argument == DIGIT_COUNT
                             ? MIN(ITEMS_PER_GROUP, scale.width * scale.height - first_item)
                             : 0) {
        float c_value = c_values[scale.offset + first_item + i];
        if (c_value == 0) continue;
        u32 key = (F32_TO_BITS(c_value) - KEY_BASE) * 4;
        if (p.launch_argument < DIGIT_COUNT && key >> shift == prefix)
            ATOMIC_ADD(&selection.bins[(key >> (shift - 10)) % DIGIT_BINS], 1u);
        if (p.launch_argument == DIGIT_COUNT && key > prefix) add_c_value(sums, c_value, 1);
    }
    if (p.launch_argument == DIGIT_COUNT && first_item == 0 && LOCAL_ID == 0)
        add_c_value(sums, F32_FROM_BITS(prefix / 4 + KEY_BASE), remaining_count);
    UNROLL for (u32 i = 0; i < 2; i++) accumulate_local(selection.totals + i, sums[i]);
    BARRIER();
    FOR_EACH_IN_GROUP(i, DIGIT_BINS) {
        if (selection.bins[i]) ATOMIC_ADD(histograms + p.launch_argument * DIGIT_BINS + i, selection.bins[i]);
    }
    FOR_EACH_IN_GROUP(i, 2)
    accumulate_global(results + p.accumulator_index + 2 * scale_index + i,
                      READ_ACCUMULATOR(selection.totals[i]));
    count_completed_group(results);
}

typedef struct {
    u32 offset, length;
} HeatmapParams;

/* Copies the c-values into the distortion map. */
KERNEL cambi_export_heatmap(GLOBAL Accumulator *results, GLOBAL const u32 *c_values,
                            GLOBAL u32 *distortion_map, HeatmapParams p) {
    FOR_EACH_GROUP_ITEM(i, p.length) distortion_map[p.offset + i] = c_values[i];
    count_completed_group(results);
}
