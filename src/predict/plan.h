// The fastest way to run a model on some machines, and what to say of it.
#pragma once

#include "predict/split.h"

// It points into itself, so it stays where it was made.
typedef struct tm_plan {
    tm_request request;
    tm_cluster cluster;
    bool for_prompt;
    bool runs; // if only by paging. If not, there is no split
    tm_split split;
    int64_t missing_bytes;              // that the head lacks, at the least, to do without paging
    int64_t fitting_context;            // then the longest that would; 0 for none
    int64_t checkpoints, cache_ram_mib; // for llama-server's flags
    bool rough;
} tm_plan;

// For structs of this release's size. The profiles and the model must outlive the plan, which needs
// closing whatever the status.
tunemul_status tm_plan_make(const tunemul_profile *const *profiles, size_t count,
                            const tm_model *model, const tunemul_plan_options *options,
                            tm_plan *plan);
void tm_plan_close(tm_plan *plan);

// Tokens a second; 0 where there are none, or nothing runs.
typedef struct tm_speeds {
    double prompt, generation;
} tm_speeds;

tm_speeds tm_plan_speeds(const tm_plan *plan);

// Those of the best plan without any server, and of llama.cpp's default. The plan stays as it is.
tunemul_status tm_plan_compare(tm_plan *plan, tm_speeds *alone, tm_speeds *usual);

// What a plan that runs gives one holder, which may be nothing.
tunemul_share tm_plan_share(const tm_plan *plan, size_t holder);
