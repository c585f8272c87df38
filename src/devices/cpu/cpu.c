// The CPU backend: a strategy for each kernel, blocking and thread count.
#include <stdio.h>
#include <stdlib.h>

#include "base/process.h"
#include "base/size.h"
#include "devices/cpu/driver.h"
#include "machine/features.h"

enum { BLOCKINGS = 2, WIDE_COLUMNS = 64 };

typedef struct cpu_state {
    tm_core core;
    tm_blocking blockings[];
} cpu_state;

static int64_t last_batch(const tm_blocking *blocking) {
    const tm_kernel *kernel = blocking->kernel;
    const tm_core *core = blocking->core;
    if (blocking->is_wide) return INT64_MAX;
    int chosen = 0;
    if (kernel->type == TM_ANY_TYPE) chosen = 0;
    else if (kernel->tile) chosen = core->narrow_up_to;
    else if (tm_is_quantized(tm_type_find(kernel->type))) chosen = core->quantized_dots_up_to;
    else if (kernel->type == TUNEMUL_F16 || kernel->type == TUNEMUL_F32)
        chosen = core->float_dots_up_to;
    return chosen > 0 ? chosen : kernel->small_batch;
}

static void set_default_batches(tm_strategy *strategy, const tm_machine *machine) {
    const tm_blocking *blocking = strategy->user;
    const bool is_amx = blocking->kernel->isa == TM_ISA_AMX;
    const bool is_default = strategy->threads == tm_machine_threads(machine) &&
                            (!is_amx || blocking->core->amx_from > 0);
    strategy->default_from = is_amx ? blocking->core->amx_from : 0;
    strategy->default_up_to = is_default ? last_batch(blocking) : 0;
}

static tunemul_status add_strategies(const tm_machine *machine, tm_blocking *blocking,
                                     tm_strategies *list) {
    const tm_kernel *kernel = blocking->kernel;
    for (int i = 0; i < machine->thread_count_total; i++) {
        tm_strategy strategy = {
            .type = kernel->type,
            .threads = machine->thread_counts[i],
            .stages = {{"cpu", TUNEMUL_PARALLEL, TUNEMUL_SPIN, true},
                       {"cpu", TUNEMUL_PARALLEL, TUNEMUL_SPIN, false}},
            .is_fallback =
                kernel->type == TM_ANY_TYPE || tm_isa_outgrows(machine->isa, kernel->isa),
            .accepts = tm_cpu_accepts,
            .run = tm_cpu_run,
            .packed_bytes = kernel->tile ? tm_cpu_packed_bytes : NULL,
            .pack = kernel->tile ? tm_cpu_pack : NULL,
            .user = blocking,
        };
        set_default_batches(&strategy, machine);
        const int64_t columns =
            blocking->is_wide ? tm_max(WIDE_COLUMNS, kernel->wide_columns) : kernel->columns;
        if (kernel->tile)
            snprintf(strategy.name, sizeof strategy.name, "cpu/%s-%s-%d/t%d",
                     tm_isa_name(kernel->isa), kernel->name, (int)columns, strategy.threads);
        else
            snprintf(strategy.name, sizeof strategy.name, "cpu/%s-%s/t%d", tm_isa_name(kernel->isa),
                     kernel->name, strategy.threads);
        TM_TRY(tm_strategies_add(list, &strategy));
    }
    return TUNEMUL_OK;
}

static tunemul_status open_cpu(const tm_machine *machine, tm_backend_state *opened,
                               tm_strategies *list) {
    const tm_core *core;
    TM_TRY(tm_find_core(tm_setting(NULL, "TUNEMUL_CPU"), tm_amd_family(), machine->isa, &core));
    size_t kernels = 1;
    while (tm_kernels[kernels]) kernels++;
    cpu_state *state = opened->state =
        malloc(sizeof *state + kernels * BLOCKINGS * sizeof(tm_blocking));
    if (!state) return TM_OUT_OF_MEMORY();
    state->core = *core;
    for (size_t i = 0; i < kernels * BLOCKINGS; i++) {
        const tm_kernel *kernel = tm_kernels[i / BLOCKINGS];
        tm_blocking *blocking = &state->blockings[i];
        *blocking = (tm_blocking){kernel, &state->core, .is_wide = i % BLOCKINGS};
        if (tm_isa_includes(machine->isa, kernel->isa) && (kernel->tile || !blocking->is_wide))
            TM_TRY(add_strategies(machine, blocking, list));
    }
    snprintf(opened->detail, sizeof opened->detail, "%s kernels", tm_isa_name(machine->isa));
    return TUNEMUL_OK;
}

const tm_backend tm_cpu_backend = {"cpu", open_cpu};

const tm_core *tm_cpu_core(const tm_strategies *list) {
    for (size_t i = 0; i < list->count; i++)
        if (tm_cpu_blocking(list->items[i])) return tm_cpu_blocking(list->items[i])->core;
    return NULL;
}

void tm_cpu_set_core(const tm_strategies *list, const tm_machine *machine, const tm_core *core) {
    tm_core *own = (tm_core *)tm_cpu_core(list); // it lies in the backend's state
    if (!own) return;
    *own = *core;
    for (size_t i = 0; i < list->count; i++)
        if (tm_cpu_blocking(list->items[i])) set_default_batches(list->items[i], machine);
}
