// Options' values, as users type them. Lists are separated by commas or spaces.
#pragma once

#include "cli/options/options.h"

tunemul_status cli_parse_number(const char *text, int64_t least, int64_t most, int64_t *number);

// From 1 to `most`.
tunemul_status cli_parse_count(const char *text, int64_t most, int64_t *count);
tunemul_status cli_parse_seconds(const char *text, double *seconds);
tunemul_status cli_parse_format(const char *text, cli_format *format);
tunemul_status cli_add_probes(const char *list, int64_t *probes);

// `name` is the option's long one.
tunemul_status cli_set_plan_option(const char *name, const char *text, cli_plan_options *plan);
tunemul_status cli_set_bench_flag(const char *name, const char *text, cli_bench_flags *flags);

// Also takes the names of types that cannot be multiplied.
tunemul_status cli_add_types(const char *list, cli_options *options);
tunemul_status cli_add_sides(const char *list, cli_options *options);
tunemul_status cli_add_batches(const char *list, cli_options *options);
