// The kernels alone, timed by events: X and Y stay on the device, and the weights come in turn from
// copies that together are far larger than its cache. A ratio is the median over rounds in which
// our matmul and its yardstick take turns.
#include <inttypes.h>
#include <stdio.h>

#include "backends/reference.h"
#include "base/size.h"
#include "base/statistics.h"
#include "check.h"
#include "devices/gpu/loader.h"

enum { REPEATS = 8, CACHES_PASSED = 8, READ_VECTORS = 1024 };

typedef struct target {
    int64_t batch;
    double floor, aim;
    tunemul_type types[6];
    size_t type_count;
} target;

// At batch 1 the yardstick is reading as many bytes; otherwise it is cuBLAS on f16 weights.
static const target targets[] = {
    {1, 0.7, 0.9, {TUNEMUL_Q4_0, TUNEMUL_Q4_K, TUNEMUL_Q6_K, TUNEMUL_Q8_0}, 4},
    {16,
     1,
     3,
     {TUNEMUL_Q4_0, TUNEMUL_Q4_1, TUNEMUL_Q4_K, TUNEMUL_IQ4_NL, TUNEMUL_IQ4_XS, TUNEMUL_MXFP4},
     6},
    {512, 0.75, 1, {TUNEMUL_Q4_0, TUNEMUL_Q4_K, TUNEMUL_Q6_K, TUNEMUL_Q8_0, TUNEMUL_F16}, 5}};

typedef struct rotation {
    tm_gpu_buffer buffer;
    int64_t copies, next;
} rotation;

typedef struct bench {
    tm_gpu *gpu;
    tm_cuda *cuda;
    CUstream stream;
    CUevent start, end;
    CUfunction read;
    int64_t n, k, rounds, rotated_bytes;
    tunemul_product product, halves; // the second only lends its weights
    rotation own, f16;
    tm_gpu_buffer x, y;
} bench;

enum { READING = TM_CUDA_METHODS, PLAIN_CUBLAS };

// Its first version, which every driver has.
static __typeof__(cuEventElapsedTime) *elapsed_time;

static tunemul_status send(const bench *bench, const tm_gpu_buffer *to, int64_t offset,
                           const void *from, int64_t bytes) {
    return tm_cuda_check(tm_cu.cuMemcpyHtoDAsync((CUdeviceptr)to->handle + (CUdeviceptr)offset,
                                                 from, (size_t)bytes, bench->stream),
                         "send an operand");
}

static tunemul_status rotate(bench *bench, const tunemul_product *product, rotation *rotation) {
    const int64_t bytes = product->n * product->w_strides.row;
    rotation->copies = tm_ceil_div(bench->rotated_bytes, bytes) + 1;
    rotation->next = 0;
    rotation->buffer.bytes = rotation->copies * bytes;
    TM_TRY(bench->gpu->driver->allocate(bench->cuda, rotation->buffer.bytes,
                                        &rotation->buffer.handle));
    for (int64_t i = 0; i < rotation->copies; i++)
        TM_TRY(send(bench, &rotation->buffer, i * bytes, product->w, bytes));
    return TUNEMUL_OK;
}

static void free_rotation(const bench *bench, rotation *rotation) {
    if (rotation->buffer.handle) bench->gpu->driver->release(bench->cuda, rotation->buffer.handle);
    rotation->buffer.handle = NULL;
}

static int64_t read_warps(const bench *bench) {
    return bench->rotated_bytes / TM_VECTOR_BYTES / READ_VECTORS;
}

static tunemul_status start(bench *bench, int player) {
    const int64_t n = bench->n, k = bench->k, m = bench->product.m;
    tm_cuda_arguments arguments = {.w = bench->f16.buffer.handle, .y = bench->y.handle};
    if (player == READING) {
        arguments.rows = (int32_t)read_warps(bench), arguments.k = READ_VECTORS;
        return tm_cuda_launch(bench->stream, bench->read, arguments.rows, &arguments);
    }
    if (player == PLAIN_CUBLAS) {
        // Some f16 weights serve as X too.
        arguments.x = arguments.w;
        arguments.w = (const char *)arguments.w + bench->f16.next++ % bench->f16.copies * n * k * 2;
        arguments.rows = (int32_t)m, arguments.columns = (int32_t)n, arguments.k = (int32_t)k;
        return tm_cuda_gemm(bench->cuda, CUDA_R_16F, &arguments);
    }
    const tm_gpu_slice slice = {.type = tm_type_find(bench->product.type),
                                .rows = m,
                                .columns = n,
                                .k = k,
                                .w = bench->own.buffer.handle,
                                .x = bench->x.handle,
                                .y = bench->y.handle,
                                .first_w_row = bench->own.next++ % bench->own.copies * n};
    return tm_cuda_multiply(bench->cuda, &tm_cuda_methods[player], &slice);
}

// A long read goes first. It clears the cache, and lets the host get ahead with its launches.
static tunemul_status take_turn(bench *bench, int player, double *seconds) {
    const int repeats = player == READING ? 1 : REPEATS;
    TM_TRY(start(bench, READING));
    TM_TRY(tm_cuda_check(tm_cu.cuEventRecord(bench->start, bench->stream), "record an event"));
    for (int i = 0; i < repeats; i++) TM_TRY(start(bench, player));
    float milliseconds = 0;
    CUresult code = tm_cu.cuEventRecord(bench->end, bench->stream);
    if (!code) code = tm_cu.cuEventSynchronize(bench->end);
    if (!code) code = elapsed_time(&milliseconds, bench->start, bench->end);
    *seconds = 1e-3 * milliseconds / repeats;
    return tm_cuda_check(code, "time a matmul");
}

static tunemul_status check_result(bench *bench, int method) {
    const tunemul_product *product = &bench->product;
    TM_TRY(start(bench, method));
    CUresult code =
        tm_cu.cuMemcpyDtoHAsync(product->y, (CUdeviceptr)bench->y.handle,
                                (size_t)(product->m * product->y_strides.row), bench->stream);
    if (!code) code = tm_cu.cuStreamSynchronize(bench->stream);
    TM_TRY(tm_cuda_check(code, "fetch a result"));
    const double error = tm_relative_error(product, 16, 64);
    if (error <= tm_error_limit(tm_type_find(product->type))) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "%s on %s has an error of %.3g", tm_cuda_methods[method].name,
                   tunemul_type_name(product->type), error);
}

static tunemul_status compare(bench *bench, const target *target, int method) {
    const bool reads = target->batch == 1;
    const double bytes = (double)(bench->n * bench->product.w_strides.row);
    const double read_bytes = (double)(read_warps(bench) * READ_VECTORS * TM_VECTOR_BYTES);
    const size_t rounds = (size_t)bench->rounds;
    double own[MOST_ROUNDS + 1], other[MOST_ROUNDS + 1], ratios[MOST_ROUNDS + 1];
    TM_TRY(check_result(bench, method));
    for (size_t round = 0; round <= rounds; round++) { // the first only warms up
        TM_TRY(take_turn(bench, reads ? READING : PLAIN_CUBLAS, &other[round]));
        TM_TRY(take_turn(bench, method, &own[round]));
        if (reads) other[round] *= bytes / read_bytes;
        ratios[round] = other[round] / own[round];
    }
    const double ratio = tm_median(ratios + 1, rounds);
    printf("%5" PRId64 " %-7s %-7s %9.1f %-9s %9.1f %6.2f %6.2f %5.2f  %s\n", target->batch,
           tunemul_type_name(bench->product.type), tm_cuda_methods[method].name,
           1e6 * tm_median(own + 1, rounds), reads ? "bandwidth" : "f16",
           1e6 * tm_median(other + 1, rounds), ratio, target->floor, target->aim,
           ratio >= target->aim     ? "aim met"
           : ratio >= target->floor ? "floor met"
                                    : "below the floor");
    return TUNEMUL_OK;
}

static tunemul_status run_case(bench *bench, const target *target, tunemul_type type) {
    const int64_t m = target->batch;
    tunemul_product *product = &bench->product;
    TM_TRY(make_operands(tm_type_find(type), m, bench->n, bench->k, product));
    TM_TRY(rotate(bench, product, &bench->own));
    TM_TRY(tm_gpu_borrow(&bench->gpu->pool, m * product->x_strides.row, &bench->x));
    TM_TRY(tm_gpu_borrow(&bench->gpu->pool, m * product->y_strides.row, &bench->y));
    TM_TRY(send(bench, &bench->x, 0, product->x, m * product->x_strides.row));
    if (m < 512) TM_TRY(compare(bench, target, TM_FUSED));
    return m > 1 ? compare(bench, target, TM_CUBLAS) : TUNEMUL_OK;
}

static tunemul_status run_cases(bench *bench) {
    int cache_bytes = 0;
    CUresult code = tm_cu.cuDeviceGetAttribute(&cache_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE,
                                               bench->cuda->info.id);
    if (!code)
        code = tm_cu.cuModuleGetFunction(&bench->read, bench->cuda->kernels.module, "tm_read");
    if (!code) code = tm_cu.cuEventCreate(&bench->start, CU_EVENT_DEFAULT);
    if (!code) code = tm_cu.cuEventCreate(&bench->end, CU_EVENT_DEFAULT);
    TM_TRY(tm_cuda_check(code, "prepare the benchmark"));
    // Also enough for a long read, and for the largest X.
    bench->rotated_bytes =
        tm_max(CACHES_PASSED * (int64_t)cache_bytes, bench->k * tm_max(8 * bench->n, 1024));
    TM_TRY(make_operands(tm_type_find(TUNEMUL_F16), 1, bench->n, bench->k, &bench->halves));
    TM_TRY(rotate(bench, &bench->halves, &bench->f16));
    printf("\nN = %" PRId64 ", K = %" PRId64 "; the targets are for an H100 at 14336 x 4096:\n"
           "Batch Type    Method  Time (us) Yardstick Time (us)  Ratio  Floor   Aim\n",
           bench->n, bench->k);
    tunemul_status status = TUNEMUL_OK;
    for (const target *target = targets; target < targets + TM_COUNT(targets); target++) {
        for (size_t i = 0; i < target->type_count && status == TUNEMUL_OK; i++) {
            status = run_case(bench, target, target->types[i]);
            free_rotation(bench, &bench->own);
            tm_gpu_return(&bench->gpu->pool, &bench->x);
            tm_gpu_return(&bench->gpu->pool, &bench->y);
            free_operands(&bench->product);
        }
    }
    return status;
}

tunemul_status measure_speed(tm_gpu *gpu, int64_t n, int64_t k, int64_t rounds) {
    tm_cuda *cuda = gpu->device;
    bench bench = {.gpu = gpu,
                   .cuda = cuda,
                   .stream = cuda->streams[TM_KERNELS],
                   .n = n,
                   .k = k,
                   .rounds = rounds};
    bool loaded = false;
    TM_TRY(tm_gpu_load(TM_CUDA_DRIVER_FILE,
                       &(tm_symbol){"cuEventElapsedTime", (void **)&elapsed_time}, 1, &loaded));
    TM_TRY(tm_cuda_enter(cuda));
    const tunemul_status status = run_cases(&bench);
    free_rotation(&bench, &bench.f16);
    free_operands(&bench.halves);
    if (bench.start) tm_cu.cuEventDestroy(bench.start);
    if (bench.end) tm_cu.cuEventDestroy(bench.end);
    return tm_cuda_leave(status);
}
