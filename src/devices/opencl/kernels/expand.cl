// Decodes rows to F32, for SGEMM. Neighbouring work-items take neighbouring groups.
kernel __attribute__((reqd_work_group_size(ACROSS, DOWN, 1))) void
expand(bytes w, uint first_w_row, global float16 *values, uint rows, uint groups) {
    const uint group = get_global_id(0);
    if (group < rows * groups) values[group] = decode_in_row(row_at(w, first_w_row, groups), group);
}
