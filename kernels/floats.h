/* Helpers that the floating-point features share: sample loading, resampling, logarithms and powers. */

typedef struct {
    /* A depth of 32 means float samples. A tap count of 0 disables resampling. */
    u32 first_sample, width, height, depth, scaled_width, scaled_height, tap_count, is_normalized;
} ResamplingParams;

typedef struct {
    u32 source_index;
    float weight;
} Tap;

/* The samples of `plane` minus the mid-range value, or minus `later_plane` if `is_difference`. */
typedef struct {
    GLOBAL const u8 *plane, *later_plane;
    u32 first_sample;
    bool is_difference;
} SampleSource;

INLINE float load_centered_sample(SampleSource source, const ResamplingParams *scaling, u32 x, u32 y) {
    u32 index = source.first_sample + y * scaling->width + x;
    if (scaling->depth == 32) return ((GLOBAL const float *)source.plane)[index];
    i32 offset = source.is_difference ? (i32)load_sample(source.later_plane, index, scaling->depth > 8)
                                      : 1 << (scaling->depth - 1);
    return (float)((i32)load_sample(source.plane, index, scaling->depth > 8) - offset) *
           get_8bit_scale(scaling->depth);
}

INLINE float load_resampled(SampleSource source, GLOBAL const Tap *taps, const ResamplingParams *scaling,
                            u32 x, u32 y) {
    if (!scaling->tap_count) return load_centered_sample(source, scaling, x, y);
    float sum = 0, weight_sum = 0;
    for (u32 j = 0; j < scaling->tap_count; j++) {
        for (u32 i = 0; i < scaling->tap_count; i++) {
            Tap horizontal = taps[x * scaling->tap_count + i],
                vertical = taps[(scaling->scaled_width + y) * scaling->tap_count + j];
            sum += load_centered_sample(source, scaling, horizontal.source_index, vertical.source_index) *
                   (horizontal.weight * vertical.weight);
            weight_sum += horizontal.weight * vertical.weight;
        }
    }
    return scaling->is_normalized ? sum / weight_sum : sum;
}

/* The mirrored index that tap `tap` reads, for a window at `center` in a line of `length` samples. */
INLINE u32 get_tap_index(u32 tap_count, u32 tap, u32 center, u32 length) {
    return mirror_index((i32)(center + tap - tap_count / 2), length, false);
}

typedef struct {
    float logarithm[8], exponential[7];
} PolynomialCoefficients;

/* Evaluates x * P(x) by Horner's method. `coefficients` starts with the highest power. */
INLINE float evaluate_polynomial(float x, const float *coefficients, u32 coefficient_count) {
    float sum = x * coefficients[0];
    UNROLL for (u32 i = 1; i < 8; i++) {
        if (i < coefficient_count) sum = (sum + coefficients[i]) * x;
    }
    return sum;
}

INLINE float approximate_log2(float x, const PolynomialCoefficients *series) {
    u32 bits = F32_TO_BITS(x) & 0x7fffffff;
    float fraction = F32_FROM_BITS((bits & 0x7fffff) | 0x3f800000) - 1;
    return (float)((i32)(bits >> 23) - 127) + evaluate_polynomial(fraction, series->logarithm, 8);
}

INLINE float approximate_power(float x, float exponent, const PolynomialCoefficients *series) {
    float result_log2 = approximate_log2(x, series) * exponent;
    result_log2 = MIN(MAX(result_log2, -127.0f), 128.0f);
    i32 biased_exponent = (i32)(result_log2 + 127.5f);
    return (evaluate_polynomial(result_log2 - (float)(biased_exponent - 127), series->exponential, 7) + 1) *
           F32_FROM_BITS(biased_exponent << 23);
}

#define LOAD_BATCH_SIZE 32

/* Loads the values of a line from index `first` on, all at once, which hides the memory latency from a serial sum.
 * Beyond `length`, they are zero. */
INLINE void load_batch(float *values, GLOBAL const float *line, u32 stride, u32 first, u32 length) {
    UNROLL for (u32 i = 0; i < LOAD_BATCH_SIZE; i++) values[i] =
        first + i < length ? line[(first + i) * stride] : 0;
}

/* Passes the bits of two floats to the host, in an accumulator that nothing else adds to. */
INLINE void store_float_pair(GLOBAL Accumulator *accumulator, float first, float second) {
    accumulate_global(accumulator, (u64)F32_TO_BITS(second) << 32 | F32_TO_BITS(first));
}
