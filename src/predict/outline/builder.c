#include "predict/outline/builder.h"

#include <stdio.h>

#include "base/memory.h"

// Far beyond any real model: it bounds the memory that a false header takes.
enum { MOST_OPS = 1 << 20 };

node tm_outline_add(builder *b, tm_op op) {
    tm_outline *outline = b->outline;
    const size_t count = (size_t)outline->count;
    tm_op *ops =
        count < MOST_OPS && !b->is_out_of_memory ? tm_grow(outline->ops, count, sizeof *ops) : NULL;
    if (ops) outline->ops = ops;
    int32_t *order = ops ? tm_grow(outline->order, count, sizeof *order) : NULL;
    b->is_out_of_memory |= !order;
    if (!order) return 0;
    outline->order = order;
    op.is_late = b->is_late;
    op.values = tm_clamp(op.values, 0, MOST_VALUES);
    ops[count] = op;
    return ++outline->count;
}

static int32_t first_unreached_source(const tm_outline *outline, const tm_op *op) {
    for (int s = 0; s < TM_OP_SOURCES; s++) {
        const int32_t source = tm_op_source(op, s);
        if (source >= 0 && !outline->ops[source].is_reached) return source;
    }
    return -1;
}

// Depth first. The stack grows down from the end of the order, which has room for every operation.
node tm_outline_expand(builder *b, node x) {
    tm_outline *outline = b->outline;
    int32_t top = outline->count;
    if (x && !outline->ops[abs(x) - 1].is_reached) outline->order[--top] = abs(x) - 1;
    while (top < outline->count) {
        const int32_t index = outline->order[top];
        tm_op *op = &outline->ops[index];
        const int32_t source = first_unreached_source(outline, op);
        if (source >= 0) {
            outline->order[--top] = source;
            continue;
        }
        top++;
        outline->order[outline->reached++] = index;
        op->is_reached = true;
        for (int s = 0; s < TM_OP_SOURCES; s++)
            if (op->sources[s]) outline->ops[tm_op_source(op, s)].last_reader = index + 1;
    }
    return x;
}

static const tm_weight *find_named(const builder *b, const char *name, const char *ending) {
    char role[2 * TM_NAME_BYTES];
    snprintf(role, sizeof role, "%s.%s", name, ending);
    return find(b, role);
}

node tm_outline_matmul(builder *b, const char *name, node x, node routes) {
    const tm_weight *weight = find_named(b, name, "weight");
    if (!weight || weight->used == 0) return 0;
    const node result = multiply(b, weight, x, routes);
    return find_named(b, name, "bias") ? apply(b, result, 0) : result;
}

void tm_outline_free(tm_outline *outline) {
    free(outline->ops);
    free(outline->firsts);
    free(outline->order);
    *outline = (tm_outline){0};
}
