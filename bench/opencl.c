// Usage: bench_opencl [TYPE...]
// Our OpenCL strategies beside CLBlast alone, on one device and 4096 x 4096 resident weights, of
// which a CPU takes a quarter at the large batch. Every side sends X and fetches Y, and each ratio
// is the median over rounds in which all take turns.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/context.h"
#include "backends/reference.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/statistics.h"
#include "devices/gpu/resident.h"
#include "devices/gpu/strategies.h"
#include "devices/opencl/gemm.h"
#include "types/synthetic.h"

enum { SIDE = 4096, LARGE_BATCH = 512, SMALL_ROUNDS = 15, LARGE_ROUNDS = 5, MOST_PLAYERS = 16 };
enum { X_BYTES = LARGE_BATCH * SIDE * sizeof(float), FLOAT_BYTES = SIDE * SIDE * sizeof(float) };

typedef struct bench {
    tunemul_context *context;
    tm_gpu *gpu;
    tm_gpu_buffer x, y, floats; // CLBlast's operands
    tunemul_product product;    // with packed weights
} bench;

static void check(tunemul_status status) {
    if (status == TUNEMUL_OK) return;
    fprintf(stderr, "%s\n", tunemul_last_error());
    exit(EXIT_FAILURE);
}

static void *allocate(int64_t bytes) {
    void *memory = tm_allocate(bytes);
    if (!memory) check(TUNEMUL_NO_MEMORY);
    return memory;
}

static tm_gpu_slice whole_slice(const bench *bench) {
    return (tm_gpu_slice){.type = tm_type_find(bench->product.type),
                          .rows = bench->product.m,
                          .columns = bench->product.n,
                          .k = SIDE,
                          .w = bench->product.packed->resident->buffers[0].handle,
                          .x = bench->x.handle,
                          .y = bench->y.handle};
}

// At batch 1 it decodes and runs GEMV. Otherwise it runs SGEMM on what that has left decoded.
static double time_clblast(const bench *bench) {
    tm_opencl *cl = bench->gpu->device;
    cl_command_queue *queue = &cl->queues[TM_KERNELS];
    const tm_gpu_slice slice = whole_slice(bench);
    const size_t x_bytes = (size_t)slice.rows * SIDE * sizeof(float);
    const size_t y_bytes = (size_t)(slice.rows * slice.columns) * sizeof(float);
    const double start = tm_now();
    check(tm_cl_check(tm_cl.EnqueueWriteBuffer(*queue, slice.x, CL_FALSE, 0, x_bytes,
                                               bench->product.x, 0, NULL, NULL),
                      "send X"));
    if (slice.rows == 1) {
        check(tm_opencl_expand(cl, &slice, bench->floats.handle));
        check(tm_cl_check(tm_clblast.Sgemv(CLBlastLayoutRowMajor, CLBlastTransposeNo, SIDE, SIDE, 1,
                                           bench->floats.handle, 0, SIDE, slice.x, 0, 1, 0, slice.y,
                                           0, 1, queue, NULL),
                          "run GEMV"));
    } else {
        check(tm_opencl_sgemm_floats(cl, &slice, bench->floats.handle, NULL));
    }
    check(tm_cl_check(tm_cl.EnqueueReadBuffer(*queue, slice.y, CL_TRUE, 0, y_bytes,
                                              bench->product.y, 0, NULL, NULL),
                      "fetch Y"));
    return tm_now() - start;
}

static double time_strategy(const bench *bench, const tm_strategy *strategy) {
    tunemul_product product = bench->product;
    if (strategy->resident_twin) product.packed = NULL;
    size_t bytes;
    if (!tm_strategy_accepts(strategy, &product, &bytes)) return NAN;
    tm_workspace *lent = tm_workspace_borrow(&bench->context->workspaces, (int64_t)bytes);
    if (!lent) check(TUNEMUL_NO_MEMORY);
    double stages[TUNEMUL_STAGES] = {0};
    check(tm_run(strategy, &product, &bench->context->tuner.threads, lent->data, stages));
    tm_workspace_return(&bench->context->workspaces, lent);
    return tm_stages_total(stages);
}

// NULL stands for CLBlast alone.
static double take_turn(const bench *bench, const tm_strategy *player) {
    return player ? time_strategy(bench, player) : time_clblast(bench);
}

// It also compiles.
static void check_player(const bench *bench, const tm_strategy *player) {
    memset(bench->product.y, 0xff, (size_t)bench->product.m * SIDE * sizeof(float));
    take_turn(bench, player);
    const double error = tm_relative_error(&bench->product, 4, 64);
    if (!(error <= tm_error_limit(tm_type_find(bench->product.type))))
        check(TM_FAIL(TUNEMUL_FAILED, "%s errs by %g", player ? player->name : "CLBlast", error));
}

// CLBlast, then each resident strategy that is meant for the batch, then SGEMM on streamed weights.
static size_t find_players(const bench *bench, const tm_strategy *players[MOST_PLAYERS]) {
    const tm_strategies *list = &bench->context->tuner.strategies;
    const bool small = bench->product.m == 1;
    size_t count = 1;
    for (size_t i = 0; i < list->count && count < MOST_PLAYERS; i++) {
        const tm_strategy *strategy = list->items[i];
        if ((strstr(strategy->name, "/fused") != NULL) == small &&
            (!strategy->resident_twin || strstr(strategy->name, "/sgemm/")) &&
            tm_strategy_accepts(strategy, &bench->product, NULL))
            players[count++] = strategy;
    }
    return count;
}

static void compare(bench *bench, int64_t batch, size_t rounds) {
    const bool is_cpu = bench->context->tuner.strategies.items[0]->device->is_cpu;
    const int64_t n = batch > 1 && is_cpu ? SIDE / 4 : SIDE;
    bench->product.m = batch;
    bench->product.n = n;
    bench->product.y_strides.row = n * (int64_t)sizeof(float);
    const tm_strategy *players[MOST_PLAYERS] = {NULL};
    const size_t count = find_players(bench, players);
    double seconds[MOST_PLAYERS][SMALL_ROUNDS], ratios[MOST_PLAYERS][SMALL_ROUNDS];
    for (size_t i = 0; i < count; i++) check_player(bench, players[i]);
    for (size_t round = 0; round < rounds; round++) {
        for (size_t turn = 0; turn < count; turn++) {
            const size_t i = round % 2 ? count - 1 - turn : turn;
            seconds[i][round] = take_turn(bench, players[i]);
        }
        for (size_t i = 0; i < count; i++) ratios[i][round] = seconds[0][round] / seconds[i][round];
    }
    const char *alone = batch == 1 ? "decoding, then CLBlast's GEMV" : "CLBlast's SGEMM on F32";
    for (size_t i = 0; i < count; i++) {
        const double time = tm_median(seconds[i], rounds);
        printf("%-7s %5d  %-33s %9.2f %7.1f %7.2f %6.2fx\n", tunemul_type_name(bench->product.type),
               (int)batch, players[i] ? players[i]->name : alone, 1e3 * time,
               2e-9 * (double)(batch * n) * SIDE / time,
               1e-9 * (double)(n * bench->product.w_strides.row) / time,
               tm_median(ratios[i], rounds));
    }
    fflush(stdout);
}

static void run_type(bench *bench, const char *name, bool with_large_batch, const float *x,
                     float *y) {
    const tm_type *type;
    check(tm_type_parse(name, &type));
    void *w = allocate(SIDE * tm_row_bytes(type, SIDE));
    tm_random_weights(type, w, SIDE * SIDE, &(tm_random){1});
    bench->product = tunemul_dense_product(type->id, 1, SIDE, SIDE, w, x, y);
    tunemul_packed *packed;
    check(tunemul_pack(bench->context, &bench->product, &packed));
    if (!packed->resident || packed->resident->buffer_count > 1)
        check(TM_FAIL(TUNEMUL_FAILED, "the weights do not fit one buffer of the device"));
    bench->product.packed = packed;
    compare(bench, 1, SMALL_ROUNDS);
    if (with_large_batch) compare(bench, LARGE_BATCH, LARGE_ROUNDS);
    tunemul_packed_free(packed);
    free(w);
}

int main(int argc, char **argv) {
    static const char *const usual[] = {"q4_K", "q4_0", "q6_K", "q8_0", "f16"};
    const tunemul_options options = {
        .struct_size = sizeof options, .store = "", .backends = "opencl"};
    bench bench = {0};
    check(tunemul_create(&options, &bench.context));
    check(tm_clblast_load());
    const tm_strategy *any = bench.context->tuner.strategies.items[0];
    bench.gpu = tm_gpu_of(any);
    check(tm_gpu_reserve(&bench.gpu->pool, X_BYTES, &bench.x));
    check(tm_gpu_reserve(&bench.gpu->pool, X_BYTES, &bench.y));
    check(tm_gpu_reserve(&bench.gpu->pool, FLOAT_BYTES, &bench.floats));
    float *x = allocate(X_BYTES), *y = allocate(X_BYTES);
    tm_random_activations(x, LARGE_BATCH, SIDE, false, &(tm_random){2});

    printf("%s\ntype    batch  %-33s        ms  GFLOPS    GB/s  over CLBlast\n",
           tm_strategy_device(any), "strategy");
    // Decoding is a small part of a large batch, so by default one type stands for all.
    for (size_t i = 0; argc == 1 && i < TM_COUNT(usual); i++)
        run_type(&bench, usual[i], i == 0, x, y);
    for (int i = 1; i < argc; i++) run_type(&bench, argv[i], true, x, y);

    tm_gpu_buffer *buffers[] = {&bench.x, &bench.y, &bench.floats};
    for (size_t i = 0; i < TM_COUNT(buffers); i++) tm_gpu_unreserve(&bench.gpu->pool, buffers[i]);
    tunemul_destroy(bench.context);
    free(x);
    free(y);
    return EXIT_SUCCESS;
}
