/* ADM. One launch per scale computes the DWT of both pictures. adm_mask then decouples, CSF-weights and
 * masks all scales of all variants into row totals, and adm_reduce_rows rounds and sums those.
 *
 * A scale is four planes: the approximation subband, then the three detail subbands. All scales of a
 * picture share one buffer.
 */

#define SUBBAND_COUNT 3
#define DIAGONAL 2
enum { RESTORED, ADDITIVE };

typedef struct {
    u32 len, start, end;
} AxisRange;

typedef struct {
    u32 input_width, input_height, depth;
    /* Offsets in the subband buffers. Scale 0 reads the frame and ignores `input_offset`. */
    u32 input_offset, output_offset;
    /* The computed region. */
    AxisRange columns, rows;
    u32 shifts[2];
    i32 taps[2 * 4];
} DwtParams;

#define DWT_TILE_WIDTH 32
#define DWT_TILE_HEIGHT 16

/* The sums of scale 0 fit in 32 bits. */
INLINE i32 apply_filter(const i32 *values, const i32 *taps, u32 shift, bool is_scale_0) {
    i64 sum = 1 << shift >> 1;
    UNROLL for (u32 i = 0; i < 4; i++) sum += (i64)values[i] * taps[i];
    return is_scale_0 ? (i32)sum >> shift : (i32)(sum >> shift);
}

INLINE void compute_dwt(GLOBAL const u8 *frame, GLOBAL i32 *subbands, const DwtParams *params, u32 x, u32 y,
                        bool is_scale_0) {
    i32 vertical_output[2][4];
    UNROLL for (u32 i = 0; i < 4; i++) {
        i32 column[4];
        UNROLL for (u32 j = 0; j < 4; j++) {
            u32 index = mirror_index((i32)(2 * y + j) - 1, params->input_height, true) * params->input_width +
                        mirror_index((i32)(2 * x + i) - 1, params->input_width, true);
            column[j] =
                is_scale_0
                    ? (i32)(load_sample(frame, index, params->depth > 8) << (16 - params->depth)) - 32768
                    : subbands[params->input_offset + index];
        }
        UNROLL for (u32 filter_index = 0; filter_index < 2; filter_index++) {
            vertical_output[filter_index][i] =
                apply_filter(column, params->taps + 4 * filter_index, params->shifts[0], is_scale_0);
        }
    }
    UNROLL for (u32 subband = 0; subband < 4; subband++) {
        subbands[params->output_offset + (subband * params->rows.len + y) * params->columns.len + x] =
            apply_filter(vertical_output[subband % 2], params->taps + 4 * (subband / 2), params->shifts[1],
                         is_scale_0);
    }
}

#define DEFINE_DWT_KERNEL(name, is_scale_0)                                                                  \
    KERNEL name(GLOBAL Accumulator *results, GLOBAL const u8 *reference, GLOBAL const u8 *distorted,         \
                GLOBAL i32 *reference_subbands, GLOBAL i32 *distorted_subbands, DwtParams params) {          \
        u32 tiles_per_row =                                                                                  \
            (params.columns.end - params.columns.start + DWT_TILE_WIDTH - 1) / DWT_TILE_WIDTH;               \
        FOR_EACH_IN_GROUP(i, DWT_TILE_WIDTH *DWT_TILE_HEIGHT) {                                              \
            u32 x = params.columns.start + GROUP_ID % tiles_per_row * DWT_TILE_WIDTH + i % DWT_TILE_WIDTH;   \
            u32 y = params.rows.start + GROUP_ID / tiles_per_row * DWT_TILE_HEIGHT + i / DWT_TILE_WIDTH;     \
            if (x >= params.columns.end || y >= params.rows.end) continue;                                   \
            compute_dwt(reference, reference_subbands, &params, x, y, is_scale_0);                           \
            compute_dwt(distorted, distorted_subbands, &params, x, y, is_scale_0);                           \
        }                                                                                                    \
        count_completed_group(results);                                                                      \
    }

DEFINE_DWT_KERNEL(adm_dwt_scale_0, true)
DEFINE_DWT_KERNEL(adm_dwt, false)

typedef struct {
    u32 square_offset, square_shift, cube_shift;
} CubeParams;

typedef struct {
    /* The gain limit as the bits of a double, and as an integer if it is one (otherwise 0). */
    u64 gain_limit;
    u32 integer_gain_limit;
    float cos_1_degree_squared;
    /* The work groups that use this entry, and the offset of its scale in the subband buffers. */
    u32 first_group, end_group, is_scale_0, subband_offset;
    /* The scored region. */
    AxisRange columns, rows;
    /* Offsets of the row totals, which are stored subband by subband. The reference's are written only if
     * `accumulates_reference` is nonzero. */
    u32 reference_totals_offset, component_totals_offset, accumulates_reference, component_count;
    u32 csf_weights[SUBBAND_COUNT], masking_weights[2];
    CubeParams reference_format, masked_formats[SUBBAND_COUNT];
    u32 padding;
} MaskingParams;

/* The tile size, including a halo of one coefficient. Each thread handles consecutive columns of one row. */
#define TILE_WIDTH 32
#define TILE_HEIGHT 16
#define ITEMS_PER_THREAD (TILE_WIDTH * TILE_HEIGHT / GROUP_SIZE)

typedef struct {
    i32 neighbor_contribution[2][TILE_HEIGHT][TILE_WIDTH + 1];
    Accumulator totals[3 * SUBBAND_COUNT][TILE_HEIGHT];
} MaskingTile;

INLINE f64 compute_exact_dot(const i32 *a, const i32 *b) {
    return f64_from_f32((float)((i64)a[0] * b[0] + (i64)a[1] * b[1]));
}

/* Whether the angle between the (horizontal, vertical) coefficient vectors is at most one degree. Single
 * precision decides all cases but those near the threshold. */
INLINE bool is_contrast_change(const i32 *reference, const i32 *distorted, float cos_1_degree_squared) {
    float reference_h = (float)reference[0], reference_v = (float)reference[1],
          distorted_h = (float)distorted[0], distorted_v = (float)distorted[1];
    float dot_product = reference_h * distorted_h + reference_v * distorted_v,
          threshold = (reference_h * reference_h + reference_v * reference_v) * cos_1_degree_squared *
                      (distorted_h * distorted_h + distorted_v * distorted_v);
    float margin = dot_product * ABS(dot_product) - threshold;
    if (ABS(margin) >= threshold * 0x1p-19f) return margin >= 0.0f;
    f64 exact_dot_product = compute_exact_dot(reference, distorted),
        exact_threshold = f64_from_f32(cos_1_degree_squared);
    exact_threshold = f64_mul(f64_mul(exact_threshold, compute_exact_dot(reference, reference)),
                              compute_exact_dot(distorted, distorted));
    return !f64_less(f64_mul(exact_dot_product, exact_dot_product), exact_threshold);
}

/* `reference * ratio`, where `ratio` is `distorted / reference` with 15 fraction bits, clamped to [0, 1]. */
INLINE i32 compute_restored(i32 reference, i32 distorted) {
    i32 magnitude = ABS(reference);
    if (magnitude <= 16384) return MIN(MAX(distorted, MIN(reference, 0)), MAX(reference, 0));
    i32 shift = 17 - CLZ32(magnitude),
        reciprocal = (i32)((1u << 30) / (u32)((magnitude + (1 << shift >> 1)) >> shift));
    i64 ratio =
        ((i64)reciprocal * (reference < 0 ? -distorted : distorted) + (16384 << shift)) >> (15 + shift);
    return (i32)(((i64)(i32)MIN(MAX(ratio, 0), 32768) * reference + 16384) >> 15);
}

/* Clamps `distorted` to a magnitude of `gain_limit * |restored|`. */
INLINE i32 apply_gain_limit(i32 restored, i32 distorted, const MaskingParams *params) {
    i32 magnitude = ABS(restored);
    i64 product = params->integer_gain_limit
                      ? (i64)magnitude * (i32)params->integer_gain_limit
                      : f64_to_i64(f64_mul(f64_from_i32(magnitude), f64_from_bits(params->gain_limit)));
    i32 max_restored = (i32)MIN(product, 0x7fffffff);
    return MIN(MAX(distorted, -max_restored), max_restored);
}

/* Returns the CSF-weighted magnitude, and adds its masking threshold contributions to `neighbor` and
 * `center`. */
INLINE i32 apply_csf(i32 coefficient, u32 subband, const MaskingParams *params, bool is_scale_0,
                     i32 *neighbor, i32 *center) {
    if (is_scale_0) {
        i32 product = coefficient * (i32)params->csf_weights[subband];
        i32 rounded = subband == DIAGONAL ? (product + 65535) >> 17 : (product + 16384) >> 15;
        i32 contribution = ABS(rounded) * (i32)params->masking_weights[0];
        *neighbor += (contribution + 2048) >> 12;
        *center += (contribution + 1024) >> 11;
        return ABS(product);
    }
    i32 product = (i32)(((i64)coefficient * (i32)params->csf_weights[subband] + (1 << 27)) >> 28),
        magnitude = ABS(product);
    *neighbor += (i32)(((u64)(u32)magnitude * params->masking_weights[0] + 0x80000000u) >> 32) - 1;
    *center += (i32)(((u64)(u32)magnitude * params->masking_weights[1] + 0x80000000u) >> 32) - 1;
    return magnitude;
}

INLINE u64 compute_cube(u32 magnitude, CubeParams format) {
    u32 square = (u32)(((u64)magnitude * magnitude + format.square_offset) >> format.square_shift);
    return ((u64)square * magnitude + (1u << format.cube_shift >> 1)) >> format.cube_shift;
}

INLINE void mask_tile(GLOBAL const i32 *reference_subbands, GLOBAL const i32 *distorted_subbands,
                      GLOBAL Accumulator *row_totals, const MaskingParams *params, LOCAL MaskingTile *tile,
                      bool is_scale_0) {
    u32 tiles_per_row = (params->columns.end - params->columns.start + TILE_WIDTH - 3) / (TILE_WIDTH - 2);
    u32 tile_index = GROUP_ID - params->first_group;
    u32 left = params->columns.start + tile_index % tiles_per_row * (TILE_WIDTH - 2),
        top = params->rows.start + tile_index / tiles_per_row * (TILE_HEIGHT - 2);
    u32 row = LOCAL_ID * ITEMS_PER_THREAD / TILE_WIDTH,
        first_column = LOCAL_ID * ITEMS_PER_THREAD % TILE_WIDTH;
    u32 y = mirror_index((i32)MIN(top + row, params->rows.end + 1) - 1, params->rows.len, true);
    bool is_scored[ITEMS_PER_THREAD];
    i32 magnitudes[ITEMS_PER_THREAD][2][SUBBAND_COUNT], center_correction[ITEMS_PER_THREAD][2];
    u64 totals[3 * SUBBAND_COUNT] = {0};
    clear_accumulators(&tile->totals[0][0], 3 * SUBBAND_COUNT * TILE_HEIGHT);

    UNROLL for (u32 i = 0; i < ITEMS_PER_THREAD; i++) {
        u32 column = first_column + i,
            x = mirror_index((i32)MIN(left + column, params->columns.end + 1) - 1, params->columns.len, true);
        is_scored[i] = row - 1 < MIN(TILE_HEIGHT - 2, params->rows.end - top) &&
                       column - 1 < MIN(TILE_WIDTH - 2, params->columns.end - left);
        i32 reference[SUBBAND_COUNT], distorted[SUBBAND_COUNT], neighbor[2] = {0}, center[2] = {0};
        UNROLL for (u32 subband = 0; subband < SUBBAND_COUNT; subband++) {
            u32 index =
                params->subband_offset + ((subband + 1) * params->rows.len + y) * params->columns.len + x;
            reference[subband] = reference_subbands[index];
            distorted[subband] = distorted_subbands[index];
            if (is_scored[i] && params->accumulates_reference)
                totals[subband] += compute_cube((u32)ABS(reference[subband]), params->reference_format);
        }
        bool allows_gain = is_contrast_change(reference, distorted, params->cos_1_degree_squared);
        UNROLL for (u32 subband = 0; subband < SUBBAND_COUNT; subband++) {
            i32 restored = compute_restored(reference[subband], distorted[subband]);
            if (allows_gain) restored = apply_gain_limit(restored, distorted[subband], params);
            UNROLL for (u32 component = 0; component < 2; component++) {
                i32 coefficient = component == RESTORED ? restored : distorted[subband] - restored;
                magnitudes[i][component][subband] = apply_csf(coefficient, subband, params, is_scale_0,
                                                              &neighbor[component], &center[component]);
            }
        }
        UNROLL for (u32 component = 0; component < 2; component++) {
            tile->neighbor_contribution[component][row][column] = neighbor[component];
            center_correction[i][component] = center[component] - neighbor[component];
        }
    }
    BARRIER();

    UNROLL for (u32 i = 0; i < ITEMS_PER_THREAD; i++) {
        UNROLL for (u32 component = 0; component < 2; component++) {
            if (!is_scored[i] || component >= params->component_count) continue;
            i32 threshold = center_correction[i][1 - component];
            UNROLL for (u32 j = 0; j < 9; j++) {
                threshold +=
                    tile->neighbor_contribution[1 - component][row + j / 3 - 1][first_column + i + j % 3 - 1];
            }
            UNROLL for (u32 subband = 0; subband < SUBBAND_COUNT; subband++) {
                /* Scale 0 magnitudes are unshifted products, so the threshold is shifted up. */
                u32 shift = subband == DIAGONAL ? 12 : 10;
                i32 excess = magnitudes[i][component][subband] -
                             (is_scale_0 ? MIN(threshold, 0x7fffffff >> shift) << shift : threshold);
                if (excess > 0)
                    totals[(1 + component) * SUBBAND_COUNT + subband] +=
                        compute_cube((u32)excess, params->masked_formats[subband]);
            }
        }
    }
    UNROLL for (u32 i = 0; i < 3 * SUBBAND_COUNT; i++) accumulate_local(&tile->totals[i][row], totals[i]);
    BARRIER();

    FOR_EACH_IN_GROUP(i, 3 * SUBBAND_COUNT * TILE_HEIGHT) {
        u32 accumulator = i / TILE_HEIGHT, row_count = params->rows.end - params->rows.start;
        u32 start = accumulator < SUBBAND_COUNT
                        ? params->reference_totals_offset + accumulator * row_count
                        : params->component_totals_offset + (accumulator - SUBBAND_COUNT) * row_count;
        u64 total = READ_ACCUMULATOR(tile->totals[accumulator][i % TILE_HEIGHT]);
        if (total)
            accumulate_global(row_totals + start + (top - params->rows.start + i % TILE_HEIGHT - 1), total);
    }
}

typedef struct {
    u32 first_accumulator;
} ReductionParams;

KERNEL adm_mask(GLOBAL Accumulator *results, GLOBAL const i32 *reference, GLOBAL const i32 *distorted,
                GLOBAL Accumulator *row_totals, GLOBAL const MaskingParams *masking_params,
                ReductionParams unused) {
    SHARED MaskingTile tile;
    while (masking_params->end_group <= GROUP_ID) masking_params++;
    MaskingParams params = *masking_params;
    /* Specializes mask_tile for a compile-time `is_scale_0`, which removes its per-coefficient branches. */
    if (params.is_scale_0) mask_tile(reference, distorted, row_totals, &params, &tile, true);
    else mask_tile(reference, distorted, row_totals, &params, &tile, false);
    count_completed_group(results);
}

/* The row totals of one accumulator, and their rounding shift. */
typedef struct {
    u32 start, row_count, shift;
} RowTotalRange;

/* Each work group computes one accumulator, and zeroes its row totals for the next frame. */
KERNEL adm_reduce_rows(GLOBAL Accumulator *results, GLOBAL Accumulator *row_totals,
                       GLOBAL const RowTotalRange *ranges, ReductionParams params) {
    SHARED Accumulator total[1];
    clear_accumulators(total, 1);
    BARRIER();
    RowTotalRange range = ranges[GROUP_ID];
    u64 sum = 0;
    FOR_EACH_IN_GROUP(row, range.row_count) {
        GLOBAL Accumulator *row_total = row_totals + range.start + row;
        sum += (READ_ACCUMULATOR(*row_total) + (1u << range.shift >> 1)) >> range.shift;
        row_total->low = row_total->high = 0;
    }
    accumulate_local(total, sum);
    BARRIER();
    if (LOCAL_ID == 0)
        accumulate_global(results + params.first_accumulator + GROUP_ID, READ_ACCUMULATOR(total[0]));
    count_completed_group(results);
}
