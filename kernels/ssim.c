/* The three SSIM features: downsampling, and the SSIM map of a reference and distorted picture pair. */

/* A `depth` of 0 means float samples. */
typedef struct {
    u32 offset, width, height, depth;
} PlaneLayout;

/* Returns a sample scaled to the range 0 to 255. */
INLINE float load_scaled_sample(GLOBAL const u8 *picture, PlaneLayout input, u32 x, u32 y) {
    u32 index = input.offset + y * input.width + x;
    return input.depth ? (float)load_sample(picture, index, input.depth > 8) * get_8bit_scale(input.depth)
                       : ((GLOBAL const float *)picture)[index];
}

/* Symmetric padding, which repeats the border sample. */
INLINE u32 mirror_symmetric(i32 index, u32 len) { return mirror_index(MAX(index, -1 - index), len, true); }

typedef struct {
    PlaneLayout input;
    u32 width, height, factor;
    float gain, taps[5];
} DownsampleParams;

#define DOWNSAMPLE_COLUMNS 60
#define DOWNSAMPLE_ROWS 8

/* Even work-groups process the reference, and odd ones the distorted picture. */
#define DOWNSAMPLE_KERNEL(name)                                                                              \
    KERNEL name(GLOBAL Accumulator *results, GLOBAL const u8 *reference, GLOBAL const u8 *distorted,         \
                GLOBAL float *reference_out, GLOBAL float *distorted_out, DownsampleParams p)
#define DECLARE_DOWNSAMPLE_TILE                                                                              \
    GLOBAL const u8 *picture = GROUP_ID % 2 ? distorted : reference;                                         \
    GLOBAL float *out = GROUP_ID % 2 ? distorted_out : reference_out;                                        \
    u32 tiles_per_row = (p.width + DOWNSAMPLE_COLUMNS - 1) / DOWNSAMPLE_COLUMNS;                             \
    u32 left = GROUP_ID / 2 % tiles_per_row * DOWNSAMPLE_COLUMNS,                                            \
        top = GROUP_ID / 2 / tiles_per_row * DOWNSAMPLE_ROWS;

DOWNSAMPLE_KERNEL(ssim_downsample_box) {
    DECLARE_DOWNSAMPLE_TILE
    FOR_EACH_IN_GROUP(i, DOWNSAMPLE_COLUMNS * DOWNSAMPLE_ROWS) {
        u32 x = left + i % DOWNSAMPLE_COLUMNS, y = top + i / DOWNSAMPLE_COLUMNS, sum = 0;
        if (x >= p.width || y >= p.height) continue;
        for (u32 dy = 0; dy < p.factor; dy++) {
            u32 row_offset =
                mirror_symmetric((i32)(y * p.factor + dy - p.factor / 2), p.input.height) * p.input.width;
            for (u32 dx = 0; dx < p.factor; dx++) {
                sum += load_sample(
                    picture,
                    row_offset + mirror_symmetric((i32)(x * p.factor + dx - p.factor / 2), p.input.width),
                    p.input.depth > 8);
            }
        }
        out[y * p.width + x] = (float)sum * p.gain;
    }
    count_completed_group(results);
}

INLINE float apply_symmetric_filter(const float *center, const float *taps, i32 radius) {
    float sum = center[0] * taps[0];
    UNROLL for (i32 offset = 1; offset <= 5; offset++) {
        if (offset <= radius) sum = FMA(center[-offset] + center[offset], taps[offset], sum);
    }
    return sum;
}

DOWNSAMPLE_KERNEL(ssim_downsample_low_pass) {
    SHARED float vertical[DOWNSAMPLE_ROWS][2 * DOWNSAMPLE_COLUMNS + 8];
    DECLARE_DOWNSAMPLE_TILE
    FOR_EACH_IN_GROUP(column, 2 * DOWNSAMPLE_COLUMNS + 8) {
        u32 x = mirror_symmetric((i32)(2 * left + column) - 4, p.input.width);
        float values[2 * DOWNSAMPLE_ROWS + 7];
        UNROLL for (u32 i = 0; i < 2 * DOWNSAMPLE_ROWS + 7; i++) {
            values[i] = load_scaled_sample(picture, p.input, x,
                                           mirror_symmetric((i32)(2 * top + i) - 4, p.input.height));
        }
        UNROLL for (u32 row = 0; row < DOWNSAMPLE_ROWS; row++) vertical[row][column] =
            apply_symmetric_filter(values + 2 * row + 4, p.taps, 4);
    }
    BARRIER();
    FOR_EACH_IN_GROUP(i, DOWNSAMPLE_COLUMNS * DOWNSAMPLE_ROWS) {
        u32 x = i % DOWNSAMPLE_COLUMNS, y = i / DOWNSAMPLE_COLUMNS;
        float values[9];
        UNROLL for (u32 j = 0; j < 9; j++) values[j] = vertical[y][2 * x + j];
        if (left + x < p.width && top + y < p.height)
            out[(top + y) * p.width + left + x] = apply_symmetric_filter(values + 4, p.taps, 4);
    }
    count_completed_group(results);
}

typedef struct {
    float taps[6];
    u32 is_truncated;
    float c1, c2, variance_bias;
} Window;

typedef struct {
    PlaneLayout input;
    Window window;
    u32 accumulator_index, with_lcs;
    float loss_scale;
    i32 loss_offset;
} SsimMapParams;

#define TILE_COLUMNS 112
#define TILE_ROWS 8
#define RUN_LEN 7
#define TILE_PITCH 144
#define SUMS_PER_MAP 4

/* The vertically filtered means and variances of the reference, the distorted picture and their
 * difference. */
typedef struct {
    float column_moments[3][2][TILE_ROWS][TILE_PITCH];
    Accumulator totals[SUMS_PER_MAP];
} MapTile;

/* A window's position in a line of `len` samples. It is fully inside unless `is_truncated`. */
typedef struct {
    bool is_truncated;
    i32 radius;
    u32 center, len;
} WindowPosition;

INLINE bool is_inside(WindowPosition position, i32 offset) {
    return !position.is_truncated || position.center + (u32)offset < position.len;
}

INLINE float compute_coverage(WindowPosition position, const float *taps) {
    float coverage = 0;
    UNROLL for (i32 offset = -4; offset <= 4; offset++) coverage +=
        is_inside(position, offset) ? taps[ABS(offset)] : 0;
    return position.is_truncated ? coverage : 1;
}

/* The mean and variance of a window's values. `within_variance` is the weighted sum of the values' own
 * variances. */
INLINE void compute_mean_and_variance(const float *center, float within_variance, WindowPosition position,
                                      float gain, const float *taps, float *mean, float *variance) {
    float first_moment = 0, second_moment = 0;
    UNROLL for (i32 offset = 1; offset <= 5; offset++) {
        if (offset > position.radius) break;
        float a = is_inside(position, -offset) ? center[-offset] - center[0] : 0;
        float b = is_inside(position, offset) ? center[offset] - center[0] : 0;
        first_moment = FMA(a + b, taps[offset], first_moment);
        second_moment = FMA(FMA(a, a, b * b), taps[offset], second_moment);
    }
    first_moment *= gain;
    *mean = center[0] + first_moment;
    *variance = FMA(first_moment, -first_moment, (second_moment + within_variance) * gain);
}

INLINE void add_losses(const float *means, const float *variances, float weight, const SsimMapParams *p,
                       u32 *sums) {
    float squared_means[3] = {means[0] * means[0], means[1] * means[1], means[2] * means[2]};
    float biased_reference_variance = FMA(squared_means[0], -p->window.variance_bias, variances[0]),
          biased_distorted_variance = FMA(squared_means[1], -p->window.variance_bias, variances[1]);
    float reference_variance = MAX(biased_reference_variance, 0),
          distorted_variance = MAX(biased_distorted_variance, 0);
    float difference_variance = FMA(squared_means[2], -p->window.variance_bias, variances[2]) -
                                (MIN(biased_reference_variance, 0) + MIN(biased_distorted_variance, 0));
    difference_variance = reference_variance * distorted_variance > 0
                              ? difference_variance
                              : MIN(difference_variance, reference_variance + distorted_variance);
    float luminance_denominator = squared_means[0] + squared_means[1] + p->window.c1,
          contrast_denominator = reference_variance + distorted_variance + p->window.c2;
    sums[0] += (u32)((i32)(FMA(squared_means[2], contrast_denominator - difference_variance,
                               difference_variance * luminance_denominator) /
                           (luminance_denominator * contrast_denominator) * weight) +
                     p->loss_offset);
    if (p->with_lcs) {
        float twice_sigma_product = SQRT(reference_variance * distorted_variance) * 2,
              squared_sigma_difference = reference_variance + distorted_variance - twice_sigma_product;
        sums[1] += (u32)((i32)(squared_means[2] / luminance_denominator * weight) + p->loss_offset);
        sums[2] += (u32)((i32)(squared_sigma_difference / contrast_denominator * weight) + p->loss_offset);
        sums[3] += (u32)((i32)((difference_variance - squared_sigma_difference) /
                               (twice_sigma_product + p->window.c2) * weight) +
                         p->loss_offset);
    }
}

INLINE void accumulate_map(GLOBAL Accumulator *results, GLOBAL const u8 *reference,
                           GLOBAL const u8 *distorted, const SsimMapParams *p, LOCAL MapTile *tile,
                           bool is_truncated) {
    u32 radius = is_truncated ? 4 : 5, inset = is_truncated ? 0 : radius;
    u32 map_width = p->input.width - 2 * inset, map_height = p->input.height - 2 * inset,
        tiles_per_row = (map_width + TILE_COLUMNS - 1) / TILE_COLUMNS;
    u32 left = GROUP_ID % tiles_per_row * TILE_COLUMNS, top = GROUP_ID / tiles_per_row * TILE_ROWS;
    clear_accumulators(tile->totals, SUMS_PER_MAP);
    FOR_EACH_IN_GROUP(column, TILE_COLUMNS + 2 * radius) {
        u32 x = left + inset + column - radius;
        float values[3][TILE_ROWS + 10];
        UNROLL for (u32 i = 0; i < TILE_ROWS + 10; i++) {
            u32 y = top + inset + i - radius;
            bool is_in_picture = i < TILE_ROWS + 2 * radius && x < p->input.width && y < p->input.height;
            values[0][i] = is_in_picture ? load_scaled_sample(reference, p->input, x, y) : 0;
            values[1][i] = is_in_picture ? load_scaled_sample(distorted, p->input, x, y) : 0;
            values[2][i] = values[1][i] - values[0][i];
        }
        UNROLL for (u32 row = 0; row < TILE_ROWS; row++) {
            WindowPosition position = {is_truncated, (i32)radius, MIN(top + row, map_height - 1), map_height};
            float gain = 1 / compute_coverage(position, p->window.taps), mean, variance;
            UNROLL for (u32 signal = 0; signal < 3; signal++) {
                compute_mean_and_variance(values[signal] + row + radius, -0.0f, position, gain,
                                          p->window.taps, &mean, &variance);
                tile->column_moments[signal][0][row][column] = mean;
                tile->column_moments[signal][1][row][column] = variance;
            }
        }
    }
    BARRIER();
    FOR_EACH_IN_GROUP(run, TILE_ROWS * TILE_COLUMNS / RUN_LEN) {
        u32 row = run / (TILE_COLUMNS / RUN_LEN), first_column = run % (TILE_COLUMNS / RUN_LEN) * RUN_LEN,
            sums[SUMS_PER_MAP] = {0};
        if (top + row >= map_height) continue;
        float means[RUN_LEN][3], variances[RUN_LEN][3], column_coverage[RUN_LEN];
        UNROLL for (u32 signal = 0; signal < 3; signal++) {
            float values[2][RUN_LEN + 10];
            UNROLL for (u32 i = 0; i < 2 * (RUN_LEN + 10); i++) {
                if (i / 2 < RUN_LEN + 2 * radius)
                    values[i % 2][i / 2] = tile->column_moments[signal][i % 2][row][first_column + i / 2];
            }
            UNROLL for (u32 i = 0; i < RUN_LEN; i++) {
                WindowPosition position = {is_truncated, (i32)radius,
                                           MIN(left + first_column + i, map_width - 1), map_width};
                column_coverage[i] = compute_coverage(position, p->window.taps);
                float within_variance =
                    apply_symmetric_filter(values[1] + i + radius, p->window.taps, (i32)radius);
                compute_mean_and_variance(values[0] + i + radius, within_variance, position,
                                          1 / column_coverage[i], p->window.taps, &means[i][signal],
                                          &variances[i][signal]);
            }
        }
        WindowPosition position = {is_truncated, (i32)radius, top + row, map_height};
        UNROLL for (u32 i = 0; i < RUN_LEN; i++) {
            float weight = column_coverage[i] * (compute_coverage(position, p->window.taps) * p->loss_scale);
            if (left + first_column + i < map_width) add_losses(means[i], variances[i], weight, p, sums);
        }
        UNROLL for (u32 i = 0; i < SUMS_PER_MAP; i++) accumulate_local(tile->totals + i, sums[i]);
    }
    BARRIER();
    FOR_EACH_IN_GROUP(i, SUMS_PER_MAP)
    accumulate_global(results + p->accumulator_index + i, READ_ACCUMULATOR(tile->totals[i]));
    count_completed_group(results);
}

/* No name may be a prefix of another: Oclgrind would add up the local memory of both kernels. */
KERNEL ssim_map_whole(GLOBAL Accumulator *results, GLOBAL const u8 *reference, GLOBAL const u8 *distorted,
                      SsimMapParams argument) {
    SsimMapParams p = argument;
    SHARED MapTile tile;
    accumulate_map(results, reference, distorted, &p, &tile, false);
}

KERNEL ssim_map_truncated(GLOBAL Accumulator *results, GLOBAL const u8 *reference, GLOBAL const u8 *distorted,
                          SsimMapParams argument) {
    SsimMapParams p = argument;
    SHARED MapTile tile;
    accumulate_map(results, reference, distorted, &p, &tile, true);
}
