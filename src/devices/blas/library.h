// The machine's CBLAS, loaded at run time.
#pragma once

#include "base/status.h"

typedef struct tm_blas {
    void (*sgemm)(int order, int transpose_a, int transpose_b, int m, int n, int k, float alpha,
                  const float *a, int lda, const float *b, int ldb, float beta, float *c, int ldc);
    int (*get_threads)(void); // both NULL unless it is OpenBLAS
    void (*set_threads)(int);
} tm_blas;

tunemul_status tm_blas_load(tm_blas *blas, char *description, size_t description_bytes);

// Between these, SGEMM runs on the thread that calls it: a second pool of spinning threads would
// starve ours. OpenBLAS has one such setting for the whole process, so the last to leave restores
// it.
void tm_blas_enter(const tm_blas *blas);
void tm_blas_leave(const tm_blas *blas);
