#include "profiler/bench.h"

#include <math.h>

#include "backends/reference.h"
#include "base/clock.h"
#include "base/size.h"
#include "measure/timer.h"
#include "profiler/ceilings.h"
#include "tune/race.h"
#include "types/synthetic.h"

enum { MOST_COPIES = 4096, MOST_REPEATS = 256, ERROR_OUTPUTS = 4096, READ_BYTES = 64 << 20 };
// What takes a turn in each round. The peer's layouts come last.
enum { READING, ARITHMETIC, OWN, FIRST_LAYOUT };

static const double shortest_turn = 5e-3;

typedef struct match {
    tm_bench *bench;
    const tm_strategy *strategy;
    tunemul_product product;
    int64_t repeats;
    tm_timer timer;
} match;

static int64_t weight_bytes(const tunemul_product *product) {
    return product->w_batches[0] * product->n * product->w_strides.row;
}

static void free_peer_weights(tm_bench *bench) {
    while (bench->layout_count > 0)
        tm_peer_weights_free(&bench->peer_weights[--bench->layout_count]);
}

static tunemul_status make_peer_weights(tm_bench *bench, const tunemul_product *product) {
    const int64_t copies =
        tm_clamp(bench->workload.pool.bytes / weight_bytes(product), 1, MOST_COPIES);
    for (size_t layout = 0; layout < bench->peer->layout_count; layout++) {
        tm_peer_weights *weights = &bench->peer_weights[bench->layout_count];
        const tunemul_status status =
            tm_peer_weights_make(bench->peer, layout, product, (size_t)copies, weights);
        if (status == TUNEMUL_OK) bench->layout_count++;
        else tm_peer_weights_free(weights);
        if (status != TUNEMUL_OK && (status != TUNEMUL_UNSUPPORTED || layout == 0)) return status;
    }
    return TUNEMUL_OK;
}

static tunemul_status attach_peer(tm_bench *bench, tunemul_shape shape,
                                  const tunemul_product *product) {
    const tm_peer *peer = bench->peer;
    if (!peer->ggml.is_fork && !bench->peer_threads.backend)
        bench->peer_threads = tm_ggml_threads_of(&peer->ggml, peer->backend);
    tm_ggml_threads_resize(&bench->peer_threads, bench->threads->team);
    if (!tm_same_shape(bench->peer_shape, shape)) free_peer_weights(bench);
    bench->peer_shape = shape;
    return bench->layout_count == 0 ? make_peer_weights(bench, product) : TUNEMUL_OK;
}

static tunemul_status time_own(match *match, double *seconds) {
    tm_bench *bench = match->bench;
    double stages[TUNEMUL_STAGES];
    const double start = tm_now();
    for (int64_t i = 0; i < match->repeats; i++)
        TM_TRY(tm_workload_time(&bench->workload, &match->product, match->strategy, bench->threads,
                                1, stages));
    *seconds = (tm_now() - start) / (double)match->repeats;
    return TUNEMUL_OK;
}

static tunemul_status time_peer(match *match, size_t layout, double *seconds) {
    tm_bench *bench = match->bench;
    tm_peer_weights *weights = &bench->peer_weights[layout];
    TM_TRY(tm_peer_queue(weights, &match->product, (size_t)match->repeats));
    tm_ggml_threads_begin_turn(&bench->peer_threads);
    const double start = tm_now();
    const tunemul_status status = tm_peer_run(weights);
    *seconds = (tm_now() - start) / (double)match->repeats;
    tm_ggml_threads_end_turn(&bench->peer_threads);
    return status;
}

// The ceilings give the time that the matmul would take at their rate.
static tunemul_status take_turn(match *match, size_t player, double *seconds) {
    tm_bench *bench = match->bench;
    const tunemul_product *product = &match->product;
    if (player == OWN) return time_own(match, seconds);
    if (player > OWN) return time_peer(match, player - FIRST_LAYOUT, seconds);
    if (player == READING) {
        *seconds = (double)weight_bytes(product) /
                   tm_read_rate(bench->threads, tm_workload_take(&bench->workload, READ_BYTES),
                                READ_BYTES);
    } else {
        *seconds =
            2.0 * (double)(product->batches[0] * product->m * product->n) * (double)product->k /
            tm_arithmetic_rate(bench->threads, bench->machine->isa, tm_type_find(product->type));
    }
    return TUNEMUL_OK;
}

static tunemul_status time_player(tm_timer *timer, size_t player, double *seconds) {
    match *match = timer->user;
    return player < OWN && match->bench->only_times ? TUNEMUL_OK
                                                    : take_turn(match, player, seconds);
}

static tunemul_status play_rounds(match *match, size_t players) {
    double warm_up = 0;
    for (size_t player = players; player-- > OWN;) TM_TRY(take_turn(match, player, &warm_up));
    TM_TRY(take_turn(match, OWN, &warm_up));
    match->repeats = (int64_t)fmin(MOST_REPEATS, ceil(shortest_turn / warm_up));
    // The probes stay first, so that every other turn follows some other's weights.
    match->timer = (tm_timer){.contenders = players,
                              .turn = time_player,
                              .user = match,
                              .rounds = match->bench->rounds,
                              .leaders = OWN};
    return tm_timer_run(&match->timer);
}

// A player's time over ours.
static double speedup_over(const match *match, size_t player) {
    return tm_timer_speedup(&match->timer, OWN, player, 0).median;
}

// Both sides multiply the pool's first weights, of which the peer holds copies.
static tunemul_status measure_error(match *match, size_t player, bool outliers, double *error) {
    tunemul_product *product = &match->product;
    tm_random random = {2};
    double seconds;
    tm_random_activations(match->bench->workload.x.data, product->m * product->batches[0],
                          product->k, outliers, &random);
    memset(product->y, 0xff, (size_t)(product->m * product->batches[0] * product->y_strides.row));
    match->bench->workload.cursor = 0;
    match->repeats = 1;
    TM_TRY(take_turn(match, player, &seconds));
    product->w = match->bench->workload.pool.data;
    const int64_t rows = tm_min(product->m, 16);
    *error = tm_relative_error(product, rows, ERROR_OUTPUTS / rows);
    return TUNEMUL_OK;
}

static tunemul_status describe_side(match *match, size_t player, tm_bench_side *side) {
    side->seconds = tm_timer_median(&match->timer, player, 0) / (double)match->product.batches[0];
    if (match->bench->only_times) return TUNEMUL_OK;
    TM_TRY(measure_error(match, player, true, &side->outlier_error));
    return measure_error(match, player, false, &side->error);
}

static tunemul_status play(match *match, tm_bench_result *result) {
    const tm_bench *bench = match->bench;
    const size_t players = FIRST_LAYOUT + bench->layout_count;
    TM_TRY(play_rounds(match, players));
    *result = (tm_bench_result){.bandwidth_share = speedup_over(match, READING),
                                .arithmetic_share = speedup_over(match, ARITHMETIC)};
    TM_TRY(describe_side(match, OWN, &result->own));
    if (!bench->peer) return TUNEMUL_OK;
    size_t best = FIRST_LAYOUT;
    for (size_t player = best + 1; player < players; player++)
        if (speedup_over(match, player) < speedup_over(match, best)) best = player;
    result->peer_layout = bench->peer_weights[best - FIRST_LAYOUT].layout;
    result->speedup = speedup_over(match, best);
    result->plain_speedup = speedup_over(match, FIRST_LAYOUT);
    return describe_side(match, best, &result->peer);
}

tunemul_status tm_bench_case(tm_bench *bench, tunemul_shape shape, int64_t batch,
                             const tm_strategy *strategy, tm_bench_result *result) {
    match match = {bench, strategy, tm_measured_product(shape, batch), 1, {0}};
    bench->workload.cache_bytes = bench->machine->topology.cache_bytes;
    TM_TRY(tm_workload_attach(&bench->workload, &match.product));
    if (bench->peer) TM_TRY(attach_peer(bench, shape, &match.product));
    const tunemul_status status = play(&match, result);
    tm_timer_free(&match.timer);
    return status;
}

void tm_bench_free(tm_bench *bench) {
    free_peer_weights(bench);
    tm_ggml_threads_free(&bench->peer_threads);
    tm_workload_free(&bench->workload);
}
