#include "cli/output/speeds.h"

#include <stdio.h>
#include <string.h>

#include "base/paths.h"
#include "tune/store.h"

static const char stored_list[] = "benchmarks";

static double number_at(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

void cli_print_speeds(const json_t *document, const cli_column *facts, const cli_column sides[2],
                      cli_format format) {
    json_t *rows = json_deep_copy(json_object_get(document, "results")), *row;
    size_t index;
    bool has_depth = format == CLI_CSV;
    json_array_foreach (rows, index, row) {
        has_depth |= number_at(row, "depth") > 0;
        const char *verdict = json_string_value(json_object_get(row, "verdict"));
        if (verdict && strcmp(verdict, CLI_TOO_FEW_PASSES) == 0) continue;
        json_object_set_new(row, "spread",
                            json_sprintf("%.2f to %.2f", number_at(row, "speedup_low"),
                                         number_at(row, "speedup_high")));
    }
    cli_column columns[9] = {{"test", "Test", CLI_TEXT}}, *next = columns + 1;
    if (has_depth) *next++ = (cli_column){"depth", "Depth", CLI_COUNT};
    *next++ = sides[0];
    *next++ = sides[1];
    *next++ = (cli_column){"speedup", "Speed-up", CLI_RATIO};
    if (format == CLI_CSV) {
        *next++ = (cli_column){"speedup_low", "", CLI_RATIO};
        *next++ = (cli_column){"speedup_high", "", CLI_RATIO};
    } else {
        *next++ = (cli_column){"spread", "Spread", CLI_TEXT};
    }
    *next = (cli_column){"verdict", "Verdict", CLI_TEXT};
    cli_print(format, &(cli_report){document, facts, columns, rows});
    json_decref(rows);
}

void cli_print_comparison(const json_t *document, cli_format format) {
    static const cli_column facts[] = {{"cpu", "CPU", CLI_TEXT},
                                       {"gpu", "GPU", CLI_TEXT},
                                       {"build", "llama.cpp", CLI_TEXT},
                                       {"tunemul", "tunemul", CLI_TEXT},
                                       {"model_description", "Model", CLI_TEXT},
                                       {"settings", "Settings", CLI_TEXT},
                                       {"peak_memory", "Peak memory", CLI_TEXT},
                                       {"caveat", "Caveat", CLI_TEXT},
                                       {0}};
    static const cli_column sides[] = {{"stock_tps", "Stock t/s", CLI_NUMBER},
                                       {"tunemul_tps", "tunemul t/s", CLI_NUMBER}};
    json_t *shown = json_deep_copy(document);
    if (format != CLI_JSON) {
        json_t *stock = cli_styled(number_at(document, "stock_peak_bytes"), CLI_BYTES);
        json_t *ours = cli_styled(number_at(document, "tunemul_peak_bytes"), CLI_BYTES);
        json_object_set_new(shown, "peak_memory",
                            json_sprintf("%s stock, %s with tunemul", json_string_value(stock),
                                         json_string_value(ours)));
        json_decref(stock);
        json_decref(ours);
        if (json_is_true(json_object_get(document, "busy")))
            json_object_set_new(shown, "caveat",
                                json_string("other programs kept the processor busy"));
    }
    cli_print_speeds(shown, facts, sides, format);
    json_decref(shown);
}

tunemul_status cli_save_comparison(const char *store, json_t *document) {
    json_t *fingerprint = json_pack("{sO sO}", "cpu", json_object_get(document, "cpu"), "model",
                                    json_object_get(document, "model"));
    const tunemul_status status = tm_store_put(store, stored_list, fingerprint, "latest", document);
    json_decref(fingerprint);
    return status;
}

// One that was edited into something else is left out.
static bool has_results(const json_t *comparison) {
    const json_t *results = json_object_get(comparison, "results");
    bool is_whole = json_array_size(results) > 0;
    for (size_t i = 0; i < json_array_size(results); i++) {
        const json_t *result = json_array_get(results, i);
        is_whole &= json_is_string(json_object_get(result, "test")) &&
                    number_at(result, "stock_tps") > 0 && number_at(result, "tunemul_tps") > 0;
    }
    return is_whole;
}

json_t *cli_load_comparisons(const char *store, const char *cpu, const char *model) {
    json_t *found = json_array(), *document = NULL, *entry;
    json_t *own_cpu = cli_string(cpu), *name = cli_string(model ? tm_base_name(model) : NULL);
    size_t index;
    if (store[0] && tm_store_open(store, &document) == TUNEMUL_OK)
        json_array_foreach (json_object_get(document, stored_list), index, entry)
            if (json_equal(json_object_get(entry, "cpu"), own_cpu) &&
                (!model || json_equal(json_object_get(entry, "model"), name)) &&
                has_results(json_object_get(entry, "latest")))
                json_array_append(found, json_object_get(entry, "latest"));
    json_decref(name);
    json_decref(own_cpu);
    json_decref(document);
    return found;
}
