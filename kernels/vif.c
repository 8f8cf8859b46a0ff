/* One scale of VIF. A work group filters a tile vertically into shared memory and then horizontally,
 * accumulates its information terms, and writes its part of the next scale.
 *
 * Samples are scaled to 16 bits, and a window sums to 65536. Scales 1 to 3 pack both planes into one 32-bit
 * word per pixel, with the reference in the low half. */

#define MARGIN 8
#define PADDED_WIDTH 128
#define TILE_WIDTH (PADDED_WIDTH - 2 * MARGIN)
#define TILE_HEIGHT 8
/* Number of adjacent pixels that one thread filters horizontally. With this PITCH, 32 threads have no
 * shared-memory bank conflict. */
#define RUN_LENGTH 7
#define PITCH 144
#define MAX_GAIN_LIMITS 4

#define NEURAL_NOISE_VARIANCE (2 << 16)
#define NEURAL_NOISE_LOG2 (17 * 2048)

enum { DENOMINATOR, FLAT_PIXEL_COUNT, FLAT_DISTORTED_VARIANCE, NUMERATORS };

typedef struct {
    u64 epsilon, gain_limits[MAX_GAIN_LIMITS];
    /* If `gain_limit_count` is 0, the launch only downsamples. `accumulator_index` is 0 if another launch
     * computes the accumulators before NUMERATORS. */
    u32 accumulator_index, numerator_index, gain_limit_count;
    u32 width, height, depth;
    /* Ordered from the center tap outward. */
    u32 taps[MARGIN + 1], next_taps[5];
} VifParams;

typedef struct {
    u32 means[TILE_HEIGHT][PITCH], moments[3][TILE_HEIGHT][PITCH],
        downsampling_rows[TILE_HEIGHT / 2][PADDED_WIDTH];
    Accumulator totals[NUMERATORS + MAX_GAIN_LIMITS];
} Tile;

/* Applies a symmetric window at `center`, modulo 2^32. */
INLINE u32 convolve(const u32 *center, const u32 *taps, i32 radius) {
    u32 sum = center[0] * taps[0];
    UNROLL for (i32 offset = 1; offset <= MARGIN; offset++) {
        if (offset <= radius) sum += (center[-offset] + center[offset]) * taps[offset];
    }
    return sum;
}

INLINE u32 round_q16(u32 sum) { return (sum + 32768) >> 16; }

/* The rounded weighted mean of 32-bit values that are split into 16-bit halves. */
INLINE u32 convolve_halves(const u32 *high, const u32 *low, const u32 *taps, i32 radius) {
    return convolve(high, taps, radius) + round_q16(convolve(low, taps, radius));
}

/* The logarithm of the top 16 bits of a value of at least 2^15, in units of 1/2048. */
INLINE u32 lookup_log2(GLOBAL const u16 *log2_table, u64 value) {
    i32 shift = 48 - CLZ64(value);
    return log2_table[(u32)(value >> shift) - 32768] + 2048 * (u32)(shift + 15);
}

/* Filters one column vertically. 8-bit samples are not scaled, so that their products need no low halves. */
INLINE void filter_vertical(LOCAL Tile *tile, u32 column, u32 samples[2][TILE_HEIGHT + 2 * MARGIN],
                            const VifParams *params, bool is_8bit, i32 radius, i32 next_radius) {
    u32 shift = is_8bit ? 8 : 0;
    UNROLL for (u32 row = 0; row < TILE_HEIGHT; row++) {
        const u32 *reference = &samples[0][row + MARGIN], *distorted = &samples[1][row + MARGIN];
        tile->means[row][column] = round_q16(convolve(reference, params->taps, radius) << shift) |
                                   round_q16(convolve(distorted, params->taps, radius) << shift) << 16;
        if (next_radius && row % 2 == 0) {
            tile->downsampling_rows[row / 2][column] =
                round_q16(convolve(reference, params->next_taps, next_radius) << shift) |
                round_q16(convolve(distorted, params->next_taps, next_radius) << shift) << 16;
        }
    }
    UNROLL for (u32 moment = 0; moment < 3; moment++) {
        u32 high[TILE_HEIGHT + 2 * MARGIN], low[TILE_HEIGHT + 2 * MARGIN];
        UNROLL for (u32 i = 0; i < TILE_HEIGHT + 2 * MARGIN; i++) {
            u32 product = samples[moment / 2][i] * samples[(moment + 1) / 2][i];
            high[i] = is_8bit ? product : product >> 16;
            low[i] = is_8bit ? 0 : product & 0xffff;
        }
        UNROLL for (u32 row = 0; row < TILE_HEIGHT; row++) {
            tile->moments[moment][row][column] =
                convolve_halves(high + row + MARGIN, low + row + MARGIN, params->taps, radius);
        }
    }
}

/* Splits `count` words into their 16-bit halves. */
INLINE void split_halves(LOCAL const u32 *words, u32 *high, u32 *low, i32 count) {
    UNROLL for (i32 i = 0; i < RUN_LENGTH + 2 * MARGIN; i++) {
        if (i < count) high[i] = words[i] >> 16, low[i] = words[i] & 0xffff;
    }
}

/* Computes the reference variance, the covariance and the distorted variance of RUN_LENGTH pixels. */
INLINE void filter_horizontal(LOCAL const Tile *tile, u32 row, u32 column, const VifParams *params,
                              i32 radius, i32 central_moments[3][RUN_LENGTH]) {
    u32 high[RUN_LENGTH + 2 * MARGIN], low[RUN_LENGTH + 2 * MARGIN], means[2][RUN_LENGTH],
        start = column + MARGIN - (u32)radius;
    split_halves(&tile->means[row][start], high, low, RUN_LENGTH + 2 * radius);
    UNROLL for (i32 i = 0; i < RUN_LENGTH; i++) {
        means[0][i] = convolve(low + i + radius, params->taps, radius);
        means[1][i] = convolve(high + i + radius, params->taps, radius);
    }
    /* Unrolling this loop more than doubles the register count, which lowers the occupancy. The rows of
     * `second_moments` are rotated, since a dynamic index would spill the array to memory. */
    u32 second_moments[3][RUN_LENGTH] = {{0}};
    NO_UNROLL for (u32 moment = 0; moment < 3; moment++) {
        split_halves(&tile->moments[moment][row][start], high, low, RUN_LENGTH + 2 * radius);
        UNROLL for (i32 i = 0; i < RUN_LENGTH; i++) {
            second_moments[0][i] = second_moments[1][i], second_moments[1][i] = second_moments[2][i];
            second_moments[2][i] = convolve_halves(high + i + radius, low + i + radius, params->taps, radius);
        }
    }
    UNROLL for (u32 moment = 0; moment < 3; moment++) {
        UNROLL for (i32 i = 0; i < RUN_LENGTH; i++) {
            u64 mean_product = (u64)means[moment / 2][i] * means[(moment + 1) / 2][i] + 0x80000000u;
            central_moments[moment][i] = (i32)(second_moments[moment][i] - (u32)(mean_product >> 32));
        }
    }
}

/* Adds the information of one textured pixel to the numerator of each gain limit. */
INLINE void add_distorted_information(GLOBAL const u16 *log2_table, i32 reference_variance, i32 covariance,
                                      i32 distorted_variance, const VifParams *params, u32 *numerators) {
    f64 reference_variance_f64 = f64_from_i32(reference_variance), covariance_f64 = f64_from_i32(covariance);
    f64 gain = f64_div(covariance_f64, f64_add(reference_variance_f64, f64_from_bits(params->epsilon)));
    i64 residual_variance =
        f64_to_i64(f64_sub(f64_from_i32(distorted_variance), f64_mul(gain, covariance_f64)));
    u32 noise_variance = NEURAL_NOISE_VARIANCE + (u32)MAX(residual_variance, 0),
        noise_log2 = lookup_log2(log2_table, noise_variance);
    UNROLL for (u32 i = 0; i < MAX_GAIN_LIMITS; i++) {
        if (i >= params->gain_limit_count) break;
        f64 gain_limit = f64_from_bits(params->gain_limits[i]),
            limited_gain = f64_less(gain_limit, gain) ? gain_limit : gain;
        u64 signal_variance =
            (u64)f64_to_i64(f64_mul(f64_mul(limited_gain, limited_gain), reference_variance_f64));
        numerators[i] += lookup_log2(log2_table, signal_variance + noise_variance) - noise_log2;
    }
}

INLINE void accumulate_tile(LOCAL Tile *tile, GLOBAL const u16 *log2_table, const VifParams *params, u32 left,
                            u32 top, i32 radius) {
    u32 denominator = 0, flat_pixel_count = 0, numerators[MAX_GAIN_LIMITS] = {0};
    u64 flat_distorted_variance = 0;
    FOR_EACH_IN_GROUP(run, TILE_HEIGHT * TILE_WIDTH / RUN_LENGTH) {
        u32 row = run / (TILE_WIDTH / RUN_LENGTH), column = run % (TILE_WIDTH / RUN_LENGTH) * RUN_LENGTH;
        if (top + row >= params->height || left + column >= params->width) continue;
        i32 central_moments[3][RUN_LENGTH];
        filter_horizontal(tile, row, column, params, radius, central_moments);
        UNROLL for (u32 i = 0; i < RUN_LENGTH; i++) {
            i32 reference_variance = central_moments[0][i], covariance = central_moments[1][i],
                distorted_variance = central_moments[2][i];
            if (left + column + i >= params->width) break;
            if (reference_variance < NEURAL_NOISE_VARIANCE) {
                flat_pixel_count++;
                flat_distorted_variance += (u32)MAX(distorted_variance, 0);
            } else {
                denominator += lookup_log2(log2_table, (u32)reference_variance + NEURAL_NOISE_VARIANCE) -
                               NEURAL_NOISE_LOG2;
                if (covariance > 0 && distorted_variance > 0)
                    add_distorted_information(log2_table, reference_variance, covariance, distorted_variance,
                                              params, numerators);
            }
        }
    }
    /* A tile's logarithm sums and pixel count fit in the low 32 bits. */
    ATOMIC_ADD(&tile->totals[DENOMINATOR].low, denominator);
    ATOMIC_ADD(&tile->totals[FLAT_PIXEL_COUNT].low, flat_pixel_count);
    accumulate_local(&tile->totals[FLAT_DISTORTED_VARIANCE], flat_distorted_variance);
    UNROLL for (u32 i = 0; i < MAX_GAIN_LIMITS; i++) {
        if (i < params->gain_limit_count) ATOMIC_ADD(&tile->totals[NUMERATORS + i].low, numerators[i]);
    }
}

/* Filters the tile's downsampling rows horizontally and decimates them by 2 into `next_scale`. */
INLINE void downsample_tile(LOCAL const Tile *tile, GLOBAL u32 *next_scale, const VifParams *params, u32 left,
                            u32 top, i32 radius) {
    FOR_EACH_IN_GROUP(i, TILE_HEIGHT / 2 * TILE_WIDTH / 2) {
        u32 row = i / (TILE_WIDTH / 2), column = i % (TILE_WIDTH / 2), x = left / 2 + column,
            y = top / 2 + row;
        if (x >= params->width / 2 || y >= params->height / 2) continue;
        u32 high[RUN_LENGTH + 2 * MARGIN], low[RUN_LENGTH + 2 * MARGIN];
        split_halves(&tile->downsampling_rows[row][2 * column + MARGIN - (u32)radius], high, low,
                     2 * radius + 1);
        next_scale[y * (params->width / 2) + x] =
            round_q16(convolve(low + radius, params->next_taps, radius)) |
            round_q16(convolve(high + radius, params->next_taps, radius)) << 16;
    }
}

/* For scales 1 to 3, `reference` holds both planes, packed. */
INLINE void process_scale(GLOBAL Accumulator *results, GLOBAL const u8 *reference, GLOBAL const u8 *distorted,
                          GLOBAL u32 *next_scale, GLOBAL const u16 *log2_table, const VifParams *params,
                          LOCAL Tile *tile, u32 scale, bool is_8bit) {
    i32 radius = MARGIN >> scale, next_radius = radius / 2;
    u32 tiles_per_row = (params->width + TILE_WIDTH - 1) / TILE_WIDTH,
        left = GROUP_ID % tiles_per_row * TILE_WIDTH, top = GROUP_ID / tiles_per_row * TILE_HEIGHT;
    clear_accumulators(tile->totals, NUMERATORS + MAX_GAIN_LIMITS);
    FOR_EACH_IN_GROUP(column, PADDED_WIDTH) {
        u32 x = mirror_index((i32)(left + column) - MARGIN, params->width, false),
            samples[2][TILE_HEIGHT + 2 * MARGIN] = {{0}};
        UNROLL for (i32 i = 0; i < TILE_HEIGHT + 2 * MARGIN; i++) {
            if (i < MARGIN - radius || i >= MARGIN + TILE_HEIGHT + radius) continue;
            u32 index = mirror_index((i32)top + i - MARGIN, params->height, false) * params->width + x;
            if (scale == 0) {
                samples[0][i] = load_sample(reference, index, !is_8bit) << (is_8bit ? 0 : 16 - params->depth);
                samples[1][i] = load_sample(distorted, index, !is_8bit) << (is_8bit ? 0 : 16 - params->depth);
            } else {
                u32 packed_samples = ((GLOBAL const u32 *)reference)[index];
                samples[0][i] = packed_samples & 0xffff;
                samples[1][i] = packed_samples >> 16;
            }
        }
        filter_vertical(tile, column, samples, params, is_8bit, radius, next_radius);
    }
    BARRIER();
    if (next_radius) downsample_tile(tile, next_scale, params, left, top, next_radius);
    if (params->gain_limit_count) accumulate_tile(tile, log2_table, params, left, top, radius);
    BARRIER();
    FOR_EACH_IN_GROUP(i, NUMERATORS + params->gain_limit_count) {
        if (i >= NUMERATORS)
            accumulate_global(results + params->numerator_index + i - NUMERATORS,
                              READ_ACCUMULATOR(tile->totals[i]));
        else if (params->accumulator_index)
            accumulate_global(results + params->accumulator_index + i, READ_ACCUMULATOR(tile->totals[i]));
    }
    count_completed_group(results);
}

#define DEFINE_SCALE_KERNEL(name, scale, is_8bit)                                                            \
    KERNEL name(GLOBAL Accumulator *results, GLOBAL const u8 *reference, GLOBAL const u8 *distorted,         \
                GLOBAL u32 *next_scale, GLOBAL const u16 *log2_table, VifParams params) {                    \
        SHARED Tile tile;                                                                                    \
        process_scale(results, reference, distorted, next_scale, log2_table, &params, &tile, scale,          \
                      is_8bit);                                                                              \
    }

DEFINE_SCALE_KERNEL(vif_0_8bit, 0, true)
DEFINE_SCALE_KERNEL(vif_0, 0, false)
DEFINE_SCALE_KERNEL(vif_1, 1, false)
DEFINE_SCALE_KERNEL(vif_2, 2, false)
DEFINE_SCALE_KERNEL(vif_3, 3, false)
