#include "operations.h"

#include "base/size.h"
#include "host.h"

static bool is_named(const gg_tensor *node, const char *name) {
    return strcmp(host.op_name(node->op), name) == 0;
}

// Anything more is a hint or a variant that a later ggml added, whose meaning we do not know.
static bool uses_only(const gg_tensor *node, size_t sources, size_t parameters) {
    for (size_t i = sources; i < GG_SOURCES; i++)
        if (node->sources[i]) return false;
    for (size_t i = parameters; i < TM_COUNT(node->parameters); i++)
        if (node->parameters[i] != 0) return false;
    return true;
}

static tunemul_strides strides_of(const gg_tensor *tensor) {
    const size_t *strides = tensor->strides;
    return (tunemul_strides){
        (int64_t)strides[0], (int64_t)strides[1], {(int64_t)strides[2], (int64_t)strides[3]}};
}

static bool has_dense_rows(const gg_tensor *tensor, tunemul_type type) {
    return tensor->type == type && (int64_t)tensor->strides[0] == tunemul_block_bytes(type);
}

// The one parameter asks for F32 sums, which ours always are.
static bool read_product(const gg_tensor *node, size_t sources, tunemul_product *product) {
    const gg_tensor *w = node->sources[0], *x = node->sources[1];
    *product = (tunemul_product){.struct_size = sizeof *product,
                                 .type = w->type,
                                 .m = x->extents[1],
                                 .n = w->extents[1],
                                 .k = w->extents[0],
                                 .w = w->data,
                                 .x = x->data,
                                 .y = node->data,
                                 .w_strides = strides_of(w),
                                 .x_strides = strides_of(x),
                                 .y_strides = strides_of(node),
                                 .batches = {x->extents[2], x->extents[3]},
                                 .w_batches = {w->extents[2], w->extents[3]}};
    return uses_only(node, sources, 1) && x->type == TUNEMUL_F32 && node->type == TUNEMUL_F32 &&
           has_dense_rows(w, w->type) && product->k > 0;
}

static bool read_experts(const gg_tensor *node, tunemul_product *product) {
    if (!read_product(node, 3, product) || product->w_batches[0] < 1) return false;
    product->batches[0] = product->w_batches[0];
    product->m = tm_ceil_div(node->extents[1] * node->extents[2], product->w_batches[0]);
    product->y_strides.batch[0] = product->m * product->y_strides.row;
    return node->sources[2]->type == GG_TYPE_I32;
}

static tm_head_rows head_rows(const gg_tensor *tensor) {
    const tunemul_strides strides = strides_of(tensor);
    return (tm_head_rows){tensor->type, tensor->data, strides.row, strides.batch[0],
                          tensor->extents[3] > 1 ? strides.batch[1] : 0};
}

// The parameters are the scale, a bias by distance, the cap, and a request for F32 sums.
static bool read_attention(const gg_tensor *node, tm_attention *attention) {
    const gg_tensor *q = node->sources[0], *k = node->sources[1], *v = node->sources[2];
    const gg_tensor *mask = node->sources[3], *sinks = node->sources[4];
    float parameters[3];
    memcpy(parameters, node->parameters, sizeof parameters);
    *attention = (tm_attention){.queries = q->extents[1],
                                .keys = k->extents[1],
                                .sequences = q->extents[3],
                                .heads = q->extents[2],
                                .kv_heads = k->extents[2],
                                .key_length = k->extents[0],
                                .value_length = v->extents[0],
                                .q = head_rows(q),
                                .k = head_rows(k),
                                .v = head_rows(v),
                                .out = head_rows(node),
                                .mask = mask ? head_rows(mask) : (tm_head_rows){0},
                                .sinks = sinks ? sinks->data : NULL,
                                .scale = parameters[0],
                                .cap = parameters[2]};
    attention->out.row = attention->out.head; // the result has each query's heads together
    attention->out.head = (int64_t)node->strides[1];
    if (mask && (!has_dense_rows(mask, TUNEMUL_F16) || mask->extents[2] != 1 ||
                 (mask->extents[3] != 1 && mask->extents[3] != attention->sequences)))
        return false;
    return uses_only(node, 5, 4) && parameters[1] == 0 && attention->keys > 0 &&
           has_dense_rows(q, TUNEMUL_F32) && has_dense_rows(node, TUNEMUL_F32) &&
           has_dense_rows(k, k->type) && has_dense_rows(v, v->type) &&
           (!sinks || has_dense_rows(sinks, TUNEMUL_F32)) &&
           memcmp(&k->extents[1], &v->extents[1], 3 * sizeof(int64_t)) == 0 &&
           k->extents[3] == attention->sequences;
}

static bool is_scaling(const gg_tensor *node) {
    return is_named(node, "MUL") && uses_only(node, 2, 0) && has_dense_rows(node, TUNEMUL_F32) &&
           has_dense_rows(node->sources[0], TUNEMUL_F32) && node->sources[1]->type == TUNEMUL_F32 &&
           node->sources[1]->extents[0] == 1;
}

static operation_kind read_kind(const gg_tensor *node, operation *operation) {
    static const char *const idle[] = {"NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE"};
    tunemul_product *product = &operation->product;
    const bool is_attention = is_named(node, "FLASH_ATTN_EXT");
    if (!is_attention && !operation_is_product(node)) {
        for (size_t i = 0; i < TM_COUNT(idle); i++)
            if (is_named(node, idle[i])) return OPERATION_NOTHING;
        return is_scaling(node) ? OPERATION_SCALING : OPERATION_OTHER;
    }
    for (int i = 0; i < 4; i++)
        if (node->extents[i] == 0) return OPERATION_NOTHING;
    if (is_attention)
        return read_attention(node, &operation->attention) ? OPERATION_ATTENTION : OPERATION_OTHER;
    const bool is_plain = is_named(node, "MUL_MAT");
    if (!(is_plain ? read_product(node, 2, product) : read_experts(node, product)) ||
        tm_product_check(product) != TUNEMUL_OK)
        return OPERATION_OTHER;
    return is_plain ? OPERATION_PRODUCT : OPERATION_EXPERTS;
}

void operation_read(const gg_tensor *node, operation *operation) {
    operation->node = node;
    operation->kind = read_kind(node, operation);
}

bool operation_is_product(const gg_tensor *node) {
    return is_named(node, "MUL_MAT") || is_named(node, "MUL_MAT_ID");
}

int64_t operation_values(const gg_tensor *node) {
    const int64_t *extents = node->extents;
    return tm_mul(tm_mul(extents[0], extents[1]), tm_mul(extents[2], extents[3]));
}

double operation_flops(const gg_tensor *node) {
    return 2 * (double)node->sources[0]->extents[0] * (double)operation_values(node);
}

tunemul_shape operation_shape(const operation *operation) {
    if (operation->kind == OPERATION_ATTENTION)
        return (tunemul_shape){TUNEMUL_F16, 0, operation->attention.key_length};
    return (tunemul_shape){operation->product.type, operation->product.n, operation->product.k};
}

int64_t operation_batch(const operation *operation) {
    const tm_attention *attention = &operation->attention;
    if (operation->kind != OPERATION_ATTENTION) return tm_product_rows(&operation->product);
    return attention->queries * attention->heads / tm_max(1, attention->kv_heads);
}
