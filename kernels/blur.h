/* The separable blur of src/feature/floats/bands.rs, for one tile of several planes, in shared memory. */

#define MAX_BLUR_RADIUS 16
#define BLUR_PADDED_WIDTH 128
#define BLUR_TILE_HEIGHT 8
/* With this pitch, the threads of the horizontal pass have few shared-memory bank conflicts. */
#define BLUR_PITCH 132
/* Each row of a tile is divided into this many runs of adjacent pixels. */
#define BLUR_RUN_COUNT 16

typedef struct {
    u32 width, height;
    /* Beyond an edge, a plane is zero unless `is_mirrored`. The mirror image may repeat the last value. */
    u32 is_mirrored, repeats_edge;
    float taps[2 * MAX_BLUR_RADIUS + 1];
} TileBlurParams;

typedef struct {
    float values[BLUR_TILE_HEIGHT][BLUR_PITCH];
} BlurredPlane;

/* The index of the value at `position` of a line. It is at least `length` if that value is zero. */
INLINE u32 map_padded_index(i32 position, u32 length, const TileBlurParams *params) {
    i32 gap = (i32)params->repeats_edge, mirrored = MAX(position, -gap - position);
    return (u32)(params->is_mirrored ? MIN(mirrored, 2 * (i32)length - 2 + gap - position) : position);
}

INLINE u32 get_blur_tile_width(u32 radius) {
    return (BLUR_PADDED_WIDTH - 2 * radius) / BLUR_RUN_COUNT * BLUR_RUN_COUNT;
}

/* Sets `origin` to the first column and row of the work group's tile. */
INLINE void locate_blur_tile(u32 *origin, const TileBlurParams *params, u32 radius) {
    u32 tile_width = get_blur_tile_width(radius),
        tiles_per_row = (params->width + tile_width - 1) / tile_width;
    origin[0] = GROUP_ID % tiles_per_row * tile_width,
    origin[1] = GROUP_ID / tiles_per_row * BLUR_TILE_HEIGHT;
}

/* Filters the window at each of the first `count` positions of `values`. */
INLINE void filter_line(float *sums, u32 count, const float *values, const TileBlurParams *params,
                        u32 radius) {
    UNROLL for (u32 i = 0; i < count; i++) {
        float sum = 0;
        UNROLL for (u32 tap = 0; tap <= 2 * radius; tap++) sum = FMA(values[i + tap], params->taps[tap], sum);
        sums[i] = sum;
    }
}

/* Blurs a tile's rows, from `top` on, of one column of a plane vertically. */
INLINE void blur_column(float *sums, GLOBAL const float *column, u32 top, const TileBlurParams *params,
                        u32 radius) {
    float values[BLUR_TILE_HEIGHT + 2 * MAX_BLUR_RADIUS];
    if (top >= radius && top + BLUR_TILE_HEIGHT + radius <= params->height) {
        column += (top - radius) * params->width;
        UNROLL for (u32 i = 0; i < BLUR_TILE_HEIGHT + 2 * radius; i++) values[i] = *column,
                                                                       column += params->width;
    } else {
        UNROLL for (u32 i = 0; i < BLUR_TILE_HEIGHT + 2 * radius; i++) {
            u32 y = map_padded_index((i32)(top + i - radius), params->height, params);
            values[i] = y < params->height ? column[y * params->width] : 0;
        }
    }
    filter_line(sums, BLUR_TILE_HEIGHT, values, params, radius);
}

/* Blurs the tile at `origin` of `plane_count` consecutive planes into `blurred`, which needs one more element.
 * `gains` has that of each column, and then that of each row. `radius` must be a constant. */
INLINE void blur_tile(LOCAL BlurredPlane *blurred, GLOBAL const float *planes, u32 plane_count,
                      GLOBAL const float *gains, const u32 *origin, const TileBlurParams *params,
                      u32 radius) {
    u32 width = params->width, height = params->height,
        run_length = get_blur_tile_width(radius) / BLUR_RUN_COUNT;
    u32 run_count = MIN(BLUR_RUN_COUNT, (width - origin[0] + run_length - 1) / run_length);
    FOR_EACH_IN_GROUP(column, run_count * run_length + 2 * radius) {
        u32 x = map_padded_index((i32)(origin[0] + column - radius), width, params);
        float row_gains[BLUR_TILE_HEIGHT];
        UNROLL for (u32 i = 0; i < BLUR_TILE_HEIGHT; i++) row_gains[i] =
            gains[width + MIN(origin[1] + i, height - 1)];
        NO_UNROLL for (u32 plane = 0; plane < plane_count; plane++) {
            float sums[BLUR_TILE_HEIGHT] = {0};
            if (x < width)
                blur_column(sums, planes + (u64)plane * width * height + x, origin[1], params, radius);
            UNROLL for (u32 i = 0; i < BLUR_TILE_HEIGHT; i++) blurred[plane + 1].values[i][column] =
                sums[i] * row_gains[i];
        }
    }
    NO_UNROLL for (u32 plane = 0; plane < plane_count; plane++) {
        BARRIER();
        FOR_EACH_IN_GROUP(run, BLUR_TILE_HEIGHT * run_count) {
            u32 row = run % BLUR_TILE_HEIGHT, column = run / BLUR_TILE_HEIGHT * run_length;
            if (origin[1] + row >= height) continue;
            float sums[BLUR_PADDED_WIDTH / BLUR_RUN_COUNT],
                values[BLUR_PADDED_WIDTH / BLUR_RUN_COUNT + 2 * MAX_BLUR_RADIUS];
            UNROLL for (u32 i = 0; i < run_length + 2 * radius; i++) values[i] =
                blurred[plane + 1].values[row][column + i];
            filter_line(sums, run_length, values, params, radius);
            UNROLL for (u32 i = 0; i < run_length; i++) blurred[plane].values[row][column + i] = sums[i];
        }
    }
    BARRIER();
}

/* Runs its body for each pixel (`x`, `y`) of the tile at `origin`. There, BLURRED_VALUE returns a plane's result. */
#define FOR_EACH_BLURRED_PIXEL(x, y, origin, params, radius)                                                 \
    FOR_EACH_IN_GROUP(column, MIN(get_blur_tile_width(radius), (params)->width - origin[0]))                 \
    for (u32 x = origin[0] + column, y = origin[1]; y < MIN(origin[1] + BLUR_TILE_HEIGHT, (params)->height); \
         y++)

#define BLURRED_VALUE(plane, gains, origin, x, y) ((plane).values[y - origin[1]][x - origin[0]] * gains[x])
