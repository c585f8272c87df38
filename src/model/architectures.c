#include "model/architectures.h"

#include <string.h>

// clang-format off
static const char *const without_windows[] = {
    "apertus", "arcee", "baichuan", "bailingmoe", "bailingmoe2", "chatglm", "codeshell",
    "command-r", "dbrx", "deci", "deepseek", "deepseek2", "dots1", "ernie4_5", "ernie4_5-moe",
    "exaone", "falcon", "gemma", "glm4", "glm4moe", "gpt2", "gptneox", "granite", "granitemoe",
    "hunyuan-dense", "hunyuan-moe", "internlm2", "llama", "minicpm", "minimax-m2", "mistral3",
    "mistral4", "nemotron", "olmo", "olmoe", "openelm", "orion", "phi2", "phi3", "phimoe", "qwen",
    "qwen2", "qwen2moe", "qwen2vl", "qwen3", "qwen3moe", "qwen3vl", "qwen3vlmoe", "seed_oss",
    "smollm3", "stablelm", "starcoder", "starcoder2", "xverse"};
// clang-format on

// The files of those without a period have a flag for each layer.
static const tm_architecture with_windows[] = {
    {"afmoe", true, 4, 0, false},        {"cohere2", true, 4, 0, false},
    {"exaone-moe", true, 4, 128, false}, {"exaone4", true, 4, 0, false},
    {"gemma2", true, 2, 4096, false},    {"gemma3", true, 6, 0, false},
    {"gemma4", true, 0, 0, false},       {"gpt-oss", true, 2, 0, false},
    {"llama4", true, 4, 8192, true},     {"mimo2", true, 0, 0, false},
    {"olmo2", true, 4, 0, false},        {"plamo3", true, 8, 0, false},
    {"step35", true, 0, 0, false}};

bool tm_architecture_find(const char *name, tm_architecture *found) {
    *found = (tm_architecture){0};
    for (size_t i = 0; name && i < TM_COUNT(without_windows); i++)
        if (strcmp(name, without_windows[i]) == 0) found->name = without_windows[i];
    for (size_t i = 0; name && i < TM_COUNT(with_windows); i++)
        if (strcmp(name, with_windows[i].name) == 0) *found = with_windows[i];
    return found->name != NULL;
}
