// Takes the place of devices.c and the rest in a build without OpenCL's and CLBlast's headers.
#include "backends/backend.h"
#include "devices/opencl/devices.h"

static tunemul_status absent(void) {
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "tunemul was built without the headers of OpenCL and "
                                        "CLBlast (Debian: libclblast-dev)");
}

tunemul_status tm_opencl_list_devices(tm_opencl_list *list) {
    *list = (tm_opencl_list){0};
    return absent();
}

static tunemul_status open_opencl(const tm_machine *machine, tm_backend_state *opened,
                                  tm_strategies *list) {
    (void)machine, (void)list;
    opened->asked |= tm_opencl_choice_is_set();
    return absent();
}

const tm_backend tm_opencl_backend = {"opencl", open_opencl};
