/* What the color conversions share: the operations of src/preprocess/color/{rows,power_curve}.rs. */

/* Adding this to a float below 2^22 in magnitude leaves the nearest integer in the low bits of the sum. */
#define ROUNDING_BIAS 12582912.0f

typedef struct {
    float gains[3 * 3], offsets[3];
} AffineMap;

typedef struct {
    float exponent, min_input;
} PowerCurve;

INLINE float clip_value(float value, float low, float high) {
    value = MAX(value, low);
    return MIN(value, high);
}

/* Clips `value`, and rounds it to nearest with ties to even. */
INLINE void store_quantized(GLOBAL u8 *frame, u32 index, u32 depth, float value) {
    u32 bits = F32_TO_BITS(clip_value(value, 0.0f, (float)((1u << depth) - 1)) + ROUNDING_BIAS);
    if (depth > 8) {
        ((GLOBAL u16 *)frame)[index] = (u16)bits;
    } else {
        frame[index] = (u8)bits;
    }
}

INLINE float evaluate_power_curve(PowerCurve curve, float x) {
    i32 bits = (i32)F32_TO_BITS(clip_value(x, curve.min_input, 1.0f));
    i32 octave = (bits - (i32)F32_TO_BITS(0.70710678f)) >> 23;
    float mantissa = F32_FROM_BITS((u32)bits - ((u32)octave << 23));
    float ratio = (mantissa - 1.0f) / (mantissa + 1.0f);
    float square = ratio * ratio;
    float logarithm =
        ratio * (2.0f + square * (2.0f / 3.0f + square * (2.0f / 5.0f + square * (2.0f / 7.0f))));
    float power = ((float)octave + logarithm * 1.44269504f) * curve.exponent;

    float biased_power = power + ROUNDING_BIAS;
    float t = (power - (biased_power - ROUNDING_BIAS)) * 0.69314718f;
    float tail = 1.0f / 6.0f + t * (1.0f / 24.0f + t * (1.0f / 120.0f + t * (1.0f / 720.0f)));
    float exponential = 1.0f + t * (1.0f + t * (0.5f + t * tail));
    return F32_FROM_BITS(F32_TO_BITS(exponential) + (F32_TO_BITS(biased_power) << 23));
}
