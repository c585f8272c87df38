// Buffers go back to the pool while commands still use them: within a turn only later commands of
// the same queue can get them.
#include "devices/opencl/gemm.h"

#include "base/size.h"

// HGEMM sums in half precision. Over this many products that cannot overflow, and it errs less than
// quantizing X to 8 bits would.
enum { HALF_STRETCH = 512, HALF_ONE = 0x3c00 };

static const tm_opencl_kernel expand = {"expand", TM_GEMM_GROUP, 1, 0, 0};
static const tm_opencl_kernel narrow = {"narrow", TM_GEMM_GROUP, 1, 0, 0};
static const tm_opencl_kernel widen = {"widen", TM_GEMM_GROUP, 1, 0, 0};

// Y = X * W^T over the values from `first` to `first + k` of rows that are `line` long.
typedef struct gemm {
    bool in_halves;
    size_t m, n, k, first, line;
    cl_mem x, w, y;
} gemm;

static tunemul_status check_clblast(CLBlastStatusCode code) {
    const tunemul_status status = tm_cl_check_kernel(code, "run CLBlast");
    // Its kernels may be beyond a driver that builds ours.
    return code == CLBlastOpenCLBuildProgramFailure ? TUNEMUL_UNSUPPORTED : status;
}

// CLBlast would allocate its padded copies at every call, outside the pool's limit.
static tunemul_status run_gemm(tm_opencl *cl, const gemm *g, cl_event *done) {
    const CLBlastLayout rows = CLBlastLayoutRowMajor;
    const CLBlastTranspose plain = CLBlastTransposeNo, turned = CLBlastTransposeYes;
    cl_command_queue *queue = &cl->queues[TM_KERNELS];
    size_t bytes = 0;
    TM_TRY(check_clblast(
        (g->in_halves ? tm_clblast.HGemmTempBufferSize : tm_clblast.SGemmTempBufferSize)(
            rows, plain, turned, g->m, g->n, g->k, g->first, g->line, g->first, g->line, 0, g->n,
            queue, &bytes)));
    if (bytes > (size_t)cl->pool->largest_buffer)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "CLBlast wants a buffer of %zu bytes", bytes);
    tm_gpu_buffer copies = {0};
    if (bytes > 0) TM_TRY(tm_gpu_borrow(cl->pool, (int64_t)bytes, &copies));
    const CLBlastStatusCode code =
        g->in_halves
            ? tm_clblast.HgemmWithTempBuffer(rows, plain, turned, g->m, g->n, g->k, HALF_ONE, g->x,
                                             g->first, g->line, g->w, g->first, g->line, 0, g->y, 0,
                                             g->n, queue, done, copies.handle)
            : tm_clblast.SgemmWithTempBuffer(rows, plain, turned, g->m, g->n, g->k, 1, g->x,
                                             g->first, g->line, g->w, g->first, g->line, 0, g->y, 0,
                                             g->n, queue, done, copies.handle);
    tm_gpu_return(cl->pool, &copies);
    return check_clblast(code);
}

tunemul_status tm_opencl_expand(tm_opencl *cl, const tm_gpu_slice *slice, void *values) {
    const tm_opencl_call call = {&expand,
                                 slice->type,
                                 {tm_ceil_div(slice->columns * slice->k / 16, TM_GEMM_GROUP), 1},
                                 {{.buffer = slice->w},
                                  {.number = slice->first_w_row},
                                  {.buffer = values},
                                  {.number = slice->columns},
                                  {.number = slice->k / 16}},
                                 5};
    return tm_opencl_start(cl, &call, NULL);
}

tunemul_status tm_opencl_sgemm_floats(tm_opencl *cl, const tm_gpu_slice *slice, void *values,
                                      cl_event *done) {
    const size_t k = (size_t)slice->k;
    const gemm gemm = {
        false, (size_t)slice->rows, (size_t)slice->columns, k, 0, k, slice->x, values, slice->y};
    return run_gemm(cl, &gemm, done);
}

tunemul_status tm_opencl_sgemm(tm_opencl *cl, const tm_gpu_slice *slice, cl_event *done) {
    if (slice->type->id == TUNEMUL_F32 && slice->first_w_row == 0)
        return tm_opencl_sgemm_floats(cl, slice, slice->w, done);
    tm_gpu_buffer values;
    TM_TRY(tm_gpu_borrow(cl->pool, slice->columns * slice->k * (int64_t)sizeof(float), &values));
    tunemul_status status = tm_opencl_expand(cl, slice, values.handle);
    if (status == TUNEMUL_OK) status = tm_opencl_sgemm_floats(cl, slice, values.handle, done);
    tm_gpu_return(cl->pool, &values);
    return status;
}

// An operand's rows in half precision, each under its own power of two.
typedef struct narrowed {
    tm_gpu_buffer halves, exponents;
} narrowed;

static tunemul_status narrow_rows(tm_opencl *cl, const tm_type *type, void *source, int64_t first,
                                  int64_t rows, int64_t k, narrowed *narrowed) {
    TM_TRY(tm_gpu_borrow(cl->pool, rows * k * (int64_t)sizeof(cl_half), &narrowed->halves));
    TM_TRY(tm_gpu_borrow(cl->pool, rows * (int64_t)sizeof(cl_int), &narrowed->exponents));
    const tm_opencl_call call = {&narrow,
                                 type,
                                 {rows, 1},
                                 {{.buffer = source},
                                  {.number = first},
                                  {.buffer = narrowed->halves.handle},
                                  {.buffer = narrowed->exponents.handle},
                                  {.number = k / 16}},
                                 5};
    return tm_opencl_start(cl, &call, NULL);
}

static tunemul_status multiply_halves(tm_opencl *cl, const tm_gpu_slice *slice, narrowed *x,
                                      narrowed *w, tm_gpu_buffer *sums, cl_event *done) {
    const tm_type *f32 = tm_type_find(TUNEMUL_F32);
    const int64_t rows = slice->rows, columns = slice->columns, k = slice->k;
    TM_TRY(narrow_rows(cl, f32, slice->x, 0, rows, k, x));
    TM_TRY(narrow_rows(cl, slice->type, slice->w, slice->first_w_row, columns, k, w));
    TM_TRY(tm_gpu_borrow(cl->pool, rows * columns * (int64_t)sizeof(cl_half), sums));
    for (int64_t first = 0; first < k; first += HALF_STRETCH) {
        const gemm gemm = {
            true,          (size_t)rows, (size_t)columns,  (size_t)tm_min(HALF_STRETCH, k - first),
            (size_t)first, (size_t)k,    x->halves.handle, w->halves.handle,
            sums->handle};
        TM_TRY(run_gemm(cl, &gemm, NULL));
        const tm_opencl_call call = {&widen,
                                     f32,
                                     {tm_ceil_div(columns, TM_GEMM_GROUP), rows},
                                     {{.buffer = sums->handle},
                                      {.buffer = x->exponents.handle},
                                      {.buffer = w->exponents.handle},
                                      {.buffer = slice->y},
                                      {.number = columns},
                                      {.number = first == 0}},
                                     6};
        TM_TRY(tm_opencl_start(cl, &call, first + HALF_STRETCH >= k ? done : NULL));
    }
    return TUNEMUL_OK;
}

tunemul_status tm_opencl_hgemm(tm_opencl *cl, const tm_gpu_slice *slice, cl_event *done) {
    narrowed x = {0}, w = {0};
    tm_gpu_buffer sums = {0};
    const tunemul_status status = multiply_halves(cl, slice, &x, &w, &sums, done);
    tm_gpu_buffer *borrowed[] = {&x.halves, &x.exponents, &w.halves, &w.exponents, &sums};
    for (size_t i = 0; i < TM_COUNT(borrowed); i++) tm_gpu_return(cl->pool, borrowed[i]);
    return status;
}
