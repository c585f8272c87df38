// Usage: cuda_check [quick | check | speed [N K ROUNDS]]. docs/internals.md says what each does.
#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"
#include "check.h"

enum { LARGEST_SIDE = 1 << 15 };

static tunemul_status open_gpu(tm_gpu **gpu) {
    tm_cuda_list devices;
    const tm_cuda_info *info;
    TM_TRY(tm_cuda_find_devices(&devices, &info));
    TM_TRY(tm_cublas_load());
    printf("%s, compute capability %d.%d, driver for %s\n", info->name, info->capability / 10,
           info->capability % 10, devices.driver);
    return tm_cuda_acquire(info, &tunemul_cuda_kernels, gpu);
}

static bool read_number(const char *text, int64_t most, int64_t *number) {
    char *end;
    *number = strtoll(text, &end, 10);
    return *end == '\0' && *number > 0 && *number <= most;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    const bool quick = strcmp(mode, "quick") == 0;
    const bool checks = argc == 1 || quick || strcmp(mode, "check") == 0;
    const bool times = argc == 1 || strcmp(mode, "speed") == 0;
    int64_t n = 14336, k = 4096, rounds = 11;
    bool is_valid = argc <= 2 && (checks || times);
    if (times && argc == 5)
        is_valid = read_number(argv[2], LARGEST_SIDE, &n) &&
                   read_number(argv[3], LARGEST_SIDE, &k) &&
                   read_number(argv[4], MOST_ROUNDS, &rounds) && k % TM_MAX_BLOCK_VALUES == 0;
    if (!is_valid) {
        fprintf(stderr,
                "Usage: %s [quick | check | speed [N K ROUNDS]]\n"
                "N and K are at most %d and ROUNDS %d, and K is a multiple of %d.\n",
                argv[0], LARGEST_SIDE, MOST_ROUNDS, TM_MAX_BLOCK_VALUES);
        return 2;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    tm_gpu *gpu = NULL;
    tunemul_status status = open_gpu(&gpu);
    if (status == TUNEMUL_OK && checks) status = check_products(gpu, quick);
    if (status == TUNEMUL_OK && times) status = measure_speed(gpu, n, k, rounds);
    if (status != TUNEMUL_OK) fprintf(stderr, "FAILED: %s\n", tunemul_last_error());
    tm_gpu_release(gpu);
    return status != TUNEMUL_OK;
}
