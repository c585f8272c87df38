// Strategies whose times and faults a test chooses, and stores that hold chosen times.
#pragma once

#include "support.h"
#include "support_system.h"

#define STORE "store.json"

typedef enum fault {
    NO_FAULT,
    SKIPS_A_BLOCK,
    SKIPS_AN_OUTPUT,
    RETURNS_AN_ERROR,
    RUNS_AN_ABSENT_STAGE
} fault;

// A strategy with a prepare and a compute stage, on a backend of the same name.
typedef struct mock {
    const char *name;
    double fixed_us[2], row_us[2]; // each stage's time on the pretend clock
    double column_us;              // more of the compute stage's
    double jitter_us;              // likewise: none, half and all of this in turn
    double stall_us;               // likewise, in its first two runs
    fault fault;
    int64_t faulty_from;                                 // a batch
    int64_t most_rows, only_n;                           // what it accepts; 0 for anything
    int64_t runs, smallest_batch, largest_batch, last_n; // what it was given
} mock;

tunemul_strategy describe_mock(mock *mock);
void register_mock(tunemul_context *context, mock *mock);
void forget_runs(mock *mock);

// One thread and only the CPU backend, on the pretend clock. Its log goes to `messages`.
tunemul_context *open_tuner(const char *store);
tunemul_status tune(tunemul_context *context, tunemul_shape shape, tunemul_tune_options options);

// A line for each message since it was last emptied.
extern char messages[1 << 14];
void collect_message(void *user, const char *message);

// A strategy's times at batches 2 and 4.
typedef struct stored_times {
    const char *name;
    double at_2[TUNEMUL_STAGES], at_4[TUNEMUL_STAGES], noise;
} stored_times;

enum { OTHERS_US = 1000 };

// Saves a shape in STORE as this context would. Its other strategies take OTHERS_US at both.
void store_times(const tunemul_context *context, tunemul_shape shape, const stored_times *times,
                 size_t count);

double estimated_total(const tunemul_context *context, tunemul_shape shape, int64_t batch,
                       const char *strategy);
bool is_tuned(const tunemul_context *context, tunemul_shape shape);

// The largest batch that STORE holds for a context of open_tuner, or 0.
int64_t stored_batch(tunemul_shape shape);
