#include "model/header.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/size.h"
#include "types/type.h"

const json_t *tm_model_key(const tm_model *model, const char *key) {
    if (!model->architecture) return NULL;
    char whole[512];
    snprintf(whole, sizeof whole, "%s.%s", model->architecture, key);
    return json_object_get(model->metadata, whole);
}

int64_t tm_model_count(const tm_model *model, const char *key, int64_t layer, int64_t otherwise) {
    const json_t *value = tm_model_key(model, key);
    if (json_is_array(value)) value = json_array_get(value, (size_t)layer);
    return json_is_integer(value) && json_integer_value(value) >= 0 ? json_integer_value(value)
                                                                    : otherwise;
}

tunemul_status tm_model_add_tensor(tm_model *model, const tm_tensor *tensor) {
    int64_t values = 1;
    for (int i = 0; i < TM_TENSOR_SIDES; i++) values = tm_mul(values, tensor->sides[i]);
    const tm_type *type = tm_type_find(tensor->type);
    const int64_t bytes = type ? tm_row_bytes(type, values) : 0;
    model->parameters = tm_add(model->parameters, values);
    if (model->parameters == TM_TOO_LARGE || bytes == TM_TOO_LARGE)
        return TM_FAIL(TUNEMUL_DAMAGED, "damaged: tensor %s is impossibly large", tensor->name);
    if (type && tm_type_check_length(type, tensor->sides[0], "its row length") != TUNEMUL_OK)
        return TM_FAIL(TUNEMUL_DAMAGED, "damaged: tensor %s: %s", tensor->name,
                       tunemul_last_error());

    tm_tensor *tensors = tm_grow(model->tensors, model->tensor_count, sizeof *tensors);
    if (!tensors) return TM_OUT_OF_MEMORY();
    model->tensors = tensors;
    tm_tensor *added = &tensors[model->tensor_count++];
    *added = *tensor;
    added->values = values;
    added->bytes = bytes;
    return TUNEMUL_OK;
}

void tm_model_free(tm_model *model) {
    json_decref(model->metadata);
    free(model->tensors);
    free(model->shapes);
    *model = (tm_model){0};
}
