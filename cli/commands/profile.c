// tunemul profile: measure what this machine can do, or show what others could.
#include <stdlib.h>

#include "base/files.h"
#include "cli/commands/command.h"
#include "cli/commands/profile_servers.h"
#include "cli/options/setup.h"
#include "cli/output/message.h"
#include "cli/output/profile_tables.h"
#include "cli/output/save.h"
#include "profiler/probe.h"

static bool on_progress(void *user, double fraction_done) {
    (void)user;
    cli_progress(fraction_done, "measuring");
    return !cli_interrupted();
}

static tunemul_status measure(const cli_options *options, const tm_model *model,
                              tunemul_profile **profile) {
    const tunemul_probe_options settings = {.struct_size = sizeof settings,
                                            .probes = options->probes,
                                            .name = options->name,
                                            .rank = options->rank,
                                            .model = options->model,
                                            .folder = options->disk,
                                            .disk_threads = options->disk_threads,
                                            .ggml = options->peer_folder,
                                            .backends = cli_backends(options),
                                            .types = options->type_count ? options->types : NULL,
                                            .type_count = options->type_count,
                                            .passes = options->passes,
                                            .budget_seconds = options->budget_seconds,
                                            .progress = on_progress};
    // The probes check --backend, which here may name ggml's too.
    const cli_options for_context = {.threads = options->threads, .store = options->store};
    cli_servers servers;
    TM_TRY(cli_list_servers(options, &servers));
    tunemul_context *context = NULL;
    cli_catch_interrupts();
    tunemul_status status = cli_open_context(&for_context, &context);
    if (status == TUNEMUL_OK) status = tm_probe(context, &settings, model, profile);
    tunemul_destroy(context);
    TM_TRY(status);
    if ((*profile)->nodes->busy_percent > 0)
        cli_say(
            "warning: other work kept our threads waiting, so predict and plan will refuse these "
            "rates; profile again when the machine is idle");
    return cli_measure_servers(&servers, &settings, model, *profile);
}

static tunemul_status make_profile(const cli_options *options, tunemul_profile **profile) {
    if (options->operand_count > 1)
        return TM_FAIL(TUNEMUL_INVALID,
                       "unexpected argument '%s' after the model '%s'; give one model, and quote a "
                       "path that has spaces. To show saved profiles, add --load",
                       options->operands[1], options->model);
    if (!options->model) return measure(options, NULL, profile);
    tm_model model;
    tunemul_status status = tm_model_open(options->model, &model);
    if (status == TUNEMUL_OK) status = measure(options, &model, profile);
    else if (tm_ends_with(options->model, ".json"))
        tm_set_error("%s. To show a saved profile, add --load", tunemul_last_error());
    tm_model_free(&model);
    return status;
}

static tunemul_status load_profiles(const cli_options *options, tunemul_profile **profile) {
    if (options->given & ~(unsigned)(CLI_TAKES_LOAD | CLI_TAKES_SAVE | CLI_TAKES_FORMAT))
        return TM_FAIL(TUNEMUL_INVALID, "--load measures nothing, and takes only -o and --save");
    if (options->operand_count == 0)
        return TM_FAIL(TUNEMUL_INVALID, "--load needs one or more files that --save wrote");
    for (size_t i = 0; i < options->operand_count; i++)
        TM_TRY(tm_profile_load(options->operands[i], profile));
    return TUNEMUL_OK;
}

// "profile --save model.gguf" is an easy slip.
static tunemul_status check_target(const cli_options *options) {
    const char *path = options->save;
    if (strcmp(path, "-") == 0)
        return TM_FAIL(TUNEMUL_INVALID, "--save takes a file; -o json prints the same");
    TM_TRY(cli_check_saving(path));
    if (!cli_replaces_content(path)) return TUNEMUL_OK;
    for (size_t i = 0; options->given & CLI_TAKES_LOAD && i < options->operand_count; i++)
        if (tm_is_same_file(options->operands[i], path))
            return TM_FAIL(TUNEMUL_INVALID,
                           "%s is being loaded, and would lose any key that this release does not "
                           "know; save to another file",
                           path);
    tunemul_profile *old = NULL;
    const tunemul_status status = tm_profile_load(path, &old);
    tunemul_profile_free(old);
    if (status == TUNEMUL_OK) return status;
    return TM_FAIL(status, "--save replaces only a profile, and %s. Remove it, or name another",
                   tunemul_last_error());
}

static bool lacks_every_rate(const tunemul_profile *profile) {
    size_t missing = 0;
    for (size_t i = 0; i < profile->node_count; i++) {
        for (size_t j = 0; j < profile->nodes[i].device_count; j++) {
            const tm_profile_device *device = &profile->nodes[i].devices[j];
            for (size_t k = 0; k < device->rate_count; k++, missing++)
                if (tm_rate_is_known(&device->rates[k].gflops)) return false;
        }
    }
    return missing > 0;
}

static tunemul_status save(const tunemul_profile *profile, const char *path) {
    if (cli_replaces_content(path) && lacks_every_rate(profile))
        return TM_FAIL(TUNEMUL_FAILED,
                       "no device's rate was measured, so %s is left as it was; try a larger "
                       "--budget, on an idle machine",
                       path);
    char *json;
    TM_TRY(tunemul_profile_serialize(profile, &json));
    const tunemul_status status = cli_save(path, json);
    free(json);
    return status;
}

static int run_profile(const cli_options *options) {
    tunemul_profile *profile = NULL;
    tunemul_status status = options->save ? check_target(options) : TUNEMUL_OK;
    if (status == TUNEMUL_OK)
        status = options->given & CLI_TAKES_LOAD ? load_profiles(options, &profile)
                                                 : make_profile(options, &profile);
    if (status == TUNEMUL_OK) {
        // First, since a reader that leaves early ends the process.
        if (options->save) status = save(profile, options->save);
        cli_print_profile(profile, options->format);
    }
    tunemul_profile_free(profile);
    return cli_finish(status);
}

const cli_command cli_profile_command = {
    .name = "profile",
    .summary = "Measure this machine's memory, disk and devices",
    .usage = "tunemul profile [MODEL] [OPTIONS]\n"
             "tunemul profile --load FILE...\n",
    .description =
        "Takes at most 20 s, or --budget, and writes at most 500 MiB to a file that has no name.\n"
        "With a MODEL it also measures that model's types and shapes, and its disk. With --ggml\n"
        "it also measures every device of that ggml: stock llama.cpp's CPU, Vulkan, Metal.\n"
        "--rpc then measures each of llama.cpp's RPC servers and the link to it, for as long "
        "again.\n"
        "--load shows several profiles as one table, with a column for each machine.\n",
    .examples = "tunemul profile\n"
                "tunemul profile model.gguf --ggml llama.cpp/build/bin --save desktop.json\n"
                "tunemul profile --ggml llama.cpp/build/bin --rpc laptop:50052 --save home.json\n"
                "tunemul profile --probe disk --disk /mnt/models --disk-threads 16\n"
                "tunemul profile --load desktop.json laptop.json\n",
    .accepts = CLI_TAKES_MODEL | CLI_TAKES_TYPE | CLI_TAKES_BUDGET | CLI_TAKES_PASSES |
               CLI_TAKES_BACKEND | CLI_TAKES_GGML | CLI_TAKES_PROBE | CLI_TAKES_DISK |
               CLI_TAKES_DISK_THREADS | CLI_TAKES_NAME | CLI_TAKES_RANK | CLI_TAKES_SAVE |
               CLI_TAKES_LOAD | CLI_TAKES_THREADS | CLI_TAKES_STORE | CLI_TAKES_FORMAT |
               CLI_TAKES_RPC,
    .run = run_profile,
};
