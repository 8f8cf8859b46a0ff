/* The conversion of src/feature/linear_rgb.rs, from Y'CbCr to linear RGB. */

typedef struct {
    float sample_scale, black_level, chroma_center, range_gains[2], chroma_to_rgb[4];
} YcbcrMatrix;

INLINE void convert_to_linear_rgb(GLOBAL const u8 *source, GLOBAL const float *eotf_table, u32 x, u32 y,
                                  Size size, Size chroma_size, u32 depth, const YcbcrMatrix *matrix,
                                  float *rgb) {
    u32 index = y * size.width + x;
    u32 cb_index = size.width * size.height +
                   get_chroma_index(y, size.height, chroma_size.height) * chroma_size.width +
                   get_chroma_index(x, size.width, chroma_size.width);
    float sample_scale = get_8bit_scale(depth) * matrix->sample_scale;
    float luma = ((float)load_sample(source, index, depth > 8) * sample_scale - matrix->black_level) *
                 matrix->range_gains[0];
    float cb = ((float)load_sample(source, cb_index, depth > 8) * sample_scale - matrix->chroma_center) *
               matrix->range_gains[1];
    u32 cr_index = cb_index + chroma_size.width * chroma_size.height;
    float cr = ((float)load_sample(source, cr_index, depth > 8) * sample_scale - matrix->chroma_center) *
               matrix->range_gains[1];
    float signals[3] = {luma + cr * matrix->chroma_to_rgb[0],
                        luma + cb * matrix->chroma_to_rgb[1] + cr * matrix->chroma_to_rgb[2],
                        luma + cb * matrix->chroma_to_rgb[3]};
    UNROLL for (u32 i = 0; i < 3; i++) {
        float position = MIN(MAX(signals[i], 0.0f), 1.0f) * 1023;
        u32 table_index = (u32)position;
        rgb[i] =
            eotf_table[2 * table_index] + eotf_table[2 * table_index + 1] * (position - (float)table_index);
    }
}
