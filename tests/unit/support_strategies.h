// Running a problem on every strategy of a context, whichever the context would choose.
#pragma once

#include "support_problem.h"

#define FOR_EACH_TYPE(name)                                                                        \
    for (const tm_type *const *each = tm_all_types, *(name) = *each; (name); (name) = *++each)

bool serves_type(const tm_strategy *strategy, const tm_type *type);

// Always, but in a variant's run only one strategy for each of its own kernels.
bool is_under_test(const tm_strategy *strategy, tunemul_type type);

// Runs on a guarded workspace of just the size that the strategy asked for.
void run_strategy(const tm_strategy *strategy, const tunemul_product *product, placement where);

// Checks a solved problem on each strategy under test that accepts it, of which there must be one.
// Where a strategy has a layout of its own, that must give the same bits as the weights in place.
void check_strategies(const tunemul_context *context, const problem *problem);

// A device declines a type until it has a decoder of its own. This many have one, and none may go.
enum { FEWEST_DEVICE_TYPES = 19 };

// Each type that the backend's device declines is refused by name where that is the only backend,
// and beside the CPU is tuned and multiplied there, with no warning.
void check_declined_types(const char *backend);

void fail_on_warning(void *user, tunemul_log_level level, const char *message);
