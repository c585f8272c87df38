// Running a problem on every strategy of a context, whichever the context would choose.
#pragma once

#include "support_problem.h"

#define FOR_EACH_TYPE(name)                                                                        \
    for (const tm_type *const *each = tm_all_types, *(name) = *each; (name); (name) = *++each)

// Always, but in a variant's run only one strategy for each of its own kernels.
bool is_under_test(const tm_strategy *strategy, tunemul_type type);

// Runs on a guarded workspace of just the size that the strategy asked for.
void run_strategy(const tm_strategy *strategy, const tunemul_product *product, placement where);

// Checks a solved problem on each strategy under test that accepts it, of which there must be one.
// Where a strategy has a layout of its own, that must give the same bits as the weights in place.
void check_strategies(const tunemul_context *context, const problem *problem);

// For harnesses that leave a context with one device's strategies alone.
void fail_on_warning(void *user, tunemul_log_level level, const char *message);
bool accepts_nothing(void *user, const tunemul_product *product, int workers, size_t *bytes);
// Adds a copy of the strategy, as one type's untuned choice up to that batch.
void add_for_type(tm_strategies *list, tm_strategy strategy, tunemul_type type,
                  int64_t default_up_to);
