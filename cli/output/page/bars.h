#pragma once

#include <jansson.h>

// A chart for one of `compare`'s results: a bar for each side's speed, and the spread on tunemul's.
void page_bars(const json_t *result);
