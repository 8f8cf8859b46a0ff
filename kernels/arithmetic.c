/* The operations whose rounding the kernels rely on, for comparison with the host's. */

typedef struct {
    u32 triple_count;
} ArithmeticParams;

#define ITEMS_PER_GROUP 1024

/* Writes three results for each triple of operands. */
KERNEL arithmetic_f32(GLOBAL Accumulator *results, GLOBAL const float *operands, GLOBAL float *output,
                      ArithmeticParams p) {
    FOR_EACH_GROUP_ITEM(i, p.triple_count) {
        u32 offset = 3 * i;
        float a = operands[offset], b = operands[offset + 1], c = operands[offset + 2];
        output[offset] = a * b + c;
        output[offset + 1] = a / b;
        output[offset + 2] = SQRT(a);
    }
    count_completed_group(results);
}

/* Writes nine results for each triple of operands. */
KERNEL arithmetic_f64(GLOBAL Accumulator *results, GLOBAL const u64 *operands, GLOBAL u64 *output,
                      ArithmeticParams p) {
    FOR_EACH_GROUP_ITEM(i, p.triple_count) {
        GLOBAL const u64 *bits = operands + 3 * i;
        GLOBAL u64 *result = output + 9 * i;
        f64 a = f64_from_bits(bits[0]), b = f64_from_bits(bits[1]), c = f64_from_bits(bits[2]);
        result[0] = f64_to_bits(f64_add(f64_mul(a, b), c));
        result[1] = f64_to_bits(f64_sub(a, b));
        result[2] = f64_to_bits(f64_div(a, c));
        result[3] = f64_less(a, b);
        result[4] = (u64)f64_to_i64(a);
        result[5] = f64_to_bits(f64_from_i32((i32)bits[0]));
        result[6] = f64_to_bits(f64_from_f32(F32_FROM_BITS(bits[1] & 0xbfffffff)));
        result[7] = F32_TO_BITS(f64_to_f32(f64_mul(a, f64_from_f32(bits[2] & 1 ? 1.0f : 0x1p-100f))));
        result[8] = f64_to_bits(f64_sqrt(f64_from_bits(bits[0] << 1 >> 1)));
    }
    count_completed_group(results);
}
