// The one matmul of cuBLAS that is used, by its definition: C = op(A) op(B), all by columns.
#include <cublas_v2.h>
#include <stdlib.h>

#include "inside.h"
#include "types/half.h"

struct cublasContext {
    CUstream stream;
};

// cuBLAS hides the driver's error behind one of its own.
#define CUBLAS_MAY_FAIL                                                                            \
    LOCKED;                                                                                        \
    const unsigned injected = injected_error(__func__);                                            \
    if (injected) return simulated_cuda.failing_function ? injected : CUBLAS_STATUS_EXECUTION_FAILED

const char *cublasGetStatusString(cublasStatus_t status) {
    return status == CUBLAS_STATUS_NOT_SUPPORTED ? "not supported" : "failed";
}

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    CUBLAS_MAY_FAIL;
    *handle = make_object(sizeof **handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    LOCKED;
    free_object(handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    CUBLAS_MAY_FAIL;
    handle->stream = streamId;
    return CUBLAS_STATUS_SUCCESS;
}

typedef struct operand {
    const void *address;
    size_t leading;
    bool has_k_inside; // so that its values along K follow each other
} operand;

typedef struct gemm {
    operand a, b;
    void *c;
    size_t m, n, k, ldc;
    cudaDataType elements;
} gemm;

// As `count` runs of K floats. Tensor cores want operands that are aligned to vectors.
static float *read_operand(const gemm *own, operand from, size_t count) {
    const size_t size = own->elements == CUDA_R_32F ? 4 : 2, k = own->k;
    const size_t outer = from.has_k_inside ? from.leading : 1;
    const size_t inner = from.has_k_inside ? 1 : from.leading;
    DEMAND(from.leading >= (from.has_k_inside ? k : count));
    const char *data = reach((uintptr_t)from.address,
                             ((count - 1) * outer + (k - 1) * inner + 1) * size, TM_VECTOR_BYTES);
    float *values = malloc(count * k * sizeof *values);
    DEMAND(values);
    for (size_t i = 0; i < count; i++) {
        for (size_t j = 0; j < k; j++) {
            const void *at = data + (i * outer + j * inner) * size;
            values[i * k + j] = own->elements == CUDA_R_32F ? tm_single_value(at)
                                : own->elements == CUDA_R_16F
                                    ? tm_half_value(at)
                                    : tm_float_from_bits((uint32_t)tm_load_u16(at) << 16);
        }
    }
    return values;
}

static void run_gemm(const void *data) {
    const gemm *own = data;
    float *a = read_operand(own, own->a, own->m), *b = read_operand(own, own->b, own->n);
    float *c = reach((uintptr_t)own->c, ((own->n - 1) * own->ldc + own->m) * 4, 4);
    for (size_t column = 0; column < own->n; column++) {
        for (size_t row = 0; row < own->m; row++) {
            float sum = 0;
#pragma omp simd reduction(+ : sum)
            for (size_t i = 0; i < own->k; i++) sum += a[row * own->k + i] * b[column * own->k + i];
            c[column * own->ldc + row] = sum;
        }
    }
    free(a);
    free(b);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo) {
    CUBLAS_MAY_FAIL;
    DEMAND(m > 0 && n > 0 && k > 0 && ldc >= m && algo == CUBLAS_GEMM_DEFAULT);
    DEMAND(*(const float *)alpha == 1 && *(const float *)beta == 0);
    DEMAND(Atype == Btype && Ctype == CUDA_R_32F && computeType == CUBLAS_COMPUTE_32F);
    DEMAND(Atype == CUDA_R_32F || Atype == CUDA_R_16F || Atype == CUDA_R_16BF);
    if (Atype == CUDA_R_16BF && current_capability() < 80) return CUBLAS_STATUS_ARCH_MISMATCH;
    const gemm own = {{A, (size_t)lda, transa != CUBLAS_OP_N},
                      {B, (size_t)ldb, transb == CUBLAS_OP_N},
                      C,
                      (size_t)m,
                      (size_t)n,
                      (size_t)k,
                      (size_t)ldc,
                      Atype};
    enqueue(handle->stream, false, run_gemm, &own, sizeof own);
    return CUBLAS_STATUS_SUCCESS;
}
