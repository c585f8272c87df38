// Types of 32-value blocks that have five bits, a minimum, or both.
#include "backends/cpu/x86/avx2_blocks.h"
#include "backends/cpu/x86/avx2_rounding.h"
#include "backends/cpu/x86/avx2_tile.h"

typedef struct activations {
    _Alignas(64) int8_t codes[8][32];
    float scale[8];
    float sum[8];           // of the rounded values
    int16_t centring[8][2]; // -16 times the sum of the codes that each half of a lane meets
} activations;

typedef struct panel {
    struct {
        __m256i codes[8][2];
        __m256 scale[2], minimum[2];
    } blocks[8];
} panel;

static void prepare(const float *x, int64_t count, void *unit) {
    activations *out = unit;
    __m256i blocks[8], lanes[8];
    float scales[8];
    tm_round_blocks(x, count, blocks, scales);
    memcpy(out->codes, blocks, sizeof blocks);
    memcpy(out->scale, scales, sizeof scales);
    tm_transpose_blocks(blocks, lanes);
    const __m256i sums = tm_sum_bytes(lanes, 8);
    _mm256_store_ps(out->sum, _mm256_mul_ps(tm_widen(sums), _mm256_loadu_ps(scales)));
    _mm256_store_si256((void *)out->centring, _mm256_mullo_epi16(sums, _mm256_set1_epi16(-16)));
}

static const tm_format format = {sizeof(activations), prepare};

TM_INLINE void unpack(const tm_panel_rows *w, int64_t first, int64_t count, size_t block_bytes,
                      tm_block_reader read, panel *out) {
    for (size_t side = 0; side < 2; side++) {
        const uint8_t *rows[8];
        memcpy(rows, w->rows + 8 * side, sizeof rows);
        for (int64_t b = 0; b < count / 32; b++) {
            tm_lane_weights block = {0};
            read(rows, (size_t)(first / 32 + b) * block_bytes, &block);
            TM_UNROLL for (int s = 0; s < 8; s++) out->blocks[b].codes[s][side] = block.codes[s];
            out->blocks[b].scale[side] = block.scale;
            out->blocks[b].minimum[side] = block.minimum;
        }
    }
}

// A 16-bit lane gathers 16 products. Those of five bits fit once centred: 16 * 16 * 127 = 32512.
TM_INLINE void tile_rows(bool five_bits, bool has_minimum, const panel *w, const activations *x,
                         int64_t count, float *totals, tm_upcoming *upcoming, size_t rows) {
    TM_KEEP_LOOP for (int64_t b = 0; b < count / 32; b++) {
        __m256i sums[TM_TILE_ROWS][2];
        TM_UNROLL for (size_t row = 0; row < rows; row++) {
            sums[row][0] = sums[row][1] = tm_broadcast_bytes(x[row].centring[b]);
        }
        tm_tile_products(w->blocks[b].codes, x->codes[b], sizeof *x, 8, five_bits, sums, upcoming,
                         rows);
        TM_UNROLL for (size_t i = 0; i < 2 * rows; i++) {
            const size_t row = i / 2, side = i % 2;
            __m256 total = _mm256_load_ps(totals + 8 * i);
            if (has_minimum)
                total = _mm256_fmadd_ps(_mm256_set1_ps(x[row].sum[b]), w->blocks[b].minimum[side],
                                        total);
            const __m256 dots =
                _mm256_mul_ps(tm_widen(sums[row][side]), _mm256_set1_ps(x[row].scale[b]));
            _mm256_store_ps(totals + 8 * i, _mm256_fmadd_ps(dots, w->blocks[b].scale[side], total));
        }
        tm_tile_keep_totals();
    }
}

TM_TILE_FUNCTION(tile_q4_1, TM_TILE_ROWS, tile_rows, false, true)
TM_TILE_FUNCTION(tile_five_bits, TM_TILE_ROWS, tile_rows, true, false)
TM_TILE_FUNCTION(tile_q5_1, TM_TILE_ROWS, tile_rows, true, true)

#define KERNEL(type, type_id, tile)                                                                \
    static void unpack_##type(const tm_panel_rows *w, int64_t first, int64_t count, void *out) {   \
        unpack(w, first, count, sizeof(tm_##type), tm_read_##type, out);                           \
    }                                                                                              \
    TM_TILE_KERNEL(type, type_id, format, TM_TILE_ROWS, tile)

KERNEL(q4_1, TUNEMUL_Q4_1, tile_q4_1);
KERNEL(q5_0, TUNEMUL_Q5_0, tile_five_bits);
KERNEL(q5_1, TUNEMUL_Q5_1, tile_q5_1);
KERNEL(mxfp4, TUNEMUL_MXFP4, tile_five_bits);
