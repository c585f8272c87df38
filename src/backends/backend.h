// The one interface between backends and everything above them: a backend offers strategies.
#pragma once

#include "backends/packed.h"
#include "backends/product.h"
#include "base/log.h"
#include "base/text.h"
#include "machine/machine.h"

// Raise it with any change that alters a built-in strategy's speed: older times are then not used.
enum { TM_KERNEL_REVISION = 3 };

enum { TM_ANY_TYPE = -1, TM_DETAIL_BYTES = 512 };

typedef struct tm_stage {
    char backend[TM_NAME_BYTES]; // empty for an absent stage
    tunemul_mode mode;
    tunemul_idle idle;
    bool independent_of_n;
} tm_stage;

// Hardware with memory of its own.
typedef struct tm_device {
    const char *identity; // its name and its driver's version: times hold for these only
    bool is_cpu;
    bool on_request; // tuned only when its backend is named
    // TUNEMUL_UNSUPPORTED if it has no room or has failed.
    tunemul_status (*keep)(const struct tm_device *, const tunemul_product *, tm_resident **);
} tm_device;

typedef struct tm_strategy {
    char name[TM_NAME_BYTES]; // unique among the strategies of a type
    tunemul_type type;        // or TM_ANY_TYPE
    int threads;
    bool registered; // by the caller, and so free to decline any matmul
    tm_stage stages[TUNEMUL_STAGES];
    // Untuned, the first strategy that accepts a matmul and spans its batch is taken.
    int64_t default_from, default_up_to;
    bool is_fallback; // not worth timing on a type that has strategies of its own
    bool (*accepts)(void *user, const tunemul_product *, int workers, size_t *workspace_bytes);
    tunemul_status (*run)(void *user, const tunemul_product *, int workers, void *workspace,
                          tunemul_run *run);
    // Both NULL, unless the strategy has a layout of its own. It then accepts every matmul whose
    // `packed` is set, and finds that layout at `w`.
    int64_t (*packed_bytes)(void *user, const tunemul_product *);
    void (*pack)(void *user, const tunemul_product *, void *packed);
    void *user;
    // NULL on the host. In a timed run, TUNEMUL_UNSUPPORTED says that the device has failed.
    const tm_device *device;
    // On a device each strategy sends the weights at every call, and has a twin that finds them in
    // the matmul's `packed`. The twin has none.
    const struct tm_strategy *resident_twin;
} tm_strategy;

// What a strategy needs. A choice without that cannot use it, so it rules out none that need less.
typedef enum tm_need { TM_NEEDS_NOTHING, TM_NEEDS_DEVICE, TM_NEEDS_RESIDENCE } tm_need;

static inline tm_need tm_strategy_need(const tm_strategy *strategy) {
    if (!strategy->device) return TM_NEEDS_NOTHING;
    return strategy->resident_twin ? TM_NEEDS_DEVICE : TM_NEEDS_RESIDENCE;
}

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

static inline const char *tm_strategy_device(const tm_strategy *strategy) {
    return strategy->device ? strategy->device->identity : "";
}

// `workspace_bytes` may be NULL.
bool tm_strategy_accepts(const tm_strategy *strategy, const tunemul_product *product,
                         size_t *workspace_bytes);

// NULL if no strategy accepts the matmul. `backends` is a list of names, or NULL for all.
const tm_strategy *tm_default_strategy(const tm_strategies *list, const tunemul_product *product,
                                       const char *backends);
bool tm_backend_listed(const char *backends, const char *name);

// Those from TM_FIRST_DEVICE on drive devices.
enum { TM_FIRST_DEVICE = 2, TM_BACKEND_COUNT = 4 };

typedef struct tm_backend_state {
    const char *name;
    bool available;
    bool asleep;                  // a device's driver is loaded only once something wants it
    bool asked;                   // for by name, or through its own variables
    char detail[TM_DETAIL_BYTES]; // what it runs on, or why it is not available
    const tm_logger *logger;
    void *state;                // released with free(), after the strategies
    void (*close)(void *state); // called before that, unless it is NULL
} tm_backend_state;

void tm_backend_close(tm_backend_state *state);

typedef struct tm_backend {
    const char *name;
    // Adds the backend's strategies and sets `detail`. TUNEMUL_UNSUPPORTED costs only this backend.
    tunemul_status (*open)(const tm_machine *machine, tm_backend_state *opened,
                           tm_strategies *list);
} tm_backend;
