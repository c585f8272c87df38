#include "devices/backends.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

// Untuned, an earlier backend is preferred.
static const tm_backend *const backends[TM_BACKEND_COUNT] = {&tm_cpu_backend, &tm_blas_backend,
                                                             &tm_opencl_backend, &tm_cuda_backend};

static tunemul_status find_backend(const char *name, int *index) {
    char known[128] = "";
    for (*index = 0; *index < TM_BACKEND_COUNT; ++*index) {
        if (tm_strcasecmp(backends[*index]->name, name) == 0) return TUNEMUL_OK;
        tm_append_item(known, sizeof known, backends[*index]->name);
    }
    return TM_FAIL(TUNEMUL_INVALID, "unknown backend '%s'; the backends are %s", name, known);
}

static tunemul_status unavailable(const tm_backend_state *state) {
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "the %s backend is not available: %s", state->name,
                   state->detail);
}

tunemul_status tm_backend_wake(const tm_machine *machine, tm_backend_state states[TM_BACKEND_COUNT],
                               int index, tm_strategies *list) {
    tm_backend_state *state = &states[index];
    const tunemul_status status = backends[index]->open(machine, state, list);
    state->asleep = false;
    state->available = status == TUNEMUL_OK;
    if (!state->available)
        snprintf(state->detail, sizeof state->detail, "%s", tunemul_last_error());
    tm_keep_printable(state->detail);
    return status == TUNEMUL_UNSUPPORTED ? unavailable(state) : status;
}

tunemul_status tm_backends_open(const tm_machine *machine, const char *wanted,
                                const tm_logger *logger, tm_backend_state states[TM_BACKEND_COUNT],
                                tm_strategies *list) {
    char name[TM_NAME_BYTES];
    int named = -1;
    for (const char *rest = wanted; rest && tm_next_item(&rest, name);)
        TM_TRY(find_backend(name, &named));
    if (wanted && named < 0) return TM_FAIL(TUNEMUL_INVALID, "the list of backends is empty");

    for (int i = 0; i < TM_BACKEND_COUNT; i++) {
        const bool listed = tm_backend_listed(wanted, backends[i]->name);
        states[i] = (tm_backend_state){.name = backends[i]->name,
                                       .asleep = !wanted && i >= TM_FIRST_DEVICE,
                                       .asked = wanted && listed,
                                       .detail = "TUNEMUL_BACKENDS or the options leave it out",
                                       .logger = logger};
        if (!listed || states[i].asleep) continue;
        const tunemul_status status = tm_backend_wake(machine, states, i, list);
        if (status != TUNEMUL_OK && status != TUNEMUL_UNSUPPORTED) return status;
    }
    return list->count > 0 ? TUNEMUL_OK : unavailable(&states[named < 0 ? 0 : named]);
}

void tm_backends_close(tm_backend_state states[TM_BACKEND_COUNT]) {
    for (int i = 0; i < TM_BACKEND_COUNT; i++) tm_backend_close(&states[i]);
}

tunemul_status tm_backends_check(const char *names, const tm_backend_state states[TM_BACKEND_COUNT],
                                 const tm_strategies *list) {
    char name[TM_NAME_BYTES];
    if (!tm_next_item(&names, name))
        return TM_FAIL(TUNEMUL_INVALID, "the list of backends is empty");
    do {
        bool declared = false;
        for (size_t i = 0; i < list->count; i++)
            declared |= tm_strcasecmp(tm_strategy_backend(list->items[i]), name) == 0;
        if (declared) continue;
        int index;
        TM_TRY(find_backend(name, &index));
        return unavailable(&states[index]);
    } while (tm_next_item(&names, name));
    return TUNEMUL_OK;
}
