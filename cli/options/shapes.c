#include "cli/options/shapes.h"

#include <inttypes.h>

#include "cli/output/message.h"
#include "model/model.h"
#include "tune/timings.h"

static bool can_multiply(tunemul_shape shape) {
    const tm_type *type;
    if (tm_type_require(shape.type, &type) == TUNEMUL_OK) return true;
    char name[TM_NAME_BYTES];
    cli_say("skipping %s %" PRId64 "x%" PRId64 ": this type cannot be multiplied",
            tm_type_label(shape.type, name), shape.n, shape.k);
    return false;
}

static tunemul_status shapes_of_flags(const cli_options *options, cli_shapes *shapes) {
    if (options->type_count == 0 || options->side_count == 0)
        return TM_FAIL(TUNEMUL_INVALID, "name a MODEL, or give both --type and --shape");
    shapes->items = cli_allocate(options->type_count * options->side_count * sizeof(tunemul_shape));
    for (size_t i = 0; i < options->type_count; i++) {
        for (size_t j = 0; j < options->side_count; j++) {
            const tunemul_shape shape = {options->types[i], options->sides[j].n,
                                         options->sides[j].k};
            if (!can_multiply(shape)) continue;
            if (tm_shape_check(shape) != TUNEMUL_OK)
                return TM_FAIL(TUNEMUL_INVALID, "--shape %" PRId64 "x%" PRId64 ": %s", shape.n,
                               shape.k, tunemul_last_error());
            shapes->items[shapes->count++] = shape;
        }
    }
    return TUNEMUL_OK;
}

bool cli_flags_allow(const cli_options *options, tunemul_shape shape) {
    bool type_allowed = options->type_count == 0, sides_allowed = options->side_count == 0;
    for (size_t i = 0; i < options->type_count; i++)
        type_allowed |= options->types[i] == shape.type;
    for (size_t i = 0; i < options->side_count; i++)
        sides_allowed |= options->sides[i].n == shape.n && options->sides[i].k == shape.k;
    return type_allowed && sides_allowed;
}

static tunemul_status take_shapes(const tm_model *model, const cli_options *options,
                                  cli_shapes *shapes) {
    if (model->tensor_count == 0)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s: it holds no tensors", options->model);
    shapes->items = cli_allocate(model->shape_count * sizeof(tunemul_shape));
    size_t allowed = 0;
    for (size_t i = 0; i < model->shape_count; i++) {
        const tunemul_shape shape = model->shapes[i].shape;
        if (!cli_flags_allow(options, shape)) continue;
        allowed++;
        if (can_multiply(shape)) shapes->items[shapes->count++] = shape;
    }
    if (allowed > 0 || model->shape_count == 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID,
                   "%s has no shape that --type and --shape allow; 'tunemul inspect' lists its own",
                   options->model);
}

static tunemul_status shapes_of_model(const cli_options *options, cli_shapes *shapes) {
    tm_model model;
    tunemul_status status = tm_model_open(options->model, &model);
    if (status == TUNEMUL_OK) status = take_shapes(&model, options, shapes);
    tm_model_free(&model);
    return status;
}

bool cli_peer_has_type(tunemul_shape shape, const char *action) {
    if (tm_is_ggml_type(shape.type)) return true;
    cli_say("%s %s %" PRId64 "x%" PRId64 ": ggml dropped this type, which only GGJT version 2 has",
            action, tunemul_type_name(shape.type), shape.n, shape.k);
    return false;
}

tunemul_status cli_find_shapes(const cli_options *options, cli_shapes *shapes) {
    *shapes = (cli_shapes){0};
    TM_TRY(options->model ? shapes_of_model(options, shapes) : shapes_of_flags(options, shapes));
    if (shapes->count > 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "there is no shape that can be multiplied");
}
