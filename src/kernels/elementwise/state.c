// One pass over a few rows of the state takes both of its products, with the key and with the
// query. A second, while they are still in the cache, updates them. The new row's product with the
// query then follows from the old one's.
#include "kernels/elementwise/lanes.h"

typedef struct decayed {
    const float *decays, *key, *query; // the last two times the first
} decayed;

TM_INLINE decayed apply_decay(const tm_state_update *update) {
    const int64_t length = update->length;
    float *decays = update->scratch, *key = decays + length, *query = key + length;
    for (int64_t at = 0; at < length; at += TM_LANES) {
        tm_floats own = tm_set_float(update->decay);
        if (update->log_decays) {
            // As exp(min(g, 0)) / exp(-max(g, 0)), since the exponential takes no positive value.
            const tm_floats g = tm_load_floats(update->log_decays + at);
            const tm_floats rise = tm_maxf(tm_set_float(0), g);
            own = tm_divf(tm_exponential(tm_subf(g, rise)),
                          tm_exponential(tm_subf(tm_set_float(0), rise)));
        }
        tm_store_floats(decays + at, own);
        tm_store_floats(key + at, tm_mulf(own, tm_load_floats(update->key + at)));
        tm_store_floats(query + at, tm_mulf(own, tm_load_floats(update->query + at)));
    }
    return (decayed){decays, key, query};
}

// The rows' products with the key, and then those with the query.
TM_INLINE void take_products(const float *rows, int64_t length, decayed decayed, bool with_key,
                             float products[2 * TM_STATE_ROWS]) {
    tm_floats sums[2 * TM_STATE_ROWS];
    TM_UNROLL for (int i = 0; i < 2 * TM_STATE_ROWS; i++) sums[i] = tm_set_float(0);
    for (int64_t at = 0; at < length; at += TM_LANES) {
        const tm_floats key = tm_load_floats(decayed.key + at);
        const tm_floats query = tm_load_floats(decayed.query + at);
        TM_UNROLL for (int row = 0; row < TM_STATE_ROWS; row++) {
            const tm_floats own = tm_load_floats(rows + row * length + at);
            if (with_key) sums[row] = tm_accumulate(sums[row], own, key);
            sums[TM_STATE_ROWS + row] = tm_accumulate(sums[TM_STATE_ROWS + row], own, query);
        }
    }
    float eights[TM_LANES];
    tm_store_floats(eights, tm_sum_eights(sums, 1));
    TM_UNROLL for (int i = 0; i < 8; i++) {
        products[i] = TM_EIGHTS > 1 ? eights[i] + eights[TM_LANES - 8 + i] : eights[i];
    }
}

TM_INLINE void renew_rows(const float *from, float *to, int64_t length, const float *decays,
                          const float *keys, const float deltas[TM_STATE_ROWS]) {
    tm_floats spread[TM_STATE_ROWS];
    TM_UNROLL for (int row = 0; row < TM_STATE_ROWS; row++) spread[row] = tm_set_float(deltas[row]);
    for (int64_t at = 0; at < length; at += TM_LANES) {
        const tm_floats decay = tm_load_floats(decays + at), key = tm_load_floats(keys + at);
        TM_UNROLL for (int row = 0; row < TM_STATE_ROWS; row++) {
            const tm_floats kept = tm_mulf(tm_load_floats(from + row * length + at), decay);
            tm_store_floats(to + row * length + at, tm_fma(spread[row], key, kept));
        }
    }
}

void TM_OWN(update_state)(const tm_state_update *given) {
    enum { TOGETHER = 4 * TM_STATE_ROWS }; // so that no update waits for its products
    const tm_state_update update = *given;
    const int64_t length = update.length;
    const decayed decayed = apply_decay(&update);
    const float overlap = tm_dot(update.key, update.query, length);
    for (int64_t first = 0; first < update.rows; first += TOGETHER) {
        const int64_t count = tm_min(TOGETHER, update.rows - first);
        float deltas[TOGETHER];
        for (int64_t row = 0; row < count; row += TM_STATE_ROWS) {
            float products[2 * TM_STATE_ROWS];
            const float *rows = update.from + (first + row) * length;
            if (update.is_delta_rule) take_products(rows, length, decayed, true, products);
            else take_products(rows, length, decayed, false, products);
            TM_UNROLL for (int i = 0; i < TM_STATE_ROWS; i++) {
                const int64_t own = first + row + i;
                deltas[row + i] = (update.values[own] - products[i]) * update.strength;
                update.outputs[own] =
                    (products[TM_STATE_ROWS + i] + deltas[row + i] * overlap) * update.scale;
            }
        }
        for (int64_t row = 0; row < count; row += TM_STATE_ROWS)
            renew_rows(update.from + (first + row) * length, update.to + (first + row) * length,
                       length, decayed.decays, update.key, deltas + row);
    }
}
