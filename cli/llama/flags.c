#include "cli/llama/flags.h"

#include <inttypes.h>
#include <string.h>

#include "cli/llama/runner.h"

static void add_placement(json_t *words, const llama_placement *placement, bool for_batches) {
    llama_add_flag(words, for_batches ? "-tb" : "-t", "%d", placement->threads);
    if (!placement->mask[0]) return;
    llama_add_flag(words, for_batches ? "-Cb" : "-C", "%s", placement->mask);
    llama_add_flag(words, for_batches ? "--cpu-strict-batch" : "--cpu-strict", "1");
}

static void add_batches(json_t *words, int64_t ubatch) {
    if (ubatch != LLAMA_USUAL_UBATCH) llama_add_flag(words, "-ub", "%" PRId64, ubatch);
    if (ubatch > LLAMA_USUAL_BATCH) llama_add_flag(words, "-b", "%" PRId64, ubatch);
}

json_t *llama_server_words(const llama_flags *flags, int usual_threads) {
    json_t *words = json_array();
    const llama_placement *generation = &flags->generation, *prompt = &flags->prompt;
    if (generation->threads != usual_threads || generation->mask[0])
        add_placement(words, generation, false);
    // Without -tb, prompts are placed as generation is. With it, they inherit no mask.
    if (prompt->threads != generation->threads || strcmp(prompt->mask, generation->mask) != 0)
        add_placement(words, prompt, true);
    add_batches(words, flags->ubatch);
    if (flags->without_flash_attention) llama_add_flag(words, "-fa", "off");
    return words;
}

json_t *llama_bench_words(const llama_flags *flags, const llama_test *test) {
    json_t *words = json_array();
    llama_add_flag(words, "-p", "%" PRId64, test->is_prompt ? test->tokens : 0);
    llama_add_flag(words, "-n", "%" PRId64, test->is_prompt ? 0 : test->tokens);
    if (test->depth > 0) llama_add_flag(words, "-d", "%" PRId64, test->depth);
    if (!test->warms_up) json_array_append_new(words, json_string("--no-warmup"));
    add_placement(words, test->is_prompt ? &flags->prompt : &flags->generation, false);
    add_batches(words, flags->ubatch);
    if (flags->without_flash_attention) llama_add_flag(words, "-fa", "0");
    return words;
}
