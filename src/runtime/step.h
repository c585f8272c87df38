// A step applies one function to every row of some tensors. Steps that depend on each other only
// within a token are chained into one job, which takes each token through all of them while it is
// in the cache, with no barrier between.
#pragma once

#include "runtime/schedule.h"

enum { TM_MOST_OPERANDS = 4, TM_ROW_AXES = 3 };

// `rows` has one of each operand. The first is the result, and may be the very row of another.
typedef void tm_row_function(const void *parameters, char *const *rows);

typedef struct tm_operand {
    tm_span row;                  // all that the function may touch for the first row
    int64_t strides[TM_ROW_AXES]; // 0 along an axis on which it is broadcast
} tm_operand;

typedef struct tm_step {
    const char *name; // must outlast the schedule
    tm_row_function *function;
    const void *parameters; // are copied
    size_t parameter_bytes;
    int64_t extents[TM_ROW_AXES];
    int64_t row_cost; // about as many as the values in a row
    int64_t tokens;   // a hint of how the steps around it cut their rows; may be wrong
    tm_operand operands[TM_MOST_OPERANDS];
} tm_step;

void tm_schedule_add_step(tm_schedule *schedule, const tm_step *step);
