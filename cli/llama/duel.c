#include "cli/llama/duel.h"

#include <inttypes.h>
#include <math.h>

#include "base/clock.h"
#include "cli/output/message.h"
#include "cli/output/speeds.h"
#include "measure/timer.h"

enum { MOST_PASSES = 9, MOST_TESTS = 64 };
enum { PEAK_BYTES, THREADS_LOST, FIRST_TEST }; // a turn's figures; a test's is seconds for a token

typedef struct match {
    const llama_duel *duel;
    json_t *tests; // of the first turn
    double start;
} match;

static void show_progress(const tm_timer *timer, size_t contender) {
    const match *match = timer->user;
    const double turns = (double)(2 * timer->round + (contender != (size_t)timer->round % 2));
    double done = turns / (double)(2 * timer->rounds);
    if (timer->deadline > 0)
        done = fmax(done, fmin((tm_now() - match->start) / match->duel->seconds,
                               turns / (double)(2 * timer->fewest_rounds)));
    cli_progress_now(done, "llama-bench, pass %" PRId64 ": %s", timer->round + 1,
                     match->duel->duelists[contender].name);
}

static tunemul_status take_turn(tm_timer *timer, size_t contender, double *figures) {
    match *match = timer->user;
    const llama_duelist *duelist = &match->duel->duelists[contender];
    show_progress(timer, contender);
    llama_outcome outcome;
    TM_TRY(llama_run(match->duel->runner, duelist->side, duelist->words, 0, &outcome));
    // It explains a small gain over stock.
    if (timer->round == 0 && outcome.left_to_ggml[0] &&
        match->duel->duelists[0].side == LLAMA_STOCK)
        cli_say("left to ggml: %s", outcome.left_to_ggml);
    if (!match->tests) match->tests = json_incref(outcome.tests);
    const size_t count = json_array_size(outcome.tests);
    const bool fits = count == json_array_size(match->tests) && count <= MOST_TESTS;
    for (size_t i = 0; fits && i < count; i++)
        figures[FIRST_TEST + i] = 1 / llama_speed(json_array_get(outcome.tests, i));
    figures[PEAK_BYTES] = (double)outcome.peak_bytes;
    figures[THREADS_LOST] = outcome.threads_lost;
    json_decref(outcome.tests);
    return fits ? TUNEMUL_OK
                : TM_FAIL(TUNEMUL_FAILED,
                          "llama-bench ran %zu tests; the limit is %d, and the "
                          "same in every pass",
                          count, MOST_TESTS);
}

static void set_for_side(json_t *object, const llama_duelist *duelist, const char *ending,
                         json_t *value) {
    char key[TM_NAME_BYTES];
    snprintf(key, sizeof key, "%s_%s", duelist->name, ending);
    json_object_set_new(object, key, value);
}

static json_t *describe_test(const tm_timer *timer, size_t index) {
    const match *match = timer->user;
    const json_t *test = json_array_get(match->tests, index);
    const tm_ratio speedup = tm_timer_speedup(timer, 1, 0, FIRST_TEST + index);
    const int64_t prompt = llama_count(test, "n_prompt");
    json_t *result = json_pack(
        "{so sI}", "test",
        json_sprintf("%s%" PRId64, prompt ? "pp" : "tg", prompt + llama_count(test, "n_gen")),
        "depth", (json_int_t)llama_count(test, "n_depth"));
    for (size_t side = 0; side < 2; side++)
        set_for_side(result, &match->duel->duelists[side], "tps",
                     cli_number(1 / tm_timer_median(timer, side, FIRST_TEST + index)));
    json_object_set_new(result, "speedup", cli_number(speedup.median));
    json_object_set_new(result, "speedup_low", cli_number(speedup.low));
    json_object_set_new(result, "speedup_high", cli_number(speedup.high));
    json_object_set_new(result, "verdict",
                        json_string(speedup.pairs < TM_FEWEST_PAIRS ? CLI_TOO_FEW_PASSES
                                    : tm_is_faster(speedup)         ? "faster"
                                    : tm_is_slower(speedup)         ? "slower"
                                                                    : "within the noise"));
    return result;
}

static void describe(const tm_timer *timer, json_t *document) {
    const match *match = timer->user;
    json_t *results = json_array();
    json_object_set_new(document, "results", results);
    json_object_set_new(document, "passes", json_integer(timer->round));
    if (timer->round == 0) return;
    for (size_t i = 0; i < json_array_size(match->tests); i++)
        json_array_append_new(results, describe_test(timer, i));
    double lost = 0;
    for (size_t side = 0; side < 2; side++) {
        set_for_side(document, &match->duel->duelists[side], "peak_bytes",
                     json_integer((json_int_t)tm_timer_median(timer, side, PEAK_BYTES)));
        lost += tm_timer_median(timer, side, THREADS_LOST) / 2;
    }
    json_object_set_new(document, "busy", json_boolean(llama_was_busy(lost)));
}

tunemul_status llama_run_duel(const llama_duel *duel, json_t *document, json_t **about) {
    match match = {.duel = duel, .start = tm_now()};
    tm_timer timer = {.contenders = 2,
                      .figures = FIRST_TEST + MOST_TESTS,
                      .turn = take_turn,
                      .user = &match,
                      .rounds = duel->passes ? duel->passes : MOST_PASSES,
                      .deadline = duel->passes ? 0 : match.start + duel->seconds,
                      .fewest_rounds = TM_FEWEST_PAIRS};
    const tunemul_status status = tm_timer_run(&timer);
    cli_progress_clear();
    if (status == TUNEMUL_OK || status == TUNEMUL_INTERRUPTED) describe(&timer, document);
    if (about) *about = json_incref(json_array_get(match.tests, 0));
    json_decref(match.tests);
    tm_timer_free(&timer);
    return status;
}
