#include "cli/commands/ggml_comparison.h"

#include <inttypes.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/size.h"
#include "cli/options/setup.h"
#include "cli/output/message.h"
#include "ggml/build.h"
#include "kernels/fast_types.h"
#include "profiler/bench.h"
#include "tune/comparisons.h"

// Past these, neither side's speed changes any more.
enum { THREAD_COLUMNS = 1024, LARGEST_BATCH = 256 };
enum { USUAL_ROUNDS = 7, WIDEST_INTERLEAVING = 64 };

static void on_illegal_instruction(int number) {
    (void)number;
    static const char cause[] =
        "\ntunemul: that ggml ran an illegal instruction. It was built for another CPU, or for AMX "
        "by gcc 12, which miscompiles that code; rebuild it\n";
    // The signal is raised in a kernel, and so never inside stdio.
    fputs(cause, stderr); // NOLINT(bugprone-signal-handler,cert-sig30-c)
    _Exit(CLI_FAILED);
}

tunemul_status cli_open_peer(const char *folder, int threads, tm_peer *peer) {
    signal(SIGILL, on_illegal_instruction);
    return tm_peer_open(folder, threads, peer);
}

tunemul_status cli_open_host(const char *folder, int threads, tm_peer *host) {
    TM_TRY(cli_open_peer(folder, threads, host));
    if (!host->ggml.is_fork) return TUNEMUL_OK;
    return TM_FAIL(
        TUNEMUL_UNSUPPORTED,
        "'%s' holds ik_llama.cpp, which loads no plug-ins; 'bench --vs' compares with it", folder);
}

// Keeps the remainder that decides whether the host can interleave the rows.
static tunemul_shape slice_of(tunemul_shape shape, int threads) {
    const int64_t columns = (int64_t)THREAD_COLUMNS * threads;
    if (shape.k > 0) shape.n = tm_min(shape.n, columns + shape.n % WIDEST_INTERLEAVING);
    return shape;
}

// `comparison` has no speed-ups if it was cut short.
static tunemul_status measure(tm_bench *bench, const tm_selector *selector, double deadline,
                              double fraction_done, tm_comparison *comparison) {
    const tunemul_shape shape = comparison->shape;
    for (int64_t batch = 1; batch <= LARGEST_BATCH; batch *= batch < 16 ? 2 : 4) {
        if (cli_interrupted() || tm_now() > deadline) {
            comparison->count = 0;
            break;
        }
        cli_progress(fraction_done, "beside ggml: %s %" PRId64 "x%" PRId64 ", batch %" PRId64,
                     tunemul_type_name(shape.type), shape.n, shape.k, batch);
        const tm_strategy *strategy = tm_select(selector, shape, batch);
        if (!strategy) return TM_FAIL(TUNEMUL_UNSUPPORTED, "--ggml needs the cpu backend");
        tm_bench_result result;
        TM_TRY(
            tm_bench_case(bench, slice_of(shape, bench->threads->team), batch, strategy, &result));
        comparison->speedups[comparison->count++] =
            (tm_speedup){batch, result.speedup, result.plain_speedup};
    }
    return TUNEMUL_OK;
}

static bool is_attention(tunemul_shape shape) { return shape.n == 0 || shape.k == 0; }

static void say_verdict(const tm_comparison *comparison) {
    const tunemul_shape shape = comparison->shape;
    const tm_speedup *first = comparison->speedups, *last = first + comparison->count - 1;
    double lowest = INFINITY;
    for (const tm_speedup *speedup = first; speedup <= last; speedup++)
        lowest = fmin(lowest, speedup->over_best);
    cli_say("%s %" PRId64 "x%" PRId64 " over this ggml: %.2fx at batch %" PRId64
            ", %.2fx at %" PRId64 ", %.2fx at worst; %s",
            tunemul_type_name(shape.type), shape.n, shape.k, first->over_best, first->batch,
            last->over_best, last->batch, lowest,
            is_attention(shape) || tm_comparison_favours_weights(comparison)
                ? "the plug-in takes it at the batches that gain"
                : "the plug-in leaves these weights to ggml");
}

tunemul_status cli_compare_with_ggml(const tm_tuner *tuner, const tm_peer *host,
                                     const cli_shapes *shapes, const cli_options *options,
                                     double deadline) {
    const tm_ggml_build build = tm_ggml_describe(&host->ggml);
    tm_bench bench = {.machine = &tuner->machine,
                      .threads = &tuner->threads,
                      .peer = host,
                      .rounds = options->passes ? options->passes : USUAL_ROUNDS,
                      .only_times = true};
    tm_selector selector = {0};
    tm_comparisons known = {0};
    size_t weights = 0, taken = 0;
    tunemul_status status =
        tm_selector_build(&selector, &tuner->strategies, &tuner->timings, "cpu");
    if (status == TUNEMUL_OK && !options->force)
        status = tm_comparisons_load(tuner->store, &tuner->machine, build.name, &known);
    for (size_t i = 0; i < shapes->count && status == TUNEMUL_OK; i++) {
        tm_comparison comparison = {.shape = shapes->items[i]};
        if (!cli_peer_has_type(comparison.shape, "not comparing")) continue;
        if (!tm_has_own_kernels(comparison.shape.type, tuner->machine.isa)) continue;
        const tm_comparison *found = tm_comparisons_find(&known, comparison.shape);
        if (found && tm_same_shape(found->shape, comparison.shape)) {
            comparison = *found;
        } else {
            status = measure(&bench, &selector, deadline, (double)i / (double)shapes->count,
                             &comparison);
            if (status != TUNEMUL_OK) break;
            if (comparison.count == 0) {
                cli_say("not every shape was compared with ggml; run again to go on");
                break;
            }
            status = tm_comparison_save(tuner->store, &tuner->machine, build.name, &comparison);
        }
        if (options->peer_folder) say_verdict(&comparison);
        weights += !is_attention(comparison.shape);
        taken += !is_attention(comparison.shape) && tm_comparison_favours_weights(&comparison);
    }
    if (status == TUNEMUL_OK && weights > 0 && !options->peer_folder)
        cli_say("our kernels beat this llama.cpp's on %zu of %zu shapes of weights%s", taken,
                weights, taken ? ", which the plug-in now takes" : "");
    cli_progress_clear();
    free(known.items);
    tm_selector_free(&selector);
    tm_bench_free(&bench);
    return status;
}
