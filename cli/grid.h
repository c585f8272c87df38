// A table whose rows and columns appear as its cells are set.
#pragma once

#include "output.h"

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
