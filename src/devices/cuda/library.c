#include "devices/cuda/library.h"

#include "base/signals.h"
#include "devices/gpu/loader.h"

tm_cuda_functions tm_cu;

#define TEXT(token) #token
#define EXPANDED_TEXT(macro) TEXT(macro)
#define SYMBOL(name) {TEXT(name), (void **)&tm_cu.name},

// First and alone, since an old driver lacks some of the other functions.
static tunemul_status check_version(int *version) {
    static __typeof__(cuDriverGetVersion) *get_version;
    static bool loaded;
    if (tm_gpu_load(TM_CUDA_DRIVER_FILE, &(tm_symbol){"cuDriverGetVersion", (void **)&get_version},
                    1, &loaded) != TUNEMUL_OK)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "NVIDIA's driver was not found: %s",
                       tunemul_last_error());
    if (get_version(version) != CUDA_SUCCESS)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s gives no version: is it the toolkit's stub?",
                       TM_CUDA_DRIVER_FILE);
    if (*version / 1000 >= CUDA_VERSION / 1000) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED,
                   "the driver supports CUDA %d.%d, and tunemul was built for CUDA %d",
                   *version / 1000, *version % 1000 / 10, CUDA_VERSION / 1000);
}

tunemul_status tm_cuda_load(int *version) {
    static const tm_symbol symbols[] = {TM_CUDA_FUNCTIONS(SYMBOL)};
    static bool loaded;
    static _Atomic int64_t first_user;
    TM_TRY(check_version(version));
    TM_TRY(tm_gpu_load(TM_CUDA_DRIVER_FILE, symbols, TM_COUNT(symbols), &loaded));
    if (tm_gpu_was_forked(&first_user))
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "CUDA was started before this process was forked");
    tm_signals_save();
    const CUresult code = tm_cu.cuInit(0);
    tm_signals_restore();
    return tm_cuda_check(code, "start CUDA") == TUNEMUL_OK ? TUNEMUL_OK : TUNEMUL_UNSUPPORTED;
}

tunemul_status tm_cublas_load(void) {
    static const tm_symbol symbols[] = {TM_CUBLAS_FUNCTIONS(SYMBOL)};
    static bool loaded;
    return tm_gpu_load("libcublas.so." EXPANDED_TEXT(CUBLAS_VER_MAJOR), symbols, TM_COUNT(symbols),
                       &loaded);
}

tunemul_status tm_cuda_check(CUresult code, const char *action) {
    if (code == CUDA_SUCCESS) return TUNEMUL_OK;
    const char *cause = NULL;
    tm_cu.cuGetErrorString(code, &cause);
    return TM_FAIL(TUNEMUL_FAILED, "cannot %s: %s (CUDA error %d)", action,
                   cause ? cause : "the driver gives no cause", (int)code);
}

// Other codes may be an earlier command's, after which nothing works.
tunemul_status tm_cuda_check_launch(CUresult code) {
    const tunemul_status status = tm_cuda_check(code, "start a kernel");
    return code == CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES ? TUNEMUL_UNSUPPORTED : status;
}

tunemul_status tm_cublas_check(cublasStatus_t code, const char *action) {
    if (code == CUBLAS_STATUS_SUCCESS) return TUNEMUL_OK;
    const bool declined =
        code == CUBLAS_STATUS_NOT_SUPPORTED || code == CUBLAS_STATUS_ARCH_MISMATCH;
    return TM_FAIL(declined ? TUNEMUL_UNSUPPORTED : TUNEMUL_FAILED,
                   "cannot %s: %s (cuBLAS error %d)", action, tm_cu.cublasGetStatusString(code),
                   (int)code);
}
