#include "cli/output/output.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/unicode.h"
#include "cli/output/message.h"
#include "cli/output/page/html.h"
#include "types/type.h"

enum { PLAIN_DIGITS = 9 }; // of numbers in CSV and JSON

json_t *cli_string(const char *text) {
    if (!text) return json_null();
    const size_t bytes = strlen(text) + 1;
    char *copy = memcpy(cli_allocate(bytes), text, bytes);
    tm_make_valid(copy);
    json_t *string = json_string(copy);
    free(copy);
    return string;
}

json_t *cli_number(double value) { return isfinite(value) ? json_real(value) : json_null(); }

json_t *cli_shape_object(tunemul_shape shape) {
    char name[TM_NAME_BYTES];
    return json_pack("{ss sI sI}", "type", tm_type_label(shape.type, name), "n",
                     (json_int_t)shape.n, "k", (json_int_t)shape.k);
}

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
    else if (plain) snprintf(cell, CLI_CELL_BYTES, "%.*g", PLAIN_DIGITS, number);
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

typedef struct table {
    cli_format format;
    const cli_column *columns;
    size_t *widths;
} table;

static void print_row(const table *table, const json_t *row) {
    const cli_format format = table->format;
    const char *tag = row ? "td" : "th";
    int spaces = 0; // held back until text follows, so that no line ends in them
    if (format == CLI_HTML) page_markup("<tr>");
    for (size_t i = 0; table->columns[i].key; i++) {
        const bool is_text = table->columns[i].style == CLI_TEXT;
        char cell[CLI_CELL_BYTES];
        cli_write_cell(row, &table->columns[i], format, cell);
        const int padding = (int)(table->widths[i] - tm_characters(cell));
        const int before = is_text ? 0 : padding, after = padding - before;
        if (format == CLI_HTML) {
            page_markup("<%s%s>", tag, is_text ? "" : " class=\"number\"");
            page_text(cell);
            page_markup("</%s>", tag);
        } else if (format == CLI_CSV) {
            printf("%s%s", i > 0 ? "," : "", cell);
        } else if (format == CLI_MARKDOWN) {
            printf("| %*s%s%*s ", before, "", cell, after, "");
        } else if (cell[0] == '\0') {
            spaces += padding + 2;
        } else {
            printf("%*s%s", spaces + before, "", cell);
            spaces = after + 2;
        }
    }
    if (format == CLI_HTML) page_markup("</tr>\n");
    else puts(format == CLI_MARKDOWN ? "|" : "");
}

static void print_markdown_rule(const cli_column *columns, const size_t *widths) {
    for (size_t i = 0; columns[i].key; i++) {
        putchar('|');
        for (size_t dash = 0; dash <= widths[i]; dash++) putchar('-');
        putchar(columns[i].style == CLI_TEXT ? '-' : ':');
    }
    puts("|");
}

static void print_table(const json_t *rows, const cli_column *columns, cli_format format) {
    size_t count = 0;
    while (columns[count].key) count++;
    size_t *widths = cli_allocate(count * sizeof *widths);
    for (size_t i = 0; i < count; i++) {
        widths[i] = 0;
        for (size_t row = 0; row <= json_array_size(rows); row++) { // past the end, the heading
            char cell[CLI_CELL_BYTES];
            cli_write_cell(json_array_get(rows, row), &columns[i], format, cell);
            if (tm_characters(cell) > widths[i]) widths[i] = tm_characters(cell);
        }
    }
    const table table = {format, columns, widths};
    if (format == CLI_HTML) page_markup("<div class=\"table\"><table>\n");
    print_row(&table, NULL);
    if (format == CLI_MARKDOWN) print_markdown_rule(columns, widths);
    for (size_t row = 0; row < json_array_size(rows); row++)
        print_row(&table, json_array_get(rows, row));
    if (format == CLI_HTML) page_markup("</table></div>\n");
    free(widths);
}

static void print_facts(const json_t *document, const cli_column *facts, cli_format format) {
    size_t width = 0;
    for (const cli_column *fact = facts; fact->key; fact++)
        if (strlen(fact->title) > width) width = strlen(fact->title);
    if (format == CLI_HTML) page_markup("<dl>\n");
    for (const cli_column *fact = facts; fact->key; fact++) {
        char cell[CLI_CELL_BYTES];
        cli_write_cell(document, fact, format, cell);
        if (cell[0] == '\0') continue;
        if (format == CLI_HTML) {
            page_markup("<div>");
            page_element("dt", "%s", fact->title);
            page_element("dd", "%s", cell);
            page_markup("</div>");
        } else if (format == CLI_MARKDOWN) {
            printf("- %s: %s\n", fact->title, cell);
        } else {
            printf("%-*s  %s\n", (int)width, fact->title, cell);
        }
    }
    if (format == CLI_HTML) page_markup("</dl>\n");
    else putchar('\n');
}

void cli_print(cli_format format, const cli_report *report) {
    cli_progress_clear();
    if (format == CLI_JSON) {
        json_dumpf(report->document, stdout,
                   JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(PLAIN_DIGITS));
        putchar('\n');
        return;
    }
    if (report->facts && format != CLI_CSV) print_facts(report->document, report->facts, format);
    if (report->columns) print_table(report->rows, report->columns, format);
}
