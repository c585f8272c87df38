// tunemul bench: the speed and error of the strategy that each case would get, beside a peer's.
#include <inttypes.h>
#include <stdlib.h>

#include "cli/commands/command.h"
#include "cli/commands/ggml_comparison.h"
#include "cli/options/setup.h"
#include "cli/options/shapes.h"
#include "cli/output/message.h"
#include "profiler/bench.h"

enum { USUAL_ROUNDS = 11, USUAL_SIDE = 4096 };

static cli_options with_defaults(cli_options options) {
    static const tunemul_type types[] = {TUNEMUL_Q4_0, TUNEMUL_Q4_K, TUNEMUL_Q6_K,
                                         TUNEMUL_Q8_0, TUNEMUL_F16,  TUNEMUL_F32};
    static const int64_t batches[] = {1, 16, 512};
    if (!options.model && options.type_count == 0) {
        memcpy(options.types, types, sizeof types);
        options.type_count = TM_COUNT(types);
    }
    if (!options.model && options.side_count == 0)
        options.sides[options.side_count++] = (cli_sides){USUAL_SIDE, USUAL_SIDE};
    if (options.batch_count == 0) {
        memcpy(options.batches, batches, sizeof batches);
        options.batch_count = TM_COUNT(batches);
    }
    if (options.passes == 0) options.passes = USUAL_ROUNDS;
    return options;
}

static json_t *describe(tunemul_shape shape, int64_t batch, const tm_strategy *strategy,
                        const tm_bench_result *result) {
    const tunemul_product product = tm_shape_product(shape, batch);
    const double gigaflop = 2e-9 * (double)batch * (double)product.n * (double)product.k;
    const double gigabytes = 1e-9 * (double)product.n * (double)product.w_strides.row;
    json_t *row = cli_shape_object(shape);
    json_t *figures = json_pack(
        "{sI si ss ss so so so so so so}", "batch", (json_int_t)batch, "threads", strategy->threads,
        "backend", tm_strategy_backend(strategy), "strategy", strategy->name, "gflops",
        cli_number(gigaflop / result->own.seconds), "gbps",
        cli_number(gigabytes / result->own.seconds), "rel_error", cli_number(result->own.error),
        "outlier_rel_error", cli_number(result->own.outlier_error), "bandwidth_percent",
        cli_number(100 * result->bandwidth_share), "ceiling_percent",
        cli_number(100 * result->arithmetic_share));
    json_object_update(row, figures);
    json_decref(figures);
    if (!result->peer_layout) return row;
    figures = json_pack("{so so so so so}", "speedup", cli_number(result->speedup), "peer_layout",
                        cli_string(result->peer_layout), "peer_gflops",
                        cli_number(gigaflop / result->peer.seconds), "peer_rel_error",
                        cli_number(result->peer.error), "peer_outlier_rel_error",
                        cli_number(result->peer.outlier_error));
    json_object_update(row, figures);
    json_decref(figures);
    return row;
}

static tunemul_status explain_no_choice(const tm_strategies *strategies, const char *backends,
                                        tunemul_shape shape, int64_t batch) {
    const tunemul_product product = tm_shape_product(shape, batch);
    for (size_t i = 0; i < strategies->count; i++) {
        const char *backend = tm_strategy_backend(strategies->items[i]);
        if (tm_backend_listed(backends, backend) &&
            tm_strategy_accepts(strategies->items[i], &product, NULL))
            return TM_FAIL(TUNEMUL_UNSUPPORTED,
                           "%s takes only what 'tunemul tune' has measured, and not yet %s %" PRId64
                           "x%" PRId64 " at batch %" PRId64,
                           backend, tunemul_type_name(shape.type), shape.n, shape.k, batch);
    }
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "no backend asked for accepts %s %" PRId64 "x%" PRId64,
                   tunemul_type_name(shape.type), shape.n, shape.k);
}

static tunemul_status run_cases(const cli_options *options, const cli_shapes *shapes,
                                const tm_strategies *strategies, const tm_selector *selector,
                                tm_bench *bench, json_t *rows) {
    const size_t cases = shapes->count * options->batch_count;
    for (size_t i = 0; i < cases; i++) {
        if (cli_interrupted()) return TM_FAIL(TUNEMUL_INTERRUPTED, "interrupted");
        const tunemul_shape shape = shapes->items[i / options->batch_count];
        const int64_t batch = options->batches[i % options->batch_count];
        cli_progress((double)i / (double)cases, "%s %" PRId64 "x%" PRId64 ", batch %" PRId64,
                     tunemul_type_name(shape.type), shape.n, shape.k, batch);
        const tm_strategy *strategy = tm_select(selector, shape, batch);
        if (!strategy) return explain_no_choice(strategies, cli_backends(options), shape, batch);
        tm_bench_result result;
        TM_TRY(tm_bench_case(bench, shape, batch, strategy, &result));
        json_array_append_new(rows, describe(shape, batch, strategy, &result));
    }
    return TUNEMUL_OK;
}

static void print_results(const tm_bench *bench, json_t *rows, cli_format format) {
    static const cli_column facts[] = {{"cpu", "CPU", CLI_TEXT}, {"peer", "Peer", CLI_TEXT}, {0}};
    enum { OWN_COLUMNS = 11 };
    cli_column columns[] = {{"type", "Type", CLI_TEXT},
                            {"n", "N", CLI_COUNT},
                            {"k", "K", CLI_COUNT},
                            {"batch", "Batch", CLI_COUNT},
                            {"strategy", "Strategy", CLI_TEXT},
                            {"gflops", "GFLOPS", CLI_NUMBER},
                            {"ceiling_percent", "% ceiling", CLI_NUMBER},
                            {"gbps", "GB/s", CLI_NUMBER},
                            {"bandwidth_percent", "% bandwidth", CLI_NUMBER},
                            {"rel_error", "Error", CLI_ERROR},
                            {"outlier_rel_error", "Outliers", CLI_ERROR},
                            {"peer_rel_error", "Peer error", CLI_ERROR},
                            {"peer_outlier_rel_error", "Peer outliers", CLI_ERROR},
                            {"peer_layout", "Peer layout", CLI_TEXT},
                            {"speedup", "Speed-up", CLI_RATIO},
                            {0}};
    json_t *document =
        json_pack("{so sO}", "cpu", cli_string(bench->machine->topology.cpu), "results", rows);
    if (bench->peer) json_object_set_new(document, "peer", cli_string(bench->peer->name));
    else columns[OWN_COLUMNS].key = NULL;
    cli_print(format, &(cli_report){document, facts, columns, rows});
    json_decref(document);
}

static tunemul_status measure(const cli_options *options, const cli_shapes *shapes,
                              const tm_tuner *tuner) {
    tm_selector selector = {0};
    tm_peer peer = {0};
    tm_bench bench = {.machine = &tuner->machine,
                      .threads = &tuner->threads,
                      .peer = options->peer_folder ? &peer : NULL,
                      .rounds = options->passes};
    tunemul_status status =
        tm_selector_build(&selector, &tuner->strategies, &tuner->timings, cli_backends(options));
    if (status == TUNEMUL_OK && bench.peer)
        status = cli_open_peer(options->peer_folder, tuner->threads.team, &peer);
    json_t *rows = json_array();
    cli_catch_interrupts();
    if (status == TUNEMUL_OK)
        status = run_cases(options, shapes, &tuner->strategies, &selector, &bench, rows);
    cli_progress_clear();
    if (json_array_size(rows) > 0) print_results(&bench, rows, options->format);
    json_decref(rows);
    tm_bench_free(&bench);
    tm_peer_close(&peer);
    tm_selector_free(&selector);
    return status;
}

static tunemul_status keep_comparable(cli_shapes *shapes) {
    size_t kept = 0;
    for (size_t i = 0; i < shapes->count; i++)
        if (cli_peer_has_type(shapes->items[i], "skipping"))
            shapes->items[kept++] = shapes->items[i];
    shapes->count = kept;
    if (kept > 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED,
                   "no shape can be compared; leave out --vs to time ours alone");
}

static int run_bench(const cli_options *given) {
    const cli_options options = with_defaults(*given);
    cli_shapes shapes = {0};
    tunemul_context *context = NULL;
    tunemul_status status = cli_find_shapes(&options, &shapes);
    if (status == TUNEMUL_OK && options.peer_folder) status = keep_comparable(&shapes);
    if (status == TUNEMUL_OK) status = cli_open_context(&options, &context);
    if (status == TUNEMUL_OK) status = measure(&options, &shapes, &context->tuner);
    tunemul_destroy(context);
    free(shapes.items);
    return cli_finish(status);
}

const cli_command cli_bench_command = {
    .name = "bench",
    .summary = "Time the strategies that would be chosen, alone or beside a peer",
    .usage = "tunemul bench [MODEL] [OPTIONS]\n",
    .description =
        "Weights are multiplied in place and come from memory, not from the cache. Each figure\n"
        "is a median over rounds in which our kernels, the peer's and probes of the machine's\n"
        "ceilings take turns. Without options: six common types, 4096x4096, batches 1, 16, 512.\n",
    .examples = "tunemul bench model.gguf --batch 1,512\n"
                "tunemul bench --type q4_K,q6_K --shape 4096x4096 --vs llama.cpp/build/bin\n",
    .accepts = CLI_TAKES_MODEL | CLI_TAKES_TYPE | CLI_TAKES_SHAPE | CLI_TAKES_BATCH |
               CLI_TAKES_PASSES | CLI_TAKES_BACKEND | CLI_TAKES_VS | CLI_TAKES_THREADS |
               CLI_TAKES_STORE | CLI_TAKES_FORMAT,
    .run = run_bench,
};
