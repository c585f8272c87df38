#include "cli/output/choice_tables.h"

#include <math.h>
#include <stdio.h>

#include "cli/options/choices.h"

// A row for each item under `key`, with its shape's values. A shape without items still gets one.
static json_t *flatten(const json_t *shapes, const char *key) {
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(shapes); i++) {
        json_t *shape = json_array_get(shapes, i);
        const json_t *items = json_object_get(shape, key);
        for (size_t j = 0; j == 0 || j < json_array_size(items); j++) {
            json_t *row = json_copy(shape), *item = json_array_get(items, j);
            if (item) json_object_update(row, item);
            else json_object_set_new(row, "strategy", json_string("not measured"));
            json_array_append_new(rows, row);
        }
    }
    return rows;
}

// This and the next are further tables, of the shapes that were measured on a device.
static void print_streaming(const json_t *shapes, cli_format format) {
    static const cli_column columns[] = {{"type", "Type", CLI_TEXT},
                                         {"n", "N", CLI_COUNT},
                                         {"k", "K", CLI_COUNT},
                                         {"from_batch", "From batch", CLI_COUNT},
                                         {"to_batch", "Measured to", CLI_COUNT},
                                         {"strategy", "Winner there", CLI_TEXT},
                                         {0}};
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(shapes); i++) {
        json_t *streaming = json_object_get(json_array_get(shapes, i), "streaming");
        if (!streaming) continue;
        json_t *row = json_copy(json_array_get(shapes, i));
        json_object_update(row, streaming);
        if (json_is_null(json_object_get(row, "from_batch")))
            json_object_set_new(row, "strategy", json_string("the CPU stays ahead"));
        json_array_append_new(rows, row);
    }
    if (json_array_size(rows) > 0) {
        puts("\nThe batch from which streaming to a device wins (llama.cpp assumes 32):\n");
        cli_print(format, &(cli_report){NULL, NULL, columns, rows});
    }
    json_decref(rows);
}

static bool is_used(const json_t *rows, const char *key) {
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *value = json_object_get(json_array_get(rows, i), key);
        if (value && !json_is_null(value)) return true;
    }
    return false;
}

static void print_backends(const json_t *shapes, cli_format format) {
    static const cli_column all_columns[] = {{"type", "Type", CLI_TEXT},
                                             {"n", "N", CLI_COUNT},
                                             {"k", "K", CLI_COUNT},
                                             {"batch", "Batch", CLI_COUNT},
                                             {"cpu", "cpu", CLI_NUMBER},
                                             {"blas", "blas", CLI_NUMBER},
                                             {"opencl", "opencl", CLI_NUMBER},
                                             {"opencl/resident", "resident", CLI_NUMBER},
                                             {"cuda", "cuda", CLI_NUMBER},
                                             {"cuda/resident", "resident", CLI_NUMBER},
                                             {0}};
    json_t *rows = flatten(shapes, "choices");
    for (size_t i = json_array_size(rows); i-- > 0;) {
        json_t *row = json_array_get(rows, i), *best = json_object_get(row, "best_us");
        if (best) json_object_update(row, best);
        else json_array_remove(rows, i);
    }
    cli_column columns[TM_COUNT(all_columns)] = {0}, *next = columns;
    for (const cli_column *column = all_columns; column->key; column++)
        if (is_used(rows, column->key)) *next++ = *column;
    if (json_array_size(rows) > 0) {
        puts("\nEach backend's best time (us), also with the weights resident on its device:\n");
        cli_print(format, &(cli_report){NULL, NULL, columns, rows});
    }
    json_decref(rows);
}

static json_t *describe_table(const tm_tuner *tuner) {
    const tm_tuned_table *table = &tuner->table;
    json_t *changes = json_array();
    for (const tm_core_setting *setting = tm_core_settings;
         setting < tm_core_settings + TM_CORE_SETTINGS; setting++) {
        const int usual = tm_setting_of(&tuner->untuned_core, setting);
        const int value = tm_setting_of(&table->core, setting);
        if (value != usual)
            json_array_append_new(changes,
                                  json_pack("{ss si si ss}", "setting", setting->name, "default",
                                            usual, "value", value, "meaning", setting->meaning));
    }
    const bool has_changes = json_array_size(changes) > 0;
    return json_pack("{sb so so so}", "tuned", table->is_complete, "changes", changes,
                     "prompt_speedup", cli_number(has_changes ? table->prompt_speedup : 1),
                     "generation_speedup", cli_number(has_changes ? table->generation_speedup : 1));
}

json_t *cli_describe_tuner(const tm_tuner *tuner, const cli_shapes *shapes,
                           const cli_options *options) {
    json_t *list = json_array();
    for (size_t i = 0; i < shapes->count; i++)
        json_array_append_new(list, cli_describe_choices(tuner, shapes->items[i], options));
    return json_pack("{so ss si so so so}", "cpu", cli_string(tuner->machine.topology.cpu), "isa",
                     tm_isa_name(tuner->machine.isa), "threads",
                     tm_machine_threads(&tuner->machine), "store",
                     cli_string(tuner->store[0] ? tuner->store : NULL), "shapes", list, "machine",
                     describe_table(tuner));
}

static bool is_for_people(cli_format format) { return format != CLI_JSON && format != CLI_CSV; }

// Columns without a title are for CSV alone, so that the others fit a terminal.
static void print_rows(const json_t *document, const cli_column *all, const json_t *rows,
                       cli_format format) {
    cli_column columns[16] = {0}, *next = columns;
    for (; all->key; all++)
        if (!is_for_people(format) || (all->title[0] && is_used(rows, all->key))) *next++ = *all;
    cli_print(format, &(cli_report){document, NULL, next > columns ? columns : NULL, rows});
}

static bool is_tuned(const json_t *row) { return json_is_true(json_object_get(row, "tuned")); }

// False if there is nothing to say, since the machine has not been tuned.
static bool print_machine(const json_t *document, cli_format format) {
    static const cli_column columns[] = {{"setting", "Setting", CLI_TEXT},
                                         {"default", "Untuned", CLI_COUNT},
                                         {"value", "Tuned", CLI_COUNT},
                                         {"meaning", "Meaning", CLI_TEXT},
                                         {0}};
    const json_t *machine = json_object_get(document, "machine");
    const json_t *changes = json_object_get(machine, "changes");
    if (json_array_size(changes) == 0) {
        if (is_tuned(machine)) puts("No setting of the kernels clearly beat its default here.");
        return is_tuned(machine);
    }
    printf("On test layers, these settings made prompts %.2fx and generation %.2fx as fast:\n\n",
           json_number_value(json_object_get(machine, "prompt_speedup")),
           json_number_value(json_object_get(machine, "generation_speedup")));
    cli_print(format, &(cli_report){NULL, NULL, columns, changes});
    return true;
}

void cli_print_choices(const json_t *document, const cli_options *options) {
    static const cli_column facts[] = {{"cpu", "CPU", CLI_TEXT},
                                       {"isa", "Kernels", CLI_TEXT},
                                       {"threads", "Threads", CLI_COUNT},
                                       {"store", "Store", CLI_TEXT},
                                       {0}};
    static const cli_column columns[] = {{"type", "Type", CLI_TEXT},
                                         {"n", "N", CLI_COUNT},
                                         {"k", "K", CLI_COUNT},
                                         {"tuned", "", CLI_TEXT},
                                         {"batch", "Batch", CLI_COUNT},
                                         {"strategy", "Strategy", CLI_TEXT},
                                         {"estimated_us", "Time (us)", CLI_NUMBER},
                                         {"default_us", "", CLI_NUMBER},
                                         {"speedup", "Speed-up", CLI_RATIO},
                                         {0}};
    json_t *shapes = json_deep_copy(json_object_get(document, "shapes")), *shape;
    size_t index;
    json_array_foreach (shapes, index, shape)
        if (!is_tuned(shape) && options->batch_count == 0 && is_for_people(options->format))
            json_object_del(shape, "choices");
    json_t *rows = flatten(shapes, "choices");
    if (is_for_people(options->format)) {
        cli_print(options->format, &(cli_report){.document = document, .facts = facts});
        if (print_machine(document, options->format)) putchar('\n');
    }
    print_rows(document, columns, rows, options->format);
    if (is_for_people(options->format)) {
        print_streaming(shapes, options->format);
        print_backends(shapes, options->format);
    }
    json_decref(rows);
    json_decref(shapes);
}

// A new row: the shape's range in which tuning gained most, by its speed-up and its doublings of
// the batch. NULL if it gained in none.
static json_t *largest_gain(json_t *shape) {
    json_t *best = NULL, *range;
    double most = 0;
    size_t index;
    json_array_foreach (json_object_get(shape, "ranges"), index, range) {
        const double gain = log(json_number_value(json_object_get(range, "speedup"))) *
                            log((json_number_value(json_object_get(range, "to_batch")) + 1) /
                                json_number_value(json_object_get(range, "from_batch")));
        if (!(gain > most)) continue;
        most = gain;
        best = range;
    }
    json_t *row = best ? json_copy(shape) : NULL;
    json_object_update(row, best);
    return row;
}

void cli_print_changes(const json_t *document, cli_format format) {
    static const cli_column columns[] = {{"type", "Type", CLI_TEXT},
                                         {"n", "N", CLI_COUNT},
                                         {"k", "K", CLI_COUNT},
                                         {"from_batch", "From batch", CLI_COUNT},
                                         {"to_batch", "To batch", CLI_COUNT},
                                         {"strategy", "Now runs on", CLI_TEXT},
                                         {"default_strategy", "", CLI_TEXT},
                                         {"speedup", "Speed-up", CLI_RATIO},
                                         {0}};
    const json_t *shapes = json_object_get(document, "shapes");
    json_t *rows = is_for_people(format) ? json_array() : flatten(shapes, "ranges");
    if (!is_for_people(format)) {
        print_rows(document, columns, rows, format);
        json_decref(rows);
        return;
    }
    size_t untuned = 0;
    for (size_t i = 0; i < json_array_size(shapes); i++) {
        untuned += !is_tuned(json_array_get(shapes, i));
        json_t *row = largest_gain(json_array_get(shapes, i));
        if (row) json_array_append_new(rows, row);
    }
    if (print_machine(document, format) && json_array_size(shapes) > 0) putchar('\n');
    if (json_array_size(rows) > 0)
        puts("Each shape's largest gain ('tunemul show' has every batch):\n");
    else if (untuned < json_array_size(shapes))
        puts("No matmul has a strategy that clearly beats its default.");
    print_rows(document, columns, rows, format);
    if (untuned > 0)
        printf("%s%zu of %zu shapes were not measured.\n", json_array_size(rows) ? "\n" : "",
               untuned, json_array_size(shapes));
    print_streaming(shapes, format);
    json_decref(rows);
}
