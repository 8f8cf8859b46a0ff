/*
 * The C interface of vmaf, which is compatible with libvmaf 3.2. SPDX-License-Identifier: BSD-2-Clause-Patent
 *
 * A function that returns int returns 0, or logs the reason and returns -EINVAL or -ENOMEM. A null pointer is such an
 * error, unless the function gives it a meaning. Strings are UTF-8, and are not retained.
 */

#ifndef VMAF_LIBVMAF_H
#define VMAF_LIBVMAF_H

/* Generated from capi/src/api: VMAF_BLESS=1 cargo test */

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/**
 * The major version of the libvmaf interface that this library implements.
 */
#define VMAF_API_VERSION_MAJOR 3

/**
 * Its minor version.
 */
#define VMAF_API_VERSION_MINOR 2

/**
 * Its patch version.
 */
#define VMAF_API_VERSION_PATCH 0

/**
 * The least severe kind of message that is written to stderr.
 */
typedef enum VmafLogLevel {
    /**
     * No messages.
     */
    VMAF_LOG_LEVEL_NONE = 0,
    /**
     * The reason for each failed call.
     */
    VMAF_LOG_LEVEL_ERROR,
    /**
     * Ignored options, and GPUs that cannot be used.
     */
    VMAF_LOG_LEVEL_WARNING,
    /**
     * Moves between the CPU and a GPU.
     */
    VMAF_LOG_LEVEL_INFO,
    /**
     * Failures that callers cause routinely, such as a query for a score that is not ready.
     */
    VMAF_LOG_LEVEL_DEBUG,
} VmafLogLevel;

/**
 * The chroma subsampling of planar Y'CbCr. Chroma sizes are rounded down.
 */
typedef enum VmafPixelFormat {
    /**
     * That of a zeroed picture. It cannot be allocated.
     */
    VMAF_PIX_FMT_UNKNOWN = 0,
    /**
     * Half the width and half the height.
     */
    VMAF_PIX_FMT_YUV420P,
    /**
     * Half the width.
     */
    VMAF_PIX_FMT_YUV422P,
    /**
     * No subsampling.
     */
    VMAF_PIX_FMT_YUV444P,
    /**
     * Luma only. The chroma pointers are null.
     */
    VMAF_PIX_FMT_YUV400P,
} VmafPixelFormat;

/**
 * Whether a `VmafModelCollectionScore` is valid.
 */
typedef enum VmafModelCollectionScoreType {
    /**
     * The query failed.
     */
    VMAF_MODEL_COLLECTION_SCORE_UNKNOWN = 0,
    /**
     * The member `bootstrap` has the scores.
     */
    VMAF_MODEL_COLLECTION_SCORE_BOOTSTRAP,
} VmafModelCollectionScoreType;

/**
 * How the scores of several frames become one.
 */
typedef enum VmafPoolingMethod {
    /**
     * Invalid.
     */
    VMAF_POOL_METHOD_UNKNOWN = 0,
    /**
     * The lowest score.
     */
    VMAF_POOL_METHOD_MIN,
    /**
     * The highest score.
     */
    VMAF_POOL_METHOD_MAX,
    /**
     * The arithmetic mean.
     */
    VMAF_POOL_METHOD_MEAN,
    /**
     * The harmonic mean of each score plus 1, minus 1.
     */
    VMAF_POOL_METHOD_HARMONIC_MEAN,
    /**
     * The number of enumerators before this one.
     */
    VMAF_POOL_METHOD_NB,
} VmafPoolingMethod;

/**
 * The file format of `vmaf_write_output`.
 */
typedef enum VmafOutputFormat {
    /**
     * Invalid.
     */
    VMAF_OUTPUT_FORMAT_NONE = 0,
    /**
     * Frames, pooled scores and aggregates as XML.
     */
    VMAF_OUTPUT_FORMAT_XML,
    /**
     * The same as JSON.
     */
    VMAF_OUTPUT_FORMAT_JSON,
    /**
     * One row per frame.
     */
    VMAF_OUTPUT_FORMAT_CSV,
    /**
     * One MicroDVD subtitle per frame.
     */
    VMAF_OUTPUT_FORMAT_SUB,
} VmafOutputFormat;

/**
 * The bits of `VmafModelConfig.flags`.
 */
typedef enum VmafModelFlags {
    /**
     * The model as its file defines it.
     */
    VMAF_MODEL_FLAGS_DEFAULT = 0,
    /**
     * Scores may leave the model's range.
     */
    VMAF_MODEL_FLAG_DISABLE_CLIP = 1,
    /**
     * The model's optional score transform is applied, such as the one for phones.
     */
    VMAF_MODEL_FLAG_ENABLE_TRANSFORM = 2,
    /**
     * It has no effect, as in libvmaf.
     */
    VMAF_MODEL_FLAG_DISABLE_TRANSFORM = 4,
} VmafModelFlags;

/**
 * The scoring of one pair of videos. Calls from several threads are serialized.
 */
typedef struct VmafContext VmafContext;

/**
 * The options of one feature. A null pointer is an empty dictionary.
 */
typedef struct VmafFeatureDictionary VmafFeatureDictionary;

/**
 * A mapping from features to a score. Several contexts and threads may use one.
 */
typedef struct VmafModel VmafModel;

/**
 * The bootstrap models from which a confidence interval is computed.
 */
typedef struct VmafModelCollection VmafModelCollection;

/**
 * The library's identifier of a picture.
 */
typedef struct VmafRef VmafRef;

/**
 * The settings of a context. All zeros is valid.
 */
typedef struct VmafConfiguration {
    /**
     * It also applies to calls without a context, until the next `vmaf_init`.
     */
    enum VmafLogLevel log_level;
    /**
     * The number of CPU workers. With 0 or 1 the calling thread computes, until a long job moves to a GPU.
     */
    unsigned int n_threads;
    /**
     * Above 1, only frames whose index is a multiple of this are scored.
     */
    unsigned int n_subsample;
    /**
     * Instruction sets to disable: 1 SSE2, 2 SSSE3, 4 SSE4.1, 8 AVX2, 16 AVX-512.
     */
    uint64_t cpumask;
    /**
     * If it is not 0, no GPU is used.
     */
    uint64_t gpumask;
} VmafConfiguration;

/**
 * One frame of one video. The caller writes the samples, and modifies no member.
 */
typedef struct VmafPicture {
    /**
     * The chroma subsampling.
     */
    enum VmafPixelFormat pix_fmt;
    /**
     * Bits per sample. Above 8, a sample is a low-aligned `uint16_t`.
     */
    unsigned int bpc;
    /**
     * The widths of Y, Cb and Cr, in samples.
     */
    unsigned int w[3];
    /**
     * Their heights.
     */
    unsigned int h[3];
    /**
     * The bytes from one row to the next. Rows have no padding, and are aligned only for their samples.
     */
    ptrdiff_t stride[3];
    /**
     * The first row of each plane.
     */
    void *data[3];
    /**
     * Not null while the caller owns the picture.
     */
    struct VmafRef *ref;
    /**
     * Unused.
     */
    void *priv;
} VmafPicture;

/**
 * The arguments of `vmaf_picture_alloc`.
 */
typedef struct VmafPictureParameters {
    /**
     * The luma width.
     */
    unsigned int w;
    /**
     * The luma height.
     */
    unsigned int h;
    /**
     * Bits per sample.
     */
    unsigned int bpc;
    /**
     * The chroma subsampling.
     */
    enum VmafPixelFormat pix_fmt;
} VmafPictureParameters;

/**
 * The pictures of `vmaf_fetch_preallocated_picture`.
 */
typedef struct VmafPictureConfiguration {
    /**
     * Their format.
     */
    struct VmafPictureParameters pic_params;
    /**
     * It must not be 0, and is otherwise ignored: buffers are allocated when they are needed.
     */
    unsigned int pic_cnt;
} VmafPictureConfiguration;

/**
 * How a model is loaded. A null pointer to it means all zeros.
 */
typedef struct VmafModelConfig {
    /**
     * The key of its scores in the output, or null for `vmaf`. It is copied.
     */
    const char *name;
    /**
     * A union of `VmafModelFlags`.
     */
    uint64_t flags;
} VmafModelConfig;

/**
 * The bounds of an interval.
 */
typedef struct VmafInterval {
    /**
     * The lower one.
     */
    double lo;
    /**
     * The upper one.
     */
    double hi;
} VmafInterval;

/**
 * The confidence intervals of a score.
 */
typedef struct VmafConfidenceIntervals {
    /**
     * From percentile 2.5 to percentile 97.5.
     */
    struct VmafInterval p95;
} VmafConfidenceIntervals;

/**
 * Statistics of the scores of a collection's members.
 */
typedef struct VmafBootstrapScore {
    /**
     * Their mean.
     */
    double bagging_score;
    /**
     * Their standard deviation.
     */
    double stddev;
    /**
     * Their percentiles.
     */
    struct VmafConfidenceIntervals ci;
} VmafBootstrapScore;

/**
 * The result of a query for a collection.
 */
typedef struct VmafModelCollectionScore {
    /**
     * Whether it is valid.
     */
    enum VmafModelCollectionScoreType type;
    /**
     * The statistics.
     */
    struct VmafBootstrapScore bootstrap;
} VmafModelCollectionScore;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Creates a context in `*vmaf`, which `vmaf_close` destroys. It starts no thread and no GPU.
 *
 * It reads the environment variables `VMAF_BACKEND`, `VMAF_THREADS` and `VMAF_INPUT_COLOR`, and fails if one is
 * invalid.
 */
int vmaf_init(struct VmafContext **vmaf,
              struct VmafConfiguration cfg);

/**
 * Destroys a context, and discards its queued pictures. Models, and pictures that the caller owns, remain valid.
 */
int vmaf_close(struct VmafContext *vmaf);

/**
 * Registers a model and its features, before the first picture. The model may be destroyed afterwards.
 */
int vmaf_use_features_from_model(struct VmafContext *vmaf, struct VmafModel *model);

/**
 * Registers a collection and its features, like `vmaf_use_features_from_model`.
 */
int vmaf_use_features_from_model_collection(struct VmafContext *vmaf,
                                            struct VmafModelCollection *model_collection);

/**
 * Registers a feature such as `psnr`, before the first picture.
 *
 * `opts_dict` may be null. A successful call frees it; after a failure the caller must.
 */
int vmaf_use_feature(struct VmafContext *vmaf,
                     const char *feature_name,
                     struct VmafFeatureDictionary *opts_dict);

/**
 * Stores `value` as the score of `feature_name` at frame `index`, for queries, models and the output.
 *
 * It fails if that frame has, or will have, such a score.
 */
int vmaf_import_feature_score(struct VmafContext *vmaf,
                              const char *feature_name,
                              double value,
                              unsigned int index);

/**
 * Submits frame `index` of both videos, or with two null pictures flushes the context, which ends the videos.
 *
 * All pictures must have one format, and indices must be consecutive. A successful call takes over the samples
 * without copying them, and zeroes both structs; after a failure the caller still owns them. It blocks while the
 * queue is full.
 */
int vmaf_read_pictures(struct VmafContext *vmaf,
                       struct VmafPicture *reference,
                       struct VmafPicture *distorted,
                       unsigned int index);

/**
 * Sets the format of the pictures that `vmaf_fetch_preallocated_picture` returns.
 */
int vmaf_preallocate_pictures(struct VmafContext *vmaf, struct VmafPictureConfiguration cfg);

/**
 * Allocates a picture like `vmaf_picture_alloc`, in the format of `vmaf_preallocate_pictures`.
 */
int vmaf_fetch_preallocated_picture(struct VmafContext *vmaf, struct VmafPicture *pic);

/**
 * Sets option `key` to `val`, copying both. If `*dict` is null, a dictionary is created there.
 */
int vmaf_feature_dictionary_set(struct VmafFeatureDictionary **dict, const char *key, const char *val);

/**
 * Frees the dictionary in `*dict`, if there is one, and sets `*dict` to null.
 */
int vmaf_feature_dictionary_free(struct VmafFeatureDictionary **dict);

/**
 * Loads a model by name, such as `vmaf_v0.6.1`, into `*model`, which `vmaf_model_destroy` frees.
 *
 * A name that is not built in is searched for as `NAME.json` in `VMAF_MODEL_PATH` and the system's model directories.
 * It fails for a collection.
 */
int vmaf_model_load(struct VmafModel **model,
                    struct VmafModelConfig *cfg,
                    const char *version);

/**
 * Loads a JSON model file, like `vmaf_model_load`.
 */
int vmaf_model_load_from_path(struct VmafModel **model, struct VmafModelConfig *cfg, const char *path);

/**
 * Overrides options of one of a model's features, before the model is registered. A feature that the model does not
 * use is ignored.
 *
 * A successful call frees `opts_dict`; after a failure the caller must.
 */
int vmaf_model_feature_overload(struct VmafModel *model,
                                const char *feature_name,
                                struct VmafFeatureDictionary *opts_dict);

/**
 * Frees a model, unless it is null.
 */
void vmaf_model_destroy(struct VmafModel *model);

/**
 * Loads a collection by name, such as `vmaf_b_v0.6.3`, which is searched for as by `vmaf_model_load`.
 *
 * `*model` receives its main model. The caller destroys both handles.
 */
int vmaf_model_collection_load(struct VmafModel **model,
                               struct VmafModelCollection **model_collection,
                               struct VmafModelConfig *cfg,
                               const char *version);

/**
 * Loads a JSON collection file, like `vmaf_model_collection_load`.
 */
int vmaf_model_collection_load_from_path(struct VmafModel **model,
                                         struct VmafModelCollection **model_collection,
                                         struct VmafModelConfig *cfg,
                                         const char *path);

/**
 * Like `vmaf_model_feature_overload`, for a collection and the main model that was loaded with it.
 */
int vmaf_model_collection_feature_overload(struct VmafModel *model,
                                           struct VmafModelCollection **model_collection,
                                           const char *feature_name,
                                           struct VmafFeatureDictionary *opts_dict);

/**
 * Frees a collection, unless it is null.
 */
void vmaf_model_collection_destroy(struct VmafModelCollection *model_collection);

/**
 * Allocates a picture of zeroed samples, with 8 to 16 bits each, in recycled memory.
 *
 * The caller passes it to `vmaf_read_pictures` or `vmaf_picture_unref`.
 */
int vmaf_picture_alloc(struct VmafPicture *pic,
                       enum VmafPixelFormat pix_fmt,
                       unsigned int bpc,
                       unsigned int w,
                       unsigned int h);

/**
 * Releases a picture and zeroes the struct. For one that was already released or submitted, it only returns an error.
 */
int vmaf_picture_unref(struct VmafPicture *pic);

/**
 * Stores a model's score for frame `index` in `*score`, or NaN if the call fails.
 *
 * Every query waits for the submitted frames that it needs, and needs no flush, except where motion looks ahead to a
 * frame that is not submitted. The model's features must be registered or imported.
 */
int vmaf_score_at_index(struct VmafContext *vmaf,
                        struct VmafModel *model,
                        double *score,
                        unsigned int index);

/**
 * Like `vmaf_score_at_index`, for a collection.
 */
int vmaf_score_at_index_model_collection(struct VmafContext *vmaf,
                                         struct VmafModelCollection *model_collection,
                                         struct VmafModelCollectionScore *score,
                                         unsigned int index);

/**
 * Like `vmaf_score_at_index`, for a key of the output such as `psnr_y`, or for a feature name of a model file.
 */
int vmaf_feature_score_at_index(struct VmafContext *vmaf,
                                const char *feature_name,
                                double *score,
                                unsigned int index);

/**
 * Pools a model's scores from frame `index_low` to frame `index_high`, inclusive, except those that `n_subsample`
 * omits.
 */
int vmaf_score_pooled(struct VmafContext *vmaf,
                      struct VmafModel *model,
                      enum VmafPoolingMethod pool_method,
                      double *score,
                      unsigned int index_low,
                      unsigned int index_high);

/**
 * Like `vmaf_score_pooled`, for each statistic of a collection.
 */
int vmaf_score_pooled_model_collection(struct VmafContext *vmaf,
                                       struct VmafModelCollection *model_collection,
                                       enum VmafPoolingMethod pool_method,
                                       struct VmafModelCollectionScore *score,
                                       unsigned int index_low,
                                       unsigned int index_high);

/**
 * Like `vmaf_score_pooled`, for the names that `vmaf_feature_score_at_index` accepts.
 */
int vmaf_feature_score_pooled(struct VmafContext *vmaf,
                              const char *feature_name,
                              enum VmafPoolingMethod pool_method,
                              double *score,
                              unsigned int index_low,
                              unsigned int index_high);

/**
 * Writes all scores to a file: those of the features, of the models that were queried, and imported ones.
 *
 * Before the flush, they are as if the videos ended with the last submitted frame.
 */
int vmaf_write_output(struct VmafContext *vmaf, const char *output_path, enum VmafOutputFormat fmt);

/**
 * Returns a static string: the version of the interface, `+vmaf.`, and the version of this implementation.
 */
const char *vmaf_version(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* VMAF_LIBVMAF_H */
