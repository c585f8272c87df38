#include "devices/opencl/methods.h"

#include "base/size.h"
#include "devices/opencl/gemm.h"

typedef enum family { FUSED, TILED, SGEMM, HGEMM } family;

typedef struct variant {
    const char *name; // change it when the code's speed does: the store keeps times under it
    family family;
    tm_opencl_kernel kernel;
    int64_t gpu_up_to, cpu_up_to; // the batches that it takes untuned on each kind of device
} variant;

// Names give the work-group and then each work-item's rows and columns. Work-groups of 64 or fewer
// back the larger ones on a small device.
static const variant variants[] = {
    {"fused-32x4-1x2", FUSED, {"fused", 32, 4, 1, 2}, 1, 0},
    {"fused-64x1-1x4", FUSED, {"fused", 64, 1, 1, 4}, 1, 0},
    {"fused-16x4-4x2", FUSED, {"fused", 16, 4, 4, 2}, 16, 0},
    {"fused-1x16-1x4", FUSED, {"fused", 1, 16, 1, 4}, 0, 2},
    {"fused-1x16-4x2", FUSED, {"fused", 1, 16, 4, 2}, 0, 32},
    {"sgemm", SGEMM, {0}, INT64_MAX, 0},
    {"tiled-16x16-4x4", TILED, {"tiled", 16, 16, 4, 4}, INT64_MAX, 0},
    {"tiled-4x8-8x16", TILED, {"tiled", 4, 8, 8, 16}, 0, INT64_MAX},
    {"tiled-8x8-4x4", TILED, {"tiled", 8, 8, 4, 4}, INT64_MAX, INT64_MAX},
    {"hgemm", HGEMM, {0}, 0, 0},
};
_Static_assert(TM_COUNT(variants) <= TM_MOST_OPENCL_METHODS, "callers make room for all");

// As the kernels declare it.
static int64_t local_floats(const variant *variant) {
    const tm_opencl_kernel *kernel = &variant->kernel;
    if (variant->family == TILED)
        return 32 * kernel->across * kernel->columns + 36 * kernel->down * kernel->rows;
    if (kernel->across == 1) return 0;
    return kernel->rows *
           (36 * kernel->across + kernel->down * kernel->columns * (kernel->across + 1));
}

static bool group_fits(const tm_opencl_info *info, int64_t across, int64_t down) {
    return across * down <= info->largest_group && across <= info->largest_sides[0] &&
           down <= info->largest_sides[1];
}

static bool fits(const tm_opencl_info *info, bool has_clblast, const variant *variant) {
    if (variant->family == SGEMM || variant->family == HGEMM)
        return has_clblast && group_fits(info, TM_GEMM_GROUP, 1) &&
               (variant->family == SGEMM || info->has_halves);
    return group_fits(info, variant->kernel.across, variant->kernel.down) &&
           local_floats(variant) * (int64_t)sizeof(float) <= info->local_bytes;
}

size_t tm_opencl_methods(const tm_opencl_info *info, bool has_clblast,
                         tm_gpu_method methods[TM_MOST_OPENCL_METHODS]) {
    size_t count = 0;
    bool takes_any_batch = false;
    for (const variant *variant = variants; variant < variants + TM_COUNT(variants); variant++) {
        if (!fits(info, has_clblast, variant)) continue;
        const int64_t up_to = info->is_cpu ? variant->cpu_up_to : variant->gpu_up_to;
        takes_any_batch |= up_to == INT64_MAX;
        methods[count++] = (tm_gpu_method){
            variant->name, up_to, variant->family == SGEMM || variant->family == HGEMM, variant};
    }
    if (count > 0 && !takes_any_batch) methods[0].default_up_to = INT64_MAX;
    return count;
}

// Sums in half precision err about as much as quantizing X to 8 bits, which only quantized types
// allow.
bool tm_opencl_supports(const tm_gpu_method *method, const tm_type *type) {
    const variant *variant = method->detail;
    return (variant->family != HGEMM || tm_is_quantized(type)) && tm_opencl_has_decoder(type);
}

tunemul_status tm_opencl_multiply(tm_opencl *cl, const tm_gpu_method *method,
                                  const tm_gpu_slice *slice, cl_event *done) {
    const variant *variant = method->detail;
    if (variant->family == SGEMM) return tm_opencl_sgemm(cl, slice, done);
    if (variant->family == HGEMM) return tm_opencl_hgemm(cl, slice, done);
    const tm_opencl_kernel *kernel = &variant->kernel;
    const bool tiled = variant->family == TILED;
    const int64_t columns = kernel->columns * (tiled ? kernel->across : kernel->down);
    const int64_t rows = kernel->rows * (tiled ? kernel->down : 1);
    const tm_opencl_call call = {
        kernel,
        slice->type,
        {tm_ceil_div(slice->columns, columns), tm_ceil_div(slice->rows, rows)},
        {{.buffer = slice->w},
         {.number = slice->first_w_row},
         {.buffer = slice->x},
         {.buffer = slice->y},
         {.number = slice->rows},
         {.number = slice->columns},
         {.number = slice->k / 16}},
        7};
    return tm_opencl_start(cl, &call, done);
}
