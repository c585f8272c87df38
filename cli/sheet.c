#include "sheet.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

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
