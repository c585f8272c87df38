#include "cli/output/sheet.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/output/message.h"

void cli_grid_set(cli_grid *grid, const char *row, const char *column, json_t *cell) {
    if (!grid->rows) {
        grid->rows = json_object();
        grid->columns = json_object();
    }
    json_t *cells = json_object_get(grid->rows, row);
    if (!cells) {
        cells = json_object();
        json_object_set_new_nocheck(cells, grid->corner, cli_string(row));
        json_object_set_new_nocheck(grid->rows, row, cells);
    }
    json_object_set_new_nocheck(cells, column, cell);
    json_object_set_new_nocheck(grid->columns, column, json_null());
}

void cli_grid_print(cli_grid *grid, cli_format format, cli_style style) {
    if (!grid->rows) return;
    cli_column *columns = cli_allocate((json_object_size(grid->columns) + 2) * sizeof *columns);
    cli_column *next = columns;
    *next++ = (cli_column){grid->corner, grid->corner, CLI_TEXT};
    const char *key;
    json_t *value, *rows = json_array();
    json_object_foreach (grid->columns, key, value) *next++ = (cli_column){key, key, style};
    *next = (cli_column){0};
    json_object_foreach (grid->rows, key, value) json_array_append(rows, value);
    cli_print(format, &(cli_report){NULL, NULL, columns, rows});
    free(columns);
    json_decref(rows);
    json_decref(grid->rows);
    json_decref(grid->columns);
    grid->rows = grid->columns = NULL;
}

cli_sheet *cli_at(cli_sheet *sheet, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sheet->row, sizeof sheet->row, format, arguments);
    va_end(arguments);
    return sheet;
}

static void put(cli_sheet *sheet, json_t *cell) {
    cli_grid_set(&sheet->grid, sheet->row, sheet->column, cell);
}

void cli_put_text(cli_sheet *sheet, const char *text) {
    if (text[0] != '\0') put(sheet, cli_string(text));
}

void cli_put_count(cli_sheet *sheet, int64_t count) {
    if (count != TM_UNKNOWN) put(sheet, json_integer(count));
}

void cli_put_bytes(cli_sheet *sheet, int64_t bytes) {
    if (sheet->format == CLI_CSV || bytes == TM_UNKNOWN) cli_put_count(sheet, bytes);
    else put(sheet, cli_styled((double)bytes, CLI_BYTES));
}

bool cli_put_absent(cli_sheet *sheet, const char *word, const char *reason) {
    if (reason[0] == '\0') return false;
    if (!json_object_get(sheet->reasons, reason))
        json_object_set_new_nocheck(sheet->reasons, reason,
                                    json_integer((json_int_t)json_object_size(sheet->reasons) + 1));
    char cell[CLI_TITLE_BYTES];
    if (sheet->format == CLI_CSV) snprintf(cell, sizeof cell, "%s: %s", word, reason);
    else
        snprintf(cell, sizeof cell, "%s (%" JSON_INTEGER_FORMAT ")", word,
                 json_integer_value(json_object_get(sheet->reasons, reason)));
    cli_put_text(sheet, cell);
    return true;
}

void cli_put_rate(cli_sheet *sheet, const tm_rate *rate) {
    if (!tm_rate_is_known(rate)) {
        cli_put_absent(sheet, "missing", rate->missing);
    } else if (sheet->format == CLI_CSV) {
        put(sheet, cli_number(rate->median));
        const size_t used = strlen(sheet->row);
        snprintf(sheet->row + used, sizeof sheet->row - used, ", spread");
        put(sheet, cli_number(rate->spread));
    } else {
        json_t *median = cli_styled(rate->median, CLI_NUMBER);
        char cell[CLI_TITLE_BYTES], spread[TM_NAME_BYTES] = "";
        if (isfinite(rate->spread)) snprintf(spread, sizeof spread, " ±%.0f%%", 100 * rate->spread);
        snprintf(cell, sizeof cell, "%s%s", json_string_value(median), spread);
        cli_put_text(sheet, cell);
        json_decref(median);
    }
}

void cli_print_next(cli_sheet *sheet, cli_style style) {
    if (sheet->grid.rows && sheet->format != CLI_HTML) putchar('\n');
    cli_grid_print(&sheet->grid, sheet->format, style);
    sheet->grid.corner = sheet->column = NULL;
}

void cli_print_notes(cli_sheet *sheet) {
    const char *reason;
    const json_t *number;
    sheet->grid.corner = "Note";
    sheet->column = "Reason";
    json_object_foreach (sheet->reasons, reason, number)
        cli_put_text(cli_at(sheet, "(%" JSON_INTEGER_FORMAT ")", json_integer_value(number)),
                     reason);
    cli_print_next(sheet, CLI_TEXT);
}
