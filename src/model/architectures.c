#include "model/architectures.h"

#include <string.h>

#define ENDS_FULL(layers) .windows = TM_WINDOWS_THEN_FULL, .period = (layers)
#define STARTS_FULL(layers) .windows = TM_FULL_THEN_WINDOWS, .period = (layers)

// clang-format off
static const tm_architecture rows[] = {
    {"afmoe", ENDS_FULL(4)},
    {"cohere2", ENDS_FULL(4)},
    {"cohere2moe", STARTS_FULL(4)},
    {"deepseek4", ENDS_FULL(0)},
    {"deepseek41", ENDS_FULL(0)},
    {"exaone-moe", ENDS_FULL(4), .window = 128},
    {"exaone4", ENDS_FULL(4), .window = 4096},
    {"gemma2", ENDS_FULL(2), .window = 4096},
    {"gemma3", ENDS_FULL(6)},
    {"gemma3n", ENDS_FULL(5), .caching_layers = 20},
    {"gpt-oss", ENDS_FULL(2)},
    {"laguna", STARTS_FULL(4)},
    {"lfm2", ENDS_FULL(0)},
    {"limite", ENDS_FULL(4)},
    {"llama4", ENDS_FULL(4), .window = 8192, .fixes_window = true, .chunked = true},
    {"mellum", ENDS_FULL(4)},
    {"muse-glimmer", ENDS_FULL(4)},
    {"olmo2", ENDS_FULL(4)},
    {"plamo3", ENDS_FULL(8)},
    {"ricursive", ENDS_FULL(5)},
    {"smallthinker", STARTS_FULL(4), .window = 4096, .fixes_window = true},
    {"moshi", .windows = TM_WINDOWS_IGNORED},
    {"phi3", .windows = TM_WINDOWS_IGNORED},
    {"phimoe", .windows = TM_WINDOWS_IGNORED},
    {"grok", .has_no_flash_attention = true},
    {"inkling2", .has_no_flash_attention = true},
    {"inkling2_loop", .has_no_flash_attention = true},
    {"dream", .has_no_cache = true},
    {"llada", .has_no_cache = true},
    {"llada-moe", .has_no_cache = true},
    {"rnd1", .has_no_cache = true}};
// clang-format on

tm_architecture tm_architecture_of(const char *name, int64_t layers) {
    enum { EXAONE4_WITH_WINDOWS = 64 }; // its other sizes have none
    tm_architecture found = {0};
    for (size_t i = 0; name && i < TM_COUNT(rows); i++)
        if (strcmp(name, rows[i].name) == 0) found = rows[i];
    if (found.name && strcmp(found.name, "exaone4") == 0 && layers != EXAONE4_WITH_WINDOWS)
        found.windows = TM_WINDOWS_IGNORED;
    return found;
}
