// Writing a command for the system's shell, in which every word stays one word of text.
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/status.h"

typedef struct cli_line {
    char *text;
    size_t bytes;
} cli_line;

void cli_line_start(cli_line *line);

// Appends words of ours, which need no quoting, as they are.
void cli_line_add(cli_line *line, const char *format, ...) TM_PRINTF(2, 3);

// Appends any bytes to the word at hand, in a form that is also harmless on a terminal.
void cli_line_quote(cli_line *line, const char *text);

// The line as a new JSON string.
json_t *cli_line_finish(cli_line *line);
