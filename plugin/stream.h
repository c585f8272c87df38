// One context's use of the plug-in: its threads, its memory, and a tally of what it ran.
#pragma once

#include "backends/cpu/driver.h"
#include "delegate.h"
#include "operations.h"
#include "residents.h"
#include "tuner/tuner.h"

enum { MOST_EXPERT_JOBS = 4 };

typedef struct buffer {
    void *data;
    int64_t bytes;
} buffer;

// What a workspace holds in rounded form. The host reuses memory, so it is known for one graph.
typedef struct rounded {
    const gg_tensor *node; // the product that left it there, or NULL
    const tm_format *format;
} rounded;

// The experts whose row counts select the same strategy.
typedef struct expert_job {
    const tm_strategy *strategy;
    tm_routing routing;
    buffer workspace;
} expert_job;

typedef struct tally {
    int64_t products, single_rows, expert_products, attentions, largest_batch, shared_roundings;
    int64_t device_products, scalings, graphs;
    double product_flops, product_seconds, attention_seconds;
} tally;

typedef struct stream {
    host_settings settings;
    const tm_tuner *tuner;
    delegate delegate;
    buffer workspace, routing_memory;
    rounded rounded;
    const gg_tensor *routed; // the product whose routing and rounded rows the jobs hold, or NULL
    expert_job jobs[MOST_EXPERT_JOBS];
    size_t job_count;
    residents residents;
    tally tally;
} stream;

// A task touches a page of each row of Y, which is more than a core keeps translations for.
void prefer_huge_pages(void *memory, size_t bytes);

// For when their memory may have been written over.
static inline void stream_forget_activations(stream *stream) {
    stream->rounded.node = stream->routed = NULL;
}

// Loses the contents if it has to grow.
tunemul_status buffer_reserve(buffer *buffer, int64_t bytes);

// Returns ggml's status.
int stream_compute(stream *stream, gg_graph *graph);
void stream_close(stream *stream);

tunemul_status stream_run_experts(stream *stream, const operation *operation);
void stream_run_scaling(stream *stream, const gg_tensor *node);
