#include "cli/commands/predict_all.h"

#include <stdlib.h>

#include "base/paths.h"
#include "cli/output/message.h"
#include "cli/output/prediction.h"
#include "cli/remote/remote.h"
#include "predict/warnings.h"

typedef struct candidate {
    const char *name;
    tm_model model;
} candidate;

typedef struct candidates {
    json_t *names;
    candidate *items; // those that could be read
    size_t count;
} candidates;

static int by_size(const void *a, const void *b) {
    const int64_t first = ((const candidate *)a)->model.weight_bytes;
    const int64_t second = ((const candidate *)b)->model.weight_bytes;
    return (first > second) - (first < second);
}

static tunemul_status list_names(const char *repository, json_t **names) {
#if defined(CLI_HAS_CURL)
    return cli_list_remote(repository, names);
#else
    (void)repository, (void)names;
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "--all needs a tunemul that was built with libcurl");
#endif
}

static tunemul_status read_headers(const char *repository, candidates *all, cli_subject *subject) {
    TM_TRY(list_names(repository, &all->names));
    const size_t count = json_array_size(all->names);
    all->items = cli_allocate(count * sizeof *all->items);
    for (size_t i = 0; i < count; i++) {
        candidate *own = &all->items[all->count];
        own->name = json_string_value(json_array_get(all->names, i));
        cli_progress((double)i / (double)count, "reading %s", tm_base_name(own->name));
        if (tm_model_open(own->name, &own->model) == TUNEMUL_OK) {
            cli_add_model_types(&own->model, subject);
            all->count++;
        } else {
            cli_say("warning: left out %s", tunemul_last_error());
            tm_model_free(&own->model);
        }
    }
    cli_progress_clear();
    qsort(all->items, all->count, sizeof *all->items, by_size);
    return all->count > 0 ? TUNEMUL_OK : TM_FAIL(TUNEMUL_IO, "none of its models could be read");
}

static json_t *predict_each(const candidates *all, const tm_node *node, cli_options options) {
    json_t *rows = json_array();
    for (const candidate *own = all->items; own < all->items + all->count; own++) {
        json_t *row;
        options.model = own->name;
        if (cli_predict(node, &own->model, &options, &row) != TUNEMUL_OK) {
            cli_say("warning: left out %s: %s", own->name, tunemul_last_error());
            continue;
        }
        json_object_set_new(row, "file", cli_string(tm_base_name(own->name)));
        json_object_set_new(row, "file_bytes", json_integer(own->model.weight_bytes));
        json_array_append_new(rows, row);
    }
    return rows;
}

static void print_rows(json_t *rows, const cli_options *options) {
    static const cli_column facts[] = {{"repository", "Repository", CLI_TEXT},
                                       {"machine", "Machine", CLI_TEXT},
                                       {"available_bytes", "Available", CLI_BYTES},
                                       {0}};
    static const cli_column columns[] = {{"file", "File", CLI_TEXT},
                                         {"file_bytes", "Size", CLI_BYTES},
                                         {"context", "Context", CLI_COUNT},
                                         {"peak_memory_bytes", "Memory at most", CLI_BYTES},
                                         {"fits", "Fits", CLI_TEXT},
                                         {"prompt_tps", "Prompt t/s", CLI_NUMBER},
                                         {"generation_tps", "Generation t/s", CLI_NUMBER},
                                         {"max_context", "Largest context", CLI_COUNT},
                                         {"rough", "Rough", CLI_TEXT},
                                         {0}};
    const json_t *first = json_array_get(rows, 0);
    json_t *document = json_pack("{so sO sO sO}", "repository", cli_string(options->model),
                                 "machine", json_object_get(first, "machine"), "available_bytes",
                                 json_object_get(first, "available_bytes"), "models", rows);
    cli_print(options->format, &(cli_report){document, facts, columns, rows});
    json_decref(document);
    for (size_t i = 0; i < json_array_size(rows) && options->format != CLI_JSON; i++) {
        const json_t *row = json_array_get(rows, i);
        if (json_array_size(json_object_get(row, "warnings")) == 0) continue;
        cli_say("some have warnings, which predicting one alone shows, as for %s",
                json_string_value(json_object_get(row, "model")));
        break;
    }
}

static tunemul_status predict_all(const cli_options *options, candidates *all,
                                  cli_subject *subject) {
    TM_TRY(cli_check_profile_options(options));
    TM_TRY(read_headers(options->model, all, subject));
    // They all have the same shapes, and the largest decides whether the disk matters.
    TM_TRY(cli_find_profile(options, &all->items[all->count - 1].model, false, subject));
    json_t *rows = predict_each(all, subject->profile->nodes, *options);
    const bool has_any = json_array_size(rows) > 0;
    if (has_any) print_rows(rows, options);
    json_decref(rows);
    if (!has_any) return TM_FAIL(TUNEMUL_FAILED, "none of its models could be predicted");
    return tm_check_idle(subject->profile->nodes);
}

tunemul_status cli_predict_all(const cli_options *options, cli_subject *subject) {
    candidates all = {0};
    const tunemul_status status = predict_all(options, &all, subject);
    for (size_t i = 0; i < all.count; i++) tm_model_free(&all.items[i].model);
    free(all.items);
    json_decref(all.names);
    return status;
}
