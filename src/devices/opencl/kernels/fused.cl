// Decodes and multiplies in registers, for small batches. A work-group has DOWN teams of ACROSS
// lanes. A team sums ROWS x COLUMNS outputs, its lanes taking neighbouring runs of 32 weights, so
// that together they read one stretch of each row.
#if ACROSS == 1
// A team of one suits a CPU, whose vectors run along the row and whose cache holds X.
typedef float16 partial;
INLINE partial add_products(partial sum, float16 a, float16 b) { return sum + a * b; }

INLINE float total(partial sum) {
    const float4 four = sum.lo.lo + sum.lo.hi + sum.hi.lo + sum.hi.hi;
    return four.x + four.y + four.z + four.w;
}
#else
typedef float2 partial;

INLINE partial add_products(partial sum, float16 a, float16 b) {
    return sum + a.s01 * b.s01 + a.s23 * b.s23 + a.s45 * b.s45 + a.s67 * b.s67 + a.s89 * b.s89 +
           a.sab * b.sab + a.scd * b.scd + a.sef * b.sef;
}

INLINE float total(partial sum) { return sum.x + sum.y; }
#endif

kernel __attribute__((reqd_work_group_size(ACROSS, DOWN, 1))) void
fused(bytes w, uint first_w_row, global const float4 *x, global float *y, uint rows, uint columns,
      uint groups) {
    const uint lane = get_local_id(0), team = get_local_id(1), runs = groups / 2;
    const uint first_column = (get_group_id(0) * DOWN + team) * COLUMNS;
    const uint first_row = get_group_id(1) * ROWS;
#if ACROSS > 1
    // The ninth vector of each run keeps neighbouring lanes in different banks.
    local float4 staged[ROWS][ACROSS][9];
    local float totals[DOWN][ROWS * COLUMNS][ACROSS + 1];
#endif
    // Past an edge the last row or column is computed again, and not stored.
    bytes weights[COLUMNS];
    partial sums[ROWS][COLUMNS];
    UNROLLED for (uint c = 0; c < COLUMNS; c++) {
        weights[c] = row_at(w, first_w_row + min(first_column + c, columns - 1), groups);
        UNROLLED for (uint r = 0; r < ROWS; r++) sums[r][c] = 0;
    }

    for (uint first_run = 0; first_run < runs; first_run += ACROSS) {
        const uint run = first_run + lane;
#if ACROSS > 1
        for (uint i = team * ACROSS + lane; i < ROWS * ACROSS * 8; i += DOWN * ACROSS) {
            const uint r = i / (ACROSS * 8), at = i % (ACROSS * 8);
            staged[r][at / 8][at % 8] =
                x[min(first_row + r, rows - 1) * runs * 8 + min(first_run * 8 + at, runs * 8 - 1)];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
        if (run < runs) {
            UNROLLED for (uint side = 0; side < 2; side++) {
                float16 values[COLUMNS];
                UNROLLED for (uint c = 0; c < COLUMNS; c++)
                    values[c] = decode_in_row(weights[c], 2 * run + side);
                UNROLLED for (uint r = 0; r < ROWS; r++) {
#if ACROSS > 1
                    local const float4 *at = &staged[r][lane][4 * side];
                    const float16 inputs = (float16)(at[0], at[1], at[2], at[3]);
#else
                    const uint at = min(first_row + r, rows - 1) * groups + 2 * run + side;
                    const float16 inputs = ((global const float16 *)x)[at];
#endif
                    UNROLLED for (uint c = 0; c < COLUMNS; c++)
                        sums[r][c] = add_products(sums[r][c], values[c], inputs);
                }
            }
        }
#if ACROSS > 1
        barrier(CLK_LOCAL_MEM_FENCE);
#endif
    }

#if ACROSS > 1
    UNROLLED for (uint i = 0; i < ROWS * COLUMNS; i++)
        totals[team][i][lane] = total(sums[i / COLUMNS][i % COLUMNS]);
    barrier(CLK_LOCAL_MEM_FENCE);
    const uint row = first_row + lane / COLUMNS, column = first_column + lane % COLUMNS;
    if (lane < ROWS * COLUMNS && row < rows && column < columns) {
        float sum = 0;
        for (uint other = 0; other < ACROSS; other++) sum += totals[team][lane][other];
        y[row * columns + column] = sum;
    }
#else
    UNROLLED for (uint i = 0; i < ROWS * COLUMNS; i++) {
        const uint row = first_row + i / COLUMNS, column = first_column + i % COLUMNS;
        if (row < rows && column < columns)
            y[row * columns + column] = total(sums[i / COLUMNS][i % COLUMNS]);
    }
#endif
}
