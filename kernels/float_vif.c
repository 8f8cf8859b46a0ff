/* The denominator and numerator terms of one scale of float_vif, with the same operations in the same order
 * as src/feature/float_vif. Each work group processes one tile. */

#define PADDED_WIDTH 128
#define TILE_HEIGHT 8
#define MAX_TAPS 65
#define EPSILON 1e-10f

typedef struct {
    u32 width, height, tap_count, gain_limit_count;
    float neural_noise_variance, flat_penalty_slope;
    PolynomialCoefficients series;
} FloatVifParams;

KERNEL float_vif(GLOBAL Accumulator *results, GLOBAL const float *reference, GLOBAL const float *distorted,
                 GLOBAL const float *window, GLOBAL const float *gain_limits, GLOBAL float *terms,
                 FloatVifParams params) {
    SHARED float vertical[5][TILE_HEIGHT][PADDED_WIDTH];
    SHARED float taps[MAX_TAPS];
    u32 tile_width = PADDED_WIDTH + 1 - params.tap_count,
        tiles_per_row = (params.width + tile_width - 1) / tile_width;
    u32 left = GROUP_ID % tiles_per_row * tile_width, top = GROUP_ID / tiles_per_row * TILE_HEIGHT;
    FOR_EACH_IN_GROUP(i, params.tap_count) taps[i] = window[i];
    BARRIER();
    FOR_EACH_IN_GROUP(column, PADDED_WIDTH) {
        u32 x = get_tap_index(params.tap_count, column, left, params.width);
        float sums[TILE_HEIGHT][5] = {{0}};
        for (u32 j = 0; j < params.tap_count + TILE_HEIGHT - 1; j++) {
            u32 index = get_tap_index(params.tap_count, j, top, params.height) * params.width + x;
            float reference_sample = reference[index], distorted_sample = distorted[index],
                  values[5] = {reference_sample, reference_sample * reference_sample, distorted_sample,
                               distorted_sample * distorted_sample, reference_sample * distorted_sample};
            UNROLL for (u32 row = 0; row < TILE_HEIGHT; row++) {
                if (j - row >= params.tap_count) continue;
                UNROLL for (u32 i = 0; i < 5; i++) sums[row][i] += values[i] * taps[j - row];
            }
        }
        UNROLL for (u32 i = 0; i < 5 * TILE_HEIGHT; i++) vertical[i % 5][i / 5][column] = sums[i / 5][i % 5];
    }
    BARRIER();
    FOR_EACH_IN_GROUP(column, MIN(tile_width, params.width - left)) {
        for (u32 row = 0; row < MIN(TILE_HEIGHT, params.height - top); row++) {
            float moments[5] = {0};
            for (u32 j = 0; j < params.tap_count; j++) {
                UNROLL for (u32 i = 0; i < 5; i++) moments[i] += vertical[i][row][column + j] * taps[j];
            }
            float reference_variance = moments[1] - moments[0] * moments[0],
                  distorted_variance = MAX(moments[3] - moments[2] * moments[2], 0.0f),
                  covariance = moments[4] - moments[0] * moments[2];
            reference_variance = reference_variance < EPSILON ? 0 : reference_variance;
            float gain = covariance / (reference_variance + EPSILON),
                  noise_variance =
                      MAX(distorted_variance - gain * covariance, EPSILON) + params.neural_noise_variance;
            bool is_flat = reference_variance < params.neural_noise_variance,
                 is_gain_zero = covariance < 0 || distorted_variance < EPSILON;
            float reference_ratio = params.neural_noise_variance == 0 && reference_variance == 0
                                        ? F32_FROM_BITS(0x7fc00000)
                                        : reference_variance / params.neural_noise_variance + 1;
            GLOBAL float *output = terms + (top + row) * params.width + left + column;
            *output = is_flat ? 1 : approximate_log2(reference_ratio, &params.series);
            for (u32 i = 0; i < params.gain_limit_count; i++) {
                float limited_gain = is_gain_zero ? 0 : MIN(gain, gain_limits[i]);
                output += params.width * params.height;
                *output = is_flat ? 1 - distorted_variance * params.flat_penalty_slope
                                  : approximate_log2(
                                        limited_gain * limited_gain * reference_variance / noise_variance + 1,
                                        &params.series);
            }
        }
    }
    count_completed_group(results);
}
