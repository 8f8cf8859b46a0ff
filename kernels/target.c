/* The conversion to a model's target, with the operations of src/preprocess/target/ in their order.
 *
 * A work group computes the part of the working grid that its output tile depends on into local memory, and then
 * resamples that to the tile. */

#define MAX_WORKING_WIDTH 72
#define MAX_WORKING_PIXELS (MAX_WORKING_WIDTH * 32)

typedef struct {
    AffineMap input_map;
    float luminance_weights[3];
    PowerCurve ootf;
    AffineMap linear_map, output_map;
    u32 is_nonlinear, is_hlg;
} ColorTransform;

typedef struct {
    u32 start, output_length, tap_count;
} FilterLayout;

typedef struct {
    u32 input_start, input_width, input_height, output_start, tile_width, tile_height;
    float max_input_sample, max_output_sample;
    FilterLayout to_working_columns, to_working_rows, to_output_columns, to_output_rows;
} PlaneLayout;

typedef struct {
    ColorTransform transform;
    PlaneLayout luma, chroma;
    u32 tiles_per_row, input_depth, output_depth;
    u32 first_input_plane, end_input_plane, first_output_plane, end_output_plane;
} TargetParams;

INLINE float get_weight(GLOBAL const u32 *table, FilterLayout filter, u32 output_index, u32 tap) {
    return F32_FROM_BITS(table[filter.start + (tap + 1) * filter.output_length + output_index]);
}

/* Clips `value` and rounds it to nearest with ties to even, unless `max_sample` is 0. */
INLINE float quantize_sample(float value, float max_sample) {
    return max_sample == 0.0f ? value : (clip_value(value, 0.0f, max_sample) + ROUNDING_BIAS) - ROUNDING_BIAS;
}

/* The same with ties up. */
INLINE float round_sample(float value, float max_sample) {
    if (max_sample == 0.0f) return value;
    float nearest = quantize_sample(value, max_sample);
    return nearest + (clip_value(value, 0.0f, max_sample) - nearest == 0.5f ? 1.0f : 0.0f);
}

/* Resamples `plane_count` consecutive planes at (`x`, `y`) of the working grid. A sum that starts at 0 differs
 * from one that starts at its first term only in the sign of a zero. */
INLINE void read_planes(GLOBAL const u8 *input, bool is_16bit, GLOBAL const u32 *table, PlaneLayout layout,
                        u32 plane_count, u32 x, u32 y, float *sums) {
    FilterLayout columns = layout.to_working_columns, rows = layout.to_working_rows;
    u32 first = layout.input_start + table[rows.start + y] * layout.input_width + table[columns.start + x];
    for (u32 column = 0; column < columns.tap_count; column++) {
        float column_sums[2] = {0.0f, 0.0f};
        for (u32 row = 0; row < rows.tap_count; row++) {
            float weight = get_weight(table, rows, y, row);
            UNROLL for (u32 plane = 0; plane < plane_count; plane++) {
                u32 index = first + (plane * layout.input_height + row) * layout.input_width + column;
                column_sums[plane] += weight * (float)load_sample(input, index, is_16bit);
            }
        }
        float weight = get_weight(table, columns, x, column);
        UNROLL for (u32 plane = 0; plane < plane_count; plane++) {
            sums[plane] += weight * round_sample(column_sums[plane], layout.max_input_sample);
        }
    }
    UNROLL for (u32 plane = 0; plane < plane_count; plane++) {
        sums[plane] = round_sample(sums[plane], layout.max_input_sample);
    }
}

INLINE u32 get_signal_index(float position) {
    return F32_TO_BITS(clip_value(position, 1.0f, 65536.0f) + ROUNDING_BIAS) & 0xffff;
}

INLINE u32 get_linear_index(float linear) {
    linear = clip_value(linear, 0.0f, 65504.0f);
    u32 bias = (F32_TO_BITS(MAX(linear, 1.0f / 16384.0f)) & 0x7f800000) + (13 << 23);
    return (F32_TO_BITS(linear + F32_FROM_BITS(bias)) + (bias >> 13)) & 0xffff;
}

#define DOT_PRODUCT(weights, values)                                                                         \
    (weights[0] * values[0] + weights[1] * values[1] + weights[2] * values[2])

INLINE void transform_pixel(ColorTransform t, GLOBAL const float *linearizing, GLOBAL const float *encoding,
                            const float *samples, float *results) {
    float linear[3], encoded[3];
    UNROLL for (u32 i = 0; i < 3; i++) {
        results[i] = DOT_PRODUCT((t.input_map.gains + 3 * i), samples) + t.input_map.offsets[i];
    }
    if (!t.is_nonlinear) return;
    UNROLL for (u32 i = 0; i < 3; i++) linear[i] = linearizing[get_signal_index(results[i])];
    if (t.is_hlg) {
        float gain = evaluate_power_curve(t.ootf, DOT_PRODUCT(t.luminance_weights, linear));
        UNROLL for (u32 i = 0; i < 3; i++) linear[i] *= gain;
    }
    UNROLL for (u32 i = 0; i < 3; i++) {
        encoded[i] = encoding[get_linear_index(DOT_PRODUCT((t.linear_map.gains + 3 * i), linear))];
    }
    UNROLL for (u32 i = 0; i < 3; i++) {
        results[i] = DOT_PRODUCT((t.output_map.gains + 3 * i), encoded) + t.output_map.offsets[i];
    }
}

/* Resamples one plane of the working grid, whose local part starts at (`left`, `top`), to an output tile. */
INLINE void write_plane(LOCAL const float *working, u32 left, u32 top, GLOBAL const u32 *table,
                        PlaneLayout layout, u32 tile_column, u32 tile_row, GLOBAL u8 *output,
                        u32 plane_offset, u32 depth) {
    FilterLayout columns = layout.to_output_columns, rows = layout.to_output_rows;
    u32 start = layout.output_start + plane_offset * columns.output_length * rows.output_length;
    /* The tile width is a power of two. */
    u32 shift = 31 - CLZ32(layout.tile_width);
    FOR_EACH_IN_GROUP(i, layout.tile_width * layout.tile_height) {
        u32 x = tile_column * layout.tile_width + (i & (layout.tile_width - 1));
        u32 y = tile_row * layout.tile_height + (i >> shift);
        if (x >= columns.output_length || y >= rows.output_length) continue;
        u32 first = (table[rows.start + y] - top) * MAX_WORKING_WIDTH + table[columns.start + x] - left;
        float sum = 0.0f;
        for (u32 row = 0; row < rows.tap_count; row++) {
            float row_sum = 0.0f;
            for (u32 column = 0; column < columns.tap_count; column++) {
                row_sum +=
                    get_weight(table, columns, x, column) * working[first + row * MAX_WORKING_WIDTH + column];
            }
            sum += get_weight(table, rows, y, row) * round_sample(row_sum, layout.max_output_sample);
        }
        store_quantized(output, start + y * columns.output_length + x, depth,
                        round_sample(sum, layout.max_output_sample));
    }
}

KERNEL convert_to_target(GLOBAL Accumulator *results, GLOBAL const u8 *input, GLOBAL u8 *output,
                         GLOBAL const u32 *table, GLOBAL const float *linearizing,
                         GLOBAL const float *encoding, TargetParams p) {
    SHARED float working[3 * MAX_WORKING_PIXELS];
    u32 tile_column = GROUP_ID % p.tiles_per_row, tile_row = GROUP_ID / p.tiles_per_row;
    u32 left = table[2 * tile_column], width = table[2 * tile_column + 1];
    u32 top = table[2 * (p.tiles_per_row + tile_row)], height = table[2 * (p.tiles_per_row + tile_row) + 1];
    bool is_16bit = p.input_depth > 8;
    FOR_EACH_IN_GROUP(i, width * height) {
        u32 x = i % width, y = i / width;
        float samples[3] = {0.0f, 0.0f, 0.0f}, transformed[3];
        if (p.first_input_plane == 0)
            read_planes(input, is_16bit, table, p.luma, 1, left + x, top + y, samples);
        if (p.end_input_plane > 1)
            read_planes(input, is_16bit, table, p.chroma, 2, left + x, top + y, samples + 1);
        transform_pixel(p.transform, linearizing, encoding, samples, transformed);
        UNROLL for (u32 plane = 0; plane < 3; plane++) {
            float max_sample = plane == 0 ? p.luma.max_output_sample : p.chroma.max_output_sample;
            working[plane * MAX_WORKING_PIXELS + y * MAX_WORKING_WIDTH + x] =
                quantize_sample(transformed[plane], max_sample);
        }
    }
    BARRIER();
    if (p.first_output_plane == 0) {
        write_plane(working, left, top, table, p.luma, tile_column, tile_row, output, 0, p.output_depth);
    }
    for (u32 plane = 1; plane < p.end_output_plane; plane++) {
        write_plane(working + plane * MAX_WORKING_PIXELS, left, top, table, p.chroma, tile_column, tile_row,
                    output, plane - 1, p.output_depth);
    }
    count_completed_group(results);
}
