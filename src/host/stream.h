// Our side of one instance of the host's CPU backend: its plans, its memory, and what it has run.
#pragma once

#include "graph/plans.h"
#include "host/huge_pages.h"
#include "host/residents.h"

// Starts as zeros.
typedef struct stream {
    int threads; // 0 until the host says
    tm_graph_plans plans;
    tm_graph_plan *running;
    void *workspace;
    int64_t workspace_bytes;
    _Atomic uint8_t numa_nodes[TM_MAX_THREADS];
    const tm_tuner *tuner;
    residents residents;
    huge_pages huge_pages;
    double graph_start;
    tm_device_health devices;
    tm_tally tally;
    int64_t graphs;
    bool is_paging;
    int64_t disk_reads, paging_until; // the second counts graphs
} stream;

// The graph that the host is to run in this one's place. If anything fails, that is this one.
gg_graph *stream_begin(stream *stream, gg_graph *graph);

// Takes and returns ggml's status of that run.
int stream_end(stream *stream, int status);

void stream_close(stream *stream);
