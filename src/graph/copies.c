#include "graph/copies.h"

bool tm_plan_row_copy(const tm_builder *builder, const gg_tensor *to, const gg_tensor *from,
                      tm_row_copy *copy) {
    enum { MOST_STRIDED = 1 << 16 }; // the host may transpose more in blocks, which we do not
    const tm_ggml_host *host = builder->index.host;
    const tm_type *type = tm_type_find(to->type);
    *copy = (tm_row_copy){from->extents[0],   NULL,
                          type->block_values, type->block_bytes,
                          type->block_bytes,  type->block_bytes};
    const bool is_dense = gg_has_dense_rows(to) && gg_has_dense_rows(from);
    if (to->type == from->type && is_dense) return true;
    if (to->type == from->type) {
        copy->to_stride = gg_stride(to, 0);
        copy->from_stride = gg_stride(from, 0);
        return type->block_values == 1 && gg_values(from) <= MOST_STRIDED;
    }
    if (!is_dense || from->type != TUNEMUL_F32 || !type->decode || !host->get_type_traits_cpu)
        return false;
    copy->convert = *host->get_type_traits_cpu(to->type);
    return copy->convert && copy->length % type->block_values == 0;
}

void tm_copy_row(const void *parameters, char *const *rows) {
    const tm_row_copy *copy = parameters;
    const int64_t blocks = copy->length / copy->block_values, bytes = copy->block_bytes;
    if (copy->convert) copy->convert((const float *)rows[1], rows[0], copy->length);
    else if (copy->to_stride == bytes && copy->from_stride == bytes)
        memmove(rows[0], rows[1], (size_t)(blocks * bytes));
    else if (copy->to_stride == bytes)
        tm_gather(rows[1], copy->from_stride, bytes, blocks, rows[0]);
    else
        for (int64_t i = 0; i < blocks; i++)
            memmove(rows[0] + i * copy->to_stride, rows[1] + i * copy->from_stride, (size_t)bytes);
}

bool tm_add_copy(tm_builder *builder, const gg_tensor *to, tm_operand rows, const gg_tensor *from) {
    tm_row_copy copy;
    if (!tm_plan_row_copy(builder, to, from, &copy)) return false;
    tm_step step = tm_step_over(builder, from, "copy", tm_copy_row, &copy, sizeof copy);
    step.operands[0] = rows;
    step.operands[0].row.bytes =
        (copy.length / copy.block_values - 1) * copy.to_stride + copy.block_bytes;
    step.operands[1] = tm_rows_of(builder, from);
    if (gg_has_dense_rows(to) && gg_has_dense_rows(from)) tm_share_long_rows(&step, &copy.length);
    tm_schedule_add_step(builder->schedule, &step);
    return true;
}
