// Sparse attention's indexer. A key's score for a token is the mask plus a weighted sum, over the
// token's heads, of max(query . key, 0). Keys that the mask hides in whole runs cost nothing.
#pragma once

#include "ops/attention.h"
#include "runtime/schedule.h"

typedef struct tm_indexer {
    int64_t tokens, heads, keys, length, sequences;
    // A row is a token's, or in `k` a key's. Only `q` has heads. The mask is f16.
    tm_head_rows q, k, weights, mask, out;

    // tm_indexer_job sets these.
    const struct tm_attention_kernel *kernel;
    int workers;
} tm_indexer;

bool tm_indexer_supported(const tm_indexer *indexer, tm_isa isa);

// All but the accesses, which the caller knows. The job points to the indexer.
tm_job tm_indexer_job(tm_indexer *indexer, tm_isa isa, int workers);

typedef struct tm_best_keys {
    int64_t keys, wanted;
} tm_best_keys;

// A row function, from scores to the 32-bit indices of the highest, in rising order of index. Of
// equal scores it takes the first.
void tm_choose_best_keys(const void *parameters, char *const *rows);
