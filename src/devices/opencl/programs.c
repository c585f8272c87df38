#include "devices/opencl/programs.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "devices/opencl/cache.h"
#include "devices/opencl/sources.h"

typedef struct tm_built_kernel {
    const tm_opencl_kernel *kernel;
    const tm_type *type;
    cl_kernel handle;
} built_kernel;

typedef struct recipe {
    const char *sources[3];
    char options[256];
} recipe;

static const char *source_named(const char *name) {
    const tm_opencl_source *source = tm_opencl_sources;
    while (source->name && tm_strcasecmp(source->name, name) != 0) source++;
    return source->text;
}

bool tm_opencl_has_decoder(const tm_type *type) { return source_named(type->name) != NULL; }

// Some drivers print warnings, so they are off.
static recipe recipe_for(const tm_opencl_kernel *kernel, const tm_type *type) {
    recipe recipe = {
        .sources = {source_named("common"), source_named(type->name), source_named(kernel->name)}};
    const int64_t values = tm_max(type->block_values, TM_GPU_ROW_MULTIPLE);
    snprintf(recipe.options, sizeof recipe.options,
             "-cl-std=CL1.2 -w -DBLOCK_BYTES=%d -DBLOCK_GROUPS=%d -DACROSS=%d -DDOWN=%d -DROWS=%d "
             "-DCOLUMNS=%d",
             (int)tm_row_bytes(type, values), (int)values / 16, kernel->across, kernel->down,
             kernel->rows, kernel->columns);
    return recipe;
}

static cl_int build(const tm_opencl *cl, cl_program program, const recipe *recipe) {
    cl_device_id id = cl->info.id;
    return tm_cl.BuildProgram(program, 1, &id, recipe->options, NULL, NULL);
}

// NULL if there is none, or the driver refuses it.
static cl_program cached_program(const tm_opencl *cl, const recipe *recipe, uint64_t key) {
    size_t bytes;
    unsigned char *binary = tm_cache_read(key, &bytes);
    if (!binary) return NULL;
    cl_device_id id = cl->info.id;
    cl_program program = tm_cl.CreateProgramWithBinary(
        cl->context, 1, &id, &bytes, &(const unsigned char *){binary}, NULL, NULL);
    free(binary);
    if (!program || build(cl, program, recipe) == CL_SUCCESS) return program;
    tm_cl.ReleaseProgram(program);
    return NULL;
}

static void cache_program(cl_program program, uint64_t key) {
    size_t bytes = 0;
    tm_cl.GetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, NULL);
    unsigned char *binary = bytes > 0 ? malloc(bytes) : NULL;
    if (binary && tm_cl.GetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary,
                                       NULL) == CL_SUCCESS)
        tm_cache_write(key, binary, bytes);
    free(binary);
}

static void add_build_log(const tm_opencl *cl, cl_program program) {
    size_t bytes = 0;
    tm_cl.GetProgramBuildInfo(program, cl->info.id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = calloc(bytes + 1, 1);
    if (!log) return;
    tm_cl.GetProgramBuildInfo(program, cl->info.id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    char *line = log + strspn(log, "\n");
    line[strcspn(line, "\n")] = '\0';
    tm_keep_printable(line);
    if (*line) tm_set_error("%s: %s", tunemul_last_error(), line);
    free(log);
}

// `*program` needs releasing, unless it is NULL, whatever the status.
static tunemul_status make_program(const tm_opencl *cl, const tm_opencl_call *call,
                                   cl_program *program) {
    recipe recipe = recipe_for(call->kernel, call->type);
    const char *identity[] = {cl->info.platform, cl->info.name,     cl->info.driver,
                              recipe.options,    recipe.sources[0], recipe.sources[1],
                              recipe.sources[2]};
    const uint64_t key = tm_cache_key(identity, TM_COUNT(identity));
    if ((*program = cached_program(cl, &recipe, key))) return TUNEMUL_OK;

    char action[128];
    snprintf(action, sizeof action, "build the %s kernel for %s", call->kernel->name,
             call->type->name);
    cl_int code;
    *program = tm_cl.CreateProgramWithSource(cl->context, TM_COUNT(recipe.sources), recipe.sources,
                                             NULL, &code);
    TM_TRY(tm_cl_check(code, action));
    const tunemul_status status = tm_cl_check_kernel(build(cl, *program, &recipe), action);
    if (status != TUNEMUL_OK) add_build_log(cl, *program);
    else if (tm_cache_has_folder()) cache_program(*program, key);
    return status;
}

static tunemul_status find_kernel(tm_opencl *cl, const tm_opencl_call *call, cl_kernel *handle) {
    for (size_t i = 0; i < cl->kernel_count; i++) {
        *handle = cl->kernels[i].handle;
        if (cl->kernels[i].kernel == call->kernel && cl->kernels[i].type == call->type)
            return TUNEMUL_OK;
    }
    built_kernel *kernels = tm_grow(cl->kernels, cl->kernel_count, sizeof *kernels);
    if (!kernels) return TM_OUT_OF_MEMORY();
    cl->kernels = kernels;
    cl_program program;
    cl_int code = CL_SUCCESS;
    const tunemul_status status = make_program(cl, call, &program);
    if (status == TUNEMUL_OK) *handle = tm_cl.CreateKernel(program, call->kernel->name, &code);
    if (program) tm_cl.ReleaseProgram(program); // the kernel keeps it
    TM_TRY(status);
    TM_TRY(tm_cl_check_kernel(code, "create a kernel"));
    kernels[cl->kernel_count++] = (built_kernel){call->kernel, call->type, *handle};
    return TUNEMUL_OK;
}

tunemul_status tm_opencl_start(tm_opencl *cl, const tm_opencl_call *call, cl_event *done) {
    const tm_opencl_kernel *kernel = call->kernel;
    cl_kernel handle = NULL;
    TM_TRY(find_kernel(cl, call, &handle));
    // A kernel that needs many registers allows a smaller group than the device does.
    const size_t group[2] = {(size_t)kernel->across, (size_t)kernel->down};
    size_t largest = 0;
    cl_int code = tm_cl.GetKernelWorkGroupInfo(handle, cl->info.id, CL_KERNEL_WORK_GROUP_SIZE,
                                               sizeof largest, &largest, NULL);
    if (code == CL_SUCCESS && group[0] * group[1] > largest) code = CL_INVALID_WORK_GROUP_SIZE;
    for (cl_uint i = 0; i < call->argument_count && code == CL_SUCCESS; i++) {
        cl_mem buffer = call->arguments[i].buffer;
        const cl_uint number = (cl_uint)call->arguments[i].number;
        code = buffer ? tm_cl.SetKernelArg(handle, i, sizeof(cl_mem), &buffer)
                      : tm_cl.SetKernelArg(handle, i, sizeof number, &number);
    }
    const size_t all[2] = {group[0] * (size_t)call->groups[0], group[1] * (size_t)call->groups[1]};
    if (code == CL_SUCCESS)
        code = tm_cl.EnqueueNDRangeKernel(cl->queues[TM_KERNELS], handle, 2, NULL, all, group, 0,
                                          NULL, done);
    return tm_cl_check_kernel(code, "start a kernel");
}

void tm_opencl_free_kernels(tm_opencl *cl) {
    for (size_t i = 0; i < cl->kernel_count; i++) tm_cl.ReleaseKernel(cl->kernels[i].handle);
    free(cl->kernels);
}
