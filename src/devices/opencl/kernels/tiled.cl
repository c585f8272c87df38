// Decodes a tile of weights into local memory, 32 deep, and multiplies it by a tile of X. Each of
// the ACROSS x DOWN work-items sums ROWS x COLUMNS outputs.
#define TILE_ROWS (DOWN * ROWS)
#define TILE_COLUMNS (ACROSS * COLUMNS)
#define PASTE(name, count) name##count
#define WIDE(name, count) PASTE(name, count)
typedef WIDE(float, COLUMNS) strip;

kernel __attribute__((reqd_work_group_size(ACROSS, DOWN, 1))) void
tiled(bytes w, uint first_w_row, global const float4 *x, global float *y, uint rows, uint columns,
      uint groups) {
    const uint across = get_local_id(0), down = get_local_id(1), item = down * ACROSS + across;
    const uint first_column = get_group_id(0) * TILE_COLUMNS;
    const uint first_row = get_group_id(1) * TILE_ROWS;
    local strip weights[32][ACROSS];
    local float4 inputs[TILE_ROWS][9]; // the ninth keeps neighbouring rows in different banks
    strip sums[ROWS];
    UNROLLED for (uint r = 0; r < ROWS; r++) sums[r] = 0;

    for (uint group = 0; group < groups; group += 2) {
        // Past an edge the last row or column is computed again, and not stored.
        for (uint i = item; i < 2 * TILE_COLUMNS; i += ACROSS * DOWN) {
            const uint column = i % TILE_COLUMNS, side = i / TILE_COLUMNS;
            const uint w_row = first_w_row + min(first_column + column, columns - 1);
            float values[16];
            vstore16(decode_in_row(row_at(w, w_row, groups), group + side), 0, values);
            UNROLLED for (uint j = 0; j < 16; j++)
                ((local float *)weights[16 * side + j])[column] = values[j];
        }
        for (uint i = item; i < 8 * TILE_ROWS; i += ACROSS * DOWN)
            inputs[i / 8][i % 8] =
                x[(min(first_row + i / 8, rows - 1) * groups + group) * 4 + i % 8];
        barrier(CLK_LOCAL_MEM_FENCE);

        _Pragma("unroll 4") for (uint depth = 0; depth < 32; depth++) {
            const strip line = weights[depth][across];
            UNROLLED for (uint r = 0; r < ROWS; r++)
                sums[r] += ((local const float *)inputs[r * DOWN + down])[depth] * line;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    UNROLLED for (uint r = 0; r < ROWS; r++) {
        const uint row = first_row + r * DOWN + down, column = first_column + across * COLUMNS;
        float values[COLUMNS];
        WIDE(vstore, COLUMNS)(sums[r], 0, values);
        const uint end = row < rows ? min(column + COLUMNS, columns) : 0;
        _Pragma("unroll 1") for (uint c = column; c < end; c++)
            y[row * columns + c] = values[c - column];
    }
}
