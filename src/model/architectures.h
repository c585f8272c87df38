// What llama.cpp with ggml 1.0 knows of an architecture and its files do not say. All else comes
// from a file's tensors and keys, so most architectures have no row.
#pragma once

#include "base/status.h"

typedef enum tm_windows {
    TM_WINDOWS_AS_STATED, // the file's pattern says which layers have one
    TM_WINDOWS_IGNORED,
    TM_WINDOWS_THEN_FULL, // each period ends with a layer that sees the whole context
    TM_FULL_THEN_WINDOWS
} tm_windows;

typedef struct tm_architecture {
    const char *name;
    tm_windows windows;
    int period;               // for a file that states none; 0 if every layer has a window
    int window;               // that llama.cpp takes if the file states none
    bool fixes_window;        // and even if it does, unless that is 0
    bool chunked;             // the window starts anew at each multiple of its length
    bool has_no_cache;        // it reads a whole text at once
    bool leaves_cache_unused; // so does this kind, though llama.cpp allocates one
    bool has_no_flash_attention;
    int caching_layers; // unless 0, later layers read the caches of the first so many
    // Unless 0: a file of at least this context that does not say has an indexer in its first three
    // layers, and then in every fourth.
    int shares_indexers_from;
    // These change only the order and the size of its activations.
    bool has_no_mixed_batch; // of tokens and embeddings
    bool has_no_rope, has_rope_only_in_windows, norms_values, indexes_unrotated;
    bool weighs_inputs;      // of its experts, and not their results
    bool routes_early;       // by the layer's input
    bool swaps_sums;         // a block's result is the second operand of its sum
    bool rereads_embeddings; // in every layer
    bool scores_every_token; // whether its logits are wanted or not
} tm_architecture;

// All zero if it has no row. `name` may be NULL.
tm_architecture tm_architecture_of(const char *name, int64_t layers);
