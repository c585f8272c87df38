#include "model/architectures.h"

#include <string.h>

#define ENDS_FULL(layers) .windows = TM_WINDOWS_THEN_FULL, .period = (layers)
#define STARTS_FULL(layers) .windows = TM_FULL_THEN_WINDOWS, .period = (layers)

// clang-format off
static const tm_architecture rows[] = {
    {"afmoe", ENDS_FULL(4)},
    {"cohere2", ENDS_FULL(4), .has_rope_only_in_windows = true},
    {"cohere2moe", STARTS_FULL(4)},
    {"deepseek4", ENDS_FULL(0), .has_no_mixed_batch = true},
    {"deepseek41", ENDS_FULL(0), .has_no_mixed_batch = true, .indexes_unrotated = true},
    {"exaone-moe", ENDS_FULL(4), .window = 128},
    {"exaone4", ENDS_FULL(4), .window = 4096},
    {"gemma2", ENDS_FULL(2), .window = 4096},
    {"gemma3", ENDS_FULL(6)},
    {"gemma3n", ENDS_FULL(5), .caching_layers = 20, .norms_values = true},
    {"gpt-oss", ENDS_FULL(2)},
    {"laguna", STARTS_FULL(4)},
    {"lfm2", ENDS_FULL(0), .swaps_sums = true},
    {"limite", ENDS_FULL(4), .has_no_mixed_batch = true},
    {"llama4", ENDS_FULL(4), .window = 8192, .fixes_window = true, .chunked = true,
     .weighs_inputs = true},
    {"mellum", ENDS_FULL(4)},
    {"muse-glimmer", ENDS_FULL(4)},
    {"olmo2", ENDS_FULL(4)},
    {"plamo3", ENDS_FULL(8)},
    {"ricursive", ENDS_FULL(5), .rereads_embeddings = true},
    {"smallthinker", STARTS_FULL(4), .window = 4096, .fixes_window = true, .routes_early = true},
    {"moshi", .windows = TM_WINDOWS_IGNORED},
    {"phi3", .windows = TM_WINDOWS_IGNORED},
    {"phimoe", .windows = TM_WINDOWS_IGNORED},
    {"grok", .has_no_flash_attention = true},
    {"inkling2", .has_no_flash_attention = true},
    {"inkling2_loop", .has_no_flash_attention = true},
    {"dream", .has_no_cache = true},
    {"llada", .has_no_cache = true},
    {"llada-moe", .has_no_cache = true},
    {"rnd1", .has_no_cache = true},
    {"bert", .has_no_cache = true},
    {"eurobert", .has_no_cache = true},
    {"gemma-embedding", ENDS_FULL(6), .has_no_cache = true},
    {"gemma-embedding2", ENDS_FULL(6), .has_no_cache = true, .norms_values = true},
    {"jina-bert-v2", .has_no_cache = true, .has_no_rope = true},
    {"jina-bert-v3", .has_no_cache = true},
    {"modern-bert", STARTS_FULL(3), .has_no_cache = true},
    {"neo-bert", .has_no_cache = true},
    {"nomic-bert", .has_no_cache = true},
    {"nomic-bert-moe", .has_no_cache = true},
    {"bloom", .has_no_rope = true},
    {"cogvlm", .has_no_mixed_batch = true, .scores_every_token = true},
    {"gemma4", .norms_values = true},
    {"glm-dsa", .shares_indexers_from = 1 << 20},
    {"hrm_text", .rereads_embeddings = true},
    {"hy_v4", .indexes_unrotated = true},
    {"jais", .has_no_rope = true},
    {"jamba", .has_no_rope = true, .swaps_sums = true},
    {"kimi-k3", .has_no_rope = true},
    {"kimi-linear", .has_no_rope = true},
    {"lfm2moe", .swaps_sums = true},
    {"llama-embed", .leaves_cache_unused = true},
    {"mpt", .has_no_rope = true},
    {"nemotron_h", .has_no_rope = true},
    {"nemotron_h_moe", .has_no_rope = true},
    {"phi2", .swaps_sums = true},
    {"refact", .has_no_rope = true},
    {"talkie", .rereads_embeddings = true}};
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
