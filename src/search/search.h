// Tuning the machine: a search of its kernel table, one setting at a time, on whole layers. The
// result serves every model and thread count.
#pragma once

#include "tune/tuner.h"

typedef enum tm_search_outcome {
    TM_SEARCH_DONE,      // the tuner has the table, and so has its store
    TM_SEARCH_KNOWN,     // the store already had one, of at least this effort
    TM_SEARCH_NEEDLESS,  // the CPU backend is off, or has only portable C here
    TM_SEARCH_DISTURBED, // other programs took much of the time. A later search goes over it again
    TM_SEARCH_CUT_SHORT, // by the budget. A later search goes on from there
} tm_search_outcome;

// Of the options, this heeds the effort, the budget, `force` and `progress`, to which it gives 0
// for the shape and the batch. A search that is disturbed or cut short keeps the gains that it was
// sure of, as does an interrupted one, unless there was a complete table before.
tunemul_status tm_tune_machine(tm_tuner *tuner, const tunemul_tune_options *options,
                               tm_search_outcome *outcome);
