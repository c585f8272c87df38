// The RPC servers of `profile --rpc`.
#pragma once

#include "cli/options/options.h"
#include "profiler/server.h"

typedef struct cli_servers {
    tm_ggml_rpc rpc;
    char endpoints[CLI_MAX_ITEMS][TM_TEXT_BYTES]; // in order, without repeats
    size_t count;
} cli_servers;

// Checks the lists and the ggml, and connects to nothing. Without --rpc there are none.
tunemul_status cli_list_servers(const cli_options *options, cli_servers *servers);

// Adds a node for each, and links to them from the first. One that fails gets a warning.
tunemul_status cli_measure_servers(const cli_servers *servers, const tunemul_probe_options *options,
                                   const tm_model *model, tunemul_profile *profile);
