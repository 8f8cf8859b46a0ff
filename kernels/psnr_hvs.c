/* PSNR-HVS-M: computes every block's error terms, then each plane's sequential single-precision sum.
 *
 * While the sum's exponent is unchanged, a chunk of blocks increments it by a number of ULPs that depends
 * only on the parity of its mantissa. The increments are computed in parallel for the two likely
 * exponents, then applied in order.
 */

#define BLOCKS_PER_CHUNK 128
#define BLOCK_STRIDE 7
#define ULPS_PER_BINADE (1u << 23)

typedef struct {
    u32 first_accumulator, depth;
    i32 lifting_factors[5 * 3];
} PsnrHvsParams;

typedef struct {
    u32 first_sample, width, blocks_per_row, block_count, first_chunk, end_chunk;
} PlaneParams;

typedef struct {
    float csf[64], masking_weights[64];
} CoefficientWeights;

INLINE u32 get_plane_index(GLOBAL const PlaneParams *planes) {
    return (GROUP_ID >= planes[0].end_chunk) + (GROUP_ID >= planes[1].end_chunk);
}

INLINE i32 multiply_q15(i32 value, i32 factor) { return (value * factor + 16384) >> 15; }

INLINE void rotate_pair(i32 a, i32 b, const i32 *factors, i32 direction, i32 *first, i32 *second) {
    a -= direction * multiply_q15(b, factors[0]);
    *second = b + direction * multiply_q15(a, factors[1]);
    *first = a - direction * multiply_q15(*second, factors[2]);
}

/* Daala's reversible DCT, in place on eight values `stride` apart. */
INLINE void compute_dct(i32 *x, u32 stride, const PsnrHvsParams *params) {
    i32 difference_0 = x[0] - x[7 * stride], sum_1 = x[stride] + x[6 * stride],
        difference_2 = x[2 * stride] - x[5 * stride], sum_3 = x[3 * stride] + x[4 * stride];
    i32 even_outer = x[0] - difference_0 / 2 + sum_3 / 2,
        even_inner = sum_1 / 2 - (x[2 * stride] - difference_2 / 2), odd_input = x[6 * stride] - sum_1 / 2;
    i32 odd_lifted_1 = difference_2 + multiply_q15(odd_input, params->lifting_factors[6]),
        odd_lifted_2 = odd_input + multiply_q15(odd_lifted_1, params->lifting_factors[7]);
    i32 odd_low = odd_lifted_2 / 2 - (sum_3 / 2 - x[4 * stride]),
        odd_high = difference_0 / 2 - (odd_lifted_1 - multiply_q15(odd_lifted_2, params->lifting_factors[8]));
    rotate_pair(even_outer, even_inner - sum_1, params->lifting_factors, 1, x, x + 4 * stride);
    rotate_pair(even_outer - sum_3, even_inner, params->lifting_factors + 3, 1, x + 6 * stride,
                x + 2 * stride);
    rotate_pair(odd_low, difference_0 - odd_high, params->lifting_factors + 9, -1, x + 7 * stride,
                x + stride);
    rotate_pair(odd_lifted_2 - odd_low, odd_high, params->lifting_factors + 12, -1, x + 5 * stride,
                x + 3 * stride);
}

/* Loads a block, applies the 2-D DCT, and returns the block's masking strength. */
INLINE float transform_block(GLOBAL const u8 *frame, u32 first_sample, u32 width,
                             GLOBAL const CoefficientWeights *weights, const PsnrHvsParams *params,
                             i32 *block) {
    i32 quadrant_sums[4] = {0};
    UNROLL for (u32 i = 0; i < 64; i++) {
        block[i] = (i32)load_sample(frame, first_sample + i / 8 * width + i % 8, params->depth > 8);
        quadrant_sums[i / 32 + i % 8 / 4 * 2] += block[i];
    }
    float mean = (float)(quadrant_sums[0] + quadrant_sums[1] + quadrant_sums[2] + quadrant_sums[3]) * 0x1p-6f,
          block_variance = 0, quadrant_variances[4] = {0}, quadrant_variance_sum = 0, weighted_energy = 0;
    UNROLL for (u32 i = 0; i < 64; i++) {
        u32 quadrant = i / 32 + i % 8 / 4 * 2;
        float block_deviation = (float)block[i] - mean,
              quadrant_deviation = (float)block[i] - (float)quadrant_sums[quadrant] * 0x1p-4f;
        block_variance += block_deviation * block_deviation;
        quadrant_variances[quadrant] += quadrant_deviation * quadrant_deviation;
    }
    block_variance *= 1.0f / 63.0f * 64.0f;
    UNROLL for (u32 i = 0; i < 4; i++) {
        quadrant_variance_sum += quadrant_variances[i] * (1.0f / 15.0f * 16.0f);
    }
    UNROLL for (u32 i = 0; i < 8; i++) compute_dct(block + i, 8, params);
    UNROLL for (u32 i = 0; i < 8; i++) compute_dct(block + 8 * i, 1, params);
    UNROLL for (u32 i = 1; i < 64; i++) {
        weighted_energy += (float)block[i] * (float)block[i] * weights->masking_weights[i];
    }
    return block_variance > 0 ? SQRT(weighted_energy * (quadrant_variance_sum / block_variance)) * 0x1p-5f
                              : 0;
}

/* A chunk's terms are stored coefficient-major, so that adjacent threads access adjacent words. */
KERNEL psnr_hvs_compute_terms(GLOBAL Accumulator *results, GLOBAL const u8 *reference_frame,
                              GLOBAL const u8 *distorted_frame, GLOBAL const PlaneParams *planes,
                              GLOBAL const CoefficientWeights *all_weights, GLOBAL float *terms,
                              GLOBAL float *chunk_totals, PsnrHvsParams params) {
    SHARED float block_totals[BLOCKS_PER_CHUNK];
    PlaneParams plane = planes[get_plane_index(planes)];
    GLOBAL const CoefficientWeights *weights = all_weights + get_plane_index(planes);
    FOR_EACH_IN_GROUP(lane, BLOCKS_PER_CHUNK) {
        /* Padding lanes compare the reference's first block with itself, which gives zero terms. */
        u32 block_index = (GROUP_ID - plane.first_chunk) * BLOCKS_PER_CHUNK + lane,
            is_valid = block_index < plane.block_count;
        u32 offset = block_index / plane.blocks_per_row * plane.width + block_index % plane.blocks_per_row;
        u32 first_sample = plane.first_sample + is_valid * offset * BLOCK_STRIDE;
        i32 reference[64], distorted[64];
        float reference_masking =
            transform_block(reference_frame, first_sample, plane.width, weights, &params, reference);
        float distorted_masking = transform_block(is_valid ? distorted_frame : reference_frame, first_sample,
                                                  plane.width, weights, &params, distorted),
              total = 0;
        UNROLL for (u32 i = 0; i < 64; i++) {
            float error = (float)ABS(reference[i] - distorted[i]) -
                          (i ? MAX(reference_masking, distorted_masking) / weights->masking_weights[i] : 0);
            error = MAX(error, 0) * weights->csf[i];
            terms[(GROUP_ID * 64 + i) * BLOCKS_PER_CHUNK + lane] = error * error;
            total += error * error;
        }
        block_totals[lane] = total;
    }
    BARRIER();
    if (LOCAL_ID == 0) {
        float total = 0;
        for (u32 lane = 0; lane < BLOCKS_PER_CHUNK; lane++) total += block_totals[lane];
        chunk_totals[GROUP_ID] = total;
    }
    count_completed_group(results);
}

/* Adds one block's terms to the sum with the bits `sum_bits`, and returns its bits. */
INLINE u32 add_block(u32 sum_bits, GLOBAL const float *terms, u32 chunk, u32 lane) {
    float sum = F32_FROM_BITS(sum_bits);
    UNROLL_BY_8 for (u32 i = 0; i < 64; i++) sum += terms[(chunk * 64 + i) * BLOCKS_PER_CHUNK + lane];
    return F32_TO_BITS(sum);
}

/* Each block's increment, in ULPs, to a sum with the bits `start_bits`. It saturates at one binade. */
INLINE void compute_block_increments(LOCAL u32 *increments, u32 start_bits, GLOBAL const float *terms,
                                     u32 chunk) {
    FOR_EACH_IN_GROUP(lane, BLOCKS_PER_CHUNK) {
        u32 increment = add_block(start_bits, terms, chunk, lane) - start_bits;
        increments[lane] = MIN(increment, ULPS_PER_BINADE);
    }
}

/* `ulps` is indexed as [`exponent` minus the sum's exponent field][mantissa parity]. */
typedef struct {
    u32 exponent, ulps[2][2];
} ChunkIncrements;

KERNEL psnr_hvs_compute_increments(GLOBAL Accumulator *results, GLOBAL const PlaneParams *planes,
                                   GLOBAL const float *terms, GLOBAL const float *chunk_totals,
                                   GLOBAL ChunkIncrements *chunk_increments, PsnrHvsParams params) {
    SHARED float partial_sums[GROUP_SIZE];
    SHARED u32 increments[4][BLOCKS_PER_CHUNK];
    u32 first_chunk = planes[get_plane_index(planes)].first_chunk;
    float prefix_sum = 0;
    FOR_EACH_IN_GROUP(i, GROUP_ID - first_chunk) prefix_sum += chunk_totals[first_chunk + i];
    partial_sums[LOCAL_ID] = prefix_sum;
    BARRIER();
    /* The sequential sum is rarely more than 1/16 above this estimate, or below half of it. */
    prefix_sum = 0;
    for (u32 i = 0; i < GROUP_SIZE; i++) prefix_sum += partial_sums[i];
    u32 exponent = MAX(F32_TO_BITS(prefix_sum * 1.0625f) / ULPS_PER_BINADE, 1);
    for (u32 i = 0; i < 4; i++)
        compute_block_increments(increments[i], (exponent - i / 2) * ULPS_PER_BINADE + i % 2, terms,
                                 GROUP_ID);
    BARRIER();
    FOR_EACH_IN_GROUP(i, 4) {
        u32 sum_bits = i % 2;
        for (u32 lane = 0; lane < BLOCKS_PER_CHUNK; lane++)
            sum_bits += increments[i / 2 * 2 + sum_bits % 2][lane];
        chunk_increments[GROUP_ID].ulps[i / 2][i % 2] = sum_bits - i % 2;
        if (i == 0) chunk_increments[GROUP_ID].exponent = exponent;
    }
    count_completed_group(results);
}

/* One work group per plane. It advances by whole chunks, and by blocks where the exponent changes or was
 * mispredicted. */
KERNEL psnr_hvs_accumulate(GLOBAL Accumulator *results, GLOBAL const PlaneParams *planes,
                           GLOBAL const float *terms, GLOBAL const ChunkIncrements *chunk_increments,
                           PsnrHvsParams params) {
    SHARED u32 increments[2][BLOCKS_PER_CHUNK], state[2];
    u32 sum_bits = 0, chunk = planes[GROUP_ID].first_chunk, end_chunk = planes[GROUP_ID].end_chunk, lane = 0;
    for (bool has_more = true; has_more;) {
        if (LOCAL_ID == 0) {
            for (; lane == 0 && chunk < end_chunk; chunk++) {
                ChunkIncrements current = chunk_increments[chunk];
                u32 exponent_difference = current.exponent - sum_bits / ULPS_PER_BINADE;
                u32 even_increment = exponent_difference ? current.ulps[1][0] : current.ulps[0][0],
                    odd_increment = exponent_difference ? current.ulps[1][1] : current.ulps[0][1];
                if (exponent_difference > 1 ||
                    sum_bits % ULPS_PER_BINADE + (sum_bits % 2 ? odd_increment : even_increment) >=
                        ULPS_PER_BINADE)
                    break;
                sum_bits += sum_bits % 2 ? odd_increment : even_increment;
            }
            state[0] = chunk, state[1] = sum_bits / ULPS_PER_BINADE * ULPS_PER_BINADE;
        }
        BARRIER();
        has_more = state[0] < end_chunk;
        for (u32 i = 0; has_more && i < 2; i++)
            compute_block_increments(increments[i], state[1] + i, terms, state[0]);
        BARRIER();
        if (LOCAL_ID == 0 && has_more) {
            for (; lane < BLOCKS_PER_CHUNK &&
                   sum_bits % ULPS_PER_BINADE + increments[sum_bits % 2][lane] < ULPS_PER_BINADE;
                 lane++)
                sum_bits += increments[sum_bits % 2][lane];
            if (lane < BLOCKS_PER_CHUNK) sum_bits = add_block(sum_bits, terms, chunk, lane++);
            if (lane == BLOCKS_PER_CHUNK) lane = 0, chunk++;
        }
    }
    if (LOCAL_ID == 0) accumulate_global(results + params.first_accumulator + GROUP_ID, sum_bits);
    count_completed_group(results);
}
