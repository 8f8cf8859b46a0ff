/* Butteraugli, with the same operation order as src/feature/butteraugli. Each blur is part of the kernel that
 * consumes it, which writes the planes of the next blur. */

#define ITEMS_PER_GROUP 256
#define COLUMNS_PER_GROUP 128
#define EROSION_STEP 3
/* The tile of the final kernel, the margin that it reads, and the rows that one thread computes. */
#define TILE_WIDTH 32
#define TILE_HEIGHT 16
#define LINE_RADIUS 4
#define ROWS_PER_ITEM 4

typedef struct {
    PolynomialCoefficients series;
    float opsin_matrix[3 * 3], opsin_bias[3], response[3], low_weights[3], low_y_in_b, middle_weights[3];
    float middle_thresholds[2], high_thresholds[2], ultra_x_threshold, suppression[2], compression_limits[2];
    float compression_slope, y_gains[2], high_weights[2], high_tolerance[2], line_tolerance[2];
    float line_gains[6 * 3];
    float activity_gains[2], mask_curve[3], mask_error_weight, erosion_weights[3], masking[2 * 3];
    float distance_scale, scale_weights[2];
} Coefficients;

typedef struct {
    u32 width, height, chroma_width, chroma_height, depth, has_coarse_scale, accumulator_index;
    float norm;
    YcbcrMatrix matrix;
    Coefficients coefficients;
    TileBlurParams blur;
} ButteraugliParams;

/* Writes the absorbances of both pictures, at full and at half size. An item is 2x2 pixels. */
KERNEL butteraugli_absorb(GLOBAL Accumulator *results, GLOBAL const u8 *reference, GLOBAL const u8 *distorted,
                          GLOBAL const float *eotf_table, GLOBAL float *planes, GLOBAL float *coarse_planes,
                          ButteraugliParams argument) {
    ButteraugliParams params = argument;
    Size size = {params.width, params.height}, chroma_size = {params.chroma_width, params.chroma_height};
    u32 quads_per_row = (size.width + 1) / 2, quad_count = quads_per_row * ((size.height + 1) / 2);
    FOR_EACH_GROUP_ITEM(quad, quad_count) {
        for (u32 picture = 0; picture < 2; picture++) {
            float sums[3] = {0}, rgb[3];
            for (u32 corner = 0; corner < 4; corner++) {
                u32 x = MIN(quad % quads_per_row * 2 + corner % 2, size.width - 1),
                    y = MIN(quad / quads_per_row * 2 + corner / 2, size.height - 1);
                convert_to_linear_rgb(picture ? distorted : reference, eotf_table, x, y, size, chroma_size,
                                      params.depth, &params.matrix, rgb);
                UNROLL for (u32 cone = 0; cone < 3; cone++) {
                    const float *gains = params.coefficients.opsin_matrix + 3 * cone;
                    float absorbance = rgb[0] * gains[0] + rgb[1] * gains[1] + rgb[2] * gains[2] +
                                       params.coefficients.opsin_bias[cone];
                    planes[((3 * picture + cone) * size.height + y) * size.width + x] = absorbance;
                    sums[cone] += absorbance;
                }
            }
            UNROLL for (u32 cone = 0; cone < 3; cone++) {
                coarse_planes[(3 * picture + cone) * quad_count + quad] = sums[cone] * 0.25f;
            }
        }
    }
    count_completed_group(results);
}

/* Defines a kernel that calls `process_pixel` with each pixel's values and blurred values in `PLANE_COUNT` planes.
 * The first `OUTPUT_COUNT` values are its output. */
#define DEFINE_STAGE(name, process_pixel, RADIUS, PLANE_COUNT, OUTPUT_COUNT)                                 \
    KERNEL name(GLOBAL Accumulator *results, GLOBAL const float *gains, GLOBAL const float *planes,          \
                GLOBAL float *output, GLOBAL float *line_terms, GLOBAL float *errors,                        \
                ButteraugliParams argument) {                                                                \
        ButteraugliParams params = argument;                                                                 \
        SHARED BlurredPlane tile[PLANE_COUNT + 1];                                                           \
        u32 pixel_count = params.width * params.height, origin[2];                                           \
        locate_blur_tile(origin, &params.blur, RADIUS);                                                      \
        blur_tile(tile, planes, PLANE_COUNT, gains, origin, &params.blur, RADIUS);                           \
        FOR_EACH_BLURRED_PIXEL(x, y, origin, &params.blur, RADIUS) {                                         \
            u32 pixel = y * params.width + x;                                                                \
            float values[PLANE_COUNT], blurred[PLANE_COUNT];                                                 \
            UNROLL for (u32 i = 0; i < PLANE_COUNT; i++) {                                                   \
                values[i] = planes[i * pixel_count + pixel];                                                 \
                blurred[i] = BLURRED_VALUE(tile[i], gains, origin, x, y);                                    \
            }                                                                                                \
            PixelOutputs outputs = {line_terms + pixel, errors + pixel, pixel_count};                        \
            process_pixel(&params.coefficients, values, blurred, outputs);                                   \
            UNROLL for (u32 i = 0; i < OUTPUT_COUNT; i++) output[i * pixel_count + pixel] = values[i];       \
        }                                                                                                    \
        count_completed_group(results);                                                                      \
    }

/* One pixel in the six planes of line terms and in the two of errors: the low band's, and the others'. */
typedef struct {
    GLOBAL float *line_terms, *errors;
    u32 stride;
} PixelOutputs;

INLINE float square_value(float value) { return value * value; }

INLINE float clamp_magnitude(float value, float limit) { return MIN_F32(MAX_F32(value, -limit), limit); }

INLINE float compute_excess(float reference, float distorted, const float *tolerance) {
    float a = reference * tolerance[0], b = reference * tolerance[1], lower = MIN_F32(a, b),
          upper = MAX_F32(a, b);
    return MIN_F32(MAX_F32(distorted, lower), upper) - distorted;
}

INLINE void store_line_term(const Coefficients *c, u32 index, float reference, float distorted,
                            PixelOutputs outputs) {
    const float *gains = c->line_gains + 3 * index;
    outputs.line_terms[index * outputs.stride] =
        ((reference - distorted) * gains[1] +
         compute_excess(reference, distorted, c->line_tolerance) * gains[2]) /
        ((ABS_F32(reference) + ABS_F32(distorted)) * 0.5f + gains[0]);
}

INLINE void adapt_cones(const Coefficients *c, float *values, const float *blurred, PixelOutputs outputs) {
    float cones[6];
    UNROLL for (u32 i = 0; i < 6; i++) {
        float response =
            approximate_log2(blurred[i] + c->response[1], &c->series) * c->response[0] + c->response[2];
        float adapted = values[i] * (response / blurred[i]);
        cones[i] = MAX_F32(adapted, c->opsin_bias[i % 3]);
    }
    UNROLL for (u32 picture = 0; picture < 2; picture++) {
        values[2 * picture] = cones[3 * picture] - cones[3 * picture + 1];
        values[2 * picture + 1] = cones[3 * picture] + cones[3 * picture + 1];
    }
    values[4] = cones[2] - cones[5];
}

INLINE void compare_low_band(const Coefficients *c, float *values, const float *low, PixelOutputs outputs) {
    float x = low[0] - low[2], y = low[1] - low[3];
    outputs.errors[0] = square_value(x) * c->low_weights[0] + square_value(y) * c->low_weights[1] +
                        square_value(low[4] + y * c->low_y_in_b) * c->low_weights[2];
    UNROLL for (u32 i = 0; i < 5; i++) values[i] -= low[i];
}

INLINE void compare_middle_band(const Coefficients *c, float *values, const float *middle,
                                PixelOutputs outputs) {
    float x[2], y[2];
    UNROLL for (u32 picture = 0; picture < 2; picture++) {
        u32 i = 2 * picture;
        x[picture] = middle[i] - clamp_magnitude(middle[i], c->middle_thresholds[0]);
        y[picture] = middle[i + 1] + clamp_magnitude(middle[i + 1], c->middle_thresholds[1]);
        values[i + 1] -= middle[i + 1];
        float midpoint = c->suppression[0], min_gain = c->suppression[1];
        values[i] = (values[i] - middle[i]) *
                    (midpoint / (square_value(values[i + 1]) + midpoint) * (1 - min_gain) + min_gain);
    }
    outputs.errors[outputs.stride] = square_value(x[0] - x[1]) * c->middle_weights[0] +
                                     square_value(y[0] - y[1]) * c->middle_weights[1] +
                                     square_value(middle[4]) * c->middle_weights[2];
    store_line_term(c, 0, x[0], x[1], outputs);
    store_line_term(c, 1, y[0], y[1], outputs);
}

INLINE float compress_y(const Coefficients *c, u32 band, float y) {
    float clamped = clamp_magnitude(y, c->compression_limits[band]);
    return clamped + (y - clamped) * c->compression_slope;
}

INLINE void compare_high_bands(const Coefficients *c, float *values, const float *blurred,
                               PixelOutputs outputs) {
    /* For each picture, X and Y of the high band and of the ultra-high band. */
    float bands[2][4], errors[2];
    UNROLL for (u32 picture = 0; picture < 2; picture++) {
        float blurred_x = blurred[2 * picture], ultra_x = values[2 * picture] - blurred_x;
        float compressed_y = compress_y(c, 0, blurred[2 * picture + 1]),
              high_y = compressed_y * c->y_gains[0];
        float *band = bands[picture];
        band[0] = blurred_x - clamp_magnitude(blurred_x, c->high_thresholds[0]);
        band[1] = high_y + clamp_magnitude(high_y, c->high_thresholds[1]);
        band[2] = ultra_x - clamp_magnitude(ultra_x, c->ultra_x_threshold);
        band[3] = compress_y(c, 1, values[2 * picture + 1] - compressed_y) * c->y_gains[1];
        float activity = square_value((band[0] + band[2]) * c->activity_gains[0]) +
                         square_value((band[1] + band[3]) * c->activity_gains[1]);
        values[picture] = SQRT(SQRT(activity) * c->mask_curve[0] + c->mask_curve[1]) - c->mask_curve[2];
    }
    UNROLL for (u32 i = 0; i < 4; i++) store_line_term(c, 2 + i, bands[0][i], bands[1][i], outputs);
    UNROLL for (u32 i = 0; i < 2; i++) {
        errors[i] = (square_value(bands[0][i] - bands[1][i]) +
                     square_value(compute_excess(bands[0][i], bands[1][i], c->high_tolerance))) *
                    c->high_weights[i];
    }
    outputs.errors[outputs.stride] += errors[0] + errors[1];
}

INLINE void keep_blurred_masks(const Coefficients *c, float *values, const float *blurred,
                               PixelOutputs outputs) {
    UNROLL for (u32 i = 0; i < 2; i++) values[i] = blurred[i];
}

DEFINE_STAGE(butteraugli_adapt_cones, adapt_cones, 2, 6, 5)
DEFINE_STAGE(butteraugli_compare_low_band, compare_low_band, 16, 5, 5)
DEFINE_STAGE(butteraugli_compare_middle_band, compare_middle_band, 7, 5, 4)
DEFINE_STAGE(butteraugli_compare_high_bands, compare_high_bands, 3, 4, 2)
DEFINE_STAGE(butteraugli_blur_masks, keep_blurred_masks, 6, 2, 2)

/* A tile with its margin. */
typedef struct {
    float values[TILE_HEIGHT + 2 * LINE_RADIUS][TILE_WIDTH + 2 * LINE_RADIUS];
} PaddedTile;

INLINE float load_neighbor(LOCAL const float *center, i32 dx, i32 dy) {
    return center[dy * (TILE_WIDTH + 2 * LINE_RADIUS) + dx];
}

/* The terms at an offset and opposite to it, after one of four symmetries of the square. */
INLINE float sum_pair(LOCAL const float *center, u32 symmetry, i32 along, i32 across) {
    i32 signed_across = symmetry == 1 || symmetry == 2 ? -across : across;
    i32 dx = symmetry % 2 ? signed_across : along, dy = symmetry % 2 ? along : signed_across;
    return load_neighbor(center, dx, dy) + load_neighbor(center, -dx, -dy);
}

INLINE float add_line_energy(LOCAL const float *at, bool is_dense, float total) {
    float center = *at;
    UNROLL for (u32 s = 0; s < 4; s++) {
        float oblique = center + sum_pair(at, s, 2, 1), corner = is_dense ? sum_pair(at, s, 1, 1) : 0,
              adjacent = is_dense ? sum_pair(at, s, 1, 0) : 0;
        float shallow = oblique + sum_pair(at, s, 4, 1), steep = oblique + sum_pair(at, s, 3, 2) + corner;
        if (is_dense) shallow = shallow + adjacent + sum_pair(at, s, 3, 1);
        float third = is_dense ? shallow : oblique + sum_pair(at, s, 4, 2);
        total = FMA(third, third, FMA(steep, steep, FMA(shallow, shallow, total)));
        if (s >= 2) continue;
        float axis = center + sum_pair(at, s, 2, 0) + sum_pair(at, s, 4, 0);
        if (is_dense) axis = axis + adjacent + sum_pair(at, s, 3, 0);
        float diagonal = center + sum_pair(at, s, 2, 2) + sum_pair(at, s, 3, 3) + corner;
        total = FMA(diagonal, diagonal, FMA(axis, axis, total));
    }
    return total;
}

INLINE float erode_mask(const Coefficients *c, LOCAL const float *center) {
    float first = *center, second = first * 2, third = second;
    UNROLL for (i32 i = 0; i < 9; i++) {
        if (i == 4) continue;
        float neighbor = load_neighbor(center, (i % 3 - 1) * EROSION_STEP, (i / 3 - 1) * EROSION_STEP);
        float carry = MAX_F32(first, neighbor), next_carry = MAX_F32(second, carry);
        first = MIN_F32(first, neighbor);
        second = MIN_F32(second, carry);
        third = MIN_F32(third, next_carry);
    }
    return first * c->erosion_weights[0] + second * c->erosion_weights[1] + third * c->erosion_weights[2];
}

/* Adds the line energy of ROWS_PER_ITEM pixels of one column, which share most of their loads. */
INLINE void add_column_energy(LOCAL const PaddedTile *tile, u32 column, u32 top, bool is_dense,
                              float *totals) {
    UNROLL for (u32 i = 0; i < ROWS_PER_ITEM; i++) {
        totals[i] =
            add_line_energy(&tile->values[top + i + LINE_RADIUS][column + LINE_RADIUS], is_dense, totals[i]);
    }
}

KERNEL butteraugli_compute_distances(GLOBAL Accumulator *results, GLOBAL const float *masks,
                                     GLOBAL const float *line_terms, GLOBAL const float *errors,
                                     GLOBAL const float *coarse_distances, GLOBAL float *distances,
                                     ButteraugliParams argument) {
    ButteraugliParams params = argument;
    /* The six planes of line terms, and the reference's mask. */
    SHARED PaddedTile tiles[7];
    const Coefficients *c = &params.coefficients;
    u32 pixel_count = params.width * params.height,
        tiles_per_row = (params.width + TILE_WIDTH - 1) / TILE_WIDTH;
    u32 left = GROUP_ID % tiles_per_row * TILE_WIDTH, top = GROUP_ID / tiles_per_row * TILE_HEIGHT;
    FOR_EACH_IN_GROUP(index, sizeof(PaddedTile) / sizeof(float)) {
        u32 row = index / (TILE_WIDTH + 2 * LINE_RADIUS), column = index % (TILE_WIDTH + 2 * LINE_RADIUS);
        u32 x = left + column - LINE_RADIUS, y = top + row - LINE_RADIUS, pixel = y * params.width + x;
        float values[7] = {0, 0, 0, 0, 0, 0, F32_FROM_BITS(0x7f7fffff)};
        if (x < params.width && y < params.height) {
            UNROLL for (u32 i = 0; i < 7; i++) values[i] =
                i < 6 ? line_terms[i * pixel_count + pixel] : masks[pixel];
        }
        UNROLL for (u32 i = 0; i < 7; i++) tiles[i].values[row][column] = values[i];
    }
    BARRIER();
    FOR_EACH_IN_GROUP(item, TILE_WIDTH * TILE_HEIGHT / ROWS_PER_ITEM) {
        u32 column = item % TILE_WIDTH, first_row = item / TILE_WIDTH * ROWS_PER_ITEM, x = left + column;
        if (x >= params.width) continue;
        float energies[ROWS_PER_ITEM];
        UNROLL for (u32 i = 0; i < ROWS_PER_ITEM; i++) {
            energies[i] =
                errors[pixel_count + MIN(top + first_row + i, params.height - 1) * params.width + x];
        }
        NO_UNROLL for (u32 i = 0; i < 4; i++)
            add_column_energy(tiles + i, column, first_row, false, energies);
        NO_UNROLL for (u32 i = 4; i < 6; i++) add_column_energy(tiles + i, column, first_row, true, energies);
        UNROLL for (u32 row = 0; row < ROWS_PER_ITEM; row++) {
            u32 y = top + first_row + row, pixel = y * params.width + x;
            if (y >= params.height) continue;
            LOCAL const float *mask = &tiles[6].values[first_row + row + LINE_RADIUS][column + LINE_RADIUS];
            float eroded_mask = erode_mask(c, mask), totals[2] = {errors[pixel], energies[row]};
            totals[1] += square_value(*mask - masks[pixel_count + pixel]) * c->mask_error_weight;
            UNROLL for (u32 i = 0; i < 2; i++) {
                totals[i] *= square_value(
                    c->masking[3 * i] / (eroded_mask * c->masking[3 * i + 1] + c->masking[3 * i + 2]) + 1);
            }
            float value = SQRT(totals[0] + totals[1]) * c->distance_scale;
            if (params.has_coarse_scale) {
                value = value * c->scale_weights[0] +
                        coarse_distances[y / 2 * ((params.width + 1) / 2) + x / 2] * c->scale_weights[1];
            }
            distances[pixel] = value;
        }
    }
    count_completed_group(results);
}

/* Stores each column's maximum and its three sums of powers, as the bits of floats. */
KERNEL butteraugli_pool_columns(GLOBAL Accumulator *results, GLOBAL const float *distances,
                                ButteraugliParams argument) {
    ButteraugliParams params = argument;
    FOR_EACH_IN_GROUP(item, MIN(COLUMNS_PER_GROUP, params.width - GROUP_ID * COLUMNS_PER_GROUP)) {
        u32 x = GROUP_ID * COLUMNS_PER_GROUP + item;
        float maximum = 0, sums[3] = {0}, values[LOAD_BATCH_SIZE];
        for (u32 top = 0; top < params.height; top += LOAD_BATCH_SIZE) {
            load_batch(values, distances + x, params.width, top, params.height);
            UNROLL for (u32 i = 0; i < LOAD_BATCH_SIZE; i++) maximum = MAX_F32(maximum, values[i]);
        }
        float divisor = MAX_F32(maximum, F32_FROM_BITS(0x00800000));
        for (u32 top = 0; top < params.height; top += LOAD_BATCH_SIZE) {
            load_batch(values, distances + x, params.width, top, params.height);
            UNROLL for (u32 i = 0; i < LOAD_BATCH_SIZE; i++) {
                float power =
                    approximate_power(values[i] / divisor, params.norm, &params.coefficients.series);
                power = top + i < params.height ? MAX_F32(power, 1e-9f) : 0;
                sums[0] += power;
                sums[1] += square_value(power);
                sums[2] += square_value(square_value(power));
            }
        }
        GLOBAL Accumulator *column = results + params.accumulator_index + 2 * x;
        store_float_pair(column, maximum, sums[0]);
        store_float_pair(column + 1, sums[1], sums[2]);
    }
    count_completed_group(results);
}
