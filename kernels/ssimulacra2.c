/* SSIMULACRA 2, with the same operation order as src/feature/ssimulacra2. The blurs are serial along each line, so
 * one launch of each processes all channels of all scales at once. */

#define QUADS_PER_GROUP 512
#define ROWS_PER_GROUP 16
#define SEGMENT_WIDTH 64
#define ROWS_PER_STRIP 8
#define STRIP_COUNT (ROWS_PER_GROUP / ROWS_PER_STRIP * SEGMENT_WIDTH)
#define COLUMNS_PER_GROUP 128
#define FILTER_DELAY 4
#define FILTER_SPAN 10

typedef struct {
    u32 width, height, depth, chroma_width, chroma_height, xyb_offset;
    YcbcrMatrix matrix;
    float opsin_matrix[3 * 3], opsin_bias;
} ScaleParams;

/* One channel of one scale. A table of them ends with an entry that has only the work-group counts. */
typedef struct {
    u64 blurred_offset;
    u32 width, height, moment_count, xyb_offset, column_sums_offset;
    /* Its first work group in the horizontal blur and in the vertical blur. */
    u32 first_groups[2], padding;
} ChannelLayout;

typedef struct {
    u32 column_sums_stride;
    float iir_coefficients[3 * 2], ssim_c2;
} IirParams;

typedef struct {
    float previous[3], second_previous[3];
} IirState;

INLINE void load_linear_rgb(GLOBAL const u8 *source, GLOBAL const float *eotf_table, u32 x, u32 y,
                            const ScaleParams *params, float *rgb) {
    u32 index = y * params->width + x, pixel_count = params->width * params->height;
    if (!params->depth) {
        UNROLL for (u32 i = 0; i < 3; i++) rgb[i] = ((GLOBAL const float *)source)[i * pixel_count + index];
        return;
    }
    Size size = {params->width, params->height}, chroma_size = {params->chroma_width, params->chroma_height};
    convert_to_linear_rgb(source, eotf_table, x, y, size, chroma_size, params->depth, &params->matrix, rgb);
}

INLINE float approximate_cube_root(float x) {
    float root = F32_FROM_BITS(F32_TO_BITS(x) / 3 + 0x2a5137a0);
    UNROLL for (u32 i = 0; i < 2; i++) root = (root + root + x / (root * root)) * (1.0f / 3.0f);
    return root;
}

/* Writes one picture's XYB planes, and its downsampled linear RGB for the next scale. */
KERNEL ssimulacra2_convert_to_xyb(GLOBAL Accumulator *results, GLOBAL const u8 *source,
                                  GLOBAL const float *eotf_table, GLOBAL float *xyb, GLOBAL float *linear_rgb,
                                  ScaleParams params) {
    u32 quads_per_row = (params.width + 1) / 2, quad_count = quads_per_row * ((params.height + 1) / 2),
        pixel_count = params.width * params.height;
    xyb += params.xyb_offset;
    float bias_cube_root = approximate_cube_root(params.opsin_bias);
    FOR_EACH_IN_GROUP(item, MIN(QUADS_PER_GROUP, quad_count - GROUP_ID * QUADS_PER_GROUP)) {
        u32 quad = GROUP_ID * QUADS_PER_GROUP + item;
        float sums[3] = {0}, rgb[3], lms[3];
        UNROLL for (u32 corner = 0; corner < 4; corner++) {
            u32 x = quad % quads_per_row * 2 + corner % 2, y = quad / quads_per_row * 2 + corner / 2,
                index = y * params.width + x;
            load_linear_rgb(source, eotf_table, MIN(x, params.width - 1), MIN(y, params.height - 1), &params,
                            rgb);
            UNROLL for (u32 i = 0; i < 3; i++) {
                sums[i] += rgb[i];
                float absorbance = rgb[0] * params.opsin_matrix[3 * i] +
                                   rgb[1] * params.opsin_matrix[3 * i + 1] +
                                   rgb[2] * params.opsin_matrix[3 * i + 2] + params.opsin_bias;
                lms[i] = approximate_cube_root(absorbance) - bias_cube_root;
            }
            if (x >= params.width || y >= params.height) continue;
            float luminance = (lms[0] + lms[1]) * 0.5f;
            xyb[index] = (lms[0] - lms[1]) * 0.5f * 14 + 0.42f;
            xyb[pixel_count + index] = luminance + 0.01f;
            xyb[2 * pixel_count + index] = lms[2] - luminance + 0.55f;
        }
        UNROLL for (u32 i = 0; i < 3; i++) linear_rgb[i * quad_count + quad] = sums[i] * 0.25f;
    }
    count_completed_group(results);
}

INLINE float step_filter(IirState *state, float input, const IirParams *params) {
    UNROLL for (u32 i = 0; i < 3; i++) {
        float next = input * params->iir_coefficients[2 * i] -
                     state->previous[i] * params->iir_coefficients[2 * i + 1] - state->second_previous[i];
        state->second_previous[i] = state->previous[i], state->previous[i] = next;
    }
    return state->previous[0] + state->previous[1] + state->previous[2];
}

INLINE GLOBAL const ChannelLayout *find_group_channel(GLOBAL const ChannelLayout *channels,
                                                      u32 kernel_index) {
    while (channels[1].first_groups[kernel_index] <= GROUP_ID) channels++;
    return channels;
}

typedef struct {
    IirState filter;
    /* The last inputs of the previous segment. */
    float delayed[FILTER_SPAN];
    /* An odd length avoids shared-memory bank conflicts. */
    float padding;
} LineState;

/* Filters one segment of a line in place. */
INLINE void filter_segment(LOCAL float *segment, LOCAL LineState *line, const IirParams *params) {
    IirState state = line->filter;
    float inputs[FILTER_SPAN + SEGMENT_WIDTH];
    UNROLL for (u32 x = 0; x < FILTER_SPAN; x++) inputs[x] = line->delayed[x];
    UNROLL for (u32 x = 0; x < SEGMENT_WIDTH; x++) {
        inputs[x + FILTER_SPAN] = segment[x];
        segment[x] = step_filter(&state, inputs[x] + inputs[x + FILTER_SPAN], params);
    }
    UNROLL for (u32 x = 0; x < FILTER_SPAN; x++) line->delayed[x] = inputs[SEGMENT_WIDTH + x];
    line->filter = state;
}

/* Each work group blurs ROWS_PER_GROUP rows of one channel, a segment at a time. A thread loads and stores
 * ROWS_PER_STRIP rows of a column, and filters one row of one moment. */
KERNEL ssimulacra2_blur_horizontal(GLOBAL Accumulator *results, GLOBAL const ChannelLayout *channels,
                                   GLOBAL const float *reference, GLOBAL const float *distorted,
                                   GLOBAL float *blurred, IirParams params) {
    SHARED float tile[5 * ROWS_PER_GROUP][SEGMENT_WIDTH + 1];
    SHARED LineState lines[5 * ROWS_PER_GROUP];
    ChannelLayout channel = *find_group_channel(channels, 0);
    u32 top = (GROUP_ID - channel.first_groups[0]) * ROWS_PER_GROUP, moment_count = channel.moment_count;
    FOR_EACH_IN_GROUP(line, 5 * ROWS_PER_GROUP) {
        UNROLL for (u32 i = 0; i < 3; i++) lines[line].filter.previous[i] =
            lines[line].filter.second_previous[i] = 0;
        UNROLL for (u32 i = 0; i < FILTER_SPAN; i++) lines[line].delayed[i] = 0;
    }
    for (u32 left = 0; left < channel.width + FILTER_DELAY; left += SEGMENT_WIDTH) {
        FOR_EACH_IN_GROUP(strip, STRIP_COUNT) {
            u32 column = strip % SEGMENT_WIDTH, first_row = strip / SEGMENT_WIDTH * ROWS_PER_STRIP,
                x = left + column;
            float a[ROWS_PER_STRIP], b[ROWS_PER_STRIP];
            UNROLL for (u32 i = 0; i < ROWS_PER_STRIP; i++) {
                u32 index =
                    channel.xyb_offset + MIN(top + first_row + i, channel.height - 1) * channel.width + x;
                a[i] = x < channel.width ? reference[index] : 0,
                b[i] = x < channel.width ? distorted[index] : 0;
            }
            UNROLL for (u32 moment = 0; moment < 5; moment++) {
                if (moment == moment_count) break;
                UNROLL for (u32 i = 0; i < ROWS_PER_STRIP; i++) {
                    float values[5] = {a[i], b[i], a[i] * a[i], b[i] * b[i], a[i] * b[i]};
                    tile[moment * ROWS_PER_GROUP + first_row + i][column] = values[moment];
                }
            }
        }
        BARRIER();
        FOR_EACH_IN_GROUP(line, moment_count * ROWS_PER_GROUP)
        filter_segment(tile[line], lines + line, &params);
        BARRIER();
        /* A thread reads the values that it overwrites next, so no barrier follows. */
        FOR_EACH_IN_GROUP(strip, STRIP_COUNT) {
            u32 column = strip % SEGMENT_WIDTH, first_row = strip / SEGMENT_WIDTH * ROWS_PER_STRIP,
                x = left + column - FILTER_DELAY;
            NO_UNROLL for (u32 moment = 0; moment < (x < channel.width ? moment_count : 0); moment++) {
                GLOBAL float *output = blurred + channel.blurred_offset +
                                       (u64)moment * channel.width * channel.height +
                                       (top + first_row) * channel.width + x;
                UNROLL for (u32 i = 0; i < ROWS_PER_STRIP; i++) {
                    if (top + first_row + i < channel.height)
                        output[i * channel.width] = tile[moment * ROWS_PER_GROUP + first_row + i][column];
                }
            }
        }
    }
    count_completed_group(results);
}

/* Blurs one column vertically, FILTER_SPAN rows at a time, and adds its errors to `sums`. The pointers are to its
 * first row, and `moment_count` must be a constant. */
INLINE void sum_column_errors(float *sums, GLOBAL const float *reference, GLOBAL const float *distorted,
                              GLOBAL const float *blurred, Size size, const IirParams *params,
                              u32 moment_count) {
    IirState states[5] = {0};
    float delayed[FILTER_SPAN][5] = {0};
    for (u32 top = 0; top < size.height + FILTER_DELAY; top += FILTER_SPAN) {
        float inputs[FILTER_SPAN][5], samples[FILTER_SPAN][2];
        UNROLL for (u32 row = 0; row < FILTER_SPAN; row++) {
            u32 y = top + row, index = MIN(y - FILTER_DELAY, size.height - 1) * size.width;
            samples[row][0] = reference[index], samples[row][1] = distorted[index];
            UNROLL for (u32 i = 0; i < moment_count; i++) {
                GLOBAL const float *plane = blurred + (u64)i * size.width * size.height;
                inputs[row][i] = y < size.height ? plane[y * size.width] : 0;
            }
        }
        UNROLL for (u32 row = 0; row < FILTER_SPAN; row++) {
            /* The blurred reference, distorted, reference^2, distorted^2 and reference * distorted. */
            float moments[5] = {0};
            UNROLL for (u32 i = 0; i < moment_count; i++) {
                moments[i] = step_filter(&states[i], delayed[row][i] + inputs[row][i], params);
                delayed[row][i] = inputs[row][i];
            }
            if (top + row - FILTER_DELAY >= size.height) continue;
            float reference_deviation = samples[row][0] - moments[0],
                  distorted_deviation = samples[row][1] - moments[1],
                  mean_difference = moments[0] - moments[1];
            float edge_ratio = (ABS_F32(distorted_deviation) + 1) / (ABS_F32(reference_deviation) + 1);
            float ssim = (1 - mean_difference * mean_difference) *
                         ((moments[4] - moments[0] * moments[1]) * 2 + params->ssim_c2) /
                         ((moments[2] - moments[0] * moments[0]) + (moments[3] - moments[1] * moments[1]) +
                          params->ssim_c2);
            float errors[3] = {1 - ssim, edge_ratio - 1, 1 - edge_ratio};
            UNROLL for (u32 i = moment_count > 2 ? 0 : 1; i < 3; i++) {
                float error = MAX(errors[i], 0.0f);
                sums[i] += error, sums[3 + i] += error * error * (error * error);
            }
        }
    }
}

/* Each thread blurs one column of one channel and sums its errors. */
KERNEL ssimulacra2_blur_vertical(GLOBAL Accumulator *results, GLOBAL const ChannelLayout *channels,
                                 GLOBAL const float *reference, GLOBAL const float *distorted,
                                 GLOBAL const float *blurred, GLOBAL float *column_sums, IirParams params) {
    ChannelLayout channel = *find_group_channel(channels, 1);
    Size size = {channel.width, channel.height};
    u32 left = (GROUP_ID - channel.first_groups[1]) * COLUMNS_PER_GROUP;
    FOR_EACH_IN_GROUP(column, MIN(COLUMNS_PER_GROUP, size.width - left)) {
        u32 x = left + column, index = channel.xyb_offset + x;
        GLOBAL const float *moments = blurred + channel.blurred_offset + x;
        float sums[6] = {0};
        if (channel.moment_count > 2)
            sum_column_errors(sums, reference + index, distorted + index, moments, size, &params, 5);
        else sum_column_errors(sums, reference + index, distorted + index, moments, size, &params, 2);
        UNROLL for (u32 i = 0; i < 6; i++)
            column_sums[channel.column_sums_offset + i * params.column_sums_stride + x] = sums[i];
    }
    count_completed_group(results);
}
