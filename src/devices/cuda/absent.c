// Takes the place of the rest of this folder in a build without the CUDA toolkit.
#include "backends/backend.h"
#include "base/process.h"
#include "devices/cuda/devices.h"

static tunemul_status absent(void) {
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "tunemul was built without nvcc, of the CUDA toolkit");
}

tunemul_status tm_cuda_find_devices(tm_cuda_list *list, const tm_cuda_info **chosen) {
    list->count = 0;
    *chosen = NULL;
    return absent();
}

static tunemul_status open_cuda(const tm_machine *machine, tm_backend_state *opened,
                                tm_strategies *list) {
    (void)machine, (void)list;
    opened->asked |= tm_setting(NULL, TM_CUDA_DEVICE_VARIABLE) != NULL;
    return absent();
}

const tm_backend tm_cuda_backend = {"cuda", open_cuda};
