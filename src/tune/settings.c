#include "tune/settings.h"

#include <stddef.h>

#define ROW(is_crossover, name, trial, meaning, ...)                                               \
    {                                                                                              \
#name, meaning, offsetof(tm_core, name), trial, is_crossover,                              \
            sizeof((int[]){__VA_ARGS__}) / sizeof(int), {                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define BLOCKING(...) ROW(false, __VA_ARGS__)
#define CROSSOVER(...) ROW(true, __VA_ARGS__)

// No crossover lies below 8, so that a row has the same bits in every batch up to there.
const tm_core_setting tm_core_settings[TM_CORE_SETTINGS] = {
    BLOCKING(prefetch_level, TM_READING_WEIGHTS, "cache level of prefetches", 1, 2),
    BLOCKING(stream_bytes, TM_GENERATION, "prefetch distance; 0 is a panel", 0, 1024, 2048, 4096,
             8192),
    BLOCKING(near_bytes, TM_GENERATION, "distance of the second prefetch", 256, 512, 1024, 2048),
    BLOCKING(dot_columns, TM_GENERATION, "columns of a task in generation", 32, 64, 128, 256),
    BLOCKING(cached_units, TM_SMALL_BATCHES, "K block of small batches", 24, 48, 72, 128),
    CROSSOVER(amx_from, TM_AMX_CROSSOVER, "first batch on AMX; 0 is none", 17, 33, 65, 128),
    CROSSOVER(quantized_dots_up_to, TM_DOT_CROSSOVER, "last batch of the dot kernels", 8, 12, 16),
    CROSSOVER(float_dots_up_to, TM_FLOAT_CROSSOVER, "last batch of F16's dot kernel", 12, 16, 24,
              32),
    CROSSOVER(narrow_up_to, TM_TILE_CROSSOVER, "last batch of narrow tasks", 24, 64, 127),
    BLOCKING(tile_columns, TM_PROMPTS, "columns of a task in prompts", 64, 128, 256),
    BLOCKING(task_rows, TM_PROMPTS, "rows of a task; 0 fits the cache", 174, 264, 516),
    BLOCKING(grid_columns, TM_PROMPTS, "columns before rows are cut", 16, 256),
    BLOCKING(tasks_per_worker, TM_ALL_BATCHES, "tasks for each thread", 2, 4, 16),
    BLOCKING(fuses_gate, TM_ALL_BATCHES, "gate and up in one pass", 0, 1),
    BLOCKING(key_block, TM_LONG_CONTEXT, "attention's block of keys", 32, 64, 128),
    BLOCKING(attention_rows, TM_LONG_CONTEXT, "rows of an attention task", 32, 64, 128),
    CROSSOVER(latent_saving, TM_LATENT_CROSSOVER, "% saved to expand latent keys", 0, 13, 40),
};

bool tm_same_settings(const tm_core *a, const tm_core *b) {
    for (int i = 0; i < TM_CORE_SETTINGS; i++)
        if (tm_setting_of(a, &tm_core_settings[i]) != tm_setting_of(b, &tm_core_settings[i]))
            return false;
    return true;
}

bool tm_setting_matters(const tm_core_setting *setting, const tm_core *core, tm_isa isa) {
    switch (setting->offset) {
    case offsetof(tm_core, near_bytes): return core->prefetch_level == 2;
    case offsetof(tm_core, amx_from): return isa == TM_ISA_AMX;
    case offsetof(tm_core, tile_columns): return core->amx_from == 0; // AMX has its own
    default: return true;
    }
}
