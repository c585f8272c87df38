// A shape's timings as the store's JSON holds them. docs/reference.md describes the format.
#pragma once

#include <jansson.h>

#include "tune/timings.h"

extern const char *const tm_stage_names[TUNEMUL_STAGES];

// As the file has it, for a message. `value` may be NULL.
void tm_describe_json(const json_t *value, char *text, size_t size);

// Such as "parallel on cpu, idle threads spin".
void tm_describe_stage(const tm_stage *stage, char *text, size_t size);

tunemul_status tm_effort_parse(const char *name, tunemul_effort *effort);

// NULL if memory ran out.
json_t *tm_timings_to_json(const tm_timings *timings);
json_t *tm_stage_times_to_json(const double stage_us[TUNEMUL_STAGES]);

// TUNEMUL_UNSUPPORTED for a type that this release cannot multiply. The timings need freeing
// whatever the status; reading a shape allocates nothing.
tunemul_status tm_shape_from_json(json_t *json, tunemul_shape *shape);
tunemul_status tm_timings_from_json(json_t *json, tm_timings *timings);
