// Two runtimes that spin in one process ruin each other, so the plug-in links none and calls the
// host's. GNU's, LLVM's and Intel's all have these entry points.
#include "base/openmp.h"

#include <dlfcn.h>

#include "host.h"

static void (*start_parallel)(void (*body)(void *), void *region, unsigned team, unsigned flags);
static int (*thread_number)(void), (*thread_count)(void);

typedef struct region {
    int workers;
    tunemul_task task;
    void *argument;
} region;

static void run_share(void *argument) {
    const region *region = argument;
    for (int worker = thread_number(); worker < region->workers; worker += thread_count())
        region->task(region->argument, worker, region->workers);
}

void tm_openmp_for(int team, int workers, tunemul_task task, void *argument) {
    start_parallel(run_share, &(region){workers, task, argument}, (unsigned)team, 0);
}

// The host gives the thread count, so processors that only its runtime knows of do not matter.
void tm_openmp_processors(void (*visit)(void *user, int processor), void *user) {
    (void)visit, (void)user;
}

tunemul_status host_bind_openmp(void) {
    // As the dynamic linker does for the host: the global scope first, then the backend's own.
    void *entry = dlsym(RTLD_DEFAULT, "GOMP_parallel");
    void *backend = host_object(tm_ggml_cpu_function(&host.ggml, "ggml_backend_set_n_threads"));
    if (!entry && backend) entry = dlsym(backend, "GOMP_parallel");
    void *runtime = entry && host.build.has_openmp ? host_object(entry) : NULL;
    if (!runtime)
        return TM_FAIL(
            TUNEMUL_UNSUPPORTED,
            "this ggml was built without OpenMP, and its threads would compete with ours");
    *(void **)&start_parallel = entry;
    TM_TRY(tm_ggml_find(runtime, "omp_get_thread_num", &thread_number));
    return tm_ggml_find(runtime, "omp_get_num_threads", &thread_count);
}
