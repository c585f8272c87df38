#include "model/gguf.h"

#include <stdlib.h>

#include "base/size.h"
#include "types/type.h"

// Far beyond any real model: it bounds the memory that a false header takes.
enum { MOST_KEYS = 1 << 16 };
enum { USUAL_ALIGNMENT = 32 };

static tunemul_status read_tensor(tm_reader *reader, tm_model *model) {
    tm_tensor tensor = {.sides = {1, 1, 1, 1}};
    int64_t length, dimensions, type;
    TM_TRY(tm_read_count(reader, 8, sizeof tensor.name - 1, "bytes for a tensor's name", &length));
    TM_TRY(tm_read_bytes(reader, tensor.name, length));
    TM_TRY(tm_read_count(reader, 4, TM_TENSOR_SIDES, "dimensions for a tensor", &dimensions));
    for (int i = 0; i < dimensions; i++)
        TM_TRY(
            tm_read_count(reader, 8, INT64_MAX, "values along a tensor's side", &tensor.sides[i]));
    // A larger one would wrap to the negative numbers of types that GGUF cannot hold.
    TM_TRY(tm_read_count(reader, 4, INT32_MAX, "as a tensor's type", &type));
    TM_TRY(tm_read_size(reader, 8, &tensor.offset));
    tensor.dimensions = (int)dimensions;
    tensor.type = (tunemul_type)type;
    return tm_model_add_tensor(model, &tensor);
}

static int by_offset(const void *a, const void *b) {
    const int64_t first = ((const tm_tensor *)a)->offset, second = ((const tm_tensor *)b)->offset;
    return (first > second) - (first < second);
}

// Checks that the data is all there, and gives a tensor of unknown type the room before the next.
static tunemul_status place_tensors(const tm_reader *reader, tm_tensor *tensors, size_t count,
                                    int64_t start) {
    qsort(tensors, count, sizeof *tensors, by_offset);
    int64_t needed = 0, next = reader->size - start;
    for (size_t i = count; i-- > 0;) {
        tm_tensor *tensor = &tensors[i];
        if (tensor->values == 0) continue;
        if (!tm_type_find(tensor->type))
            tensor->bytes = next > tensor->offset ? next - tensor->offset : 1;
        next = tensor->offset;
        needed = tm_max(needed, tm_add(start, tm_add(tensor->offset, tensor->bytes)));
    }
    if (needed == TM_TOO_LARGE)
        return TM_FAIL(TUNEMUL_DAMAGED, "damaged: a tensor's offset is impossibly large");
    return tm_reader_expect_weights(reader, needed);
}

tunemul_status tm_gguf_read(tm_reader *reader, json_t *metadata, tm_model *model) {
    const size_t first = model->tensor_count;
    int64_t tensors, keys;
    TM_TRY(tm_read_count(reader, 8, TM_MOST_TENSORS - (int64_t)first, "tensors", &tensors));
    TM_TRY(tm_read_count(reader, 8, MOST_KEYS, "metadata keys", &keys));
    TM_TRY(tm_gguf_read_metadata(reader, keys, metadata));
    for (int64_t i = 0; i < tensors; i++) TM_TRY(read_tensor(reader, model));

    const json_t *stated = json_object_get(metadata, "general.alignment");
    const int64_t alignment = stated ? json_integer_value(stated) : USUAL_ALIGNMENT;
    if (alignment < 1 || alignment > UINT32_MAX)
        return TM_FAIL(TUNEMUL_DAMAGED,
                       "damaged: general.alignment is not a positive 32-bit number");
    if (tensors == 0) return TUNEMUL_OK;
    return place_tensors(reader, model->tensors + first, (size_t)tensors,
                         tm_round_up(reader->position, alignment));
}
