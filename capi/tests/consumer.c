// Calls every function through the installed headers. It is valid as C and as C++, and is run under AddressSanitizer.
// Usage: consumer OUTPUT_FILE, with tests/ in VMAF_MODEL_PATH.

#include <errno.h>
#include <libvmaf.h>
#include <libvmaf/feature.h>
#include <libvmaf/model.h>
#include <libvmaf/picture.h>
#include <libvmaf/version.h>
#include <math.h>
#include <string.h>
#include <sys/resource.h>

#include "check.h"

enum { WIDTH = 640, HEIGHT = 360 };

static VmafContext *create_context(enum VmafLogLevel log_level, unsigned thread_count) {
    VmafConfiguration configuration = {log_level, thread_count, 0, 0, 0};
    VmafContext *context;
    CHECK(vmaf_init(&context, configuration) == 0);
    return context;
}

static VmafFeatureDictionary *create_dictionary(const char *key, const char *value) {
    VmafFeatureDictionary *dictionary = NULL;
    CHECK(vmaf_feature_dictionary_set(&dictionary, key, value) == 0);
    return dictionary;
}

// The luma of the distorted picture is the reference's plus 2.
static void submit_frame(VmafContext *context, unsigned index) {
    VmafPicture pictures[2];
    for (unsigned role = 0; role < 2; role++) {
        CHECK(vmaf_picture_alloc(&pictures[role], VMAF_PIX_FMT_YUV420P, 8, WIDTH, HEIGHT) == 0);
        for (unsigned y = 0; y < HEIGHT; y++) {
            uint8_t *row = (uint8_t *)pictures[role].data[0] + y * pictures[role].stride[0];
            CHECK(row[0] == 0 && row[WIDTH - 1] == 0);
            memset(row, y * y % 199 + 2 * role, WIDTH);
        }
    }
    CHECK(vmaf_read_pictures(context, &pictures[0], &pictures[1], index) == 0);
    CHECK(vmaf_picture_unref(&pictures[0]) == -EINVAL);
}

static void check_model(const char *output_path) {
    VmafContext *context = create_context(VMAF_LOG_LEVEL_NONE, 3);
    VmafModelConfig config = {"neg", VMAF_MODEL_FLAG_DISABLE_CLIP};
    VmafModel *model;
    CHECK(vmaf_model_load(&model, &config, "vmaf_v0.6.1") == 0);
    CHECK(vmaf_model_feature_overload(model, "vif", create_dictionary("vif_enhn_gain_limit", "1")) == 0);
    CHECK(vmaf_use_features_from_model(context, model) == 0);
    CHECK(vmaf_use_feature(context, "psnr", create_dictionary("enable_mse", "true")) == 0);
    for (unsigned index = 0; index < 8; index++) submit_frame(context, index);

    double score, pooled;
    CHECK(vmaf_score_at_index(context, model, &score, 6) == 0 && score > 95 && score < 100);
    CHECK(vmaf_read_pictures(context, NULL, NULL, 0) == 0);
    CHECK(vmaf_score_pooled(context, model, VMAF_POOL_METHOD_MAX, &pooled, 0, 7) == 0 && pooled == score);
    CHECK(vmaf_feature_score_at_index(context, "mse_y", &score, 7) == 0 && score == 4);
    CHECK(vmaf_feature_score_pooled(context, "mse_y", VMAF_POOL_METHOD_MEAN, &pooled, 0, 7) == 0 && pooled == 4);
    vmaf_model_destroy(model);
    CHECK(vmaf_write_output(context, output_path, VMAF_OUTPUT_FORMAT_JSON) == 0);
    CHECK(vmaf_close(context) == 0);
}

// The members of collection.json multiply ADM by 8 and by 24.
static void check_collection(void) {
    VmafContext *context = create_context(VMAF_LOG_LEVEL_NONE, 0);
    VmafModel *model;
    VmafModelCollection *collection;
    CHECK(vmaf_model_load(&model, NULL, "collection") == -EINVAL);
    CHECK(vmaf_model_collection_load(&model, &collection, NULL, "collection") == 0);
    CHECK(vmaf_model_collection_feature_overload(model, &collection, "adm", create_dictionary("egl", "1")) == 0);
    CHECK(vmaf_use_features_from_model_collection(context, collection) == 0);
    CHECK(vmaf_import_feature_score(context, "integer_adm2_egl_1", 0.5, 0) == 0);

    VmafModelCollectionScore score;
    CHECK(vmaf_score_at_index_model_collection(context, collection, &score, 0) == 0);
    CHECK(score.type == VMAF_MODEL_COLLECTION_SCORE_BOOTSTRAP && score.bootstrap.bagging_score == 8);
    CHECK(vmaf_score_pooled_model_collection(context, collection, VMAF_POOL_METHOD_MIN, &score, 0, 0) == 0);
    CHECK(fabs(score.bootstrap.ci.p95.lo - 4.2) < 1e-9 && fabs(score.bootstrap.stddev - 4) < 1e-9);
    CHECK(vmaf_close(context) == 0);
    vmaf_model_destroy(model);
    vmaf_model_collection_destroy(collection);
}

static long get_peak_kibibytes(void) {
    struct rusage usage;
    CHECK(getrusage(RUSAGE_SELF, &usage) == 0);
    return usage.ru_maxrss;
}

// The caller is faster than the workers, and submits 130 MiB. The context is closed with pictures in its queue.
static void check_bounded_memory(void) {
    VmafContext *context = create_context(VMAF_LOG_LEVEL_NONE, 2);
    CHECK(vmaf_use_feature(context, "vif", NULL) == 0);
    long initial_kibibytes = get_peak_kibibytes();
    for (unsigned index = 0; index < 200; index++) submit_frame(context, index);
    CHECK(get_peak_kibibytes() - initial_kibibytes < 32 << 10);
    CHECK(vmaf_close(context) == 0);
}

static void check_invalid_arguments(void) {
    VmafContext *context = create_context(VMAF_LOG_LEVEL_NONE, 0);
    VmafConfiguration configuration = {VMAF_LOG_LEVEL_NONE, 0, 0, 0, 0};
    VmafPictureConfiguration picture_configuration = {{WIDTH, HEIGHT, 8, VMAF_PIX_FMT_YUV400P}, 1};
    VmafFeatureDictionary *dictionary = create_dictionary("egl", "1");
    VmafPicture picture;
    VmafModel *model;
    VmafModelCollection *collection = NULL;
    VmafModelCollectionScore collection_score;
    double score;
    CHECK(vmaf_import_feature_score(context, "own", 1, 0) == 0);
    const int statuses[] = {
        vmaf_init(NULL, configuration),
        vmaf_close(NULL),
        vmaf_use_features_from_model(context, NULL),
        vmaf_use_features_from_model_collection(context, NULL),
        vmaf_use_feature(NULL, "adm", dictionary),
        vmaf_use_feature(context, NULL, dictionary),
        vmaf_use_feature(context, "\xff", dictionary),
        vmaf_import_feature_score(context, NULL, 0, 0),
        vmaf_read_pictures(NULL, NULL, NULL, 0),
        vmaf_score_at_index(context, NULL, &score, 0),
        vmaf_score_at_index_model_collection(context, NULL, &collection_score, 0),
        vmaf_feature_score_at_index(context, "own", NULL, 0),
        vmaf_score_pooled(NULL, NULL, VMAF_POOL_METHOD_MIN, &score, 0, 0),
        vmaf_score_pooled_model_collection(NULL, NULL, VMAF_POOL_METHOD_MIN, NULL, 0, 0),
        vmaf_feature_score_pooled(context, "own", (enum VmafPoolingMethod)7, &score, 0, 0),
        vmaf_write_output(context, NULL, VMAF_OUTPUT_FORMAT_XML),
        vmaf_write_output(context, "/dev/null", (enum VmafOutputFormat)7),
        vmaf_preallocate_pictures(NULL, picture_configuration),
        vmaf_fetch_preallocated_picture(NULL, &picture),
        vmaf_picture_alloc(NULL, VMAF_PIX_FMT_YUV420P, 8, WIDTH, HEIGHT),
        vmaf_picture_alloc(&picture, (enum VmafPixelFormat)7, 8, WIDTH, HEIGHT),
        vmaf_picture_unref(NULL),
        vmaf_model_load(NULL, NULL, "vmaf_v0.6.1"),
        vmaf_model_load_from_path(&model, NULL, NULL),
        vmaf_model_collection_load(&model, NULL, NULL, "collection"),
        vmaf_model_collection_load_from_path(&model, &collection, NULL, "/nonexistent.json"),
        vmaf_model_feature_overload(NULL, "adm", dictionary),
        vmaf_model_collection_feature_overload(NULL, &collection, "adm", dictionary),
        vmaf_feature_dictionary_set(NULL, "egl", "1"),
        vmaf_feature_dictionary_set(&dictionary, "egl", NULL),
        vmaf_feature_dictionary_free(NULL),
    };
    for (size_t index = 0; index < sizeof statuses / sizeof *statuses; index++) CHECK(statuses[index] == -EINVAL);
    vmaf_model_destroy(NULL);
    vmaf_model_collection_destroy(NULL);
    CHECK(vmaf_feature_dictionary_free(&dictionary) == 0 && dictionary == NULL);
    CHECK(vmaf_close(context) == 0);
}

// All other contexts are silent, so stderr must equal expected_log.txt.
static void write_log_messages(void) {
    for (int level = VMAF_LOG_LEVEL_ERROR; level <= VMAF_LOG_LEVEL_WARNING; level++) {
        VmafContext *context = create_context((enum VmafLogLevel)level, 0);
        CHECK(vmaf_use_feature(context, "psnr", create_dictionary("typo", "1")) == 0);
        CHECK(vmaf_use_feature(context, NULL, NULL) == -EINVAL);
        CHECK(vmaf_close(context) == 0);
    }
}

int main(int argument_count, char **arguments) {
    CHECK(argument_count == 2);
    CHECK(VMAF_API_VERSION_MAJOR == 3 && VMAF_API_VERSION_MINOR == 2 && strncmp(vmaf_version(), "3.2.", 4) == 0);
    check_bounded_memory();
    check_model(arguments[1]);
    check_collection();
    check_invalid_arguments();
    write_log_messages();
    return 0;
}
