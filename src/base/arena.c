#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 32 << 10 };

typedef struct tm_arena_block {
    struct tm_arena_block *previous;
    max_align_t data[];
} block;

void *tm_arena_take(tm_arena *arena, size_t bytes) {
    if (bytes > SIZE_MAX / 2) return NULL;
    bytes += -bytes % _Alignof(max_align_t);
    if (!arena->block || bytes > arena->size - arena->used) {
        const size_t size = bytes > BLOCK_BYTES ? bytes : BLOCK_BYTES;
        block *added = malloc(sizeof *added + size);
        if (!added) return NULL;
        added->previous = arena->block;
        *arena = (tm_arena){added, 0, size};
    }
    void *memory = (char *)arena->block->data + arena->used;
    arena->used += bytes;
    return memset(memory, 0, bytes);
}

void tm_arena_free(tm_arena *arena) {
    for (block *previous; arena->block; arena->block = previous) {
        previous = arena->block->previous;
        free(arena->block);
    }
}
