/* ColorVideoVDP, with the same operation order as src/feature/cvvdp. A level of the pyramid has four planes of the
 * reference and four of the distorted video, which are then replaced with its band's masks and differences. */

#define ITEMS_PER_GROUP 256
#define COLUMNS_PER_GROUP 128
/* The rows of one column that an item of the pyramid computes. They share most of their loads. */
#define ROWS_PER_ITEM 4
/* The length of the temporal filters at 25 and 30 frames a second. */
#define FRAMES_PER_LAUNCH 9
#define MASK_BLUR_RADIUS 6
#define EOTF_PQ 1
#define EOTF_HLG 2
#define ONE_BITS 0x3f800000
#define ROUNDING_BIAS 12582912.0f
#define MAX_RESULT_LOG2 100.0f
#define LINE_SHIFT 18
#define FIRST_LINE (120 << 23 >> LINE_SHIFT)

typedef struct {
    u32 eotf;
    float sample_map[4], chroma_to_rgb[4], signal_range[2], toe_limit, toe_gain, argument_map[2],
        polynomial[10];
    float hlg_ootf[4], opponent_map[12];
} LightConversion;

typedef struct {
    u32 width, height, chroma_width, chroma_height, depth;
    /* The launch filters `frame_count` frames, from `first_distance` before the current one. */
    u32 first_distance, frame_count, first_plane;
    float luminance_range[2];
    LightConversion conversion;
    PolynomialCoefficients series;
} LightParams;

typedef struct {
    float logarithm[6], exponential[5];
} PowerSeries;

typedef struct {
    PowerSeries series;
    float luminance_range[2], max_contrast, mask_gain, mask_exponents[4], mask_weights[16];
    float difference_exponent, epsilon, difference_floor, max_difference_reciprocal;
} MaskingModel;

typedef struct {
    u32 width, height, accumulator_index;
    float pyramid_taps[3], right_edge_taps[2];
    MaskingModel model;
    TileBlurParams blur;
} BandParams;

INLINE float clamp_value(float value, float lower, float upper) {
    return MIN_F32(MAX_F32(value, lower), upper);
}

INLINE float convert_sample(u32 sample, bool is_chroma, const LightParams *params) {
    const float *map = params->conversion.sample_map + 2 * is_chroma;
    float lower = is_chroma ? -0.5f : 0;
    return clamp_value((float)sample * map[0] + map[1], lower, lower + 1);
}

/* Chroma column or row `slot` of the three for luma positions 2 * `pair` and 2 * `pair` + 1. With subsampling,
 * slot 1 is the nearest to both, and slots 0 and 2 are the second nearest. Without it, those are their own. */
INLINE u32 get_chroma_neighbor(u32 pair, u32 slot, u32 length, u32 chroma_length) {
    return MIN(chroma_length == length ? 2 * pair + slot / 2 : MAX(pair + slot, 1) - 1, chroma_length - 1);
}

/* Interpolates the chroma of pixel `corner` of a quad from the 3x3 signals around it. */
INLINE float interpolate_chroma(const float *signals, u32 corner, const LightParams *params) {
    u32 far_column = corner % 2 * 2, far_row = corner / 2 * 2;
    float columns[2];
    UNROLL for (u32 i = 0; i < 2; i++) {
        u32 column = i ? far_column : 1;
        float far_signal = signals[3 * far_row + column];
        columns[i] = (params->chroma_height < params->height ? signals[3 + column] : far_signal) * 0.75f +
                     far_signal * 0.25f;
    }
    return params->chroma_width < params->width ? columns[0] * 0.75f + columns[1] * 0.25f : columns[1];
}

/* Loads a quad's four luma samples, and then nine of each chroma plane. */
INLINE void load_quad(GLOBAL const u8 *frame, const u32 *indices, bool is_16bit, u32 *samples) {
    UNROLL for (u32 i = 0; i < 4 + 2 * 9; i++) samples[i] = load_sample(frame, indices[i], is_16bit);
}

INLINE float apply_eotf(const LightConversion *c, u32 eotf, float signal) {
    signal = clamp_value(signal, c->signal_range[0], c->signal_range[1]);
    float argument = FMA(eotf == EOTF_PQ ? SQRT(signal) : signal, c->argument_map[0], c->argument_map[1]);
    float root = c->polynomial[0];
    UNROLL for (u32 i = 1; i < 10; i++) root = FMA(root, argument, c->polynomial[i]);
    float square = root * root;
    if (eotf == EOTF_PQ) return (square * square) * (square * square);
    return signal > c->toe_limit ? square : (eotf == EOTF_HLG ? signal * signal : signal) * c->toe_gain;
}

INLINE float mix_rgb(const float *rgb, const float *weights, float offset) {
    return FMA(rgb[2], weights[2], FMA(rgb[1], weights[1], FMA(rgb[0], weights[0], offset)));
}

/* Rounds to the precision at which src/feature/cvvdp/temporal.rs stores the light. */
INLINE float round_light(float value, bool is_color, const float *luminance_range) {
    u32 step = is_color ? 1 << 10 : 1 << 8;
    if (!is_color) value = clamp_value(value, luminance_range[0], luminance_range[1]);
    return F32_FROM_BITS((F32_TO_BITS(value) + step / 2) & -step);
}

/* Adds the light of a quad's pixels, with `weights`, to their sums of the four channels. */
INLINE void add_light(float sums[4][4], const float *signals, const float *weights, u32 eotf,
                      const LightParams *params) {
    const LightConversion *c = &params->conversion;
    UNROLL for (u32 corner = 0; corner < 4; corner++) {
        float luma = signals[corner], cb = interpolate_chroma(signals + 4, corner, params),
              cr = interpolate_chroma(signals + 4 + 9, corner, params);
        float rgb[3] = {apply_eotf(c, eotf, FMA(cr, c->chroma_to_rgb[0], luma)),
                        apply_eotf(c, eotf, FMA(cr, c->chroma_to_rgb[2], FMA(cb, c->chroma_to_rgb[1], luma))),
                        apply_eotf(c, eotf, FMA(cb, c->chroma_to_rgb[3], luma))};
        if (eotf == EOTF_HLG) {
            float gain = approximate_power(mix_rgb(rgb, c->hlg_ootf, 0), c->hlg_ootf[3], &params->series);
            UNROLL for (u32 i = 0; i < 3; i++) rgb[i] *= gain;
        }
        UNROLL for (u32 channel = 0; channel < 4; channel++) {
            const float *mix = c->opponent_map + channel % 3 * 4;
            float light = round_light(mix_rgb(rgb, mix, mix[3]), channel % 3, params->luminance_range);
            sums[corner][channel] = FMA(light, weights[channel], sums[corner][channel]);
        }
    }
}

/* Adds frames of one video, the latest first, to its temporal filters. A frame before the video's first is null.
 * For each distance, `taps` has four weights, and four for the video's first frame. An item is 2x2 pixels. */
KERNEL cvvdp_filter_frames(GLOBAL Accumulator *results, GLOBAL const u8 *frame0, GLOBAL const u8 *frame1,
                           GLOBAL const u8 *frame2, GLOBAL const u8 *frame3, GLOBAL const u8 *frame4,
                           GLOBAL const u8 *frame5, GLOBAL const u8 *frame6, GLOBAL const u8 *frame7,
                           GLOBAL const u8 *frame8, GLOBAL const u8 *frame9, GLOBAL const float *taps,
                           GLOBAL float *planes, LightParams argument) {
    LightParams params = argument;
    u32 pixel_count = params.width * params.height, quads_per_row = (params.width + 1) / 2;
    FOR_EACH_GROUP_ITEM(quad, frame0 ? quads_per_row * ((params.height + 1) / 2) : 0) {
        u32 column = quad % quads_per_row, row = quad / quads_per_row, indices[4 + 2 * 9];
        float sums[4][4];
        UNROLL for (u32 i = 0; i < 4; i++) {
            indices[i] = MIN(2 * row + i / 2, params.height - 1) * params.width +
                         MIN(2 * column + i % 2, params.width - 1);
            UNROLL for (u32 channel = 0; channel < 4; channel++) {
                sums[i][channel] = params.first_distance
                                       ? planes[(params.first_plane + channel) * pixel_count + indices[i]]
                                       : 0;
            }
        }
        UNROLL for (u32 i = 0; i < 2 * 9; i++) {
            u32 y = get_chroma_neighbor(row, i % 9 / 3, params.height, params.chroma_height);
            indices[4 + i] = pixel_count + (i / 9 * params.chroma_height + y) * params.chroma_width +
                             get_chroma_neighbor(column, i % 3, params.width, params.chroma_width);
        }
        GLOBAL const u8 *frames[FRAMES_PER_LAUNCH + 1] = {frame0, frame1, frame2, frame3, frame4,
                                                          frame5, frame6, frame7, frame8, frame9};
        NO_UNROLL for (u32 distance = 0; distance < params.frame_count && frames[0]; distance++) {
            u32 samples[4 + 2 * 9];
            if (params.depth > 8) load_quad(frames[0], indices, true, samples);
            else load_quad(frames[0], indices, false, samples);
            float signals[4 + 2 * 9], weights[4];
            UNROLL for (u32 i = 0; i < 4 + 2 * 9; i++) signals[i] =
                convert_sample(samples[i], i >= 4, &params);
            UNROLL for (u32 i = 0; i < 4; i++) weights[i] =
                taps[8 * (params.first_distance + distance) + (frames[1] ? 0 : 4) + i];
            /* Specializes add_light for each compile-time `eotf`, which removes its per-pixel branches. */
            UNROLL for (u32 eotf = 0; eotf <= EOTF_HLG; eotf++) {
                if (eotf == params.conversion.eotf) add_light(sums, signals, weights, eotf, &params);
            }
            /* A variable index would move the array out of registers. */
            UNROLL for (u32 i = 0; i < FRAMES_PER_LAUNCH; i++) frames[i] = frames[i + 1];
        }
        /* At an odd edge, the corners outside the picture have the index of another. */
        UNROLL for (u32 i = 0; i < 4; i++) {
            if (2 * column + i % 2 >= params.width || 2 * row + i / 2 >= params.height) continue;
            UNROLL for (u32 channel = 0; channel < 4; channel++) {
                planes[(params.first_plane + channel) * pixel_count + indices[i]] = sums[i][channel];
            }
        }
    }
    count_completed_group(results);
}

INLINE float apply_reduction(const float *values, const float *taps) {
    return FMA(values[0] + values[4], taps[0], FMA(values[1] + values[3], taps[1], values[2] * taps[2]));
}

KERNEL cvvdp_reduce(GLOBAL Accumulator *results, GLOBAL const float *planes, GLOBAL float *next_planes,
                    BandParams argument) {
    BandParams params = argument;
    u32 coarse_width = (params.width + 1) / 2, coarse_height = (params.height + 1) / 2;
    u32 strip_count = (coarse_height + ROWS_PER_ITEM - 1) / ROWS_PER_ITEM;
    FOR_EACH_GROUP_ITEM(item, 8 * strip_count * coarse_width) {
        u32 x = item % coarse_width, strip = item / coarse_width, plane = strip / strip_count,
            top = strip % strip_count * ROWS_PER_ITEM;
        /* The vertical reductions of five columns, which are zero outside the plane. */
        float columns[ROWS_PER_ITEM][5];
        UNROLL for (u32 i = 0; i < 5; i++) {
            GLOBAL const float *line =
                planes + plane * params.width * params.height + MIN(2 * x + i - 2, params.width - 1);
            float values[2 * ROWS_PER_ITEM + 3];
            UNROLL for (u32 j = 0; j < 2 * ROWS_PER_ITEM + 3; j++) {
                i32 y = (i32)(2 * top + j) - 2;
                values[j] = line[mirror_index(MAX(y, -1 - y), params.height, true) * params.width];
            }
            UNROLL for (u32 row = 0; row < ROWS_PER_ITEM; row++) {
                columns[row][i] =
                    2 * x + i - 2 < params.width ? apply_reduction(values + 2 * row, params.pyramid_taps) : 0;
            }
        }
        UNROLL for (u32 row = 0; row < ROWS_PER_ITEM; row++) {
            const float *line = columns[row];
            float value = apply_reduction(line, params.pyramid_taps);
            if (x == 0) value += line[2] * params.pyramid_taps[1] + line[3] * params.pyramid_taps[0];
            if (x == coarse_width - 1) {
                bool is_odd = params.width % 2;
                value += (is_odd ? line[2] : line[3]) * params.right_edge_taps[0] +
                         (is_odd ? line[1] : line[2]) * params.right_edge_taps[1];
            }
            if (top + row < coarse_height)
                next_planes[(plane * coarse_height + top + row) * coarse_width + x] = value;
        }
    }
    count_completed_group(results);
}

INLINE float apply_expansion(const float *values, u32 position, const float *taps) {
    return position % 2 ? (values[1] + values[2]) * (2 * taps[1])
                        : FMA(values[0] + values[2], 2 * taps[0], values[1] * (2 * taps[2]));
}

/* The values in column `x`, from the even row `top` on, of a plane of the next level at twice its size. */
INLINE void load_expanded(GLOBAL const float *next_planes, u32 plane, u32 x, u32 top,
                          const BandParams *params, float *expanded) {
    u32 width = (params->width + 1) / 2, height = (params->height + 1) / 2;
    float columns[ROWS_PER_ITEM][3], values[ROWS_PER_ITEM / 2 + 2];
    UNROLL for (u32 i = 0; i < 3; i++) {
        u32 column = MIN(MAX(x / 2 + i, 1) - 1, width - 1);
        UNROLL for (u32 j = 0; j < ROWS_PER_ITEM / 2 + 2; j++) {
            values[j] =
                next_planes[(plane * height + MIN(MAX(top / 2 + j, 1) - 1, height - 1)) * width + column];
        }
        UNROLL for (u32 row = 0; row < ROWS_PER_ITEM; row++) columns[row][i] =
            apply_expansion(values + row / 2, row, params->pyramid_taps);
    }
    UNROLL for (u32 row = 0; row < ROWS_PER_ITEM; row++) expanded[row] =
        apply_expansion(columns[row], x, params->pyramid_taps);
}

KERNEL cvvdp_compute_contrasts(GLOBAL Accumulator *results, GLOBAL const float *table,
                               GLOBAL const float *next_planes, GLOBAL float *planes, BandParams argument) {
    BandParams params = argument;
    const MaskingModel *model = &params.model;
    u32 pixel_count = params.width * params.height;
    FOR_EACH_GROUP_ITEM(item, (params.height + ROWS_PER_ITEM - 1) / ROWS_PER_ITEM * params.width) {
        u32 x = item % params.width, top = item / params.width * ROWS_PER_ITEM;
        float luminances[ROWS_PER_ITEM], reciprocals[2][ROWS_PER_ITEM];
        UNROLL for (u32 channel = 0; channel < 4; channel++) {
            float contrasts[2][ROWS_PER_ITEM], expanded[ROWS_PER_ITEM];
            UNROLL for (u32 side = 0; side < 2; side++) {
                load_expanded(next_planes, 4 * side + channel, x, top, &params, expanded);
                UNROLL for (u32 row = 0; row < ROWS_PER_ITEM; row++) {
                    if (channel == 0) {
                        float luminance = MAX_F32(expanded[row], model->luminance_range[0]);
                        reciprocals[side][row] = 1 / luminance;
                        if (side == 0) luminances[row] = MIN_F32(luminance, model->luminance_range[1]);
                    }
                    float value = planes[(4 * side + channel) * pixel_count +
                                         MIN(top + row, params.height - 1) * params.width + x];
                    contrasts[side][row] =
                        MIN_F32((value - expanded[row]) * reciprocals[side][row], model->max_contrast);
                }
            }
            UNROLL for (u32 row = 0; row < ROWS_PER_ITEM; row++) {
                if (top + row >= params.height) continue;
                GLOBAL const float *line =
                    table + 8 * ((F32_TO_BITS(luminances[row]) >> LINE_SHIFT) - FIRST_LINE);
                float sensitivity = FMA(line[4 + channel], luminances[row], line[channel]);
                u32 index = channel * pixel_count + (top + row) * params.width + x;
                planes[index] = MIN_F32(ABS_F32(contrasts[0][row]), ABS_F32(contrasts[1][row])) * sensitivity;
                planes[4 * pixel_count + index] =
                    ABS_F32(contrasts[0][row] - contrasts[1][row]) * sensitivity;
            }
        }
    }
    count_completed_group(results);
}

INLINE float compute_power(float base, float exponent, const PowerSeries *series) {
    float mantissa = F32_FROM_BITS((F32_TO_BITS(base) & 0x7fffff) | ONE_BITS), sum = series->logarithm[0];
    UNROLL for (u32 i = 1; i < 6; i++) sum = FMA(sum, mantissa, series->logarithm[i]);
    float logarithm = FMA((float)((i32)F32_TO_BITS(base) - ONE_BITS), 1.0f / (1 << 23), sum) * exponent;
    logarithm = MIN_F32(logarithm, MAX_RESULT_LOG2);
    float integer = logarithm + ROUNDING_BIAS, fraction = logarithm - (integer - ROUNDING_BIAS);
    sum = series->exponential[0];
    UNROLL for (u32 i = 1; i < 5; i++) sum = FMA(sum, fraction, series->exponential[i]);
    return F32_FROM_BITS(F32_TO_BITS(sum) + (F32_TO_BITS(integer) << 23));
}

/* Replaces each difference with its square after masking. */
KERNEL cvvdp_mask_differences(GLOBAL Accumulator *results, GLOBAL const float *gains, GLOBAL float *planes,
                              BandParams argument) {
    BandParams params = argument;
    SHARED BlurredPlane masks[4 + 1];
    const MaskingModel *model = &params.model;
    u32 pixel_count = params.width * params.height, origin[2];
    locate_blur_tile(origin, &params.blur, MASK_BLUR_RADIUS);
    blur_tile(masks, planes, 4, gains, origin, &params.blur, MASK_BLUR_RADIUS);
    FOR_EACH_BLURRED_PIXEL(x, y, origin, &params.blur, MASK_BLUR_RADIUS) {
        GLOBAL float *differences = planes + 4 * pixel_count + y * params.width + x;
        float masking[4] = {1, 1, 1, 1}, values[4];
        UNROLL for (u32 channel = 0; channel < 4; channel++) values[channel] =
            differences[channel * pixel_count];
        UNROLL for (u32 source = 0; source < 4; source++) {
            float mask = BLURRED_VALUE(masks[source], gains, origin, x, y);
            mask = compute_power(FMA(mask, model->mask_gain, model->epsilon), model->mask_exponents[source],
                                 &model->series);
            UNROLL for (u32 i = 0; i < 4; i++) masking[i] =
                FMA(mask, model->mask_weights[4 * source + i], masking[i]);
        }
        UNROLL for (u32 channel = 0; channel < 4; channel++) {
            float power =
                compute_power(values[channel] + model->epsilon, model->difference_exponent, &model->series) -
                model->difference_floor;
            power = MAX_F32(power, 0.0f);
            float difference = power / FMA(power, model->max_difference_reciprocal, masking[channel]);
            differences[channel * pixel_count] = difference * (difference + 2 * model->epsilon);
        }
    }
    count_completed_group(results);
}

/* An item is two channels of one column. */
KERNEL cvvdp_sum_columns(GLOBAL Accumulator *results, GLOBAL const float *planes, BandParams argument) {
    BandParams params = argument;
    u32 pixel_count = params.width * params.height;
    FOR_EACH_IN_GROUP(index, MIN(COLUMNS_PER_GROUP, 2 * params.width - GROUP_ID * COLUMNS_PER_GROUP)) {
        u32 item = GROUP_ID * COLUMNS_PER_GROUP + index, x = item % params.width, pair = item / params.width;
        GLOBAL const float *column = planes + (4 + 2 * pair) * pixel_count + x;
        float first = 0, second = 0, values[2][LOAD_BATCH_SIZE];
        for (u32 top = 0; top < params.height; top += LOAD_BATCH_SIZE) {
            UNROLL for (u32 i = 0; i < 2; i++)
                load_batch(values[i], column + i * pixel_count, params.width, top, params.height);
            UNROLL for (u32 i = 0; i < LOAD_BATCH_SIZE; i++) first += values[0][i], second += values[1][i];
        }
        store_float_pair(results + params.accumulator_index + 2 * x + pair, first, second);
    }
    count_completed_group(results);
}

KERNEL cvvdp_store_baseband(GLOBAL Accumulator *results, GLOBAL const float *planes, BandParams params) {
    u32 pixel_count = params.width * params.height;
    FOR_EACH_GROUP_ITEM(pixel, pixel_count) {
        for (u32 pair = 0; pair < 4; pair++) {
            GLOBAL const float *values = planes + 2 * pair * pixel_count + pixel;
            store_float_pair(results + params.accumulator_index + 4 * pixel + pair, values[0],
                             values[pixel_count]);
        }
    }
    count_completed_group(results);
}
