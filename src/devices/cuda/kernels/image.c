// The whole of the module: the file that TM_CUDA_IMAGE names, as data.
#include "devices/cuda/kernels/arguments.h"
#include "devices/cuda/module.h"

__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        "tm_cuda_image: .incbin \"" TM_CUDA_IMAGE "\"\n"
        ".popsection");
__attribute__((visibility("hidden"))) extern const char tm_cuda_image[];

const tm_cuda_module tunemul_cuda_kernels = {TM_CUDA_REVISION, tm_cuda_image};
