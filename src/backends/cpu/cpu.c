// The CPU backend: a strategy for each kernel, blocking and thread count.
#include <stdio.h>
#include <stdlib.h>

#include "backends/cpu/driver.h"
#include "base/size.h"
#include "machine/cores.h"

enum { BLOCKINGS = 2 };

static tunemul_status add_strategies(const tm_machine *machine, tm_blocking *blocking,
                                     int64_t default_up_to, tm_strategies *list) {
    const tm_kernel *kernel = blocking->kernel;
    for (int i = 0; i < machine->thread_count_total; i++) {
        tm_strategy strategy = {
            .type = kernel->type,
            .threads = machine->thread_counts[i],
            .stages = {{"cpu", TUNEMUL_PARALLEL, TUNEMUL_SPIN, true},
                       {"cpu", TUNEMUL_PARALLEL, TUNEMUL_SPIN, false}},
            .default_up_to = i == 0 && !kernel->only_if_tuned ? default_up_to : 0,
            .is_fallback =
                kernel->type == TM_ANY_TYPE || tm_isa_outgrows(machine->isa, kernel->isa),
            .accepts = tm_cpu_accepts,
            .run = tm_cpu_run,
            .packed_bytes = kernel->tile ? tm_cpu_packed_bytes : NULL,
            .pack = kernel->tile ? tm_cpu_pack : NULL,
            .user = blocking,
        };
        if (kernel->tile)
            snprintf(strategy.name, sizeof strategy.name, "cpu/%s-%s-%d/t%d",
                     tm_isa_name(kernel->isa), kernel->name, (int)blocking->columns,
                     strategy.threads);
        else
            snprintf(strategy.name, sizeof strategy.name, "cpu/%s-%s/t%d", tm_isa_name(kernel->isa),
                     kernel->name, strategy.threads);
        TM_TRY(tm_strategies_add(list, &strategy));
    }
    return TUNEMUL_OK;
}

static int64_t dot_up_to(const tm_kernel *kernel) {
    const tm_core *core = tm_this_core();
    if (kernel->isa != TM_ISA_AVX2) return kernel->small_batch;
    if (core->float_dots_up_to > 0 && (kernel->type == TUNEMUL_F16 || kernel->type == TUNEMUL_F32))
        return core->float_dots_up_to;
    if (core->quantized_dots_up_to > 0 && tm_is_quantized(tm_type_find(kernel->type)))
        return tm_min(core->quantized_dots_up_to, kernel->small_batch);
    return kernel->small_batch;
}

// Narrow tasks read the weights in order, which a batch that waits for memory needs. Wide ones
// reuse each row of X for as many panels as the first-level cache holds.
static tunemul_status add_kernel(const tm_machine *machine, const tm_kernel *kernel,
                                 tm_blocking blockings[BLOCKINGS], tm_strategies *list) {
    if (kernel->dot) {
        blockings[0] = (tm_blocking){kernel, 64};
        return add_strategies(machine, &blockings[0], dot_up_to(kernel), list);
    }
    blockings[0] = (tm_blocking){kernel, kernel->columns};
    blockings[1] = (tm_blocking){kernel, 64};
    TM_TRY(add_strategies(machine, &blockings[0], kernel->small_batch, list));
    return add_strategies(machine, &blockings[1], INT64_MAX, list);
}

static tunemul_status open_cpu(const tm_machine *machine, tm_backend_state *opened,
                               tm_strategies *list) {
    TM_TRY(tm_check_core_setting());
    size_t kernels = 1;
    while (tm_kernels[kernels]) kernels++;
    tm_blocking *blockings = opened->state = calloc(kernels * BLOCKINGS, sizeof *blockings);
    if (!blockings) return TM_OUT_OF_MEMORY();
    for (size_t i = 0; i < kernels; i++)
        if (tm_isa_includes(machine->isa, tm_kernels[i]->isa))
            TM_TRY(add_kernel(machine, tm_kernels[i], &blockings[i * BLOCKINGS], list));
    snprintf(opened->detail, sizeof opened->detail, "%s kernels", tm_isa_name(machine->isa));
    return TUNEMUL_OK;
}

const tm_backend tm_cpu_backend = {"cpu", open_cpu};
