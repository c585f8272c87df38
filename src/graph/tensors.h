// Questions about one of ggml's tensors.
#pragma once

#include "base/size.h"
#include "ggml/host.h"
#include "types/type.h"

static inline int64_t gg_values(const gg_tensor *tensor) {
    const int64_t *extents = tensor->extents;
    return tm_mul(tm_mul(extents[0], extents[1]), tm_mul(extents[2], extents[3]));
}

static inline int64_t gg_stride(const gg_tensor *tensor, int axis) {
    return (int64_t)tensor->strides[axis];
}

// 0 where it has only one, so that it can be broadcast.
static inline int64_t gg_broadcast_stride(const gg_tensor *tensor, int axis) {
    return tensor->extents[axis] > 1 ? gg_stride(tensor, axis) : 0;
}

static inline float gg_float_parameter(const gg_tensor *node, int index) {
    return tm_float_from_bits((uint32_t)node->parameters[index]);
}

static inline bool gg_same_extents(const gg_tensor *a, const gg_tensor *b) {
    return memcmp(a->extents, b->extents, sizeof a->extents) == 0;
}

// From the first byte to the last, of its first row and of all of it. 0 if it is empty or of a type
// that we do not know.
int64_t gg_row_span(const gg_tensor *tensor);
int64_t gg_span(const gg_tensor *tensor);

bool gg_has_dense_rows(const gg_tensor *tensor);
bool gg_is_contiguous(const gg_tensor *tensor);

// Whether the view has all of the tensor, with its second and third axes swapped.
bool gg_is_permuted(const gg_tensor *view, const gg_tensor *tensor);

static inline bool gg_has_float_rows(const gg_tensor *tensor) {
    return tensor->type == TUNEMUL_F32 && gg_has_dense_rows(tensor);
}

// Anything more is a variant that a later ggml added, whose meaning we do not know.
bool gg_uses_only(const gg_tensor *node, int sources, int parameters);
