// Moving a mapped model into huge pages. Generation reads every 4 KiB page once, and each costs a
// walk of the page tables. The system keeps the new pages in its cache for the next start.
#pragma once

#include "ggml/abi.h"

enum { MOST_WEIGHT_BUFFERS = 64 };

// Starts as zeros.
typedef struct huge_pages {
    struct weight_buffer {
        const gg_buffer *buffer;
        const char *next, *end; // what is still to be moved
    } buffers[MOST_WEIGHT_BUFFERS];
    int count, done;
    int64_t bytes;
    double spent_seconds, computing_seconds;
} huge_pages;

// Takes note of the buffers that hold this graph's weights.
void huge_pages_find_weights(huge_pages *pages, gg_graph *graph);

// After a graph that took so long. It moves as much as its share of the time allows.
void huge_pages_move(huge_pages *pages, double graph_seconds);
