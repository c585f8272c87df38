// Telling a prediction's reader what it could not take into account.
#pragma once

#include "predict/engine.h"

typedef struct tm_warnings {
    const tunemul_predict_options *options;
    bool rough; // whether any was a doubt
} tm_warnings;

// A doubt is a warning that makes the figures rough.
void tm_warn(const tm_warnings *warnings, const char *format, ...) TM_PRINTF(2, 3);
#define TM_DOUBT(warnings, ...) ((warnings)->rough = true, tm_warn(warnings, __VA_ARGS__))

void tm_doubt_model(tm_warnings *warnings, const tm_request *request);
void tm_doubt_flags(tm_warnings *warnings, const tm_request *request);

// Fails for a profile that was made beside other work, whose rates can be wrong a hundredfold.
tunemul_status tm_check_idle(const tm_node *node);

void tm_doubt_cache_on_gpu(tm_warnings *warnings, const tm_request *request);

// Of the counts that the request asks for.
void tm_doubt_threads(tm_warnings *warnings, const tm_request *request, const tm_engine *cpu);

// Of the rates that an engine lacks for the layers from `first` up to `end`.
void tm_doubt_rates(tm_warnings *warnings, const tm_request *request, const tm_engine *engine,
                    int64_t first, int64_t end);
