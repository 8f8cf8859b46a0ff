/* Conversions of range, matrix and primaries, with the operations of src/preprocess/color/ in their order. */

#define ITEMS_PER_GROUP 4096

typedef struct {
    u32 step, phase, length;
} ChromaAxis;

typedef struct {
    float gains[3], offset;
    u32 plane_starts[3], output_start, width, sample_count, input_depth, output_depth, interpolates_chroma;
    ChromaAxis horizontal, vertical;
} AffineParams;

typedef struct {
    AffineMap planes_to_rgb;
    PowerCurve eotf;
    AffineMap gamut;
    PowerCurve inverse_eotf;
    AffineMap rgb_to_planes;
    u32 pixel_count, input_depth, output_depth, first_plane, end_plane;
} PrimariesParams;

/* The two chroma samples around a luma sample, and the weight of the second in quarters. */
typedef struct {
    u32 first, second, weight;
} ChromaTaps;

INLINE ChromaTaps get_chroma_taps(ChromaAxis axis, u32 luma_index) {
    u32 position = MAX(luma_index * axis.step, axis.phase) - axis.phase;
    ChromaTaps taps = {position / 4, MIN(position / 4 + 1, axis.length - 1), position % 4};
    return taps;
}

/* Returns four times the interpolated value. */
INLINE u32 interpolate_row(GLOBAL const u8 *frame, u32 row_start, ChromaTaps taps, bool is_16bit) {
    return (4 - taps.weight) * load_sample(frame, row_start + taps.first, is_16bit) +
           taps.weight * load_sample(frame, row_start + taps.second, is_16bit);
}

KERNEL convert_affine(GLOBAL Accumulator *results, GLOBAL const u8 *input, GLOBAL u8 *output,
                      AffineParams p) {
    bool is_16bit = p.input_depth > 8;
    FOR_EACH_GROUP_ITEM(i, p.sample_count) {
        float sum = p.offset;
        UNROLL for (u32 plane = 0; plane < 3; plane++) {
            if (p.gains[plane] == 0.0f) continue;
            u32 start = p.plane_starts[plane];
            if (plane > 0 && p.interpolates_chroma) {
                ChromaTaps columns = get_chroma_taps(p.horizontal, i % p.width);
                ChromaTaps rows = get_chroma_taps(p.vertical, i / p.width);
                u32 top = interpolate_row(input, start + rows.first * p.horizontal.length, columns, is_16bit);
                u32 bottom =
                    interpolate_row(input, start + rows.second * p.horizontal.length, columns, is_16bit);
                sum += p.gains[plane] * ((float)((4 - rows.weight) * top + rows.weight * bottom) * 0.0625f);
            } else {
                sum += p.gains[plane] * (float)load_sample(input, start + i, is_16bit);
            }
        }
        store_quantized(output, p.output_start + i, p.output_depth, sum);
    }
    count_completed_group(results);
}

/* Computes the output `index` of the AffineMap `map` for the array `values`. */
#define APPLY_MAP(map, index, values)                                                                        \
    (map.offsets[index] + map.gains[3 * index] * values[0] + map.gains[3 * index + 1] * values[1] +          \
     map.gains[3 * index + 2] * values[2])

KERNEL convert_primaries(GLOBAL Accumulator *results, GLOBAL const u8 *input, GLOBAL u8 *output,
                         PrimariesParams p) {
    FOR_EACH_GROUP_ITEM(i, p.pixel_count) {
        float samples[3], input_rgb[3], output_rgb[3];
        UNROLL for (u32 plane = 0; plane < 3; plane++) {
            samples[plane] = (float)load_sample(input, plane * p.pixel_count + i, p.input_depth > 8);
        }
        UNROLL for (u32 channel = 0; channel < 3; channel++) {
            input_rgb[channel] = evaluate_power_curve(p.eotf, APPLY_MAP(p.planes_to_rgb, channel, samples));
        }
        UNROLL for (u32 channel = 0; channel < 3; channel++) {
            output_rgb[channel] =
                evaluate_power_curve(p.inverse_eotf, APPLY_MAP(p.gamut, channel, input_rgb));
        }
        UNROLL for (u32 plane = 0; plane < 3; plane++) {
            if (plane < p.first_plane || plane >= p.end_plane) continue;
            store_quantized(output, plane * p.pixel_count + i, p.output_depth,
                            APPLY_MAP(p.rgb_to_planes, plane, output_rgb));
        }
    }
    count_completed_group(results);
}
