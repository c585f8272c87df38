#include "choice_tables.h"

#include <stdio.h>

#include "choices.h"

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
        puts("\nThe batch from which streaming weights to a device wins (llama.cpp assumes 32):\n");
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
                                             {"opencl/resident", "opencl, resident", CLI_NUMBER},
                                             {"cuda", "cuda", CLI_NUMBER},
                                             {"cuda/resident", "cuda, resident", CLI_NUMBER},
                                             {"resident_strategy", "Winner if resident", CLI_TEXT},
                                             {"resident_us", "Time", CLI_NUMBER},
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
        puts("\nEach backend's best time (us):\n");
        cli_print(format, &(cli_report){NULL, NULL, columns, rows});
    }
    json_decref(rows);
}

void cli_print_choices(const tm_tuner *tuner, const cli_shapes *shapes, const cli_options *options,
                       cli_choice_rows rows) {
    static const cli_column facts[] = {{"cpu", "CPU", CLI_TEXT},
                                       {"isa", "Kernels", CLI_TEXT},
                                       {"threads", "Threads", CLI_COUNT},
                                       {"store", "Store", CLI_TEXT},
                                       {0}};
    static const cli_column by_batch[] = {{"type", "Type", CLI_TEXT},
                                          {"n", "N", CLI_COUNT},
                                          {"k", "K", CLI_COUNT},
                                          {"tuned", "Tuned", CLI_TEXT},
                                          {"batch", "Batch", CLI_COUNT},
                                          {"strategy", "Strategy", CLI_TEXT},
                                          {"estimated_us", "Time (us)", CLI_NUMBER},
                                          {"default_us", "Untuned (us)", CLI_NUMBER},
                                          {"speedup", "Speed-up", CLI_RATIO},
                                          {0}};
    static const cli_column by_range[] = {{"type", "Type", CLI_TEXT},
                                          {"n", "N", CLI_COUNT},
                                          {"k", "K", CLI_COUNT},
                                          {"from_batch", "Batch", CLI_COUNT},
                                          {"to_batch", "to", CLI_COUNT},
                                          {"strategy", "Winner", CLI_TEXT},
                                          {"default_strategy", "Untuned choice", CLI_TEXT},
                                          {"speedup", "Speed-up", CLI_RATIO},
                                          {0}};
    json_t *list = json_array();
    for (size_t i = 0; i < shapes->count; i++)
        json_array_append_new(list, cli_describe_choices(tuner, shapes->items[i], options));
    json_t *flat = flatten(list, rows == CLI_BY_BATCH ? "choices" : "ranges");
    json_t *document =
        json_pack("{so ss si so so}", "cpu", cli_string(tuner->machine.topology.cpu), "isa",
                  tm_isa_name(tuner->machine.isa), "threads", tm_machine_threads(&tuner->machine),
                  "store", cli_string(tuner->store[0] ? tuner->store : NULL), "shapes", list);
    cli_print(options->format,
              &(cli_report){document, facts, rows == CLI_BY_BATCH ? by_batch : by_range, flat});
    if (options->format != CLI_JSON && options->format != CLI_CSV) {
        print_streaming(list, options->format);
        print_backends(list, options->format);
    }
    json_decref(flat);
    json_decref(document);
}
