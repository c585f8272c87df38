// Standard output. A command puts its results in JSON, and names the keys that its table shows.
#pragma once

#include <jansson.h>

#include "base/text.h"

typedef enum cli_format {
    CLI_TABLE,
    CLI_MARKDOWN,
    CLI_CSV,
    CLI_JSON,
    CLI_HTML // goes to the page of page/html.h, and is no choice of -o
} cli_format;

// How people see a value. CSV and JSON hold the plain number.
typedef enum cli_style {
    CLI_TEXT,   // also true and false, as yes and no
    CLI_COUNT,  // 4096
    CLI_NUMBER, // 0.123, 12.3, 1234
    CLI_RATIO,  // 1.25x
    CLI_ERROR,  // 4.2e-03
    CLI_BYTES   // 1.25 GiB
} cli_style;

// Lists of these end with a NULL key. A value that is missing or null leaves its cell empty.
typedef struct cli_column {
    const char *key; // also the CSV heading
    const char *title;
    cli_style style;
} cli_column;

typedef struct cli_report {
    const json_t *document;    // what -o json prints
    const cli_column *facts;   // keys of the document that go above a table; may be NULL
    const cli_column *columns; // keys of the rows; NULL for no table
    const json_t *rows;        // an array of objects, which need not be part of the document
} cli_report;

void cli_print(cli_format format, const cli_report *report);

enum { CLI_CELL_BYTES = 2 * TM_PATH_BYTES };

// One cell's text. A NULL row is the heading. For CLI_HTML the text is not yet escaped.
void cli_write_cell(const json_t *row, const cli_column *column, cli_format format,
                    char cell[CLI_CELL_BYTES]);

// A JSON string from any bytes, or null from NULL.
json_t *cli_string(const char *text);

// A JSON number, or null for a NaN or an infinity.
json_t *cli_number(double value);

// A JSON string that shows a number as a table would, for a column whose rows differ in style.
json_t *cli_styled(double value, cli_style style);

// A new object with "type", "n" and "k".
json_t *cli_shape_object(tunemul_shape shape);
