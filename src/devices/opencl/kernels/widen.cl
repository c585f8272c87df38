// Adds the half-precision sums over one stretch of K to Y, undoing what `narrow` scaled.
kernel __attribute__((reqd_work_group_size(ACROSS, DOWN, 1))) void
widen(global const half *sums, global const int *x_exponents, global const int *w_exponents,
      global float *y, uint columns, uint is_first) {
    const uint column = get_global_id(0), row = get_global_id(1), at = row * columns + column;
    if (column >= columns) return;
    const float sum = ldexp(vload_half(at, sums), x_exponents[row] + w_exponents[column]);
    y[at] = is_first ? sum : y[at] + sum;
}
