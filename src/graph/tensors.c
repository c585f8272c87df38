#include "graph/tensors.h"

int64_t gg_row_span(const gg_tensor *tensor) {
    const tm_type *type = tm_type_find(tensor->type);
    if (!type || gg_values(tensor) == 0 || tensor->extents[0] % type->block_values != 0) return 0;
    return (tensor->extents[0] / type->block_values - 1) * gg_stride(tensor, 0) + type->block_bytes;
}

int64_t gg_span(const gg_tensor *tensor) {
    int64_t bytes = gg_row_span(tensor);
    for (int axis = 1; axis < 4 && bytes > 0; axis++)
        bytes += (tensor->extents[axis] - 1) * gg_stride(tensor, axis);
    return bytes;
}

bool gg_has_dense_rows(const gg_tensor *tensor) {
    const tm_type *type = tm_type_find(tensor->type);
    return type &&
           (gg_stride(tensor, 0) == type->block_bytes || tensor->extents[0] == type->block_values);
}

bool gg_is_contiguous(const gg_tensor *tensor) {
    int64_t bytes = gg_row_span(tensor);
    for (int axis = 1; axis < 4; axis++) {
        if (tensor->extents[axis] > 1 && gg_stride(tensor, axis) != bytes) return false;
        bytes *= tensor->extents[axis];
    }
    return gg_has_dense_rows(tensor);
}

bool gg_uses_only(const gg_tensor *node, int sources, int parameters) {
    for (int i = sources; i < GG_SOURCES; i++)
        if (node->sources[i]) return false;
    for (int i = parameters; i < (int)TM_COUNT(node->parameters); i++)
        if (node->parameters[i] != 0) return false;
    return true;
}

bool gg_is_permuted(const gg_tensor *view, const gg_tensor *tensor) {
    static const int order[] = {0, 2, 1, 3};
    for (int axis = 0; axis < 4; axis++)
        if (view->extents[axis] != tensor->extents[order[axis]] ||
            gg_broadcast_stride(view, axis) != gg_broadcast_stride(tensor, order[axis]))
            return false;
    return view->data == tensor->data;
}
