/* Conversion to a higher bit depth, by a left shift. */

#define ITEMS_PER_GROUP 8192

typedef struct {
    u32 first_sample, sample_count, input_depth, shift;
} DepthParams;

KERNEL convert_depth(GLOBAL Accumulator *results, GLOBAL const u8 *input, GLOBAL u16 *output, DepthParams p) {
    FOR_EACH_GROUP_ITEM(i, p.sample_count) {
        u32 index = p.first_sample + i;
        output[index] = (u16)(load_sample(input, index, p.input_depth > 8) << p.shift);
    }
    count_completed_group(results);
}
