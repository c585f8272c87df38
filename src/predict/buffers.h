// The memory that a batch's activations take: in llama.cpp's compute buffer, and in the workspace
// of the plug-in.
#pragma once

#include "predict/outline.h"

// A batch's size, as llama.cpp reserves memory for it.
typedef struct tm_batch {
    int64_t tokens, outputs, sequences;
    // For each token: the keys that it can be shown, and the bytes of its mask. The second of each
    // is for the layers with a window.
    int64_t keys[2], mask_bytes[2];
    int64_t kept_values; // for each token, that all layers read
    bool lists_rows;     // each sequence has a list of its rows in the cache
} tm_batch;

// Of the outlines in order, one for each of the layers and perhaps then the output's. The host's
// buffer also holds the rows of the embeddings.
int64_t tm_compute_buffer_bytes(const tm_outline *outlines, const tm_layer *layers, int64_t count,
                                tm_batch batch, bool is_hosts);

typedef struct tm_phases {
    int64_t count, workspace_bytes;
} tm_phases;

// As the plug-in's own scheduler sorts the operations into phases and places their results.
tunemul_status tm_outline_phases(const tm_outline *outline, int64_t tokens, int64_t outputs,
                                 tm_phases *phases);
