// Decodes one row for each work-group to halves, for HGEMM. A power of two brings the row's largest
// value to between 4 and 8, so that no sum of 512 products overflows, whatever the inputs' range.
kernel __attribute__((reqd_work_group_size(ACROSS, DOWN, 1))) void
narrow(bytes w, uint first_w_row, global half *values, global int *exponents, uint groups) {
    const uint lane = get_local_id(0), row = get_group_id(0);
    const bytes source = row_at(w, first_w_row + row, groups);
    local float peaks[ACROSS];
    float16 largest = 0;
    for (uint group = lane; group < groups; group += ACROSS)
        largest = fmax(largest, fabs(decode_in_row(source, group)));
    const float8 eight = fmax(largest.lo, largest.hi);
    const float4 four = fmax(eight.lo, eight.hi);
    peaks[lane] = fmax(fmax(four.x, four.y), fmax(four.z, four.w));
    barrier(CLK_LOCAL_MEM_FENCE);

    float peak = 0;
    for (uint other = 0; other < ACROSS; other++) peak = fmax(peak, peaks[other]);
    const int exponent = max((as_int(peak) >> 23) - 127 - 2, -127);
    if (lane == 0) exponents[row] = exponent;
    const float scale = as_float((127 - exponent) << 23);
    for (uint group = lane; group < groups; group += ACROSS)
        vstore_half16(decode_in_row(source, group) * scale, row * groups + group, values);
}
