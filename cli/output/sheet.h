// A table of a profile's values, whose rows and columns appear as its cells are set.
#pragma once

#include "cli/output/output.h"
#include "profiler/format/profile.h"

enum { CLI_TITLE_BYTES = 2 * TM_TEXT_BYTES };

// Start from zero, with `corner` set.
typedef struct cli_grid {
    const char *corner; // the heading over the rows' titles
    json_t *rows;       // by title
    json_t *columns;    // only its keys count
} cli_grid;

// Titles may be any bytes. Takes over `cell`.
void cli_grid_set(cli_grid *grid, const char *row, const char *column, json_t *cell);

// Prints the cells in this style, if there are any, and empties the grid.
void cli_grid_print(cli_grid *grid, cli_format format, cli_style style);

typedef struct cli_sheet {
    cli_format format;
    cli_grid grid;
    const char *column;        // that cells go to
    char row[CLI_TITLE_BYTES]; // likewise
    json_t *reasons;           // an object: why something is absent, and that note's number
} cli_sheet;

// Moves to a row.
cli_sheet *cli_at(cli_sheet *sheet, const char *format, ...) TM_PRINTF(2, 3);

// What is empty, not known or does not apply gets no cell.
void cli_put_text(cli_sheet *sheet, const char *text);
void cli_put_count(cli_sheet *sheet, int64_t count);
void cli_put_bytes(cli_sheet *sheet, int64_t bytes);
void cli_put_rate(cli_sheet *sheet, const tm_rate *rate);

// Outside CSV the reason becomes a note, being too long for a cell. False if there is none.
bool cli_put_absent(cli_sheet *sheet, const char *word, const char *reason);

// Each prints a further table, after an empty line, and leaves the grid without a corner.
void cli_print_next(cli_sheet *sheet, cli_style style);
void cli_print_notes(cli_sheet *sheet);
