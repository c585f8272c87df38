// The interleaved timer, on contenders whose times are known.
#include <math.h>

#include "base/clock.h"
#include "base/random.h"
#include "measure/timer.h"
#include "support.h"
#include "support_system.h"

enum { CONTENDERS = 4 };

typedef struct field {
    double seconds[CONTENDERS];
    double drift, noise; // how much slower each round is; how far a turn's logarithm may stray
    tm_random random;
    int64_t turns, stalled_turn, failing_turn, turns_of[CONTENDERS];
    char order[64];
} field;

static tunemul_status take_turn(tm_timer *timer, size_t contender, double *figures) {
    field *field = timer->user;
    if (field->turns + 1 < (int64_t)sizeof field->order)
        field->order[field->turns] = (char)('a' + contender);
    if (++field->turns == field->failing_turn) return TM_FAIL(TUNEMUL_FAILED, "it broke");
    field->turns_of[contender]++;
    const double chance = (double)(tm_random_bits(&field->random) >> 11) * 0x1p-52 - 1;
    figures[0] = field->seconds[contender] * (field->turns == field->stalled_turn ? 50 : 1) *
                 exp(field->drift * (double)timer->round + field->noise * chance);
    pass_time(1e6 * figures[0]);
    return TUNEMUL_OK;
}

static tm_timer timer_of(field *field, size_t contenders, int64_t rounds) {
    use_pretend_clock();
    return (tm_timer){.contenders = contenders, .turn = take_turn, .user = field, .rounds = rounds};
}

static void leaders_go_first_and_the_others_back_and_forth(void **state) {
    (void)state;
    field field = {.seconds = {1, 1, 1, 1}};
    tm_timer timer = timer_of(&field, 4, 3);
    timer.leaders = 1;
    ASSERT_OK(tm_timer_run(&timer));
    assert_string_equal(field.order, "abcdadcbabcd");
    tm_timer_free(&timer);
}

static void neither_drift_nor_a_stall_moves_a_ratio(void **state) {
    (void)state;
    field field = {.seconds = {1.1, 1}, .drift = 0.3, .stalled_turn = 6};
    tm_timer timer = timer_of(&field, 2, 7);
    ASSERT_OK(tm_timer_run(&timer));
    const tm_ratio speedup = tm_timer_speedup(&timer, 1, 0, 0);
    ASSERT_NEAR(speedup.median, 1.1, 1e-9);
    ASSERT_NEAR(speedup.low, 1.1, 1e-6);
    REQUIRE(tm_is_faster(speedup) && tm_is_slower(tm_timer_speedup(&timer, 0, 1, 0)));
    tm_timer_free(&timer);
}

static void a_warm_up_counts_only_towards_the_best(void **state) {
    (void)state;
    field field = {.seconds = {1}, .drift = log(2)};
    tm_timer timer = timer_of(&field, 1, 3);
    timer.warm_ups = 1;
    ASSERT_OK(tm_timer_run(&timer));
    ASSERT_NEAR(tm_timer_median(&timer, 0, 0), 4, 1e-9);
    ASSERT_NEAR(tm_timer_best(&timer, 0, 0), 1, 1e-9);
    tm_timer_free(&timer);
}

static void the_deadline_spares_the_fewest_rounds(void **state) {
    (void)state;
    const double deadlines[] = {1, 11};
    const int64_t rounds[] = {3, 5};
    for (size_t i = 0; i < TM_COUNT(rounds); i++) {
        field field = {.seconds = {1, 1}};
        tm_timer timer = timer_of(&field, 2, 100);
        timer.deadline = tm_now() + deadlines[i];
        timer.fewest_rounds = 3;
        ASSERT_OK(tm_timer_run(&timer));
        assert_int_equal(timer.round, rounds[i]);
        tm_timer_free(&timer);
    }
}

static void a_failure_keeps_the_whole_pairs_before_it(void **state) {
    (void)state;
    field field = {.seconds = {3, 1}, .failing_turn = 6};
    tm_timer timer = timer_of(&field, 2, 9);
    ASSERT_FAILS(tm_timer_run(&timer), TUNEMUL_FAILED, "it broke");
    const tm_ratio speedup = tm_timer_speedup(&timer, 1, 0, 0);
    ASSERT_NEAR(speedup.median, 3, 1e-9);
    REQUIRE(speedup.pairs == 2 && !tm_is_faster(speedup));
    tm_timer_free(&timer);
}

static int wins_in_1000_searches(double speedup) {
    int wins = 0;
    for (uint64_t seed = 0; seed < 1000; seed++) {
        field field = {.seconds = {speedup, 1}, .noise = 0.1, .random = {seed}};
        tm_timer timer = timer_of(&field, 2, 9);
        timer.after_round = tm_timer_drop_losers;
        ASSERT_OK(tm_timer_run(&timer));
        wins += tm_timer_winner(&timer) == 1;
        tm_timer_free(&timer);
    }
    return wins;
}

static void noise_seldom_makes_a_winner_or_hides_one(void **state) {
    (void)state;
    assert_in_range(wins_in_1000_searches(0.95), 0, 20);
    assert_in_range(wins_in_1000_searches(1), 0, 170);
    assert_in_range(wins_in_1000_searches(1.15), 950, 1000);
}

static void a_search_drops_losers_and_takes_the_fastest(void **state) {
    (void)state;
    field field = {.seconds = {1, 2, 0.9, 0.8}};
    tm_timer timer = timer_of(&field, 4, 50);
    timer.after_round = tm_timer_drop_losers;
    ASSERT_OK(tm_timer_run(&timer));
    assert_int_equal(tm_timer_winner(&timer), 3);
    REQUIRE(field.turns_of[1] == 1 && field.turns_of[3] == 4);
    tm_timer_free(&timer);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        TEST(leaders_go_first_and_the_others_back_and_forth),
        TEST(neither_drift_nor_a_stall_moves_a_ratio),
        TEST(a_warm_up_counts_only_towards_the_best),
        TEST(the_deadline_spares_the_fewest_rounds),
        TEST(a_failure_keeps_the_whole_pairs_before_it),
        TEST(noise_seldom_makes_a_winner_or_hides_one),
        TEST(a_search_drops_losers_and_takes_the_fastest),
    };
    return RUN_TESTS(tests, argc, argv);
}
