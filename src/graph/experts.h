// What the matmuls of one layer's experts share.
#pragma once

#include "graph/builder.h"
#include "ops/routing.h"

// The tm_routing of a MUL_MAT_ID node, which gate, up and down work out once between them.
tm_span tm_routing_of(tm_builder *builder, const gg_tensor *node);

// After that. While the model is being paged, the system is asked for the chosen ones of these
// experts as soon as they are known, all at once, and not page by page as the kernels reach them.
void tm_read_ahead(tm_builder *builder, const gg_tensor *node, const gg_tensor *weights);
