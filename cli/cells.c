#include "cells.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/unicode.h"

static void write_bytes(double bytes, char cell[CLI_CELL_BYTES]) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    size_t unit = 0;
    for (; bytes >= 1024 && unit + 1 < TM_COUNT(units); unit++) bytes /= 1024;
    snprintf(cell, CLI_CELL_BYTES, "%.*f %s",
             unit == 0     ? 0
             : bytes < 100 ? 2
                           : 1,
             bytes, units[unit]);
}

static void write_number(const json_t *value, cli_style style, bool plain,
                         char cell[CLI_CELL_BYTES]) {
    const double number = json_number_value(value), size = fabs(number);
    const int decimals = size >= 100 ? 0 : size >= 10 ? 1 : size >= 1 ? 2 : 3;
    if (json_is_integer(value) && (plain || style == CLI_COUNT || style == CLI_TEXT))
        snprintf(cell, CLI_CELL_BYTES, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else if (plain) snprintf(cell, CLI_CELL_BYTES, "%.*g", CLI_PLAIN_DIGITS, number);
    else if (style == CLI_BYTES) write_bytes(number, cell);
    else if (style == CLI_RATIO) snprintf(cell, CLI_CELL_BYTES, "%.2fx", number);
    else if (style == CLI_ERROR) snprintf(cell, CLI_CELL_BYTES, "%.1e", number);
    else snprintf(cell, CLI_CELL_BYTES, "%.*f", decimals, number);
}

json_t *cli_styled(double value, cli_style style) {
    char cell[CLI_CELL_BYTES];
    json_t *number = json_real(value);
    write_number(number, style, false, cell);
    json_decref(number);
    return json_string(cell);
}

static void write_markdown(const char *text, char cell[CLI_CELL_BYTES]) {
    for (; *text; text++) {
        if (strchr("\\|`*<>[]&~$", *text)) *cell++ = '\\';
        *cell++ = *text;
    }
    *cell = '\0';
}

static void write_csv(const char *text, char cell[CLI_CELL_BYTES]) {
    // Spreadsheets run a cell that starts like a formula, and some split cells at semicolons.
    const char first = text[strspn(text, " ")];
    const bool quoted = strpbrk(text, ",;\"") != NULL;
    if (quoted) *cell++ = '"';
    if (first != '\0' && strchr("=+-@", first)) *cell++ = '\'';
    for (; *text; text++) {
        if (*text == '"') *cell++ = '"';
        *cell++ = *text;
    }
    if (quoted) *cell++ = '"';
    *cell = '\0';
}

static void write_text(const char *given, cli_format format, char cell[CLI_CELL_BYTES]) {
    char text[CLI_CELL_BYTES / 2 - 2]; // escaping at most doubles it, and adds three marks
    snprintf(text, sizeof text, "%s", given);
    tm_make_harmless(text);
    if (format == CLI_MARKDOWN) write_markdown(text, cell);
    else if (format == CLI_CSV) write_csv(text, cell);
    else snprintf(cell, CLI_CELL_BYTES, "%s", text);
}

void cli_write_cell(const json_t *row, const cli_column *column, cli_format format,
                    char cell[CLI_CELL_BYTES]) {
    const json_t *value = json_object_get(row, column->key);
    const bool plain = format == CLI_CSV;
    const char *text = "";
    if (!row) text = plain ? column->key : column->title;
    else if (json_is_string(value)) text = json_string_value(value);
    else if (json_is_true(value)) text = plain ? "true" : "yes";
    else if (json_is_false(value)) text = plain ? "false" : "no";
    if (json_is_number(value)) write_number(value, column->style, plain, cell);
    else write_text(text, format, cell);
}
