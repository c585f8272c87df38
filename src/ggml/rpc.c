#include "ggml/rpc.h"

#include <errno.h>
#include <string.h>

#define FIND(result, name, arguments)                                                              \
    TM_TRY(tm_ggml_find(ggml->library, "ggml_" #name, &rpc->name));

tunemul_status tm_ggml_load_rpc(const char *folder, tm_ggml_rpc *rpc) {
    TM_TRY(tm_ggml_load_devices(folder, &rpc->devices));
    const tm_ggml *ggml = &rpc->devices.ggml;
    GG_RPC_FUNCTIONS(FIND)
    gg_registry *backend = rpc->backend_reg_by_name("RPC");
    if (!backend)
        return TM_FAIL(TUNEMUL_UNSUPPORTED,
                       "the ggml in '%s' has no RPC. Build llama.cpp with `cmake -B build "
                       "-DGGML_RPC=ON && cmake --build build`, and name its build/bin",
                       folder);
    *(void **)&rpc->add_server =
        ggml->backend_reg_get_proc_address(backend, "ggml_backend_rpc_add_server");
    if (rpc->add_server) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "the RPC of the ggml in '%s' is too old", folder);
}

// Only the log tells why a connection failed, and its first complaint has the cause.
static void note_cause(int level, const char *text, void *user) {
    enum { ERROR_LEVEL = 4 };
    static const char mismatch[] = "RPC server version mismatch: ";
    const int number = errno;
    bool *has_cause = user;
    if (level != ERROR_LEVEL || *has_cause) return;
    *has_cause = true;
    if (strncmp(text, mismatch, strlen(mismatch)) == 0) {
        const char *version = text + strlen(mismatch);
        tm_set_error("it speaks version %.*s of the protocol, which this ggml does not; build both "
                     "from the same llama.cpp",
                     (int)strcspn(version, "\n"), version);
    } else if (strstr(text, "hello exchange") || strstr(text, "recv failed") ||
               strstr(text, "send failed")) {
        tm_set_error("what answers there is no RPC server, or one of another version");
    } else if (strstr(text, "Cannot resolve")) {
        tm_set_error("its name has no IPv4 address");
    } else {
        tm_set_error("it cannot be reached (%s); a server listens only on the address of its -H",
                     strerror(number));
    }
}

tunemul_status tm_ggml_connect(const tm_ggml_rpc *rpc, const char *endpoint, gg_registry **server) {
    static bool has_cause; // the log outlives this call
    has_cause = false;
    rpc->devices.ggml.log_set(note_cause, &has_cause);
    *server = rpc->add_server(endpoint);
    if (*server) return TUNEMUL_OK;
    return has_cause ? TUNEMUL_IO : TM_FAIL(TUNEMUL_IO, "it offers no device");
}
