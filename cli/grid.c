#include "grid.h"

#include <stdlib.h>

#include "message.h"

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
