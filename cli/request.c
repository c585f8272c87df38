#include "request.h"

#include <string.h>

#include "base/text.h"
#include "planner/request.h"
#include "values.h"

tunemul_predict_options cli_usual_request(void) {
    return (tunemul_predict_options){.struct_size = sizeof(tunemul_predict_options),
                                     .prompt = TM_USUAL_PROMPT,
                                     .generated = TM_USUAL_GENERATED,
                                     .gpu_layers = TUNEMUL_LAYERS_THAT_FIT};
}

static tunemul_status parse_gpu_layers(const char *text, int64_t *layers) {
    if (tm_strcasecmp(text, "auto") == 0 || strcmp(text, "-1") == 0)
        *layers = TUNEMUL_LAYERS_THAT_FIT;
    else if (tm_strcasecmp(text, "all") == 0) *layers = INT32_MAX;
    else if (cli_parse_number(text, 0, INT32_MAX, layers) != TUNEMUL_OK)
        return TM_FAIL(TUNEMUL_INVALID, "'%s' is not a whole number, auto or all", text);
    return TUNEMUL_OK;
}

tunemul_status cli_set_request(const char *name, const char *text,
                               tunemul_predict_options *request) {
    const struct {
        const char *name;
        int64_t *value;
    } counts[] = {{"n-prompt", &request->prompt},
                  {"n-gen", &request->generated},
                  {"n-depth", &request->depth},
                  {"ctx-size", &request->context},
                  {"n-cpu-moe", &request->cpu_expert_layers}};
    for (size_t i = 0; i < TM_COUNT(counts); i++)
        if (strcmp(name, counts[i].name) == 0)
            return cli_parse_number(text, strcmp(name, "ctx-size") == 0, TM_MOST_TOKENS,
                                    counts[i].value);
    if (strcmp(name, "n-gpu-layers") == 0) return parse_gpu_layers(text, &request->gpu_layers);
    tunemul_type type;
    *(strcmp(name, "cache-type-k") == 0 ? &request->key_type : &request->value_type) = text;
    return tm_cache_type_parse(text, &type);
}
