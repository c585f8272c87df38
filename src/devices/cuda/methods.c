#include "devices/cuda/methods.h"

#include "base/size.h"

enum { MOST_BORROWED = 4, FIRST_WITH_BFLOATS = 80 };

// One slice's kernels. Their buffers return to the pool while they run, which is safe because only
// later kernels of the same stream can get them.
typedef struct job {
    tm_cuda *cuda;
    const tm_type *type;
    const tm_cuda_type_kernels *own;
    int64_t rows, columns, k;
    tm_cuda_arguments arguments;
    tm_gpu_buffer borrowed[MOST_BORROWED];
    int borrowed_count;
} job;

static tunemul_status borrow(job *job, int64_t bytes, void **buffer) {
    tm_gpu_buffer *next = &job->borrowed[job->borrowed_count];
    TM_TRY(tm_gpu_borrow(job->cuda->pool, bytes, next));
    job->borrowed_count++;
    *buffer = next->handle;
    return TUNEMUL_OK;
}

static tunemul_status start_warps(const job *job, CUfunction kernel, int64_t warps) {
    return tm_cuda_launch(job->cuda->streams[TM_KERNELS], kernel, warps, &job->arguments);
}

static tunemul_status start_threads(const job *job, CUfunction kernel, int64_t threads) {
    return start_warps(job, kernel, tm_ceil_div(threads, TM_WARP));
}

static tunemul_status multiply_fused(job *job) {
    const int64_t values = job->rows * job->k;
    if (tm_is_quantized(job->type)) {
        TM_TRY(borrow(job, values, &job->arguments.x_codes));
        TM_TRY(borrow(job, values / TM_CUDA_UNIT * 8, &job->arguments.x_scales));
        TM_TRY(start_threads(job, job->own->quantize, values / 4));
    }
    return start_warps(job, job->rows == 1 ? job->own->one_row : job->own->more_rows,
                       tm_ceil_div(job->rows, TM_FUSED_ROWS) *
                           tm_ceil_div(job->columns, TM_FUSED_COLUMNS));
}

static tunemul_status open_cublas(tm_cuda *cuda) {
    cublasHandle_t handle;
    TM_TRY(tm_cublas_check(tm_cu.cublasCreate(&handle), "start cuBLAS"));
    const tunemul_status status = tm_cublas_check(
        tm_cu.cublasSetStream(handle, cuda->streams[TM_KERNELS]), "give cuBLAS a stream");
    if (status == TUNEMUL_OK) cuda->cublas = handle;
    else tm_cu.cublasDestroy(handle);
    return status;
}

// Its matrices are by columns, so it sees the transposes, and Y's is W times X's. A new handle's
// math mode allows neither TF32 nor sums in half precision.
tunemul_status tm_cuda_gemm(tm_cuda *cuda, cudaDataType elements,
                            const tm_cuda_arguments *product) {
    static const float one = 1, zero = 0;
    if (!cuda->cublas) TM_TRY(open_cublas(cuda));
    const void *w = product->expanded ? product->expanded : product->w;
    const void *x = product->x_narrow ? product->x_narrow : product->x;
    return tm_cublas_check(tm_cu.cublasGemmEx(cuda->cublas, CUBLAS_OP_T, CUBLAS_OP_N,
                                              product->columns, product->rows, product->k, &one, w,
                                              elements, product->k, x, elements, product->k, &zero,
                                              product->y, CUDA_R_32F, product->columns,
                                              CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT),
                           "multiply with cuBLAS");
}

static tunemul_status multiply_halves(job *job) {
    tm_cuda_arguments *arguments = &job->arguments;
    TM_TRY(borrow(job, 2 * job->rows * job->k, &arguments->x_narrow));
    TM_TRY(borrow(job, 4 * job->rows, &arguments->x_shifts));
    if (tm_is_quantized(job->type)) {
        TM_TRY(borrow(job, 2 * job->columns * job->k, &arguments->expanded));
        TM_TRY(borrow(job, 4 * job->columns, &arguments->w_shifts));
        TM_TRY(start_warps(job, job->own->expand, job->columns));
    }
    TM_TRY(start_warps(job, job->cuda->kernels.round_to_halves, job->rows));
    TM_TRY(tm_cuda_gemm(job->cuda, CUDA_R_16F, arguments));
    return start_warps(job, job->cuda->kernels.undo_shifts,
                       job->rows * tm_ceil_div(job->columns, TM_RESCALED_COLUMNS));
}

// One row of bf16 can span more than half precision does, so no shift would make it fit.
static tunemul_status multiply_bfloats(job *job) {
    if (job->cuda->info.capability < FIRST_WITH_BFLOATS) {
        TM_TRY(borrow(job, 4 * job->columns * job->k, &job->arguments.expanded));
        TM_TRY(start_threads(job, job->cuda->kernels.widen_bfloats, job->columns * job->k / 8));
        return tm_cuda_gemm(job->cuda, CUDA_R_32F, &job->arguments);
    }
    TM_TRY(borrow(job, 2 * job->rows * job->k, &job->arguments.x_narrow));
    TM_TRY(start_threads(job, job->cuda->kernels.round_to_bfloats, job->rows * job->k / 4));
    return tm_cuda_gemm(job->cuda, CUDA_R_16BF, &job->arguments);
}

static tunemul_status multiply_by_cublas(job *job) {
    if (job->type->id == TUNEMUL_F32) return tm_cuda_gemm(job->cuda, CUDA_R_32F, &job->arguments);
    return job->type->id == TUNEMUL_BF16 ? multiply_bfloats(job) : multiply_halves(job);
}

typedef struct variant {
    tunemul_status (*multiply)(job *job);
} variant;

// None has run on a GPU, so none is an untuned choice: the tuner checks each result first. Change a
// name when its code's speed does, since the store keeps times under it.
const tm_gpu_method tm_cuda_methods[TM_CUDA_METHODS] = {
    [TM_FUSED] = {"fused", 0, false, &(const variant){multiply_fused}},
    [TM_CUBLAS] = {"cublas", 0, true, &(const variant){multiply_by_cublas}}};

tunemul_status tm_cuda_multiply(tm_cuda *cuda, const tm_gpu_method *method,
                                const tm_gpu_slice *slice) {
    const int64_t first_byte = slice->first_w_row * tm_row_bytes(slice->type, slice->k);
    job job = {.cuda = cuda,
               .type = slice->type,
               .own = tm_cuda_kernels_of(&cuda->kernels, slice->type),
               .rows = slice->rows,
               .columns = slice->columns,
               .k = slice->k,
               .arguments = {.w = (const char *)slice->w + first_byte,
                             .x = slice->x,
                             .y = slice->y,
                             .rows = (int32_t)slice->rows,
                             .columns = (int32_t)slice->columns,
                             .k = (int32_t)slice->k}};
    const tunemul_status status = ((const variant *)method->detail)->multiply(&job);
    for (int i = 0; i < job.borrowed_count; i++) tm_gpu_return(cuda->pool, &job.borrowed[i]);
    return status;
}
