#include "cli/output/plan_tables.h"

#include <stdio.h>

static json_int_t count_of(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

// A machine that is left out has a row too.
static json_t *device_rows(const json_t *nodes) {
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        json_t *node = json_array_get(nodes, i), *devices = json_object_get(node, "devices");
        for (size_t j = 0; j == 0 || j < json_array_size(devices); j++) {
            json_t *device = json_array_get(devices, j);
            json_t *row = device ? json_copy(device) : json_pack("{si}", "layers", 0);
            json_object_set(row, "machine", json_object_get(node, "name"));
            json_object_update(row, json_object_get(node, "link"));
            json_array_append_new(rows, row);
        }
    }
    return rows;
}

static void add_speeds(json_t *rows, const char *title, const json_t *figures) {
    json_t *prompt = json_object_get(figures, "prompt_tps");
    json_t *generation = json_object_get(figures, "generation_tps");
    const bool runs = json_is_number(prompt) || json_is_number(generation);
    json_array_append_new(rows, json_pack("{ss sO sO ss?}", "split", title, "prompt_tps", prompt,
                                          "generation_tps", generation, "note",
                                          runs ? NULL : "does not fit"));
}

static void print_speeds(const json_t *document, cli_format format) {
    static const cli_column columns[] = {{"split", "Split", CLI_TEXT},
                                         {"prompt_tps", "Prompt t/s", CLI_NUMBER},
                                         {"generation_tps", "Generation t/s", CLI_NUMBER},
                                         {"note", "", CLI_TEXT},
                                         {0}};
    json_t *rows = json_array();
    add_speeds(rows, "This plan", document);
    if (json_array_size(json_object_get(document, "nodes")) > 1)
        add_speeds(rows, "The head alone", json_object_get(document, "head_alone"));
    add_speeds(rows, "llama.cpp's default", json_object_get(document, "default_split"));
    putchar('\n');
    cli_print(format, &(cli_report){NULL, NULL, columns, rows});
    json_decref(rows);
}

// Indented, they are code in Markdown too. They hold nothing that a terminal would act on.
static void print_commands(const json_t *node, cli_format format) {
    const json_t *commands = json_object_get(node, "commands");
    if (json_array_size(json_object_get(node, "devices")) == 0) return;
    char name[CLI_CELL_BYTES];
    cli_write_cell(node, &(cli_column){"name", "", CLI_TEXT}, format, name);
    if (json_array_size(commands) == 0) printf("\nLeave the server at %s running.\n", name);
    else printf("\nOn %s:\n%s", name, format == CLI_MARKDOWN ? "\n" : "");
    for (size_t i = 0; i < json_array_size(commands); i++)
        printf("    %s\n", json_string_value(json_array_get(commands, i)));
}

static void print_all_commands(const json_t *document, cli_format format) {
    const json_t *nodes = json_object_get(document, "nodes");
    for (size_t i = 1; i <= json_array_size(nodes); i++)
        print_commands(json_array_get(nodes, i % json_array_size(nodes)), format);
    const char *notice = json_string_value(json_object_get(document, "security"));
    if (notice) printf("\n%s\n", notice);
}

void cli_print_plan(const json_t *document, cli_format format) {
    static const cli_column facts[] = {{"model", "Model", CLI_TEXT},
                                       {"optimized", "Optimized for", CLI_TEXT},
                                       {"prompt_tokens", "Prompt", CLI_COUNT},
                                       {"generated_tokens", "Generated", CLI_COUNT},
                                       {"depth", "Depth", CLI_COUNT},
                                       {"context", "Context", CLI_COUNT},
                                       {0}};
    cli_column columns[] = {{"machine", "Machine", CLI_TEXT},
                            {"name", "Device", CLI_TEXT},
                            {"first_layer", "From", CLI_COUNT},
                            {"layers", "Layers", CLI_COUNT},
                            {"output", "Output", CLI_TEXT},
                            {"memory_bytes", "Memory", CLI_BYTES},
                            {"room_bytes", "Room", CLI_BYTES},
                            {"gbps", "Link GB/s", CLI_NUMBER},
                            {"latency_us", "Round trip us", CLI_NUMBER},
                            {"assumed", "Assumed", CLI_TEXT},
                            {0}};
    const json_t *nodes = json_object_get(document, "nodes");
    const bool for_people = format == CLI_TABLE || format == CLI_MARKDOWN;
    if (for_people && json_array_size(nodes) == 1) columns[7] = (cli_column){0}; // no links
    json_t *rows = device_rows(nodes);
    cli_print(format, &(cli_report){document, facts, columns, rows});
    json_decref(rows);
    if (!for_people) return;
    if (count_of(document, "cpu_expert_layers") > 0)
        printf("\nThe experts of the first %" JSON_INTEGER_FORMAT " layers stay on the CPU.\n",
               count_of(document, "cpu_expert_layers"));
    print_speeds(document, format);
    print_all_commands(document, format);
}
