/* Computes the ANSNR maps of the squared signal and of the squared noise. */

#define ITEMS_PER_GROUP 1024

INLINE float blur_pixel(GLOBAL const float *plane, GLOBAL const float *window, u32 window_size, Size size,
                        u32 x, u32 y) {
    float sum = 0;
    for (u32 j = 0; j < window_size; j++) {
        GLOBAL const float *row =
            plane + mirror_index((i32)(y + j - window_size / 2), size.height, true) * size.width;
        float row_sum = 0;
        for (u32 i = 0; i < window_size; i++)
            row_sum += window[j * window_size + i] *
                       row[mirror_index((i32)(x + i - window_size / 2), size.width, true)];
        sum += row_sum;
    }
    return sum;
}

KERNEL ansnr(GLOBAL Accumulator *results, GLOBAL const float *reference, GLOBAL const float *distorted,
             GLOBAL const float *reference_window, GLOBAL const float *distorted_window, GLOBAL float *terms,
             Size size) {
    FOR_EACH_GROUP_ITEM(index, size.width * size.height) {
        u32 x = index % size.width, y = index / size.width;
        float signal = blur_pixel(reference, reference_window, 3, size, x, y),
              noise = signal - blur_pixel(distorted, distorted_window, 5, size, x, y);
        terms[index] = signal * signal;
        terms[size.width * size.height + index] = noise * noise;
    }
    count_completed_group(results);
}
