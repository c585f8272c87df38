// Running matmuls on ggml's or ik_llama.cpp's CPU kernels, to compare ours with.
#pragma once

#include "backends/product.h"
#include "ggml/library.h"

enum { TM_MOST_LAYOUTS = 4 };

typedef struct tm_peer {
    tm_ggml ggml;
    char name[64];   // such as "ggml 1.0.0"
    int64_t version; // as in tm_ggml_build; 0 for the fork, whose newer types are not ggml's
    gg_backend *backend;
    // The first is the file's own layout. The fork's second is made from it in place.
    gg_buffer_type *layouts[TM_MOST_LAYOUTS];
    size_t layout_count;
} tm_peer;

tunemul_status tm_peer_open(const char *folder, int threads, tm_peer *peer);
void tm_peer_close(tm_peer *peer);

// Copies of one weight tensor in one layout, which runs take in turn.
typedef struct tm_peer_weights {
    const tm_peer *peer;
    const char *layout;
    gg_context *context, *graph_context;
    gg_buffer *buffer, *x, *y;
    gg_tensor **copies;
    gg_graph *graph;
    size_t count, next;
} tm_peer_weights;

// The matmul is dense, with one weight matrix for each of X. TUNEMUL_UNSUPPORTED if the layout
// does not serve it. The weights need freeing whatever the status.
tunemul_status tm_peer_weights_make(const tm_peer *peer, size_t layout,
                                    const tunemul_product *product, size_t copies,
                                    tm_peer_weights *weights);
void tm_peer_weights_free(tm_peer_weights *weights);

// Queues the next `repeats` copies in one graph, as a model's matmuls are. The matmul has the
// same shape, and gives the batch, X and Y.
tunemul_status tm_peer_queue(tm_peer_weights *weights, const tunemul_product *product,
                             size_t repeats);
tunemul_status tm_peer_run(const tm_peer_weights *weights);
