// The memory that a batch's activations take: in llama.cpp's compute buffer, and in the workspace
// of the plug-in.
#pragma once

#include "predict/outline/outline.h"

// A batch's size, as llama.cpp reserves memory for it.
typedef struct tm_batch {
    int64_t tokens, outputs, sequences;
    int64_t keys[2]; // that a token can be shown, in the whole context and in a window
} tm_batch;

// The host's also holds the rows of the embeddings. Only the operations before `end` count.
// `offsets` is scratch memory, with room for each operation.
int64_t tm_compute_buffer_bytes(const tm_outline *outline, int32_t end, tm_batch batch,
                                bool is_hosts, int64_t *offsets);

typedef struct tm_phases {
    int64_t count, workspace_bytes;
} tm_phases;

// Of one layer, as the plug-in's own scheduler sorts its operations into phases and places their
// results.
tunemul_status tm_outline_phases(const tm_outline *outline, int64_t index, int64_t tokens,
                                 tm_phases *phases);
