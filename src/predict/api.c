// The public calls that predict and plan.
#include <stdlib.h>

#include "base/structs.h"
#include "predict/plan.h"
#include "predict/predict.h"

static tunemul_status read_request(const tunemul_predict_options *given,
                                   tunemul_predict_options *own) {
    *own = (tunemul_predict_options){.struct_size = sizeof *own};
    return given ? TM_READ_STRUCT(own, given) : TUNEMUL_OK;
}

tunemul_status tunemul_predict(const tunemul_profile *profile, const char *model,
                               const tunemul_predict_options *options,
                               tunemul_prediction *prediction) {
    if (!profile || !model || !prediction)
        return TM_FAIL(TUNEMUL_INVALID, "the profile, the model or the prediction is NULL");
    TM_TRY(tm_check_struct(TM_STRUCT_OF(*prediction), prediction));
    tunemul_predict_options own;
    TM_TRY(read_request(options, &own));
    tm_model opened;
    tunemul_prediction result;
    tunemul_status status = tm_model_open(model, &opened);
    if (status == TUNEMUL_OK) status = tm_predict(&profile->nodes[0], &opened, &own, &result);
    tm_model_free(&opened);
    if (status == TUNEMUL_OK) tm_write_struct(TM_STRUCT_OF(result), prediction, &result);
    return status;
}

typedef struct named_share {
    tunemul_share share;
    char machine[TM_TEXT_BYTES], device[TM_NAME_BYTES];
} named_share;

typedef struct whole_split {
    tunemul_split split;
    const tunemul_share *pointers[TM_MOST_HOLDERS];
    named_share shares[];
} whole_split;

static tunemul_status describe(const tm_plan *plan, tunemul_split **split) {
    const tm_cluster *cluster = &plan->cluster;
    whole_split *whole = calloc(1, sizeof *whole + cluster->holder_count * sizeof *whole->shares);
    if (!whole) return TM_OUT_OF_MEMORY();
    tunemul_split *result = *split = &whole->split;
    *result = (tunemul_split){.struct_size = sizeof *result,
                              .shares = whole->pointers,
                              .context = plan->request.context,
                              .missing_bytes = plan->missing_bytes,
                              .fitting_context = plan->fitting_context,
                              .rough = plan->rough};
    if (!plan->runs) return TUNEMUL_OK;
    const tm_speeds speeds = tm_plan_speeds(plan);
    result->prompt_tps = speeds.prompt;
    result->generation_tps = speeds.generation;
    result->cpu_expert_layers = plan->split.cpu_expert_layers;
    for (size_t i = 0; i < cluster->holder_count; i++) {
        if (!tm_split_uses(cluster, &plan->split, i)) continue;
        named_share *named = &whole->shares[i];
        named->share = tm_plan_share(plan, i);
        TM_SET_TEXT(named->machine, named->share.machine);
        TM_SET_TEXT(named->device, named->share.device);
        named->share.machine = named->machine;
        named->share.device = named->device;
        whole->pointers[result->share_count++] = &named->share;
    }
    return TUNEMUL_OK;
}

void tunemul_split_free(tunemul_split *split) { free(split); }

tunemul_status tunemul_plan(const tunemul_profile *const *profiles, size_t count, const char *model,
                            const tunemul_plan_options *options, tunemul_split **split) {
    if (split) *split = NULL;
    if (!profiles || !model || !split)
        return TM_FAIL(TUNEMUL_INVALID, "the profiles, the model or the split is NULL");
    tunemul_plan_options own = {.struct_size = sizeof own};
    if (options) TM_TRY(TM_READ_STRUCT(&own, options));
    tunemul_predict_options request;
    TM_TRY(read_request(own.request, &request));
    if (request.gpu_layers || request.cpu_expert_layers || request.without_plugin)
        return TM_FAIL(
            TUNEMUL_INVALID,
            "a plan's request leaves gpu_layers, cpu_expert_layers and without_plugin 0");
    own.request = &request;
    for (size_t i = 0; i < count; i++)
        if (!profiles[i]) return TM_FAIL(TUNEMUL_INVALID, "profile %zu is NULL", i);

    tm_model opened;
    tm_plan plan = {0};
    tunemul_status status = tm_model_open(model, &opened);
    if (status == TUNEMUL_OK) status = tm_plan_make(profiles, count, &opened, &own, &plan);
    if (status == TUNEMUL_OK) status = describe(&plan, split);
    tm_plan_close(&plan);
    tm_model_free(&opened);
    return status;
}
