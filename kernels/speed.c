/* SpEED-QA, from samples to a plane's score. Every sum has the same order and precision as on the CPU.
 *
 * A picture index is 2 * plane for the reference, and 2 * plane + 1 for the distorted frame.
 */

#define DOWNSAMPLING_FACTOR 16
#define BLOCK_SIZE 5
#define BLOCK_AREA 25
#define ITEMS_PER_GROUP 128
#define NOT_A_NUMBER F32_FROM_BITS(0x7fc00000)

typedef struct {
    u64 epsilon, log2_2_pi_e, exponent_carry, log2_series[11];
    u32 accumulator_index, is_temporal;
    /* The first plane. */
    ResamplingParams plane;
    /* The two filter lengths, then the downsampled plane's size in samples and in blocks. */
    u32 antialias_len, local_mean_len, width, height, block_columns, block_rows;
    u32 max_qr_steps;
    float noise_variance, entropy_floor, variance_blends[2];
    u32 padding;
} SpeedParams;

typedef struct {
    float covariance[BLOCK_AREA][BLOCK_AREA], q[BLOCK_AREA][BLOCK_AREA], r[BLOCK_AREA][BLOCK_AREA],
        eigenvalues[BLOCK_AREA];
} CovarianceModel;

/* Distributes `count` items of every picture over the work-groups and their threads. */
#define FOR_EACH_PICTURE_ITEM(picture, item, count)                                                          \
    u32 group_count = ((count) + ITEMS_PER_GROUP - 1) / ITEMS_PER_GROUP, picture = GROUP_ID / group_count,   \
        first_item = GROUP_ID % group_count * ITEMS_PER_GROUP;                                               \
    for (u32 item = first_item + LOCAL_ID; item < MIN(first_item + ITEMS_PER_GROUP, count);                  \
         item += GROUP_SIZE)

INLINE f64 to_f64(float value) { return f64_from_f32(value); }
INLINE bool is_below_epsilon(float value, const SpeedParams *p) {
    return value < 1 && f64_less(to_f64(value), f64_from_bits(p->epsilon));
}

KERNEL speed_downsample(GLOBAL Accumulator *results, GLOBAL const u8 *reference, GLOBAL const u8 *distorted,
                        GLOBAL const u8 *next_reference, GLOBAL const u8 *next_distorted,
                        GLOBAL const Tap *taps, GLOBAL const float *window, GLOBAL float *downsampled,
                        SpeedParams p) {
    FOR_EACH_PICTURE_ITEM(picture, item, p.width * p.height) {
        SampleSource signal = {
            picture % 2 ? distorted : reference, picture % 2 ? next_distorted : next_reference,
            p.plane.first_sample + picture / 2 * p.plane.width * p.plane.height, p.is_temporal != 0};
        float sum = 0;
        for (u32 i = 0; i < p.antialias_len; i++) {
            u32 x =
                get_tap_index(p.antialias_len, i, item % p.width * DOWNSAMPLING_FACTOR, p.plane.scaled_width);
            float vertical = 0;
            for (u32 j = 0; j < p.antialias_len; j++) {
                u32 y = get_tap_index(p.antialias_len, j, item / p.width * DOWNSAMPLING_FACTOR,
                                      p.plane.scaled_height);
                vertical += window[j] * load_resampled(signal, taps, &p.plane, x, y);
            }
            sum += window[i] * vertical;
        }
        downsampled[picture * p.width * p.height + item] = sum;
    }
    count_completed_group(results);
}

KERNEL speed_subtract_mean(GLOBAL Accumulator *results, GLOBAL const float *downsampled,
                           GLOBAL const float *windows, GLOBAL float *residual, SpeedParams p) {
    FOR_EACH_PICTURE_ITEM(picture, item, p.width * p.height) {
        GLOBAL const float *plane = downsampled + picture * p.width * p.height,
                           *window = windows + p.antialias_len;
        float mean = 0;
        for (u32 i = 0; i < p.local_mean_len; i++) {
            u32 x = get_tap_index(p.local_mean_len, i, item % p.width, p.width);
            float vertical = 0;
            for (u32 j = 0; j < p.local_mean_len; j++) {
                vertical += window[j] *
                            plane[get_tap_index(p.local_mean_len, j, item / p.width, p.height) * p.width + x];
            }
            mean += window[i] * vertical;
        }
        residual[picture * p.width * p.height + item] = plane[item] - mean;
    }
    count_completed_group(results);
}

/* A thread computes one entry of the lower triangle, over all overlapping block positions. */
KERNEL speed_covariance(GLOBAL Accumulator *results, GLOBAL const float *residual,
                        GLOBAL CovarianceModel *models, SpeedParams p) {
    SHARED float means[BLOCK_AREA];
    u32 position_columns = (p.block_columns - 1) * BLOCK_SIZE + 1,
        position_rows = (p.block_rows - 1) * BLOCK_SIZE + 1;
    GLOBAL const float *plane =
        residual + GROUP_ID / ((BLOCK_AREA * (BLOCK_AREA + 1) / 2 + ITEMS_PER_GROUP - 1) / ITEMS_PER_GROUP) *
                       p.width * p.height;
    FOR_EACH_IN_GROUP(i, BLOCK_AREA) {
        float sum = 0;
        for (u32 y = 0; y < position_rows; y++) {
            GLOBAL const float *row = plane + (y + i / BLOCK_SIZE) * p.width + i % BLOCK_SIZE;
            for (u32 left = 0; left < position_columns; left += LOAD_BATCH_SIZE) {
                float values[LOAD_BATCH_SIZE];
                load_batch(values, row, 1, left, position_columns);
                UNROLL for (u32 x = 0; x < LOAD_BATCH_SIZE; x++) sum += values[x];
            }
        }
        means[i] = sum / (float)(position_columns * position_rows);
    }
    BARRIER();
    FOR_EACH_PICTURE_ITEM(picture, item, BLOCK_AREA * (BLOCK_AREA + 1) / 2) {
        u32 i = 0, j = item;
        while (j > i) j -= ++i;
        f64 sum = f64_from_bits(0), mean_i = to_f64(means[i]), mean_j = to_f64(means[j]);
        for (u32 y = 0; y < position_rows; y++) {
            GLOBAL const float *a = plane + (y + i / BLOCK_SIZE) * p.width + i % BLOCK_SIZE,
                               *b = plane + (y + j / BLOCK_SIZE) * p.width + j % BLOCK_SIZE;
            UNROLL_BY_8 for (u32 x = 0; x < position_columns; x++) {
                sum = f64_add(sum, f64_mul(f64_sub(to_f64(a[x]), mean_i), f64_sub(to_f64(b[x]), mean_j)));
            }
        }
        models[picture].covariance[i][j] = models[picture].covariance[j][i] =
            f64_to_f32(f64_div(sum, f64_from_i32((i32)(position_columns * position_rows))));
    }
    count_completed_group(results);
}

typedef struct {
    float a[2][2][BLOCK_AREA][BLOCK_AREA], v[BLOCK_AREA], w[BLOCK_AREA], diagonal[BLOCK_AREA],
        subdiagonal[BLOCK_AREA];
} MatrixScratch;

INLINE float compute_hypot(float a, float b) { return SQRT(a * a + b * b); }

INLINE float compute_tail_norm(LOCAL const float *values, u32 first) {
    float sum = 0;
    for (u32 i = first; i < BLOCK_AREA; i++) sum += values[i] * values[i];
    return SQRT(sum);
}

/* Householder tridiagonalization of a[0][0]. Every thread computes a step's scalars redundantly. */
INLINE void tridiagonalize(LOCAL MatrixScratch *scratch) {
    for (u32 k = 0; k < BLOCK_AREA - 1; k++) {
        float alpha = scratch->a[0][0][k][k + 1], tail_norm = compute_tail_norm(scratch->a[0][0][k], k + 2);
        float beta = tail_norm == 0 ? alpha : compute_hypot(alpha, tail_norm) * (alpha >= 0 ? -1 : 1),
              tau = (beta - alpha) / beta;
        u32 count = tail_norm == 0 ? 0 : BLOCK_AREA - 1 - k;
        FOR_EACH_IN_GROUP(i, count)
        scratch->v[k + 1 + i] = i ? scratch->a[0][0][k][k + 1 + i] / (alpha - beta) : 1;
        if (LOCAL_ID == 0) scratch->subdiagonal[k] = beta;
        BARRIER();
        FOR_EACH_IN_GROUP(i, count) {
            float sum = 0;
            for (u32 j = k + 1; j < BLOCK_AREA; j++)
                sum += tau * scratch->a[0][0][j][k + 1 + i] * scratch->v[j];
            scratch->w[k + 1 + i] = sum;
        }
        BARRIER();
        float dot_product = 0;
        for (u32 i = BLOCK_AREA - count; i < BLOCK_AREA; i++) dot_product += scratch->w[i] * scratch->v[i];
        dot_product *= -0.5f * tau;
        FOR_EACH_IN_GROUP(index, count * count) {
            u32 i = k + 1 + index / count, j = k + 1 + index % count;
            scratch->a[0][0][i][j] -= (scratch->w[i] + dot_product * scratch->v[i]) * scratch->v[j] +
                                      scratch->v[i] * (scratch->w[j] + dot_product * scratch->v[j]);
        }
        BARRIER();
    }
}

/* One implicit QR step with Wilkinson's shift, on the diagonal from `first` to `last`. */
INLINE void apply_qr_step(LOCAL float *diagonal, LOCAL float *subdiagonal, u32 first, u32 last,
                          const SpeedParams *p) {
    float delta = (diagonal[last - 1] - diagonal[last]) / 2, last_subdiagonal = subdiagonal[last - 1];
    float shift_correction =
        delta == 0
            ? ABS(last_subdiagonal)
            : last_subdiagonal * (last_subdiagonal / (ABS(delta) + compute_hypot(delta, last_subdiagonal)));
    float shift = diagonal[last] + (delta < 0 ? shift_correction : -shift_correction);
    if (f64_less(to_f64(ABS(diagonal[first]) + ABS(subdiagonal[first])),
                 f64_mul(f64_from_bits(p->epsilon), to_f64(ABS(shift)))))
        shift = 0;
    float x = diagonal[first] - shift, bulge = subdiagonal[first];
    for (u32 k = first; k < last; k++) {
        bool is_bulge_larger = ABS(bulge) > ABS(x);
        float ratio = bulge == 0 ? 0 : is_bulge_larger ? -x / bulge : -bulge / x;
        float inverse_norm = f64_to_f32(f64_div(to_f64(1), f64_sqrt(to_f64(1 + ratio * ratio))));
        float c = is_bulge_larger ? inverse_norm * ratio : inverse_norm,
              s = is_bulge_larger ? inverse_norm : inverse_norm * ratio;
        if (k > first) subdiagonal[k - 1] = c * x - s * bulge;
        float top = diagonal[k], b = subdiagonal[k], bottom = diagonal[k + 1];
        float upper = s * top + c * b, lower = s * b + c * bottom;
        diagonal[k] = c * (c * top - s * b) + s * (s * bottom - c * b);
        diagonal[k + 1] = s * upper + c * lower;
        subdiagonal[k] = x = c * upper - s * lower;
        if (k + 1 < last) {
            bulge = -s * subdiagonal[k + 1];
            subdiagonal[k + 1] *= c;
        }
    }
}

INLINE void diagonalize(LOCAL float *diagonal, LOCAL float *subdiagonal, const SpeedParams *p) {
    u32 first = 0, last = BLOCK_AREA - 1;
    for (u32 step = 0; step < p->max_qr_steps; step++) {
        for (u32 i = first; i < last; i++) {
            f64 threshold =
                f64_mul(f64_from_bits(p->epsilon), to_f64(ABS(diagonal[i]) + ABS(diagonal[i + 1])));
            if (f64_less(to_f64(ABS(subdiagonal[i])), threshold)) subdiagonal[i] = 0;
        }
        while (last > 0 && subdiagonal[last - 1] == 0) last--;
        if (last == 0) break;
        for (first = last - 1; first > 0 && subdiagonal[first - 1] != 0;) first--;
        apply_qr_step(diagonal, subdiagonal, first, last, p);
    }
}

/* Householder QR. Reflects a[.][0] toward upper triangular form and a[.][1] from the identity into Q,
 * alternating between the two halves of `a`. */
INLINE void apply_householder_reflections(LOCAL MatrixScratch *scratch, GLOBAL const CovarianceModel *model) {
    for (u32 k = 0; k < BLOCK_AREA - 1; k++) {
        FOR_EACH_IN_GROUP(i, BLOCK_AREA) scratch->w[i] = scratch->a[k % 2][0][i][k];
        BARRIER();
        float alpha =
                  scratch->w[k] + compute_tail_norm(scratch->w, k) * (model->covariance[k][k] >= 0 ? 1 : -1),
              squared_norm = alpha * alpha;
        for (u32 i = k + 1; i < BLOCK_AREA; i++) squared_norm += scratch->w[i] * scratch->w[i];
        FOR_EACH_IN_GROUP(i, BLOCK_AREA)
        scratch->v[i] = (i == k ? alpha : scratch->w[i]) / SQRT(squared_norm);
        BARRIER();
        FOR_EACH_IN_GROUP(index, 2 * BLOCK_AREA * BLOCK_AREA) {
            u32 matrix_index = index / (BLOCK_AREA * BLOCK_AREA), i = index / BLOCK_AREA % BLOCK_AREA,
                column = index % BLOCK_AREA;
            float sum = i < k ? scratch->a[k % 2][matrix_index][i][column] : 0;
            for (u32 j = i < k ? BLOCK_AREA : k; j < BLOCK_AREA; j++) {
                sum += (-2 * scratch->v[i] * scratch->v[j] + (i == j ? 1.0f : 0.0f)) *
                       scratch->a[k % 2][matrix_index][j][column];
            }
            scratch->a[1 - k % 2][matrix_index][i][column] = sum;
        }
        BARRIER();
    }
}

INLINE void load_covariance(LOCAL MatrixScratch *scratch, GLOBAL const CovarianceModel *model) {
    FOR_EACH_IN_GROUP(index, BLOCK_AREA * BLOCK_AREA) {
        scratch->a[0][0][index / BLOCK_AREA][index % BLOCK_AREA] =
            model->covariance[index / BLOCK_AREA][index % BLOCK_AREA];
        scratch->a[0][1][index / BLOCK_AREA][index % BLOCK_AREA] =
            index / BLOCK_AREA == index % BLOCK_AREA ? 1.0f : 0.0f;
    }
    BARRIER();
}

/* One work-group per picture. */
KERNEL speed_eigenvalues(GLOBAL Accumulator *results, GLOBAL CovarianceModel *models, SpeedParams p) {
    SHARED MatrixScratch scratch;
    load_covariance(&scratch, models + GROUP_ID);
    tridiagonalize(&scratch);
    if (LOCAL_ID == 0) {
        for (u32 i = 0; i < BLOCK_AREA; i++) scratch.diagonal[i] = scratch.a[0][0][i][i];
        diagonalize(scratch.diagonal, scratch.subdiagonal, &p);
        for (u32 i = 0; i < BLOCK_AREA; i++) models[GROUP_ID].eigenvalues[i] = scratch.diagonal[i];
    }
    count_completed_group(results);
}

KERNEL speed_decompose_qr(GLOBAL Accumulator *results, GLOBAL CovarianceModel *models, SpeedParams p) {
    SHARED MatrixScratch scratch;
    GLOBAL CovarianceModel *model = models + GROUP_ID;
    load_covariance(&scratch, model);
    apply_householder_reflections(&scratch, model);
    FOR_EACH_IN_GROUP(index, BLOCK_AREA * BLOCK_AREA) {
        float sum = 0;
        for (u32 j = 0; j < BLOCK_AREA; j++)
            sum += scratch.a[0][1][index / BLOCK_AREA][j] * model->covariance[j][index % BLOCK_AREA];
        model->q[index / BLOCK_AREA][index % BLOCK_AREA] =
            scratch.a[0][1][index / BLOCK_AREA][index % BLOCK_AREA];
        model->r[index / BLOCK_AREA][index % BLOCK_AREA] = sum;
    }
    count_completed_group(results);
}

INLINE bool is_finite(float value) { return ABS(value) <= 0x1.fffffep127f; }

/* `x` must be positive. */
INLINE f64 compute_log2(f64 x, const SpeedParams *p) {
    u64 biased_exponent = (f64_to_bits(x) + p->exponent_carry) >> 52;
    f64 mantissa = f64_from_bits(f64_to_bits(x) + ((1023 - biased_exponent) << 52)),
        series = f64_from_bits(p->log2_series[0]);
    f64 z = f64_div(f64_sub(mantissa, to_f64(1)), f64_add(mantissa, to_f64(1))), z_squared = f64_mul(z, z);
    UNROLL for (u32 i = 1; i < 11; i++) series =
        f64_add(f64_mul(series, z_squared), f64_from_bits(p->log2_series[i]));
    return f64_add(f64_from_i32((i32)biased_exponent - 1023), f64_mul(series, z));
}

typedef struct {
    float variance, entropy;
} BlockStatistics;

KERNEL speed_block_entropies(GLOBAL Accumulator *results, GLOBAL const float *residual,
                             GLOBAL const CovarianceModel *models, GLOBAL BlockStatistics *blocks,
                             SpeedParams p) {
    FOR_EACH_PICTURE_ITEM(picture, item, p.block_columns * p.block_rows) {
        GLOBAL const CovarianceModel *model = models + picture;
        GLOBAL const float *top_left = residual +
                                       (picture * p.height + item / p.block_columns * BLOCK_SIZE) * p.width +
                                       item % p.block_columns * BLOCK_SIZE;
        float samples[BLOCK_AREA], solution[BLOCK_AREA];
        UNROLL for (u32 i = 0; i < BLOCK_AREA; i++) samples[i] =
            top_left[i / BLOCK_SIZE * p.width + i % BLOCK_SIZE];
        for (i32 i = BLOCK_AREA - 1; i >= 0; i--) {
            float sum = 0;
            UNROLL for (u32 j = 0; j < BLOCK_AREA; j++) sum += model->q[i][j] * samples[j];
            for (i32 j = i + 1; j < BLOCK_AREA; j++) sum -= solution[j] * model->r[i][j];
            solution[i] = sum / model->r[i][i];
        }
        BlockStatistics block = {0, 0};
        UNROLL for (u32 i = 0; i < BLOCK_AREA; i++) block.variance += solution[i] * samples[i] / BLOCK_AREA;
        for (u32 i = 0; i < BLOCK_AREA && block.entropy == block.entropy; i++) {
            float component_variance = model->eigenvalues[i] * block.variance + p.noise_variance;
            if (component_variance > 0 && is_finite(component_variance)) {
                f64 entropy_term =
                    f64_add(compute_log2(to_f64(component_variance), &p), f64_from_bits(p.log2_2_pi_e));
                block.entropy = f64_to_f32(f64_add(to_f64(block.entropy), entropy_term));
            } else {
                block.entropy = NOT_A_NUMBER;
            }
        }
        blocks[picture * p.block_columns * p.block_rows + item] = block;
    }
    count_completed_group(results);
}

/* Weights `entropy` by a mix of the two variances, in which `blend` is the distorted variance's fraction. */
INLINE float weight_entropy(float entropy, float blend, float reference_variance, float distorted_variance,
                            const SpeedParams *p) {
    f64 mixed_variance = blend == 0.5f
                             ? f64_mul(to_f64(reference_variance + distorted_variance), to_f64(0.5f))
                             : f64_add(f64_mul(to_f64(1 - blend), to_f64(reference_variance)),
                                       f64_mul(to_f64(blend), to_f64(distorted_variance)));
    f64 weight = blend == 0   ? to_f64(1 + reference_variance)
                 : blend == 1 ? to_f64(1 + distorted_variance)
                              : f64_add(to_f64(1), mixed_variance);
    return f64_less(to_f64(0), weight) ? f64_to_f32(f64_mul(to_f64(entropy), compute_log2(weight, p)))
                                       : NOT_A_NUMBER;
}

INLINE float compute_difference(BlockStatistics reference, BlockStatistics distorted, const SpeedParams *p) {
    if (reference.entropy != reference.entropy || distorted.entropy != distorted.entropy) return NOT_A_NUMBER;
    if (reference.entropy < p->entropy_floor && distorted.entropy < p->entropy_floor) return 0;
    float signed_difference =
        weight_entropy(reference.entropy, p->variance_blends[0], reference.variance, distorted.variance, p) -
        weight_entropy(distorted.entropy, p->variance_blends[1], reference.variance, distorted.variance, p);
    return ABS(signed_difference);
}

#define CHUNK_LEN 1024

/* One work-group per plane. */
KERNEL speed_score(GLOBAL Accumulator *results, GLOBAL const CovarianceModel *models,
                   GLOBAL const BlockStatistics *blocks, SpeedParams p) {
    SHARED float differences[CHUNK_LEN];
    u32 count = p.block_columns * p.block_rows;
    float sum = 0;
    for (u32 first = 0; first < count; first += CHUNK_LEN) {
        FOR_EACH_IN_GROUP(i, MIN(CHUNK_LEN, count - first)) {
            differences[i] = compute_difference(blocks[2 * GROUP_ID * count + first + i],
                                                blocks[(2 * GROUP_ID + 1) * count + first + i], &p);
        }
        BARRIER();
        for (u32 i = 0; LOCAL_ID == 0 && i < MIN(CHUNK_LEN, count - first); i++) sum += differences[i];
        BARRIER();
    }
    if (LOCAL_ID == 0) {
        u64 score_bits = F32_TO_BITS(sum == sum ? sum / (float)count : NOT_A_NUMBER);
        for (u32 i = 0; i < 2 * BLOCK_AREA; i++) {
            GLOBAL const CovarianceModel *model = models + 2 * GROUP_ID + i / BLOCK_AREA;
            if (is_below_epsilon(model->eigenvalues[i % BLOCK_AREA], &p) ||
                is_below_epsilon(ABS(model->r[i % BLOCK_AREA][i % BLOCK_AREA]), &p))
                score_bits = (u64)1 << 32;
        }
        accumulate_global(results + p.accumulator_index + GROUP_ID, score_bits);
    }
    count_completed_group(results);
}
