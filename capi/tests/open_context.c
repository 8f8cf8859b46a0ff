// Unloads the library and exits while a context's workers are busy, also from a forked child.
// Usage: open_context LIBRARY

#include <dlfcn.h>
#include <libvmaf.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

#define CALL(function, ...) CHECK(((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__) == 0)

// A GPU driver's exit handler needs the workers to be idle, which they are if they use no CPU time.
static void check_workers_are_idle(void) {
    clock_t start = clock();
    usleep(100000);
    if (clock() - start > CLOCKS_PER_SEC / 100) {
        puts("failed: a worker runs during the exit handlers");
        fflush(stdout);
        _exit(1);
    }
}

int main(int argument_count, char **arguments) {
    CHECK(argument_count == 2);
    void *library = dlopen(arguments[1], RTLD_NOW);
    CHECK(library != NULL);
    VmafContext *context;
    CALL(vmaf_init, &context, (VmafConfiguration){.log_level = VMAF_LOG_LEVEL_ERROR, .n_threads = 4});
    CALL(vmaf_use_feature, context, "vif", NULL);
    for (unsigned index = 0; index < 6; index++) {
        VmafPicture pictures[2];
        for (unsigned role = 0; role < 2; role++)
            CALL(vmaf_picture_alloc, &pictures[role], VMAF_PIX_FMT_YUV400P, 8, 1920, 1080);
        CALL(vmaf_read_pictures, context, &pictures[0], &pictures[1], index);
    }
    CHECK(dlclose(library) == 0);

    // A child that waited for its parent's workers would never end.
    if (getenv("VMAF_BACKEND") == NULL) {
        pid_t child = fork();
        if (child == 0) exit(0);
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
    }
    CHECK(atexit(check_workers_are_idle) == 0);
    return 0;
}
