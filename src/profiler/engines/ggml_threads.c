#include "profiler/engines/ggml_threads.h"

#include "base/libraries.h"
#include "base/openmp.h"
#include "ggml/build.h"

tm_ggml_threads tm_ggml_threads_of(const tm_ggml *ggml, gg_backend *backend) {
    tm_ggml_threads threads = {.backend = backend};
    *(void **)&threads.usual_options =
        tm_library_find(ggml->library, "ggml_threadpool_params_init");
    *(void **)&threads.new_pool = tm_ggml_cpu_function(ggml, "ggml_threadpool_new");
    *(void **)&threads.free_pool = tm_ggml_cpu_function(ggml, "ggml_threadpool_free");
    *(void **)&threads.set_pool = tm_ggml_cpu_function(ggml, "ggml_backend_cpu_set_threadpool");
    const bool has_pools =
        threads.usual_options && threads.new_pool && threads.free_pool && threads.set_pool;
    return has_pools && !tm_ggml_describe(ggml).has_openmp ? threads : (tm_ggml_threads){0};
}

void tm_ggml_threads_resize(tm_ggml_threads *threads, int count) {
    if (!threads->backend || threads->count == count) return;
    tm_ggml_threads_free(threads);
    // ggml fills in its own structure, which takes 528 bytes as it is usually built.
    uint64_t options[1024];
    threads->usual_options(options, count);
    threads->pool = threads->new_pool(options);
    threads->count = count;
    // A backend puts to sleep the pool that it loses.
    threads->set_pool(threads->backend, threads->pool);
    threads->set_pool(threads->backend, NULL);
}

void tm_ggml_threads_free(tm_ggml_threads *threads) {
    if (threads->pool) threads->free_pool(threads->pool);
    threads->pool = NULL;
    threads->count = 0;
}

void tm_ggml_threads_begin_turn(const tm_ggml_threads *threads) {
    if (!threads->pool) return;
    tm_openmp_rest();
    threads->set_pool(threads->backend, threads->pool);
}

static void do_nothing(void *argument, int worker, int workers) {
    (void)argument, (void)worker, (void)workers;
}

void tm_ggml_threads_end_turn(const tm_ggml_threads *threads) {
    if (!threads->pool) return;
    threads->set_pool(threads->backend, NULL);
    // So that our next turn does not pay for starting them.
    tm_openmp_for(threads->count, threads->count, do_nothing, NULL);
}
