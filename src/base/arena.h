// Many small allocations that are all released together.
#pragma once

#include <stddef.h>

// Starts as zeros.
typedef struct tm_arena {
    struct tm_arena_block *block;
    size_t used, size; // of that block
} tm_arena;

// Zeroed and aligned for any scalar. NULL if there is no memory.
void *tm_arena_take(tm_arena *arena, size_t bytes);
void tm_arena_free(tm_arena *arena);
