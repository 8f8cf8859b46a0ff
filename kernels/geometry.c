/* Rotation, mirroring and cropping of one plane. Each work group copies one square tile, so the cache serves
 * the strided reads of a transposition. */

#define TILE_SIZE 64

typedef struct {
    u32 input_origin;
    i32 column_step, row_step;
    u32 output_origin, width, height, depth;
} GeometryParams;

KERNEL convert_geometry(GLOBAL Accumulator *results, GLOBAL const u8 *input, GLOBAL u8 *output,
                        GeometryParams p) {
    u32 tiles_per_row = (p.width + TILE_SIZE - 1) / TILE_SIZE;
    u32 left = GROUP_ID % tiles_per_row * TILE_SIZE, top = GROUP_ID / tiles_per_row * TILE_SIZE;
    FOR_EACH_IN_GROUP(i, TILE_SIZE * TILE_SIZE) {
        u32 x = left + i % TILE_SIZE, y = top + i / TILE_SIZE;
        if (x >= p.width || y >= p.height) continue;
        u32 sample =
            load_sample(input, p.input_origin + x * (u32)p.column_step + y * (u32)p.row_step, p.depth > 8);
        store_sample(output, p.output_origin + y * p.width + x, p.depth > 8, sample);
    }
    count_completed_group(results);
}
