// Each flag in turn races the best flags so far. A run of llama-bench takes seconds, so tests are
// as short as can tell the candidates apart, and the cheap races say which dear ones to run.
#include "cli/llama/search.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "base/size.h"
#include "cli/output/message.h"
#include "machine/system.h"
#include "measure/timer.h"

enum { MOST_ROUNDS = 9, LARGEST_UBATCH = 4096 };
enum { TOKEN_SECONDS, PEAK_BYTES, FIGURES };

// Seconds: a test that tells thread counts apart, and one whose cold start does not show.
static const double short_test = 0.5, long_test = 1;

typedef struct race {
    llama_search *search;
    const char *subject;
    llama_test test;
    llama_flags candidates[LLAMA_MOST_PLACEMENTS]; // the first is the best so far
    size_t count;
    double longest_usual_run, threads_lost;
    int64_t runs;
    tm_ratio speedups[LLAMA_MOST_PLACEMENTS];
    size_t winner;
    int64_t extra_bytes; // the winner's
} race;

llama_test llama_test_lasting(const llama_search *search, bool is_prompt, double seconds,
                              int64_t fewest_tokens, int64_t most_tokens) {
    const double tps = is_prompt ? search->prompt_tps : search->generation_tps;
    int64_t tokens = fewest_tokens;
    while (tokens < most_tokens && 1.4 * (double)tokens < seconds * tps) tokens *= 2;
    // Warming up repeats a whole prompt, but only one token of a generation.
    return (llama_test){is_prompt, tokens, 0, !is_prompt || (double)tokens < long_test * tps};
}

static llama_test prompt_of(const llama_search *search, int64_t tokens) {
    return llama_test_lasting(search, true, 0, tokens, tokens);
}

static double run_seconds(const llama_search *search, const llama_test *test) {
    const int64_t read = test->depth + (test->is_prompt ? (1 + test->warms_up) * test->tokens : 0);
    return search->loading_seconds + (double)read / search->prompt_tps +
           (test->is_prompt ? 0 : (double)test->tokens / search->generation_tps);
}

static bool has_time(const llama_search *search, const llama_test *test, int64_t runs) {
    return tm_now() + (double)runs * run_seconds(search, test) < search->end;
}

static tunemul_status take_turn(tm_timer *timer, size_t contender, double *figures) {
    race *race = timer->user;
    const llama_search *search = race->search;
    cli_progress_now((tm_now() - search->start) / (search->end - search->start),
                     "llama-bench, %s: round %" PRId64, race->subject, timer->round + 1);
    json_t *words = llama_bench_words(&race->candidates[contender], &race->test);
    llama_outcome outcome;
    const tunemul_status status =
        llama_run(search->runner, LLAMA_TUNED, words,
                  contender ? 3 * race->longest_usual_run + 2 : 0, &outcome);
    json_decref(words);
    if (status == TUNEMUL_FAILED && contender > 0) { // as when it crawls, or the model refuses it
        timer->retired[contender] = true;
        return TUNEMUL_OK;
    }
    TM_TRY(status);
    if (contender == 0) race->longest_usual_run = fmax(race->longest_usual_run, outcome.seconds);
    race->threads_lost += outcome.threads_lost;
    race->runs++;
    figures[TOKEN_SECONDS] = 1 / llama_speed(json_array_get(outcome.tests, 0));
    figures[PEAK_BYTES] = (double)outcome.peak_bytes;
    json_decref(outcome.tests);
    return TUNEMUL_OK;
}

// Beside other work, fewer threads and fewer barriers win in every round, and lose once it ends.
static bool was_busy(const race *race) {
    return llama_was_busy(race->threads_lost / (double)race->runs);
}

static race race_of(llama_search *search, const char *subject, llama_test test) {
    race race = {.search = search, .subject = subject, .test = test, .count = 1};
    for (size_t i = 0; i < TM_COUNT(race.candidates); i++) race.candidates[i] = search->best;
    return race;
}

// It may use `share` of the time that is left, or more to finish three rounds.
static tunemul_status run_race(race *race, double share) {
    llama_search *search = race->search;
    if (race->count < 2) return TUNEMUL_OK;
    if (!has_time(search, &race->test, (int64_t)race->count + 2 * (TM_FEWEST_PAIRS - 1))) {
        cli_say("there was no time to try %s; a longer --budget allows it", race->subject);
        return TUNEMUL_OK;
    }
    tm_timer timer = {.contenders = race->count,
                      .figures = FIGURES,
                      .turn = take_turn,
                      .after_round = tm_timer_drop_losers,
                      .user = race,
                      .rounds = MOST_ROUNDS,
                      .deadline = tm_now() + share * (search->end - tm_now()),
                      .fewest_rounds = TM_FEWEST_PAIRS};
    const tunemul_status status = tm_timer_run(&timer);
    if (status == TUNEMUL_OK) {
        search->was_busy |= was_busy(race);
        race->winner = was_busy(race) ? 0 : tm_timer_winner(&timer);
        for (size_t i = 0; i < race->count; i++)
            race->speedups[i] = tm_timer_speedup(&timer, i, 0, TOKEN_SECONDS);
        race->extra_bytes = (int64_t)(tm_timer_median(&timer, race->winner, PEAK_BYTES) -
                                      tm_timer_median(&timer, 0, PEAK_BYTES));
        *(race->test.is_prompt ? &search->prompt_tps : &search->generation_tps) =
            1 / tm_timer_median(&timer, race->winner, TOKEN_SECONDS);
    }
    tm_timer_free(&timer);
    return status;
}

// Learns llama.cpp's own thread count, and roughly its speed and memory.
static tunemul_status run_pilot(llama_search *search) {
    enum { PROMPT = 32, GENERATED = 4 };
    json_t *words = json_array();
    llama_add_flag(words, "-p", "%d", PROMPT);
    llama_add_flag(words, "-n", "%d", GENERATED);
    cli_progress_now(0, "llama-bench, with its defaults");
    llama_outcome outcome;
    const tunemul_status status = llama_run(search->runner, LLAMA_TUNED, words, 0, &outcome);
    json_decref(words);
    TM_TRY(status);
    const json_t *prompt = json_array_get(outcome.tests, 0);
    search->prompt_tps = llama_speed(prompt);
    search->generation_tps = llama_speed(json_array_get(outcome.tests, 1));
    search->usual_threads = (int)tm_clamp(llama_count(prompt, "n_threads"), 1, TM_MAX_THREADS);
    json_decref(outcome.tests);
    if (search->generation_tps <= 0)
        return TM_FAIL(TUNEMUL_FAILED, "llama-bench did not run the tests that were asked for");
    // The first run may have read the model from a disk, which the others will not.
    search->loading_seconds = fmin(2, fmax(0, outcome.seconds - 2 * PROMPT / search->prompt_tps -
                                                  (GENERATED + 1) / search->generation_tps));
    tm_system_memory memory;
    if (tm_system_read_memory("", &memory) == TUNEMUL_OK)
        search->spare_bytes = memory.available_bytes - outcome.peak_bytes;
    return TUNEMUL_OK;
}

static tunemul_status choose_placement(llama_search *search, const llama_placements *placements,
                                       bool is_prompt) {
    race race = race_of(search, is_prompt ? "threads for prompts" : "threads for generation",
                        llama_test_lasting(search, is_prompt, short_test, is_prompt ? 32 : 4,
                                           is_prompt ? LLAMA_USUAL_UBATCH : 64));
    race.count = placements->count;
    for (size_t i = 0; i < race.count; i++)
        *(is_prompt ? &race.candidates[i].prompt : &race.candidates[i].generation) =
            placements->items[i];
    TM_TRY(run_race(&race, 0.3));
    search->best = race.candidates[race.winner];
    return TUNEMUL_OK;
}

// A server may fill the model's whole context, and then each token of a batch has a row of the
// widest matmul's output, a row of the mask and, without flash attention, each head's scores. That
// must fit in half of what is free, since the KV cache grows too.
static bool has_memory(const llama_search *search, int64_t ubatch, bool without_flash_attention) {
    const tm_model *model = search->model;
    int64_t widest = 0;
    for (size_t i = 0; i < model->shape_count; i++)
        widest = tm_max(widest, model->shapes[i].shape.n);
    const int64_t context = tm_model_count(model, "context_length", 0, 0);
    int64_t heads = 0;
    for (int64_t layer = 0; without_flash_attention && layer < model->layers; layer++)
        heads = tm_max(heads, tm_model_count(model, "attention.head_count", layer, 0));
    const int64_t values = tm_add(widest, tm_mul(context, tm_add(heads, 1)));
    return tm_mul(tm_mul(values, ubatch), sizeof(float)) < search->spare_bytes / 2;
}

// Flash attention gains with the length of the context, so a win without it must hold there too.
static tunemul_status confirm_without_flash_attention(llama_search *search) {
    enum { DEPTH = 2048 };
    llama_test test = llama_test_lasting(search, false, short_test, 4, 64);
    test.depth = DEPTH;
    const llama_test tests[] = {prompt_of(search, DEPTH), test};
    for (size_t i = 0; i < TM_COUNT(tests); i++) {
        race race = race_of(search, "-fa off on a long context", tests[i]);
        race.candidates[race.count++].without_flash_attention = true;
        TM_TRY(run_race(&race, 0.3));
        if (tests[i].is_prompt ? race.winner == 0 : !(race.speedups[1].median >= 1))
            return TUNEMUL_OK;
    }
    search->best.without_flash_attention = true;
    return TUNEMUL_OK;
}

// On a prompt of one such batch, which is the least that shows the whole gain.
static tunemul_status try_ubatch(llama_search *search, int64_t ubatch) {
    char subject[TM_NAME_BYTES];
    snprintf(subject, sizeof subject, "-ub %" PRId64, ubatch);
    race race = race_of(search, subject, prompt_of(search, ubatch));
    race.candidates[race.count++].ubatch = ubatch;
    TM_TRY(run_race(&race, 0.6));
    search->best = race.candidates[race.winner];
    search->ubatch_extra_bytes += race.extra_bytes;
    return TUNEMUL_OK;
}

// An expert gets few of a batch's tokens, so such a model starts from a larger step.
static tunemul_status try_larger_ubatches(llama_search *search) {
    const bool without = search->best.without_flash_attention;
    const llama_test whole = prompt_of(search, LLAMA_USUAL_BATCH);
    const bool leaps = tm_model_count(search->model, "expert_count", 0, 0) > 1 &&
                       has_memory(search, LLAMA_USUAL_BATCH, without) &&
                       has_time(search, &whole, 10);
    int64_t ubatch = leaps ? LLAMA_USUAL_BATCH : 2 * LLAMA_USUAL_UBATCH;
    if (!has_memory(search, ubatch, without)) {
        cli_say("there is too little free memory to try a larger -ub");
        return TUNEMUL_OK;
    }
    for (;; ubatch *= 2) {
        TM_TRY(try_ubatch(search, ubatch));
        // Each doubling gains less, so it needs time to spare.
        const llama_test next = prompt_of(search, 2 * ubatch);
        if (search->best.ubatch < ubatch || ubatch == LARGEST_UBATCH ||
            !has_memory(search, 2 * ubatch, without) || !has_time(search, &next, 16))
            return TUNEMUL_OK;
    }
}

static tunemul_status choose_batches(llama_search *search) {
    enum { HALVED = 1, UNFUSED };
    race race = race_of(search, "-ub and -fa", prompt_of(search, LLAMA_USUAL_UBATCH));
    race.candidates[race.count++].ubatch = LLAMA_USUAL_UBATCH / 2;
    if (has_memory(search, LLAMA_USUAL_UBATCH, true))
        race.candidates[race.count++].without_flash_attention = true;
    TM_TRY(run_race(&race, 0.3));
    if (race.winner == UNFUSED) TM_TRY(confirm_without_flash_attention(search));
    if (race.winner == HALVED) search->best = race.candidates[HALVED];
    // Larger batches spread a batch's fixed cost further, and so gain less than halving lost.
    const bool may_gain = race.speedups[HALVED].pairs > 0 && race.speedups[HALVED].median < 0.97;
    return may_gain && !search->was_busy ? try_larger_ubatches(search) : TUNEMUL_OK;
}

tunemul_status llama_search_flags(llama_search *search) {
    TM_TRY(run_pilot(search));
    const llama_placement usual = {
        .threads = (int)tm_min(search->usual_threads,
                               search->most_threads ? search->most_threads : TM_MAX_THREADS)};
    search->best = search->usual = (llama_flags){usual, usual, LLAMA_USUAL_UBATCH, false};
    llama_placements placements;
    TM_TRY(llama_list_placements(search->machine, usual.threads, &placements));
    TM_TRY(choose_placement(search, &placements, false));
    TM_TRY(choose_placement(search, &placements, true));
    return choose_batches(search);
}
