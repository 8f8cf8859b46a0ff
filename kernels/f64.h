/* Bit-exact double precision on every device: native where supported, otherwise emulated with integers.
 *
 * Operands and results must be zero or normal. Infinities, NaNs and subnormals are not supported.
 */
#ifdef NATIVE_FP64

typedef double f64;
INLINE f64 f64_from_bits(u64 bits) { return F64_FROM_BITS(bits); }
INLINE u64 f64_to_bits(f64 a) { return F64_TO_BITS(a); }
INLINE f64 f64_from_i32(i32 a) { return (f64)a; }
INLINE f64 f64_from_f32(float a) { return (f64)a; }
INLINE i64 f64_to_i64(f64 a) { return (i64)a; }
INLINE float f64_to_f32(f64 a) { return (float)a; }
INLINE f64 f64_sqrt(f64 a) { return SQRT_F64(a); }
INLINE bool f64_less(f64 a, f64 b) { return a < b; }
INLINE f64 f64_add(f64 a, f64 b) { return a + b; }
INLINE f64 f64_sub(f64 a, f64 b) { return a - b; }
INLINE f64 f64_mul(f64 a, f64 b) { return a * b; }
INLINE f64 f64_div(f64 a, f64 b) { return a / b; }

#else

typedef u64 f64;
#define F64_SIGN ((u64)1 << 63)
#define F64_IMPLICIT_BIT ((u64)1 << 52)

/* The magnitude of `a` is f64_significand(a) * 2^f64_exponent(a). */
INLINE u64 f64_significand(f64 a) { return a << 1 ? (a & (F64_IMPLICIT_BIT - 1)) | F64_IMPLICIT_BIT : 0; }
INLINE i32 f64_exponent(f64 a) { return (i32)(a >> 52 & 0x7ff) - 1075; }

/* Rounds significand * 2^exponent to nearest, ties to even. An inexact `significand` must have its lowest
 * (sticky) bit set and at least 55 significant bits. */
INLINE f64 f64_round(u64 sign, u64 significand, i32 exponent) {
    if (!significand) return sign;
    i32 leading_zeros = CLZ64(significand);
    u64 truncated = significand << leading_zeros >> 11;
    u64 remainder = significand << leading_zeros & 0x7ff;
    bool rounds_up = remainder + (truncated & 1) > 0x400;
    return sign | (((u64)(exponent - leading_zeros + 1085) << 52) + truncated + rounds_up);
}

INLINE f64 f64_from_bits(u64 bits) { return bits; }
INLINE u64 f64_to_bits(f64 a) { return a; }
INLINE f64 f64_from_i32(i32 a) { return f64_round(a < 0 ? F64_SIGN : 0, (u64)ABS((i64)a), 0); }

INLINE f64 f64_from_f32(float a) {
    u32 bits = F32_TO_BITS(a), biased_exponent = bits >> 23 & 0xff;
    u32 significand = (bits & 0x7fffff) | (biased_exponent ? 0x800000 : 0);
    return f64_round((u64)(bits >> 31) << 63, significand, (i32)MAX(biased_exponent, 1) - 150);
}

INLINE i64 f64_to_i64(f64 a) {
    i32 exponent = f64_exponent(a);
    u64 magnitude =
        exponent < 0 ? f64_significand(a) >> MIN(-exponent, 63) : f64_significand(a) << exponent;
    return a & F64_SIGN ? -(i64)magnitude : (i64)magnitude;
}

/* The result may be subnormal. */
INLINE float f64_to_f32(f64 a) {
    i32 biased_exponent = f64_exponent(a) + 179;
    i32 shift = MIN(29 + MAX(1 - biased_exponent, 0), 62);
    u64 truncated = f64_significand(a) >> shift;
    u64 remainder = f64_significand(a) - (truncated << shift);
    truncated += remainder + (truncated & 1) > (u64)1 << (shift - 1);
    return F32_FROM_BITS((u32)(a >> 63) << 31 | (((u32)MAX(biased_exponent - 1, 0) << 23) + (u32)truncated));
}

/* Restoring square root, one result bit per step. */
INLINE f64 f64_sqrt(f64 a) {
    i32 parity = f64_exponent(a) & 1;
    u64 radicand = f64_significand(a) << (10 + parity), root = 0, remainder = 0;
    for (u32 step = 0; step < 56; step++, radicand <<= 2) {
        remainder = remainder << 2 | radicand >> 62;
        bool root_bit = remainder > 4 * root;
        remainder -= root_bit ? 4 * root + 1 : 0;
        root = 2 * root + root_bit;
    }
    return f64_round(a & F64_SIGN, root << 1 | (remainder != 0), (f64_exponent(a) - parity) / 2 - 30);
}

/* Maps `a` to an integer with the same ordering. */
INLINE i64 f64_sort_key(f64 a) { return a & F64_SIGN ? -(i64)(a ^ F64_SIGN) : (i64)a; }
INLINE bool f64_less(f64 a, f64 b) { return f64_sort_key(a) < f64_sort_key(b); }

INLINE f64 f64_add(f64 a, f64 b) {
    f64 larger = a << 1 < b << 1 ? b : a, smaller = a ^ b ^ larger;
    i32 shift = MIN(f64_exponent(larger) - f64_exponent(smaller), 63);
    u64 unshifted = f64_significand(smaller) << 10, aligned = unshifted >> shift;
    aligned |= aligned << shift != unshifted;
    u64 sum = (f64_significand(larger) << 10) + ((a ^ b) & F64_SIGN ? -aligned : aligned);
    return f64_round((sum ? larger : a & b) & F64_SIGN, sum, f64_exponent(larger) - 10);
}

INLINE f64 f64_sub(f64 a, f64 b) { return f64_add(a, b ^ F64_SIGN); }

INLINE f64 f64_mul(f64 a, f64 b) {
    u64 x = f64_significand(a) << 11, y = f64_significand(b) << 11;
    return f64_round((a ^ b) & F64_SIGN, MUL_HIGH64(x, y) | (x * y != 0),
                     f64_exponent(a) + f64_exponent(b) + 42);
}

/* Long division in three digits of 19 bits. A single-precision estimate of each is within 1. */
INLINE f64 f64_div(f64 a, f64 b) {
    i64 remainder = (i64)f64_significand(a), divisor = (i64)f64_significand(b);
    float scale = 524288.0f / (float)(i32)(divisor >> 23);
    u64 quotient = 0;
    for (u32 step = 0; step < 3; step++) {
        u32 digit = (u32)((float)(u32)(remainder >> 23) * scale);
        remainder = (i64)(((u64)remainder << 19) - digit * (u64)divisor);
        i32 error = (remainder >= divisor) - (remainder < 0);
        remainder -= error * divisor;
        quotient = (quotient << 19) + (digit + (u32)error);
    }
    return f64_round((a ^ b) & F64_SIGN, quotient << 1 | (remainder != 0),
                     f64_exponent(a) - f64_exponent(b) - 58);
}

#endif
