// Running products on ggml's or ik_llama.cpp's CPU kernels, to compare ours with.
#pragma once

#include "backends/product.h"
#include "ggml/library.h"

enum { TM_MOST_LAYOUTS = 4 };

typedef struct tm_peer {
    tm_ggml ggml;
    char name[64]; // such as "ggml 0.21.0"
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
    struct tm_peer_copy {
        gg_tensor *tensor;
        gg_graph *graph;
    } * copies;
    size_t count, next;
} tm_peer_weights;

// The product is dense, with one weight matrix for each of X. TUNEMUL_UNSUPPORTED if the layout
// does not serve it. The weights need freeing whatever the status.
tunemul_status tm_peer_weights_make(const tm_peer *peer, size_t layout,
                                    const tunemul_product *product, size_t copies,
                                    tm_peer_weights *weights);
void tm_peer_weights_free(tm_peer_weights *weights);

// Takes the batch, X and Y of later runs from a product of the same shape.
tunemul_status tm_peer_attach(tm_peer_weights *weights, const tunemul_product *product);
tunemul_status tm_peer_run(tm_peer_weights *weights);
