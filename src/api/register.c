// Strategies of the caller's.
#include <inttypes.h>
#include <stdio.h>

#include "api/context.h"
#include "base/structs.h"

static tunemul_status copy_name(const char *what, const char *name, char copy[TM_NAME_BYTES]) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./";
    if (!name || !*name || name[strspn(name, allowed)] != '\0' ||
        snprintf(copy, TM_NAME_BYTES, "%s", name) >= TM_NAME_BYTES)
        return TM_FAIL(TUNEMUL_INVALID, "%s needs a name of 1 to %d letters, digits and \"_-./\"",
                       what, TM_NAME_BYTES - 1);
    return TUNEMUL_OK;
}

static tunemul_status copy_stage(const tunemul_stage_info *given, tm_stage *stage) {
    if (given->mode == TUNEMUL_ABSENT) return TUNEMUL_OK;
    if ((unsigned)given->mode > TUNEMUL_PARALLEL || (unsigned)given->idle > TUNEMUL_SLEEP)
        return TM_FAIL(TUNEMUL_INVALID, "a stage has an unknown mode or idle behaviour");
    *stage = (tm_stage){
        .mode = given->mode, .idle = given->idle, .independent_of_n = given->independent_of_n};
    return copy_name("a stage's backend", given->backend, stage->backend);
}

tunemul_status tunemul_register_strategy(tunemul_context *context,
                                         const tunemul_strategy *strategy) {
    TM_TRY(tm_require_context(context));
    tunemul_strategy given;
    TM_TRY(TM_READ_STRUCT(&given, strategy));
    if (!given.accepts || !given.run || given.stages[TUNEMUL_COMPUTE].mode == TUNEMUL_ABSENT)
        return TM_FAIL(TUNEMUL_INVALID, "a strategy needs `accepts`, `run` and a compute stage");
    if (given.threads < 0 || given.threads > TM_MAX_THREADS)
        return TM_FAIL(TUNEMUL_INVALID, "a strategy cannot have %" PRId64 " threads",
                       given.threads);

    tm_tuner *tuner = &context->tuner;
    tm_strategy own = {.type = TM_ANY_TYPE,
                       .threads = given.threads ? (int)given.threads : tuner->threads.team,
                       .registered = true,
                       .accepts = given.accepts,
                       .run = given.run,
                       .user = given.user};
    TM_TRY(copy_name("a strategy", given.name, own.name));
    for (int stage = 0; stage < TUNEMUL_STAGES; stage++)
        TM_TRY(copy_stage(&given.stages[stage], &own.stages[stage]));
    if (tm_strategies_find(&tuner->strategies, TM_ANY_TYPE, own.name))
        return TM_FAIL(TUNEMUL_INVALID, "there already is a strategy named %s", own.name);
    return tm_tuner_add_strategy(tuner, &own);
}
