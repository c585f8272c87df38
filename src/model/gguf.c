#include "model/gguf.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "types/type.h"

// Far beyond any real model: they bound the memory that a false header takes.
enum { MOST_TENSORS = 1 << 18, MOST_KEYS = 1 << 16 };
enum { USUAL_ALIGNMENT = 32, MAGIC_BYTES = 4 };

static tunemul_status big_endian(void) {
    return TM_FAIL(TUNEMUL_UNSUPPORTED,
                   "a big-endian GGUF file; get the model's little-endian file instead");
}

static tunemul_status name_other_format(tm_reader *reader, const char magic[MAGIC_BYTES]) {
    static const char *const older[][2] = {
        {"tjgg", "GGJT"}, {"fmgg", "GGMF"}, {"lmgg", "GGML"}, {"algg", "GGLA"}};
    for (size_t i = 0; i < TM_COUNT(older); i++)
        if (memcmp(magic, older[i][0], MAGIC_BYTES) == 0)
            return TM_FAIL(TUNEMUL_UNSUPPORTED,
                           "a %s file, a format older than GGUF; get a GGUF file of the model, or "
                           "convert it with llama.cpp",
                           older[i][1]);
    if (memcmp(magic, "FUGG", MAGIC_BYTES) == 0) return big_endian();

    // What a download that went wrong leaves under a model's name.
    char start[24] = "";
    memcpy(start, magic, MAGIC_BYTES);
    TM_TRY(tm_read_bytes(reader, start + MAGIC_BYTES,
                         tm_min(reader->size, sizeof start - 1) - MAGIC_BYTES));
    const char *likeness = "";
    if (strcmp(start, "version https://git-lfs") == 0) likeness = ", but a Git LFS pointer to one";
    else if (memcmp(start + 7, "\0{\"", 3) == 0) likeness = "; it looks like safetensors";
    else if (start[0] == '<') likeness = "; it looks like a web page";
    return TM_FAIL(TUNEMUL_DAMAGED, "not a GGUF file%s", likeness);
}

static tunemul_status check_format(tm_reader *reader) {
    if (reader->size == 0) return TM_FAIL(TUNEMUL_DAMAGED, "not a GGUF file: it is empty");
    char magic[MAGIC_BYTES];
    int64_t version;
    TM_TRY(tm_read_bytes(reader, magic, sizeof magic));
    if (memcmp(magic, "GGUF", sizeof magic) != 0) return name_other_format(reader, magic);
    TM_TRY(tm_read_size(reader, 4, &version));
    if (version == 2 || version == 3) return TUNEMUL_OK;
    if (version != 0 && version % (1 << 24) == 0) return big_endian();
    return TM_FAIL(version > 3 ? TUNEMUL_NEWER : TUNEMUL_UNSUPPORTED,
                   "GGUF version %" PRId64 "; this release reads versions 2 and 3", version);
}

static tunemul_status read_count(tm_reader *reader, int bytes, int64_t most, const char *what,
                                 int64_t *count) {
    uint64_t claimed;
    TM_TRY(tm_read_bits(reader, bytes, &claimed));
    if (claimed > (uint64_t)most)
        return TM_FAIL(TUNEMUL_DAMAGED, "damaged: it claims %" PRIu64 " %s", claimed, what);
    *count = (int64_t)claimed;
    return TUNEMUL_OK;
}

static tunemul_status read_tensor(tm_reader *reader, tm_model *model) {
    tm_tensor tensor = {.sides = {1, 1, 1, 1}};
    int64_t length, dimensions, type;
    TM_TRY(read_count(reader, 8, sizeof tensor.name - 1, "bytes for a tensor's name", &length));
    TM_TRY(tm_read_bytes(reader, tensor.name, length));
    TM_TRY(read_count(reader, 4, TM_TENSOR_SIDES, "dimensions for a tensor", &dimensions));
    for (int i = 0; i < dimensions; i++)
        TM_TRY(read_count(reader, 8, INT64_MAX, "values along a tensor's side", &tensor.sides[i]));
    // A larger one would wrap to the negative numbers of types that GGUF cannot hold.
    TM_TRY(read_count(reader, 4, INT32_MAX, "as a tensor's type", &type));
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
static tunemul_status place_tensors(tm_tensor *tensors, size_t count, int64_t start, int64_t size) {
    qsort(tensors, count, sizeof *tensors, by_offset);
    int64_t needed = 0, next = size - start;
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
    if (needed <= size) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_DAMAGED,
                   "truncated: its tensors need %" PRId64 " bytes, and the file has %" PRId64,
                   needed, size);
}

tunemul_status tm_gguf_read(tm_reader *reader, json_t *metadata, tm_model *model) {
    const size_t first = model->tensor_count;
    int64_t tensors, keys;
    TM_TRY(check_format(reader));
    TM_TRY(read_count(reader, 8, MOST_TENSORS - (int64_t)first, "tensors", &tensors));
    TM_TRY(read_count(reader, 8, MOST_KEYS, "metadata keys", &keys));
    TM_TRY(tm_gguf_read_metadata(reader, keys, metadata));
    for (int64_t i = 0; i < tensors; i++) TM_TRY(read_tensor(reader, model));

    const json_t *stated = json_object_get(metadata, "general.alignment");
    const int64_t alignment = stated ? json_integer_value(stated) : USUAL_ALIGNMENT;
    if (alignment < 1 || alignment > UINT32_MAX)
        return TM_FAIL(TUNEMUL_DAMAGED,
                       "damaged: general.alignment is not a positive 32-bit number");
    if (tensors == 0) return TUNEMUL_OK;
    return place_tensors(model->tensors + first, (size_t)tensors,
                         tm_round_up(reader->position, alignment), reader->size);
}
