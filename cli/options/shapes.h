// The shapes that a command works on.
#pragma once

#include "cli/options/options.h"

typedef struct cli_shapes {
    tunemul_shape *items; // released with free(), whatever the status
    size_t count;
} cli_shapes;

// MODEL's shapes, heaviest first, which --type and --shape narrow down; without a MODEL, each
// --type at each --shape. Those that cannot be multiplied are named on standard error and left
// out. Fails if none is left. A side may be 0: see tm_shape_product.
tunemul_status cli_find_shapes(const cli_options *options, cli_shapes *shapes);

// False if --type or --shape was given and does not name the shape's.
bool cli_flags_allow(const cli_options *options, tunemul_shape shape);

// False for a type that no ggml has, after a message that starts with `action`, such as "skipping".
bool cli_peer_has_type(tunemul_shape shape, const char *action);
