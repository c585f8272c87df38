#include "devices/cuda/launch.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/size.h"

static CUresult find(CUmodule module, const char *job, const char *type, CUfunction *kernel) {
    char name[2 * TM_NAME_BYTES];
    snprintf(name, sizeof name, "tm_%s%s", job, type);
    return tm_cu.cuModuleGetFunction(kernel, module, name);
}

static CUresult find_for_type(CUmodule module, const tm_type *type, tm_cuda_type_kernels *kernels) {
    tm_cuda_type_kernels found = {0};
    CUresult code = find(module, "one_row_", type->name, &found.one_row);
    if (code == CUDA_ERROR_NOT_FOUND) return CUDA_SUCCESS;
    if (!code) code = find(module, "more_rows_", type->name, &found.more_rows);
    if (!code && tm_is_quantized(type)) code = find(module, "expand_", type->name, &found.expand);
    if (!code && tm_is_quantized(type))
        code = find(module, "quantize_for_", type->name, &found.quantize);
    *kernels = found;
    return code;
}

tunemul_status tm_cuda_program_load(const void *image, tm_cuda_program *program) {
    size_t count = 1;
    while (tm_all_types[count]) count++;
    program->types = calloc(count, sizeof *program->types);
    if (!program->types) return TM_OUT_OF_MEMORY();
    CUmodule module;
    TM_TRY(tm_cuda_check(tm_cu.cuModuleLoadData(&module, image), "load the kernels"));
    program->module = module;
    CUresult code = find(module, "round_to_halves", "", &program->round_to_halves);
    if (!code) code = find(module, "round_to_bfloats", "", &program->round_to_bfloats);
    if (!code) code = find(module, "widen_bfloats", "", &program->widen_bfloats);
    if (!code) code = find(module, "undo_shifts", "", &program->undo_shifts);
    for (size_t i = 0; i < count && !code; i++)
        code = find_for_type(module, tm_all_types[i], &program->types[i]);
    return tm_cuda_check(code, "load a kernel");
}

void tm_cuda_program_free(tm_cuda_program *program) {
    if (program->module) tm_cu.cuModuleUnload(program->module);
    free(program->types);
}

const tm_cuda_type_kernels *tm_cuda_kernels_of(const tm_cuda_program *program,
                                               const tm_type *type) {
    for (size_t i = 0; tm_all_types[i]; i++)
        if (tm_all_types[i] == type && program->types[i].one_row) return &program->types[i];
    return NULL;
}

tunemul_status tm_cuda_launch(CUstream stream, CUfunction kernel, int64_t warps,
                              const tm_cuda_arguments *arguments) {
    void *parameters[] = {(void *)arguments};
    const unsigned blocks = (unsigned)tm_ceil_div(warps, TM_BLOCK_WARPS);
    return tm_cuda_check_launch(tm_cu.cuLaunchKernel(kernel, blocks, 1, 1, TM_BLOCK_THREADS, 1, 1,
                                                     0, stream, parameters, NULL));
}
