#include "devices/gpu/strategies.h"

#include <stdio.h>
#include <stdlib.h>

#include "backends/run.h"
#include "base/signals.h"
#include "base/workspaces.h"
#include "devices/backends.h"
#include "devices/gpu/slices.h"

typedef struct route {
    struct user *user;
    tm_gpu_method method;
} route;

// One context's use of a device.
typedef struct user {
    tm_device device;
    char identity[TM_DETAIL_BYTES];
    tm_gpu *gpu;
    const tm_logger *logger;
    // The context may have left the CPU out, and a caller's workspace is sized for one method.
    tm_backend_state cpu;
    tm_strategies cpu_strategies;
    tm_workspaces spare_workspaces;
    size_t route_count;
    route routes[];
} user;

static bool accepts(void *own, const tunemul_product *product, int workers,
                    size_t *workspace_bytes) {
    (void)workers;
    const route *route = own;
    const tm_gpu *gpu = route->user->gpu;
    tm_slicing slicing;
    // It would have to stream weights that another device holds, which is not what won.
    if (product->packed && product->packed->resident && product->packed->resident->gpu != gpu)
        return false;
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
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "the CPU cannot take the matmul over");
    tm_workspace *lent = tm_workspace_borrow(&user->spare_workspaces, (int64_t)bytes);
    if (!lent) return TUNEMUL_NO_MEMORY;
    const tunemul_status status =
        tm_run(strategy, &in_place, tm_run_threads(run), lent->data, NULL);
    tm_workspace_return(&user->spare_workspaces, lent);
    return status;
}

// A first run starts the driver's compiler, perhaps on a thread of its own.
static tunemul_status run_recorded(tm_gpu *gpu, const tm_gpu_method *method, tm_gpu_record *record,
                                   const tunemul_product *product, void *workspace) {
    if (!record->has_run) tm_signals_save();
    record->status = tm_run_slices(gpu, method, product, workspace);
    if (!record->has_run) tm_signals_restore();
    record->has_run |= record->status == TUNEMUL_OK;
    return record->status;
}

// TUNEMUL_FAILED if the method is barred, and TUNEMUL_UNSUPPORTED if the device is given up. Only
// tuning goes on after a kernel that did not build or start, since it tries the others anyway.
static tunemul_status attempt(const route *route, const tunemul_product *product, void *workspace,
                              bool timed) {
    const user *user = route->user;
    tm_gpu *gpu = user->gpu;
    TM_TRY(tm_gpu_begin_turn(gpu));
    tm_gpu_record *record = tm_gpu_record_of(gpu, &route->method, product->type);
    // What was too large for one shape may suit the next that is tuned.
    if (record && record->status != TUNEMUL_OK &&
        !(timed && record->status == TUNEMUL_UNSUPPORTED)) {
        tm_gpu_end_turn(gpu, false, NULL);
        return TM_FAIL(TUNEMUL_FAILED, "%s/%s has failed before", gpu->backend, route->method.name);
    }
    const tunemul_status status =
        record ? run_recorded(gpu, &route->method, record, product, workspace) : TM_OUT_OF_MEMORY();
    const bool barred = status == TUNEMUL_UNSUPPORTED || (timed && status == TUNEMUL_INVALID);
    const tunemul_log_level level = gpu->has_barred ? TUNEMUL_LOG_INFO : TUNEMUL_LOG_WARNING;
    gpu->has_barred |= barred;
    tm_gpu_end_turn(gpu, status != TUNEMUL_OK && !barred, user->logger);
    if (!barred) return status == TUNEMUL_OK ? status : TUNEMUL_UNSUPPORTED;
    tm_log(user->logger, level, "%s/%s is not used for %s: %s%s", gpu->backend, route->method.name,
           tunemul_type_name(product->type), tunemul_last_error(),
           level == TUNEMUL_LOG_WARNING ? "; TUNEMUL_LOG=info names any others" : "");
    return TUNEMUL_FAILED;
}

// Tries the untuned choices in order. A barred strategy still accepts matmuls, so that the
// workspace that a caller has asked about stays large enough.
static tunemul_status redo_on_device(user *user, const tunemul_product *product) {
    tunemul_status status = TUNEMUL_FAILED;
    for (size_t i = 0; i < user->route_count && status == TUNEMUL_FAILED; i++) {
        route *route = &user->routes[i];
        size_t bytes;
        if (route->method.default_up_to < tm_product_rows(product) ||
            !accepts(route, product, 1, &bytes))
            continue;
        tm_workspace *lent = tm_workspace_borrow(&user->spare_workspaces, (int64_t)bytes);
        if (!lent) return TUNEMUL_NO_MEMORY;
        status = attempt(route, product, lent->data, false);
        tm_workspace_return(&user->spare_workspaces, lent);
    }
    return status;
}

// A timed run is not redone, or another's time would pass for this strategy's.
static tunemul_status run(void *own, const tunemul_product *product, int workers, void *workspace,
                          tunemul_run *run) {
    (void)workers;
    const route *route = own;
    tunemul_status status = attempt(route, product, workspace, tm_run_is_timed(run));
    if (tm_run_is_timed(run)) return status;
    if (status == TUNEMUL_FAILED) status = redo_on_device(route->user, product);
    return status == TUNEMUL_OK ? status : redo_on_cpu(route->user, product, run);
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
    tm_workspaces_free(&user->spare_workspaces);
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

tunemul_status tm_gpu_add_strategies(tm_gpu *gpu, const tm_gpu_method *methods, size_t count,
                                     const tm_machine *machine, tm_backend_state *opened,
                                     tm_strategies *list) {
    user *user = calloc(1, sizeof *user + count * sizeof *user->routes);
    if (!user) {
        tm_gpu_release(gpu);
        return TM_OUT_OF_MEMORY();
    }
    memcpy(user->identity, opened->detail, sizeof user->identity);
    tm_keep_printable(user->identity);
    user->device = (tm_device){.identity = user->identity,
                               .is_cpu = gpu->is_cpu,
                               .on_request = gpu->is_cpu && !opened->asked,
                               .keep = keep};
    user->gpu = gpu;
    user->route_count = count;
    user->logger = opened->logger;
    tm_lock_init(&user->spare_workspaces.lock);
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
