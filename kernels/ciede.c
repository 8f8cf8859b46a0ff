/* The sum of the CIEDE2000 differences, with the same operation order as src/feature/ciede/color.rs. */

#define ITEMS_PER_GROUP 2048
#define MIN_DIVISOR 1e-12f

typedef struct {
    float estimate_bias, coefficients[6];
} RootApproximation;

typedef struct {
    float chroma_to_rgb[4], rgb_to_xyz[3 * 3];
    RootApproximation fifth_root, cube_root;
    float hue_harmonics[4 * 2], blue_hue[2], gaussian_coefficients[7], sine_coefficients[4];
    float parametric_factors[2];
} ColorConstants;

typedef struct {
    ColorConstants constants;
    float fixed_point_scale;
    u32 accumulator_index, width, height, chroma_width, chroma_height, depth;
} CiedeParams;

typedef struct {
    float l, a, b;
} Lab;

INLINE float evaluate_horner_fma(float x, const float *coefficients, u32 len) {
    float sum = coefficients[0];
    UNROLL for (u32 i = 1; i < 7; i++) {
        if (i < len) sum = FMA(sum, x, coefficients[i]);
    }
    return sum;
}

INLINE float estimate_power(float x, float exponent, const RootApproximation *root) {
    return F32_FROM_BITS((i32)FMA((float)(i32)F32_TO_BITS(x), exponent, root->estimate_bias));
}

INLINE float linearize_srgb(float signal, const ColorConstants *constants) {
    if (signal <= 10.0f / 255.0f) return signal * (1.0f / 12.92f);
    float x = FMA(signal, 0.947867299f, 0.0521327014f),
          root = estimate_power(x, -0.2f, &constants->fifth_root);
    float square = root * root, product = x * root;
    float residual = FMA(square * square, -product, 1.0f), power = product * product * product;
    return FMA(evaluate_horner_fma(residual, constants->fifth_root.coefficients, 6) * residual, power, power);
}

INLINE float apply_lab_nonlinearity(float tristimulus, const ColorConstants *constants) {
    if (tristimulus <= 216.0f / 24389.0f) return FMA(tristimulus, 24389.0f / 3132.0f, 16.0f / 116.0f);
    float root = estimate_power(tristimulus, -1.0f / 3.0f, &constants->cube_root),
          power = tristimulus * root * root, residual = FMA(power, -root, 1.0f);
    return FMA(evaluate_horner_fma(residual, constants->cube_root.coefficients + 1, 5) * residual, power,
               power);
}

INLINE void load_lab(GLOBAL const u8 *frame, u32 luma_index, u32 cb_index, const CiedeParams *params,
                     Lab *color) {
    const ColorConstants *constants = &params->constants;
    float sample_scale = get_8bit_scale(params->depth),
          y = ((float)load_sample(frame, luma_index, params->depth > 8) * sample_scale - 16) *
              (1.0f / 219.0f);
    float cb =
        ((float)load_sample(frame, cb_index, params->depth > 8) * sample_scale - 128) * (1.0f / 224.0f);
    u32 cr_index = cb_index + params->chroma_width * params->chroma_height;
    float cr =
        ((float)load_sample(frame, cr_index, params->depth > 8) * sample_scale - 128) * (1.0f / 224.0f);
    float r = linearize_srgb(FMA(cr, constants->chroma_to_rgb[0], y), constants),
          g = linearize_srgb(FMA(cr, constants->chroma_to_rgb[2], FMA(cb, constants->chroma_to_rgb[1], y)),
                             constants);
    float b = linearize_srgb(FMA(cb, constants->chroma_to_rgb[3], y), constants), xyz[3];
    UNROLL for (u32 i = 0; i < 3; i++) {
        xyz[i] = apply_lab_nonlinearity(
            FMA(r, constants->rgb_to_xyz[3 * i],
                FMA(g, constants->rgb_to_xyz[3 * i + 1], b * constants->rgb_to_xyz[3 * i + 2])),
            constants);
    }
    color->l = FMA(xyz[1], 116.0f, -16.0f), color->a = (xyz[0] - xyz[1]) * 500,
    color->b = (xyz[1] - xyz[2]) * 200;
}

INLINE float compute_hypot(float x, float y) { return SQRT(FMA(x, x, y * y)); }

INLINE float compute_chroma_weight(float chroma_sum) {
    float x = MAX(chroma_sum * 0.02f, 0.001f), seventh_power = x * x * (x * x) * (x * x * x);
    return SQRT(seventh_power / (seventh_power + 1));
}

INLINE float compute_delta_e(Lab lab1, Lab lab2, const ColorConstants *constants) {
    float a_scale = FMA(compute_chroma_weight(compute_hypot(lab1.a, lab1.b) + compute_hypot(lab2.a, lab2.b)),
                        -0.5f, 1.5f);
    float a1_prime = lab1.a * a_scale, a2_prime = lab2.a * a_scale,
          c1_prime = compute_hypot(a1_prime, lab1.b), c2_prime = compute_hypot(a2_prime, lab2.b);

    float hue1_x = a1_prime * c2_prime, hue1_y = lab1.b * c2_prime, hue2_x = a2_prime * c1_prime,
          hue2_y = lab2.b * c1_prime;
    float delta_x = hue2_x - hue1_x, delta_y = hue2_y - hue1_y,
          cross_product = lab1.a * lab2.b - lab2.a * lab1.b;
    bool is_clockwise = (cross_product != 0 ? cross_product : lab1.b != 0 ? lab1.b : lab1.a) < 0;
    float mean_x = hue1_x + hue2_x + (is_clockwise ? -delta_y : delta_y),
          mean_y = hue1_y + hue2_y + (is_clockwise ? delta_x : -delta_x),
          mean_length = compute_hypot(mean_x, mean_y);
    float mean_hue_cos = mean_x / MAX(mean_length, MIN_DIVISOR),
          mean_hue_sin = mean_y / MAX(mean_length, MIN_DIVISOR),
          hue_term = FMA(mean_hue_cos, delta_y, -(mean_hue_sin * delta_x));

    float harmonic_cos = mean_hue_cos, harmonic_sin = mean_hue_sin, hue_weighting = 1;
    UNROLL for (u32 i = 0; i < 4; i++) {
        hue_weighting = FMA(harmonic_cos, constants->hue_harmonics[2 * i],
                            FMA(harmonic_sin, constants->hue_harmonics[2 * i + 1], hue_weighting));
        float next_cos = FMA(harmonic_cos, mean_hue_cos, -(harmonic_sin * mean_hue_sin));
        harmonic_sin = FMA(harmonic_sin, mean_hue_cos, harmonic_cos * mean_hue_sin), harmonic_cos = next_cos;
    }
    float blue_distance =
              FMA(mean_hue_cos, -constants->blue_hue[0], FMA(mean_hue_sin, -constants->blue_hue[1], 1.0f)),
          gaussian = evaluate_horner_fma(MIN(blue_distance, 1.25f), constants->gaussian_coefficients, 7);
    UNROLL for (u32 i = 0; i < 3; i++) gaussian *= gaussian;
    float rotation_term = evaluate_horner_fma(gaussian * gaussian, constants->sine_coefficients, 4) *
                          gaussian * compute_chroma_weight(c1_prime + c2_prime);

    float lightness_offset = FMA(lab1.l + lab2.l, 0.5f, -50.0f),
          lightness_root = SQRT(FMA(lightness_offset, lightness_offset, 20.0f)),
          geometric_mean_chroma = SQRT(c1_prime * c2_prime);
    float lightness_term =
        (lab2.l - lab1.l) * lightness_root /
        (FMA(lightness_offset * lightness_offset, 0.015f, lightness_root) * constants->parametric_factors[0]);
    float chroma_term = (c2_prime - c1_prime) / FMA(c1_prime + c2_prime, 0.0225f, 1.0f);
    hue_term /= FMA((c1_prime + c2_prime) * hue_weighting, 0.0075f, 1.0f) * constants->parametric_factors[1] *
                MAX(geometric_mean_chroma, MIN_DIVISOR);
    float delta_e_squared =
        FMA(lightness_term, lightness_term,
            FMA(FMA(rotation_term, chroma_term, hue_term), hue_term, chroma_term * chroma_term));
    return SQRT(MAX(delta_e_squared, 0.0f));
}

KERNEL ciede(GLOBAL Accumulator *results, GLOBAL const u8 *reference, GLOBAL const u8 *distorted,
             CiedeParams argument) {
    CiedeParams params = argument;
    SHARED Accumulator total[1];
    clear_accumulators(total, 1);
    BARRIER();
    u64 sum = 0;
    FOR_EACH_GROUP_ITEM(index, params.width * params.height) {
        u32 x = get_chroma_index(index % params.width, params.width, params.chroma_width),
            y = get_chroma_index(index / params.width, params.height, params.chroma_height);
        u32 cb_index = params.width * params.height + y * params.chroma_width + x;
        Lab reference_color, distorted_color;
        load_lab(reference, index, cb_index, &params, &reference_color);
        load_lab(distorted, index, cb_index, &params, &distorted_color);
        sum += (u32)FMA(compute_delta_e(reference_color, distorted_color, &params.constants),
                        params.fixed_point_scale, 0.5f);
    }
    accumulate_local(total, sum);
    BARRIER();
    if (LOCAL_ID == 0) accumulate_global(results + params.accumulator_index, READ_ACCUMULATOR(total[0]));
    count_completed_group(results);
}
