// tune --ggml: our kernels against those of the ggml that the plug-in will run in.
#pragma once

#include "cli/options/shapes.h"
#include "ggml/peer.h"
#include "tune/tuner.h"

// The peer needs closing whatever the status.
tunemul_status cli_open_host(const char *folder, int threads, tm_peer *host);

// Measures and saves the shapes that the store lacks, until the deadline or an interrupt, and says
// what the plug-in will do.
tunemul_status cli_compare_with_ggml(const tm_tuner *tuner, const tm_peer *host,
                                     const cli_shapes *shapes, const cli_options *options,
                                     double deadline);

// As tm_peer_open. If that ggml then crashes on an instruction, the program ends with the cause.
tunemul_status cli_open_peer(const char *folder, int threads, tm_peer *peer);
