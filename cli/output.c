#include "output.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/unicode.h"
#include "message.h"
#include "page/html.h"
#include "types/type.h"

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

static void print_csv_row(const json_t *row, const cli_column *columns) {
    for (const cli_column *column = columns; column->key; column++) {
        char cell[CLI_CELL_BYTES];
        cli_write_cell(row, column, CLI_CSV, cell);
        printf("%s%c", cell, column[1].key ? ',' : '\n');
    }
}

static void print_row(const json_t *row, const cli_column *columns, const size_t *widths,
                      cli_format format) {
    int spaces = 0; // held back until text follows, so that no line ends in them
    for (size_t i = 0; columns[i].key; i++) {
        char cell[CLI_CELL_BYTES];
        cli_write_cell(row, &columns[i], format, cell);
        const int padding = (int)(widths[i] - tm_characters(cell));
        const int before = columns[i].style == CLI_TEXT ? 0 : padding, after = padding - before;
        if (format == CLI_MARKDOWN) {
            printf("| %*s%s%*s ", before, "", cell, after, "");
        } else if (cell[0] == '\0') {
            spaces += padding + 2;
        } else {
            printf("%*s%s", spaces + before, "", cell);
            spaces = after + 2;
        }
    }
    puts(format == CLI_MARKDOWN ? "|" : "");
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
    print_row(NULL, columns, widths, format);
    if (format == CLI_MARKDOWN) print_markdown_rule(columns, widths);
    for (size_t row = 0; row < json_array_size(rows); row++)
        print_row(json_array_get(rows, row), columns, widths, format);
    free(widths);
}

static void print_facts(const json_t *document, const cli_column *facts, cli_format format) {
    size_t width = 0;
    for (const cli_column *fact = facts; fact->key; fact++)
        if (strlen(fact->title) > width) width = strlen(fact->title);
    for (const cli_column *fact = facts; fact->key; fact++) {
        char cell[CLI_CELL_BYTES];
        cli_write_cell(document, fact, format, cell);
        if (cell[0] == '\0') continue;
        if (format == CLI_MARKDOWN) printf("- %s: %s\n", fact->title, cell);
        else printf("%-*s  %s\n", (int)width, fact->title, cell);
    }
    putchar('\n');
}

void cli_print(cli_format format, const cli_report *report) {
    cli_progress_clear();
    if (format == CLI_JSON) {
        json_dumpf(report->document, stdout,
                   JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(CLI_PLAIN_DIGITS));
        putchar('\n');
    } else if (format == CLI_HTML) {
        page_table(report);
    } else if (format == CLI_CSV) {
        print_csv_row(NULL, report->columns);
        for (size_t row = 0; row < json_array_size(report->rows); row++)
            print_csv_row(json_array_get(report->rows, row), report->columns);
    } else {
        if (report->facts) print_facts(report->document, report->facts, format);
        print_table(report->rows, report->columns, format);
    }
}
