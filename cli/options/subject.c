#include "cli/options/subject.h"

#include "cli/options/setup.h"
#include "cli/output/message.h"
#include "machine/system.h"
#include "predict/request.h"
#include "profiler/probe.h"

static bool on_progress(void *user, double fraction_done) {
    (void)user;
    cli_progress(fraction_done, "profiling");
    return !cli_interrupted();
}

// The disk's probe writes a large file, so it is left out where paging is out of the question.
static bool may_page(const tm_model *model) {
    tm_system_memory memory;
    return tm_system_read_memory("", &memory) != TUNEMUL_OK ||
           model->weight_bytes > memory.available_bytes / 2;
}

void cli_add_model_types(const tm_model *model, cli_subject *subject) {
    for (size_t i = 0; i < model->shape_count; i++) {
        size_t at = 0;
        while (at < subject->type_count && subject->types[at] != model->shapes[i].shape.type) at++;
        if (at == subject->type_count && at + 3 < TM_COUNT(subject->types))
            subject->types[subject->type_count++] = model->shapes[i].shape.type;
    }
}

static tunemul_status measure(const cli_options *options, const tm_model *model, bool whole,
                              cli_subject *subject) {
    // Attention is measured in those types that a cache can have.
    tm_settings run;
    TM_TRY(tm_settings_read(&options->request, &run));
    tunemul_type *types = subject->types;
    types[subject->type_count++] = TUNEMUL_F16;
    types[subject->type_count++] = run.key_type;
    types[subject->type_count++] = run.value_type;
    const tunemul_probe_options settings = {
        .struct_size = sizeof settings,
        .probes = TUNEMUL_PROBE_CPU | TUNEMUL_PROBE_MEMORY | TUNEMUL_PROBE_DEVICES |
                  (whole || !model || may_page(model) ? TUNEMUL_PROBE_DISK : 0),
        .model = options->model,
        .ggml = options->peer_folder,
        .types = whole ? NULL : types,
        .type_count = whole ? 0 : subject->type_count,
        .passes = options->passes,
        .progress = on_progress};
    tunemul_context *context;
    tunemul_status status = cli_open_context(options, &context);
    if (status == TUNEMUL_OK) {
        cli_say("measuring this machine; 'tunemul profile --save FILE' and --profile FILE spare "
                "the wait");
        cli_catch_interrupts();
        status = tm_probe(context, &settings, model, &subject->profile);
    }
    tunemul_destroy(context);
    return status;
}

// So that a mistake shows before the machine is measured.
static tunemul_status check_request(const cli_options *options, const tm_model *model) {
    tm_request request;
    const tunemul_status status = tm_request_open(model, &options->request, false, &request);
    tm_request_close(&request);
    return status;
}

tunemul_status cli_check_lengths(const cli_options *options) {
    if (options->request.prompt > 0 || options->request.generated > 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "with -p 0 and -n 0 there is nothing to predict");
}

tunemul_status cli_open_model(const char *name, const char *advice, tm_model *model) {
    const tunemul_status status = tm_model_open(name, model);
    if (status == TUNEMUL_OK || !tm_ends_with(name, ".json")) return status;
    return TM_FAIL(status, "%s; %s", tunemul_last_error(), advice);
}

tunemul_status cli_check_profile_options(const cli_options *options) {
    TM_TRY(cli_check_lengths(options));
    if (!options->profile || !(options->peer_folder || options->passes)) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "--ggml and --passes are for measuring: give them to "
                                    "'tunemul profile', or drop --profile");
}

tunemul_status cli_find_profile(const cli_options *options, const tm_model *model, bool whole,
                                cli_subject *subject) {
    TM_TRY(options->profile ? tm_profile_load(options->profile, &subject->profile)
                            : measure(options, model, whole, subject));
    if (subject->profile->node_count > 1)
        cli_say("the profile has %zu machines; this is for the first, %s",
                subject->profile->node_count, subject->profile->nodes[0].name);
    return TUNEMUL_OK;
}

tunemul_status cli_open_subject(const cli_options *options, bool whole, cli_subject *subject) {
    TM_TRY(cli_check_profile_options(options));
    if (!options->model) return cli_find_profile(options, NULL, whole, subject);
    TM_TRY(cli_open_model(options->model, "a saved profile goes after --profile", &subject->model));
    const tunemul_status checked = check_request(options, &subject->model);
    // A whole profile is of use even with a model that cannot be predicted.
    if (checked == TUNEMUL_INVALID || (checked != TUNEMUL_OK && !whole)) return checked;
    return cli_find_profile(options, &subject->model, whole, subject);
}

void cli_close_subject(cli_subject *subject) {
    tunemul_profile_free(subject->profile);
    tm_model_free(&subject->model);
}
