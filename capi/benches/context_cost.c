// Prints the median time of what a caller with a context per frame repeats. It links to either libvmaf.
// Build: cc -O2 capi/benches/context_cost.c $(pkg-config --cflags --libs libvmaf)

#include <libvmaf.h>
#include <time.h>

#include "../tests/check.h"

enum { RUN_COUNT = 501 };

typedef struct {
    const char *name;
    // Without a model or a feature, the model is loaded and destroyed instead of a context.
    VmafModel *model;
    const char *feature;
    // With a size, one pair of that size is scored.
    unsigned width, height;
} Job;

static void run_job(const Job *job, unsigned thread_count) {
    if (!job->model && !job->feature) {
        VmafModel *model;
        CHECK(vmaf_model_load(&model, &(VmafModelConfig){0}, "vmaf_v0.6.1") == 0);
        vmaf_model_destroy(model);
        return;
    }
    VmafContext *context;
    CHECK(vmaf_init(&context, (VmafConfiguration){.n_threads = thread_count}) == 0);
    if (job->model) CHECK(vmaf_use_features_from_model(context, job->model) == 0);
    if (job->feature) CHECK(vmaf_use_feature(context, job->feature, NULL) == 0);
    if (job->width) {
        VmafPicture pictures[2];
        for (unsigned role = 0; role < 2; role++)
            CHECK(vmaf_picture_alloc(&pictures[role], VMAF_PIX_FMT_YUV420P, 8, job->width, job->height) == 0);
        CHECK(vmaf_read_pictures(context, &pictures[0], &pictures[1], 0) == 0);
        CHECK(vmaf_read_pictures(context, NULL, NULL, 0) == 0);
    }
    CHECK(vmaf_close(context) == 0);
}

static double get_microseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e6 * time.tv_sec + 1e-3 * time.tv_nsec;
}

static int compare_doubles(const void *left, const void *right) {
    return (*(const double *)left > *(const double *)right) - (*(const double *)left < *(const double *)right);
}

int main(void) {
    VmafModel *model;
    CHECK(vmaf_model_load(&model, &(VmafModelConfig){0}, "vmaf_v0.6.1") == 0);
    const Job jobs[] = {
        {"context with the model", model, NULL, 0, 0},
        {"context, psnr of a 64x64 pair", NULL, "psnr", 64, 64},
        {"context, model on a 64x64 pair", model, NULL, 64, 64},
        {"context, psnr of a 1080p pair", NULL, "psnr", 1920, 1080},
        {"model load", NULL, NULL, 0, 0},
    };
    for (size_t job_index = 0; job_index < sizeof jobs / sizeof *jobs; job_index++) {
        for (unsigned thread_count = 0; thread_count <= 16; thread_count += 16) {
            double times[RUN_COUNT];
            for (unsigned run = 0; run < RUN_COUNT; run++) {
                double start = get_microseconds();
                run_job(&jobs[job_index], thread_count);
                times[run] = get_microseconds() - start;
            }
            qsort(times, RUN_COUNT, sizeof *times, compare_doubles);
            printf("%-32s n_threads %2u: %8.1f us\n", jobs[job_index].name, thread_count, times[RUN_COUNT / 2]);
        }
    }
    vmaf_model_destroy(model);
    return 0;
}
