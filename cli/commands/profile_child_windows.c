// ggml aborts on a server that fails, and Windows cannot fork a process to take that.
#include "cli/commands/profile_child.h"

tunemul_status cli_probe_in_child(const tm_ggml_rpc *rpc, const tunemul_probe_options *options,
                                  const tm_model *model, const char *endpoint,
                                  tunemul_profile **profile) {
    (void)rpc, (void)options, (void)model, (void)endpoint, (void)profile;
    return TM_FAIL(TUNEMUL_UNSUPPORTED,
                   "--rpc does not work on Windows; run tunemul profile on that machine itself");
}
