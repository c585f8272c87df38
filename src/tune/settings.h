// The fields of a kernel table that the tuner searches, with the values that each may have.
#pragma once

#include "machine/cores.h"

// The layers that a setting is timed on.
typedef enum tm_trial {
    TM_GENERATION,
    TM_PROMPTS,
    TM_READING_WEIGHTS,
    TM_ALL_BATCHES,
    TM_SMALL_BATCHES,
    TM_DOT_CROSSOVER,
    TM_FLOAT_CROSSOVER,
    TM_TILE_CROSSOVER,
    TM_AMX_CROSSOVER,
    TM_LONG_CONTEXT,
    TM_LATENT_CROSSOVER,
    TM_TRIALS
} tm_trial;

enum { TM_CORE_SETTINGS = 17, TM_MOST_SETTING_VALUES = 5 };

typedef struct tm_core_setting {
    const char *name; // as in tm_core and the store
    const char *meaning;
    size_t offset;
    tm_trial trial;
    bool is_crossover; // it chooses between kernels, and so may change a result's last bits
    size_t value_count;
    int values[TM_MOST_SETTING_VALUES];
} tm_core_setting;

// In the order in which they are searched.
extern const tm_core_setting tm_core_settings[TM_CORE_SETTINGS];

static inline int *tm_setting_in(tm_core *core, const tm_core_setting *setting) {
    return (int *)((char *)core + setting->offset);
}

static inline int tm_setting_of(const tm_core *core, const tm_core_setting *setting) {
    return *(const int *)((const char *)core + setting->offset);
}

bool tm_same_settings(const tm_core *a, const tm_core *b);

// Whether its value makes any difference, given the rest of the table.
bool tm_setting_matters(const tm_core_setting *setting, const tm_core *core, tm_isa isa);
