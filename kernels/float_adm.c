/* The p-norm terms of one scale of float_adm, with the same operation order as src/feature/adm/float. */

#define ITEMS_PER_GROUP 1024
#define PADDED_TILE_WIDTH 64
#define TILE_WIDTH (PADDED_TILE_WIDTH - 2)
#define TILE_HEIGHT 14

typedef struct {
    u32 input_width, input_height;
    float taps[2 * 4];
} DwtParams;

typedef struct {
    float csf_factors[3], gain_limit, masking_weight, norm_order;
} ScaleParams;

typedef struct {
    u32 width, height, scored_left, scored_top, scored_width, scored_height;
    ScaleParams scale_params;
    float cos_1_degree_squared;
    PolynomialCoefficients series;
} MaskingParams;

INLINE float apply_filter(const float *taps, const float *values) {
    return values[0] * taps[0] + values[1] * taps[1] + values[2] * taps[2] + values[3] * taps[3];
}

/* Writes the approximation subband, then the horizontal, vertical and diagonal detail subbands. */
KERNEL float_adm_dwt(GLOBAL Accumulator *results, GLOBAL const float *input, GLOBAL float *subbands,
                     DwtParams params) {
    u32 width = (params.input_width + 1) / 2, coefficient_count = width * ((params.input_height + 1) / 2);
    FOR_EACH_GROUP_ITEM(index, coefficient_count) {
        float vertical_output[2][4], column[4];
        UNROLL for (i32 i = 0; i < 4; i++) {
            u32 x = mirror_index((i32)(index % width * 2) + i - 1, params.input_width, true);
            UNROLL for (i32 j = 0; j < 4; j++) {
                u32 y = mirror_index((i32)(index / width * 2) + j - 1, params.input_height, true);
                column[j] = input[y * params.input_width + x];
            }
            vertical_output[0][i] = apply_filter(params.taps, column),
            vertical_output[1][i] = apply_filter(params.taps + 4, column);
        }
        UNROLL for (u32 i = 0; i < 4; i++) {
            subbands[i * coefficient_count + index] =
                apply_filter(params.taps + 4 * (i / 2), vertical_output[i % 2]);
        }
    }
    count_completed_group(results);
}

/* The CSF-weighted magnitudes of the restored component, the additive component and the reference, per
 * subband. */
INLINE void decouple_and_weight(GLOBAL const float *reference_subbands,
                                GLOBAL const float *distorted_subbands, u32 index,
                                const MaskingParams *params, float components[3][3]) {
    float reference[3], distorted[3];
    UNROLL for (u32 subband = 0; subband < 3; subband++) {
        reference[subband] = reference_subbands[(subband + 1) * params->width * params->height + index],
        distorted[subband] = distorted_subbands[(subband + 1) * params->width * params->height + index];
    }
    float dot_product = reference[0] * distorted[0] + reference[1] * distorted[1];
    float threshold = (reference[0] * reference[0] + reference[1] * reference[1]) *
                      params->cos_1_degree_squared *
                      (distorted[0] * distorted[0] + distorted[1] * distorted[1]);
    float gain_limit =
        dot_product >= 0 && dot_product * dot_product >= threshold ? params->scale_params.gain_limit : 1;
    UNROLL for (u32 subband = 0; subband < 3; subband++) {
        float ratio = distorted[subband] / (reference[subband] + 1e-30f),
              reference_magnitude = ABS(reference[subband]), distorted_magnitude = ABS(distorted[subband]);
        float restored = MIN(MAX(ratio, 0.0f), 1.0f) * reference_magnitude * gain_limit;
        restored = MIN(restored, distorted_magnitude);
        components[0][subband] = restored * params->scale_params.csf_factors[subband],
        components[1][subband] = (distorted_magnitude - restored) * params->scale_params.csf_factors[subband];
        components[2][subband] = reference_magnitude * params->scale_params.csf_factors[subband];
    }
}

KERNEL float_adm_mask(GLOBAL Accumulator *results, GLOBAL const float *reference_subbands,
                      GLOBAL const float *distorted_subbands, GLOBAL float *terms, MaskingParams params) {
    SHARED float maskers[2][TILE_HEIGHT + 2][PADDED_TILE_WIDTH];
    u32 tiles_per_row = (params.scored_width + TILE_WIDTH - 1) / TILE_WIDTH,
        left = GROUP_ID % tiles_per_row * TILE_WIDTH, top = GROUP_ID / tiles_per_row * TILE_HEIGHT;
    float components[3][3];
    FOR_EACH_IN_GROUP(index, (TILE_HEIGHT + 2) * PADDED_TILE_WIDTH) {
        u32 x = mirror_index((i32)(params.scored_left + left + index % PADDED_TILE_WIDTH) - 1, params.width,
                             true);
        u32 y =
            mirror_index((i32)(params.scored_top + top + index / PADDED_TILE_WIDTH) - 1, params.height, true);
        decouple_and_weight(reference_subbands, distorted_subbands, y * params.width + x, &params,
                            components);
        UNROLL for (u32 i = 0; i < 2; i++) {
            maskers[1 - i][index / PADDED_TILE_WIDTH][index % PADDED_TILE_WIDTH] =
                components[i][0] + components[i][1] + components[i][2];
        }
    }
    BARRIER();
    FOR_EACH_IN_GROUP(index, TILE_HEIGHT * PADDED_TILE_WIDTH) {
        u32 column = index % PADDED_TILE_WIDTH, row = index / PADDED_TILE_WIDTH, x = left + column,
            y = top + row;
        if (column >= TILE_WIDTH || x >= params.scored_width || y >= params.scored_height) continue;
        decouple_and_weight(reference_subbands, distorted_subbands,
                            (params.scored_top + y) * params.width + params.scored_left + x, &params,
                            components);
        UNROLL for (u32 component = 0; component < 3; component++) {
            float neighborhood_sum = 0;
            if (component < 2) {
                neighborhood_sum = maskers[component][row + 1][column + 1];
                UNROLL for (u32 i = 0; i < 9; i++) {
                    neighborhood_sum += maskers[component][row + i / 3][column + i % 3];
                }
            }
            UNROLL for (u32 i = 0; i < 3; i++) {
                float excess = MAX(
                    components[component][i] - neighborhood_sum * params.scale_params.masking_weight, 0.0f);
                float term = params.scale_params.norm_order == 3
                                 ? excess * excess * excess
                                 : approximate_power(excess, params.scale_params.norm_order, &params.series);
                terms[((3 * component + i) * params.scored_height + y) * params.scored_width + x] = term;
            }
        }
    }
    count_completed_group(results);
}
