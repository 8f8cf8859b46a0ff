/* Helpers for all kernels: loops, sample loads, 64-bit accumulators and the completed-group counter. */

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define ABS(a) ((a) < 0 ? -(a) : (a))

/* Distributes the indices 0 to count - 1 over the threads of a work group. */
#define FOR_EACH_IN_GROUP(i, count) for (u32 i = LOCAL_ID; i < (count); i += GROUP_SIZE)

/* Distributes them over all work groups, ITEMS_PER_GROUP to each. The kernel's source file defines that. */
#define FOR_EACH_GROUP_ITEM(i, count)                                                                        \
    for (u32 i = GROUP_ID * ITEMS_PER_GROUP + LOCAL_ID;                                                      \
         i < MIN(GROUP_ID * ITEMS_PER_GROUP + ITEMS_PER_GROUP, count); i += GROUP_SIZE)

typedef struct {
    u32 width, height;
} Size;

/* Reflects `index` into 0 to length - 1. The first sample is never duplicated; the last is if
 * `repeats_last`. */
INLINE u32 mirror_index(i32 index, u32 length, bool repeats_last) {
    i32 mirrored = 2 * (i32)length - (repeats_last ? 1 : 2) - ABS(index);
    return (u32)MAX(MIN(ABS(index), mirrored), 0);
}

/* Loads sample `index` of `plane`, which has 16-bit samples if `is_16bit` and 8-bit samples otherwise. */
INLINE u32 load_sample(GLOBAL const u8 *plane, u32 index, bool is_16bit) {
    return is_16bit ? ((GLOBAL const u16 *)plane)[index] : plane[index];
}

/* Stores `value` as sample `index` of such a plane. */
INLINE void store_sample(GLOBAL u8 *plane, u32 index, bool is_16bit, u32 value) {
    if (is_16bit) ((GLOBAL u16 *)plane)[index] = (u16)value;
    else plane[index] = (u8)value;
}

/* The factor 2^(8 - depth), which scales a sample to the 8-bit range. */
INLINE float get_8bit_scale(u32 depth) { return F32_FROM_BITS((135 - depth) << 23); }

/* A 64-bit accumulator in two words, since not every device has 64-bit atomics. Its value is valid only after
 * all additions have completed. */
typedef struct {
    u32 low, high;
} Accumulator;

#define ADD_TO_ACCUMULATOR(sum, value)                                                                       \
    u32 low = (u32)value, high = (u32)(value >> 32);                                                         \
    if (low) high += ATOMIC_ADD(&sum->low, low) + low < low;                                                 \
    if (high) ATOMIC_ADD(&sum->high, high);

INLINE void accumulate_local(LOCAL Accumulator *sum, u64 value){ADD_TO_ACCUMULATOR(sum, value)} INLINE
    void accumulate_global(GLOBAL Accumulator *sum, u64 value){ADD_TO_ACCUMULATOR(sum, value)}

#define READ_ACCUMULATOR(sum) ((u64)(sum).high << 32 | (sum).low)

/* Zeroes `count` accumulators in local memory. A barrier must follow. */
INLINE void clear_accumulators(LOCAL Accumulator *sums, u32 count) {
    FOR_EACH_IN_GROUP(i, count) sums[i].low = sums[i].high = 0;
}

/* Every kernel ends with this. The host compares results[0] with the number of work groups that it launched. */
INLINE void count_completed_group(GLOBAL Accumulator *results) {
    if (LOCAL_ID == 0) ATOMIC_ADD(&results[0].low, 1u);
}

// The chroma column or row that covers a luma one. `chroma_length` may be rounded down.
INLINE u32 get_chroma_index(u32 luma_index, u32 luma_length, u32 chroma_length) {
    return MIN(luma_index >> (chroma_length < luma_length), chroma_length - 1);
}
