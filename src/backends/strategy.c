#include <stdlib.h>

#include "backends/backend.h"
#include "base/memory.h"
#include "base/text.h"

tunemul_status tm_strategies_add(tm_strategies *list, const tm_strategy *strategy) {
    tm_strategy **items = tm_grow(list->items, list->count, sizeof(tm_strategy *));
    if (!items) return TM_OUT_OF_MEMORY();
    list->items = items;
    items[list->count] = malloc(sizeof *strategy);
    if (!items[list->count]) return TM_OUT_OF_MEMORY();
    *items[list->count++] = *strategy;
    return TUNEMUL_OK;
}

void tm_strategies_free(tm_strategies *list) {
    for (size_t i = 0; i < list->count; i++) free(list->items[i]);
    free(list->items);
}

static bool serves(const tm_strategy *strategy, tunemul_type type) {
    return strategy->type == TM_ANY_TYPE || type == TM_ANY_TYPE || strategy->type == type;
}

const tm_strategy *tm_strategies_find(const tm_strategies *list, tunemul_type type,
                                      const char *name) {
    for (size_t i = 0; i < list->count; i++)
        if (serves(list->items[i], type) && strcmp(list->items[i]->name, name) == 0)
            return list->items[i];
    return NULL;
}

bool tm_strategy_accepts(const tm_strategy *strategy, const tunemul_product *product,
                         size_t *workspace_bytes) {
    size_t bytes = 0;
    if (!serves(strategy, product->type) ||
        !strategy->accepts(strategy->user, product, strategy->threads, &bytes) ||
        bytes > (size_t)INT64_MAX / 2)
        return false;
    if (workspace_bytes) *workspace_bytes = bytes;
    return true;
}

bool tm_backend_listed(const char *backends, const char *name) {
    if (!backends) return true;
    char item[TM_NAME_BYTES];
    while (tm_next_item(&backends, item))
        if (tm_strcasecmp(item, name) == 0) return true;
    return false;
}

const tm_strategy *tm_default_strategy(const tm_strategies *list, const tunemul_product *product,
                                       const char *backends) {
    const int64_t batch = tm_product_rows(product);
    for (size_t i = 0; i < list->count; i++) {
        const tm_strategy *strategy = list->items[i];
        if (strategy->default_from <= batch && batch <= strategy->default_up_to &&
            tm_backend_listed(backends, tm_strategy_backend(strategy)) &&
            tm_strategy_accepts(strategy, product, NULL))
            return strategy;
    }
    return NULL;
}

void tm_backend_close(tm_backend_state *state) {
    if (state->close) state->close(state->state);
    free(state->state);
}
