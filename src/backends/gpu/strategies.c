#include "backends/gpu/strategies.h"

#include <stdio.h>
#include <stdlib.h>

#include "backends/gpu/slices.h"
#include "backends/run.h"
#include "base/signals.h"
#include "base/workspaces.h"

typedef struct route {
    struct user *user;
    tm_gpu_method method;
} route;

// One context's use of a device.
typedef struct user {
    tm_device device;
    tm_gpu *gpu;
    const tm_logger *logger;
    // The context may have left the CPU out, and a caller's workspace is sized for the device.
    tm_backend_state cpu;
    tm_strategies cpu_strategies;
    tm_workspaces cpu_workspaces;
    route routes[];
} user;

static bool accepts(void *own, const tunemul_product *product, int workers,
                    size_t *workspace_bytes) {
    (void)workers;
    const route *route = own;
    const tm_gpu *gpu = route->user->gpu;
    tm_slicing slicing;
    if (!gpu->driver->supports(gpu->device, &route->method, tm_type_find(product->type)) ||
        !tm_plan_slices(gpu, &route->method, product, &slicing))
        return false;
    *workspace_bytes = (size_t)slicing.workspace_bytes;
    return true;
}

static tunemul_status redo_on_cpu(user *user, const tunemul_product *product, tunemul_run *run) {
    tunemul_product in_place = *product;
    in_place.packed = NULL;
    const tm_strategy *strategy = tm_default_strategy(&user->cpu_strategies, &in_place, NULL);
    size_t bytes;
    if (!strategy || !tm_strategy_accepts(strategy, &in_place, &bytes))
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "the CPU cannot take the product over");
    tm_workspace *lent = tm_workspace_borrow(&user->cpu_workspaces, (int64_t)bytes);
    if (!lent) return TUNEMUL_NO_MEMORY;
    const tunemul_status status =
        tm_run(strategy, &in_place, tm_run_threads(run), lent->data, NULL);
    tm_workspace_return(&user->cpu_workspaces, lent);
    return status;
}

// A first run starts the driver's compiler, perhaps on a thread of its own.
static tunemul_status attempt(tm_gpu *gpu, const tm_gpu_method *method,
                              const tunemul_product *product, void *workspace) {
    tm_gpu_record *record = tm_gpu_record_of(gpu, method, product->type);
    if (!record) return TM_OUT_OF_MEMORY();
    if (!record->has_run) tm_signals_save();
    const tunemul_status status = tm_run_slices(gpu, method, product, workspace);
    if (!record->has_run) tm_signals_restore();
    record->has_run |= status == TUNEMUL_OK;
    return status;
}

// A timed run is not redone, or the CPU's time would pass for the device's. There, a method that
// is beyond the device fails alone, so that the tuner bars it and goes on with the others.
static tunemul_status run(void *own, const tunemul_product *product, int workers, void *workspace,
                          tunemul_run *run) {
    (void)workers;
    const route *route = own;
    user *user = route->user;
    tunemul_status status = tm_gpu_begin_turn(user->gpu);
    if (status == TUNEMUL_OK) {
        status = attempt(user->gpu, &route->method, product, workspace);
        const bool fails_alone = status == TUNEMUL_UNSUPPORTED && tm_run_is_timed(run);
        tm_gpu_end_turn(user->gpu, status != TUNEMUL_OK && !fails_alone, user->logger);
        if (fails_alone) return TUNEMUL_FAILED;
    }
    if (status == TUNEMUL_OK) return status;
    return tm_run_is_timed(run) ? TUNEMUL_UNSUPPORTED : redo_on_cpu(user, product, run);
}

static tunemul_status keep(const tm_device *device, const tunemul_product *product,
                           tm_resident **resident) {
    const user *user = (const struct user *)device;
    TM_TRY(tm_gpu_begin_turn(user->gpu));
    const tunemul_status status = tm_resident_upload(user->gpu, product, resident);
    tm_gpu_end_turn(user->gpu, status == TUNEMUL_FAILED, user->logger);
    return status == TUNEMUL_FAILED ? TUNEMUL_UNSUPPORTED : status;
}

static void close_user(void *state) {
    user *user = state;
    tm_strategies_free(&user->cpu_strategies);
    tm_backend_close(&user->cpu);
    tm_workspaces_free(&user->cpu_workspaces);
    tm_gpu_release(user->gpu);
}

static tunemul_status add_route(route *route, tm_strategies *list) {
    const char *backend = route->user->gpu->backend;
    const tm_strategy *twin = NULL;
    for (int resident = 1; resident >= 0; resident--) {
        // Transfers overlap the kernels, so no time belongs to one of them alone.
        tm_strategy strategy = {
            .type = TM_ANY_TYPE,
            .threads = 1,
            .stages[TUNEMUL_COMPUTE] = {"", TUNEMUL_SERIAL, TUNEMUL_SLEEP, false},
            .default_up_to = resident ? 0 : route->method.default_up_to,
            .device = &route->user->device,
            .resident_twin = twin,
            .accepts = accepts,
            .run = run,
            .user = route};
        snprintf(strategy.stages[TUNEMUL_COMPUTE].backend, TM_NAME_BYTES, "%s", backend);
        snprintf(strategy.name, sizeof strategy.name, "%s/%s/%s", backend, route->method.name,
                 resident ? "resident" : "streamed");
        TM_TRY(tm_strategies_add(list, &strategy));
        twin = list->items[list->count - 1];
    }
    return TUNEMUL_OK;
}

tunemul_status tm_gpu_add_strategies(tm_gpu *gpu, bool is_cpu, const tm_gpu_method *methods,
                                     size_t count, const tm_machine *machine,
                                     tm_backend_state *opened, tm_strategies *list) {
    user *user = calloc(1, sizeof *user + count * sizeof *user->routes);
    if (!user) {
        tm_gpu_release(gpu);
        return TM_OUT_OF_MEMORY();
    }
    user->device = (tm_device){.identity = opened->detail,
                               .is_cpu = is_cpu,
                               .on_request = is_cpu && !opened->asked,
                               .keep = keep};
    user->gpu = gpu;
    user->logger = opened->logger;
    pthread_mutex_init(&user->cpu_workspaces.lock, NULL);
    opened->state = user;
    opened->close = close_user;
    TM_TRY(tm_gpu_begin_turn(gpu)); // another context may have lost it
    tm_gpu_end_turn(gpu, false, NULL);
    TM_TRY(tm_cpu_backend.open(machine, &user->cpu, &user->cpu_strategies));
    for (size_t i = 0; i < count; i++) {
        user->routes[i] = (route){user, methods[i]};
        TM_TRY(add_route(&user->routes[i], list));
    }
    return TUNEMUL_OK;
}

tm_gpu *tm_gpu_of(const tm_strategy *strategy) { return ((const user *)strategy->device)->gpu; }
