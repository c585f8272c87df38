#include "profiler/probe.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/paths.h"
#include "base/process.h"
#include "base/size.h"
#include "base/structs.h"
#include "machine/waiting.h"
#include "measure/neighbours.h"
#include "profiler/probes/disk.h"
#include "profiler/probes/processor.h"
#include "profiler/probes/rates.h"
#include "profiler/probes/results.h"

enum { ALL_PROBES = 2 * TUNEMUL_PROBE_MODEL - 1, USUAL_PASSES = 11, MOST_PASSES = 1000 };
enum { USUAL_SECONDS = 20 };

// Of the budget. The rest is for starting, ending, and a last turn that is slow.
static const double planned_share = 0.9, disk_share = 0.08;
// How long other work gets to end before a second attempt, as a share of the budget and in seconds.
static const double waiting_share = 0.15, longest_wait = 2;
static const double least_busy_share = 0.3;
static const char not_asked[] = "it was not asked for";

typedef struct session {
    tunemul_context *context;
    tunemul_probe_options options;
    const tm_model *model;
    tm_parts parts;
    tm_watch watch;
    tm_node *node;
} session;

static tunemul_status check_count(const char *what, int64_t count, int64_t most) {
    if (count >= 0 && count <= most) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "there cannot be %" PRId64 " %s: the limit is %" PRId64, count,
                   what, most);
}

tunemul_status tm_read_probe_options(const tunemul_probe_options *given,
                                     tunemul_probe_options *own) {
    *own = (tunemul_probe_options){.struct_size = sizeof *own};
    if (given) TM_TRY(TM_READ_STRUCT(own, given));
    if (own->probes & ~(int64_t)ALL_PROBES)
        return TM_FAIL(TUNEMUL_INVALID, "%" PRId64 " is not a sum of probes", own->probes);
    if (own->name && (own->name[0] == '\0' || strlen(own->name) >= TM_TEXT_BYTES))
        return TM_FAIL(TUNEMUL_INVALID, "a name takes 1 to %d bytes", TM_TEXT_BYTES - 1);
    if (own->rank < 0) return TM_FAIL(TUNEMUL_INVALID, "the rank is negative");
    TM_TRY(check_count("threads", own->disk_threads, TM_MAX_THREADS));
    TM_TRY(check_count("passes", own->passes, MOST_PASSES));
    if (!(own->budget_seconds >= 0 && isfinite(own->budget_seconds)))
        return TM_FAIL(TUNEMUL_INVALID, "the budget is negative or not a number");
    if (own->type_count > 0 && !own->types) return TM_FAIL(TUNEMUL_INVALID, "the types are NULL");
    if (own->probes == 0) own->probes = ALL_PROBES;
    if (own->passes == 0) own->passes = USUAL_PASSES;
    if (own->budget_seconds == 0) own->budget_seconds = USUAL_SECONDS;
    return TUNEMUL_OK;
}

tm_watch tm_start_watch(const tunemul_probe_options *options) {
    const double start = tm_now();
    return (tm_watch){start, start + planned_share * options->budget_seconds, options->progress,
                      options->user};
}

// If not, `missing` says so.
static bool is_wanted(const session *session, int64_t probe, char missing[TM_TEXT_BYTES]) {
    if (session->options.probes & probe) return true;
    tm_set_text(missing, TM_TEXT_BYTES, not_asked);
    return false;
}

static void name_node(const session *session) {
    tm_node *node = session->node;
    const tm_system_names names = tm_name_system();
    TM_SET_TEXT(node->name, session->options.name ? session->options.name
                            : names.machine[0]    ? names.machine
                                                  : "unnamed");
    TM_SET_TEXT(node->system, names.system);
    TM_SET_TEXT(node->release, tunemul_version());
    node->rank = session->options.rank;
    node->threads = session->context->tuner.threads.team;
}

static tm_system_memory probe_memory(const session *session) {
    tm_profile_memory *memory = &session->node->memory;
    tm_system_memory sizes;
    if (tm_system_read_memory("", &sizes) != TUNEMUL_OK) {
        TM_SET_TEXT(memory->missing, tunemul_last_error());
        sizes = (tm_system_memory){TM_UNKNOWN, TM_UNKNOWN, TM_UNKNOWN, TM_UNKNOWN};
    }
    if (!is_wanted(session, TUNEMUL_PROBE_MEMORY, memory->missing)) return sizes;
    memory->total_bytes = sizes.total_bytes;
    memory->available_bytes = sizes.available_bytes;
    memory->swap_total_bytes = sizes.swap_total_bytes;
    memory->swap_available_bytes = sizes.swap_available_bytes;
    return sizes;
}

static tunemul_status probe_model(const session *session) {
    tm_profile_model *record = &session->node->model;
    if (!is_wanted(session, TUNEMUL_PROBE_MODEL, record->missing)) return TUNEMUL_OK;
    if (!session->model) {
        TM_SET_TEXT(record->missing, "no model was given");
        return TUNEMUL_OK;
    }
    if (session->options.model) TM_SET_TEXT(record->name, session->options.model);
    if (!session->parts.embedding)
        tm_rate_miss(&record->embedding_lookup_us, "the model has no table of tokens");
    return tm_record_model(session->model, &session->parts, record);
}

static tunemul_status probe_disk(const session *session) {
    const tunemul_probe_options *options = &session->options;
    if (!is_wanted(session, TUNEMUL_PROBE_DISK, session->node->disk.missing)) return TUNEMUL_OK;
    tm_disk_request request = {
        .folder = options->folder ? options->folder : ".",
        .threads = (int)(options->disk_threads ? options->disk_threads : session->node->threads),
        .seconds = disk_share * options->budget_seconds};
    // Download caches link to their files, perhaps on another disk.
    char file[TM_PATH_BYTES], folder[TM_PATH_BYTES];
    tm_file_facts facts;
    if (!options->folder && options->model && tm_real_path(options->model, file) &&
        tm_file_describe(file, &facts) && facts.is_regular) {
        TM_SET_TEXT(folder, file);
        tm_cut_base_name(folder);
        request.folder = folder;
        request.readable = file;
    }
    return tm_probe_disk(&request, &session->watch, &session->node->disk);
}

// Of a thread's time, to other work at this moment; 0 for little.
static double share_lost(const tm_threads *threads) {
    const double lost = tm_threads_lost(threads);
    return lost > least_busy_share ? lost : 0;
}

static tunemul_status run_probes(session *session) {
    const tunemul_probe_options *options = &session->options;
    const tm_machine *machine = &session->context->tuner.machine;
    tm_node *node = session->node;
    name_node(session);
    if (is_wanted(session, TUNEMUL_PROBE_CPU, node->cpu.missing) &&
        tm_probe_cpu(machine, &node->cpu) != TUNEMUL_OK)
        TM_SET_TEXT(node->cpu.missing, tunemul_last_error());
    const tm_system_memory memory = probe_memory(session);
    if (session->model) TM_TRY(tm_model_parts(session->model, &session->parts));
    TM_TRY(probe_model(session));

    // Before the disk, so that a mistyped name costs no time.
    tm_ggml_devices ggml;
    tm_inventory inventory = {session->context, NULL, &memory, options->backends};
    if (options->probes & TUNEMUL_PROBE_DEVICES) {
        if (options->ggml) {
            TM_TRY(tm_ggml_load_devices(options->ggml, &ggml));
            TM_SET_TEXT(node->ggml, ggml.build.name);
            inventory.ggml = &ggml;
            TM_TRY(tm_record_comparisons(&session->context->tuner, node));
        }
        TM_TRY(tm_take_inventory(&inventory, node));
    }
    TM_TRY(probe_disk(session));

    tm_wanted wanted;
    tm_find_wanted(machine, options->types, options->type_count, session->model, &session->parts,
                   &wanted);
    const tm_rate_request request = {&inventory, &wanted, node->memory.missing[0] == '\0',
                                     node->model.missing[0] ? NULL : session->parts.embedding,
                                     options->passes};
    const tm_threads *threads = &session->context->tuner.threads;
    const double lost = request.reads || node->device_count > 0 ? share_lost(threads) : 0;
    const double start = tm_now(), before = tm_seconds_waited(threads->team);
    TM_TRY(tm_measure_rates(&request, &session->watch, node));
    const double seconds = tm_now() - start, waited = tm_seconds_waited(threads->team) - before;
    // Not every system says how long threads have waited, and a short run may not show it.
    const double share = tm_was_busy(seconds, waited) ? waited / seconds
                         : lost > 0                   ? fmin(lost, share_lost(threads))
                                                      : 0;
    node->busy_percent = tm_min(100, (int64_t)ceil(100 * share));
    return TUNEMUL_OK;
}

static tunemul_status make_profile(session *session, tunemul_profile **profile) {
    session->watch = tm_start_watch(&session->options);
    tunemul_profile *made = malloc(sizeof *made);
    if (!made) return TM_OUT_OF_MEMORY();
    session->node = calloc(1, sizeof *session->node);
    *made = (tunemul_profile){session->node, session->node != NULL};
    const tunemul_status status = session->node ? run_probes(session) : TM_OUT_OF_MEMORY();
    tm_parts_free(&session->parts);
    if (status == TUNEMUL_OK) *profile = made;
    else tunemul_profile_free(made);
    return status;
}

static bool becomes_idle(const session *session) {
    const double end =
        tm_now() + fmin(waiting_share * session->options.budget_seconds, longest_wait);
    while (share_lost(&session->context->tuner.threads) > 0)
        if (tm_now() > end || tm_watch_go_on(&session->watch) != TUNEMUL_OK) return false;
    return true;
}

static tunemul_status check_places(const tunemul_context *context, tunemul_profile **profile) {
    if (!profile) return TM_FAIL(TUNEMUL_INVALID, "there is nowhere to put the profile");
    *profile = NULL;
    return tm_require_context(context);
}

tunemul_status tm_probe(tunemul_context *context, const tunemul_probe_options *options,
                        const tm_model *model, tunemul_profile **profile) {
    TM_TRY(check_places(context, profile));
    session session = {.context = context, .model = model};
    TM_TRY(tm_read_probe_options(options, &session.options));
    TM_TRY(make_profile(&session, profile));
    if ((*profile)->nodes->busy_percent == 0 || !becomes_idle(&session)) return TUNEMUL_OK;
    tm_log(&context->tuner.logger, TUNEMUL_LOG_WARNING,
           "other work disturbed the measuring, so it starts again");
    tunemul_profile_free(*profile);
    *profile = NULL;
    return make_profile(&session, profile);
}

tunemul_status tunemul_probe(tunemul_context *context, const tunemul_probe_options *options,
                             tunemul_profile **profile) {
    TM_TRY(check_places(context, profile));
    tunemul_probe_options own;
    TM_TRY(tm_read_probe_options(options, &own));
    if (!own.model) return tm_probe(context, &own, NULL, profile);
    tm_model model;
    tunemul_status status = tm_model_open(own.model, &model);
    if (status == TUNEMUL_OK) status = tm_probe(context, &own, &model, profile);
    tm_model_free(&model);
    return status;
}
