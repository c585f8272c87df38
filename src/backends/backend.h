// The one interface between backends and everything above them: a backend offers strategies.
#pragma once

#include "backends/product.h"
#include "base/text.h"
#include "machine/machine.h"

// Raise it with any change that alters a built-in strategy's speed: older times are then not used.
enum { TM_KERNEL_REVISION = 2 };

enum { TM_ANY_TYPE = -1 };

typedef struct tm_stage {
    char backend[TM_NAME_BYTES]; // empty for an absent stage
    tunemul_mode mode;
    tunemul_idle idle;
    bool independent_of_n;
} tm_stage;

typedef struct tm_strategy {
    char name[TM_NAME_BYTES]; // unique among the strategies of a type
    tunemul_type type;        // or TM_ANY_TYPE
    int threads;
    bool registered; // by the caller, and so free to decline any product
    tm_stage stages[TUNEMUL_STAGES];
    // Untuned, the first strategy that accepts a product and reaches its batch is taken.
    int64_t default_up_to;
    bool is_fallback; // not worth timing on a type that has strategies of its own
    bool (*accepts)(void *user, const tunemul_product *, int workers, size_t *workspace_bytes);
    tunemul_status (*run)(void *user, const tunemul_product *, int workers, void *workspace,
                          tunemul_run *run);
    // Both NULL, unless the strategy has a layout of its own. It then accepts every product whose
    // `packed` is set, and finds that layout at `w`.
    int64_t (*packed_bytes)(void *user, const tunemul_product *);
    void (*pack)(void *user, const tunemul_product *, void *packed);
    void *user;
} tm_strategy;

// Items never move, so pointers to them last as long as the list.
typedef struct tm_strategies {
    tm_strategy **items;
    size_t count;
} tm_strategies;

tunemul_status tm_strategies_add(tm_strategies *list, const tm_strategy *strategy);
void tm_strategies_free(tm_strategies *list);
const tm_strategy *tm_strategies_find(const tm_strategies *list, tunemul_type type,
                                      const char *name);

// Where the compute stage runs.
static inline const char *tm_strategy_backend(const tm_strategy *strategy) {
    return strategy->stages[TUNEMUL_COMPUTE].backend;
}

// `workspace_bytes` may be NULL.
bool tm_strategy_accepts(const tm_strategy *strategy, const tunemul_product *product,
                         size_t *workspace_bytes);

// NULL if no strategy accepts the product. `backends` is a list of names, or NULL for all.
const tm_strategy *tm_default_strategy(const tm_strategies *list, const tunemul_product *product,
                                       const char *backends);
bool tm_backend_listed(const char *backends, const char *name);

enum { TM_BACKEND_COUNT = 2 };

typedef struct tm_backend_state {
    const char *name;
    bool available;
    char detail[256]; // what it runs on, or why it is not available
    void *state;      // released with free(), after the strategies
} tm_backend_state;

typedef struct tm_backend {
    const char *name;
    // Adds the backend's strategies and sets `detail`. TUNEMUL_UNSUPPORTED costs only this backend.
    tunemul_status (*open)(const tm_machine *machine, tm_backend_state *opened,
                           tm_strategies *list);
} tm_backend;

// Opens the backends named in `wanted`, or all if it is NULL. Fails if none is available.
tunemul_status tm_backends_open(const tm_machine *machine, const char *wanted,
                                tm_backend_state states[TM_BACKEND_COUNT], tm_strategies *list);
void tm_backends_close(tm_backend_state states[TM_BACKEND_COUNT]);

// Fails unless the list names something, and each name is an available backend or is declared by
// one of the strategies.
tunemul_status tm_backends_check(const char *names, const tm_backend_state states[TM_BACKEND_COUNT],
                                 const tm_strategies *list);
