// How llama.cpp is run: a request's options and its llama-server flags, read into one struct.
#pragma once

#include "base/text.h"

enum { TM_USUAL_PROMPT = 512, TM_USUAL_GENERATED = 128, TM_USUAL_BATCH = 512 };
enum { TM_USUAL_LOGICAL_BATCH = 2048 };
enum { TM_MOST_TOKENS = 1 << 30, TM_CONTEXT_STEP = 256, TM_MOST_OVERRIDES = 64 };
enum { TM_USUAL_CACHE_RAM_MIB = 8192, TM_USUAL_CHECKPOINTS = 32 };
enum { TM_NOT_GIVEN = -2, TM_AUTOMATIC = -1 };

typedef struct tm_settings {
    int64_t prompt, generated, depth;
    bool is_server;  // else llama-bench, which has one sequence and keeps no old prompts
    int64_t context; // TM_NOT_GIVEN, or 0 for all that the model was trained on
    int64_t slots;
    int64_t batch, micro_batch; // -b and -ub; the second is no larger
    int64_t threads[2];         // -t and -tb; 0 for the best count
    tunemul_type key_type, value_type;
    int64_t gpu_layers, cpu_expert_layers;
    int64_t cache_ram_mib, checkpoints; // either may be TM_NOT_GIVEN; the first is -1 for no limit
    int64_t lazy_from;                  // the bytes from which a table is read only as it is needed
    bool flash_attention, unified, full_windows, repacks, maps_file, locks_file, fits_context;
    const char *overrides[TM_MOST_OVERRIDES]; // each value of -ot
    size_t override_count;
    const char *loading[16]; // the words about loading the file, as they were given, and then NULL
    // Flags that would change the figures and are not counted, and those that do not bear on them.
    char uncounted[256], ignored[256];
} tm_settings;

// The options' strings must outlive the settings.
tunemul_status tm_settings_read(const tunemul_predict_options *options, tm_settings *settings);

typedef struct tm_flag_facts {
    const char *name; // the long one; NULL if the word is no flag that is known here
    bool takes_next_word, is_servers;
} tm_flag_facts;

tm_flag_facts tm_find_flag(const char *word);

// Whether the word starts as a flag does, which a negative number does not.
bool tm_is_flag(const char *word);

// One that llama.cpp takes for its cache, by name. NULL means f16.
tunemul_status tm_cache_type_parse(const char *name, tunemul_type *type);
