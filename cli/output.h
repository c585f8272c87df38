// Standard output. A command puts its results in JSON, and names the keys that its table shows.
#pragma once

#include "cells.h"

void cli_print(cli_format format, const cli_report *report);

// A JSON string from any bytes, or null from NULL.
json_t *cli_string(const char *text);

// A JSON number, or null for a NaN or an infinity.
json_t *cli_number(double value);

// A new object with "type", "n" and "k".
json_t *cli_shape_object(tunemul_shape shape);
