#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "simd/amx.h"
#include "types/half.h"

enum { MATRICES = 8, MOST_ROWS = 16, MOST_LANES = 16 };

static _Thread_local tm_matrix_shapes current;
static _Thread_local uint32_t lanes[MATRICES][MOST_ROWS][MOST_LANES];

static void require(int condition, const char *fault) {
    if (condition) return;
    fprintf(stderr, "AMX fault: %s\n", fault);
    abort();
}

static void require_usable(int matrix) {
    require(current.palette == 1 && matrix < MATRICES && current.rows[matrix] > 0,
            "a register has no shape");
    require(current.row_bytes[matrix] % 4 == 0, "a row is not whole lanes");
}

void tm_get_matrix_shapes(tm_matrix_shapes *shapes) { *shapes = current; }

void tm_set_matrix_shapes(const tm_matrix_shapes *shapes) {
    memset(lanes, 0, sizeof lanes);
    current = shapes->palette == 0 ? (tm_matrix_shapes){0} : *shapes;
    require(current.palette <= 1, "no such palette");
    for (size_t i = 0; i < sizeof current.reserved; i++)
        require(current.reserved[i] == 0, "a reserved byte is set");
    for (int i = 0; i < 2 * MATRICES; i++) {
        require(current.rows[i] <= (i < MATRICES ? MOST_ROWS : 0) &&
                    current.row_bytes[i] <= 4 * MOST_LANES &&
                    !current.rows[i] == !current.row_bytes[i],
                "no such shape");
    }
}

void tm_load_matrix(int matrix, const void *from, int64_t stride) {
    require_usable(matrix);
    memset(lanes[matrix], 0, sizeof lanes[matrix]);
    for (int row = 0; row < current.rows[matrix]; row++)
        memcpy(lanes[matrix][row], (const char *)from + row * stride, current.row_bytes[matrix]);
}

void tm_store_matrix(int matrix, void *to, int64_t stride) {
    require_usable(matrix);
    for (int row = 0; row < current.rows[matrix]; row++)
        memcpy((char *)to + row * stride, lanes[matrix][row], current.row_bytes[matrix]);
}

// Subnormal operands and results are taken for zeros.
static float flush(float value) { return fabsf(value) < 0x1p-126F ? 0 : value; }

static float member(uint32_t pair, int which) {
    return flush(tm_float_from_bits(which ? pair & 0xffff0000 : pair << 16));
}

void tm_add_matrix_product(int sums, int x, int w) {
    require_usable(sums);
    require_usable(x);
    require_usable(w);
    require(sums != x && sums != w && x != w, "a register is named twice");
    require(current.rows[sums] == current.rows[x] && current.row_bytes[x] / 4 == current.rows[w] &&
                current.row_bytes[sums] == current.row_bytes[w],
            "the shapes do not fit together");
    float weights[MOST_ROWS][2][MOST_LANES];
    for (int i = 0; i < MOST_ROWS * 2 * MOST_LANES; i++)
        weights[i / 32][i / 16 % 2][i % 16] = member(lanes[w][i / 32][i % 16], i / 16 % 2);
    for (int m = 0; m < current.rows[sums]; m++) {
        float parts[2][MOST_LANES] = {0}; // the pairs' first members, and their second
        for (int i = 0; i < 2 * current.rows[w]; i++) {
            const double value = member(lanes[x][m][i / 2], i % 2);
            for (int n = 0; n < MOST_LANES; n++)
                parts[i % 2][n] =
                    flush((float)(parts[i % 2][n] + value * weights[i / 2][i % 2][n]));
        }
        for (int n = 0; n < current.row_bytes[sums] / 4; n++) {
            const float sum = flush(flush(tm_float_from_bits(lanes[sums][m][n])) +
                                    flush(parts[0][n] + parts[1][n]));
            memcpy(&lanes[sums][m][n], &sum, sizeof sum);
        }
    }
}
