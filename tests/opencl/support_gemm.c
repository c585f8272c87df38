// CLBlast as the tests use it.
#include <dlfcn.h>
#include <stdlib.h>

#include "support_opencl.h"

static const char *source =
    "float rounded(float value) {\n"
    "    ushort bits;\n"
    "    vstore_half(value, 0, (half *)&bits);\n"
    "    return vload_half(0, (half *)&bits);\n"
    "}\n"
    "kernel void gemm(global float *x, global float *w, global float *y, uint k, uint first,\n"
    "                 uint line, uint in_halves) {\n"
    "    const uint column = get_global_id(0), row = get_global_id(1);\n"
    "    float sum = 0;\n"
    "    for (uint i = first; i < first + k; i++)\n"
    "        if (!in_halves) sum += x[row * line + i] * w[column * line + i];\n"
    "        else sum = rounded(sum + rounded(vload_half(row * line + i, (global half *)x) *\n"
    "                                         vload_half(column * line + i, (global half *)w)));\n"
    "    const uint at = row * get_global_size(0) + column;\n"
    "    if (in_halves) vstore_half(sum, at, (global half *)y);\n"
    "    else y[at] = sum;\n"
    "}\n";

static tm_clblast_functions real_clblast;

static cl_kernel plain_kernel(cl_context context) {
    static cl_kernel kernel;
    if (kernel) return kernel;
    cl_program program = real_cl.CreateProgramWithSource(context, 1, &source, NULL, NULL);
    REQUIRE(real_cl.BuildProgram(program, 0, NULL, "-w", NULL, NULL) == CL_SUCCESS);
    return kernel = real_cl.CreateKernel(program, "gemm", NULL);
}

static cl_context opened_context;

static cl_mem note_context(cl_context context, cl_mem_flags flags, size_t bytes, void *host,
                           cl_int *code) {
    opened_context = context;
    return real_cl.CreateBuffer(context, flags, bytes, host, code);
}

static CLBlastStatusCode run(const cl_mem buffers[3], const size_t numbers[4],
                             const size_t sides[2], cl_command_queue queue, cl_event *done) {
    cl_kernel kernel = plain_kernel(opened_context);
    for (cl_uint i = 0; i < 3; i++) real_cl.SetKernelArg(kernel, i, sizeof(cl_mem), &buffers[i]);
    for (cl_uint i = 0; i < 4; i++)
        real_cl.SetKernelArg(kernel, 3 + i, sizeof(cl_uint), &(cl_uint){(cl_uint)numbers[i]});
    return real_cl.EnqueueNDRangeKernel(queue, kernel, 2, NULL, sides, (size_t[]){1, 1}, 0, NULL,
                                        done);
}

#define PLAIN_GEMM(name, real, one, in_halves)                                                     \
    static CLBlastStatusCode name(                                                                 \
        CLBlastLayout layout, CLBlastTranspose x_turn, CLBlastTranspose w_turn, size_t m,          \
        size_t n, size_t k, real alpha, cl_mem x, size_t x_first, size_t x_line, cl_mem w,         \
        size_t w_first, size_t w_line, real beta, cl_mem y, size_t y_first, size_t y_line,         \
        cl_command_queue *queue, cl_event *done, cl_mem copies) {                                  \
        (void)copies;                                                                              \
        REQUIRE(layout == CLBlastLayoutRowMajor && x_turn == CLBlastTransposeNo &&                 \
                w_turn == CLBlastTransposeYes && alpha == (one) && beta == 0);                     \
        REQUIRE(x_first == w_first && x_line == w_line && y_first == 0 && y_line == n);            \
        return run((cl_mem[]){x, w, y}, (size_t[]){k, x_first, x_line, in_halves},                 \
                   (size_t[]){n, m}, *queue, done);                                                \
    }
PLAIN_GEMM(plain_sgemm, float, 1, 0)
PLAIN_GEMM(plain_hgemm, cl_half, 0x3c00, 1)

void use_plain_gemms(void) {
    use_real_gemms();
    tm_cl.CreateBuffer = note_context;
    tm_clblast.SgemmWithTempBuffer = plain_sgemm;
    tm_clblast.HgemmWithTempBuffer = plain_hgemm;
    tm_clblast.HGemmTempBufferSize = tm_clblast.SGemmTempBufferSize;
}

// PoCL compiles CLBlast's usual tiles for half a minute. Small ones are quick, and a low threshold
// takes small cases to both of its kernels.
static void shrink_clblast(void) {
    static const char *direct[] = {"WGD",  "MDIMCD", "NDIMCD", "MDIMAD", "NDIMBD",
                                   "KWID", "VWMD",   "VWND",   "PADA",   "PADB"};
    static const size_t direct_values[] = {4, 4, 4, 4, 4, 1, 1, 1, 0, 0};
    static const char *threshold = "XGEMM_MIN_INDIRECT_SIZE";
    __typeof__(CLBlastOverrideParameters) *override;
    *(void **)&override = dlsym(dlopen("libclblast.so.1", RTLD_NOW), "CLBlastOverrideParameters");
    cl_platform_id platform;
    cl_device_id device;
    REQUIRE(override && real_cl.GetPlatformIDs(1, &platform, NULL) == CL_SUCCESS &&
            real_cl.GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL) == CL_SUCCESS);
    REQUIRE(override(device, "XgemmDirect", CLBlastPrecisionSingle, TM_COUNT(direct), direct,
                     direct_values) == CLBlastSuccess);
    REQUIRE(override(device, "GemmRoutine", CLBlastPrecisionSingle, 1, &threshold, &(size_t){80}) ==
            CLBlastSuccess);
}

void use_real_gemms(void) {
    ASSERT_OK(tm_clblast_load());
    if (!real_clblast.Sgemv) {
        real_clblast = tm_clblast;
        if (!getenv("TUNEMUL_TEST_ALL")) shrink_clblast();
    }
    tm_clblast = real_clblast;
}
