// Timing ggml's CPU backend on threads that are like llama.cpp's.
//
// A build with OpenMP shares our threads, and needs nothing. One without starts threads for every
// graph, unless it is given a pool as llama.cpp gives it one. Idle threads of that pool and of our
// OpenMP both spin, on the cores where the other side is being timed, so they must take turns.
#pragma once

#include "ggml/library.h"

typedef struct gg_pool gg_pool;

// All zero if the backend needs no pool.
typedef struct tm_ggml_threads {
    gg_backend *backend;
    gg_pool *pool;
    int count;
    void (*usual_options)(void *options, int count);
    gg_pool *(*new_pool)(void *options);
    void (*free_pool)(gg_pool *pool);
    void (*set_pool)(gg_backend *backend, gg_pool *pool);
} tm_ggml_threads;

// `backend` is mainline's CPU.
tm_ggml_threads tm_ggml_threads_of(const tm_ggml *ggml, gg_backend *backend);
void tm_ggml_threads_resize(tm_ggml_threads *threads, int count);
void tm_ggml_threads_free(tm_ggml_threads *threads);

// Between these, ggml's threads have the cores. Neither call belongs in a timing.
void tm_ggml_threads_begin_turn(const tm_ggml_threads *threads);
void tm_ggml_threads_end_turn(const tm_ggml_threads *threads);
