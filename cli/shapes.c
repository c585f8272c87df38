#include "shapes.h"

#include <inttypes.h>

#include "message.h"
#include "tuner/timings.h"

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

tunemul_status cli_find_shapes(const cli_options *options, cli_shapes *shapes) {
    *shapes = (cli_shapes){0};
    TM_TRY(shapes_of_flags(options, shapes));
    if (shapes->count > 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_UNSUPPORTED, "there is no shape that can be multiplied");
}
