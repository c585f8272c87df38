// The contract between CPU kernels and the driver.
//
// Kernels work on panels of 16 or 32 weight rows, which are columns of Y, and on units of up to 256
// values along K. They never allocate or schedule, and they must:
//
// - take weights at any address, and read no byte past a matrix's. A dot kernel lets a row's short
//   last unit run on into the next row, against zeros, so an infinite scale there spoils both;
// - make every output of a row not finite if that row of X holds a NaN or an infinity;
// - give a row the same result whatever the other rows hold and, untuned, the same bits at every
//   batch up to 8;
// - err at most 1.15 times as much as ggml's quantization of X, whether X is Gaussian, uniform, of
//   one sign or has outliers;
// - be right for every bit pattern of a block, and for any finite activations in the range of bf16.
//
// Activations are quantized to +-127, never -128. Without VNNI, widening 16-bit sums costs as much
// as the multiply, so kernels add in 16 bits for as long as the sums fit. Where that depends on the
// activations, a unit with large values is marked heavy and is widened twice as often, which costs
// time but no accuracy. A panel's rows are too short for the hardware to prefetch, so kernels do it
// themselves, in order: on a Zen 3, skipping every other line halves the read speed.
#pragma once

#include "backends/backend.h"
#include "machine/cores.h"
#include "simd/inline.h"

enum { TM_PANEL = 16, TM_WIDEST_PANEL = 32, TM_UNIT = TM_MAX_BLOCK_VALUES };

// Calls an inline function with `rows` as a constant last argument, so that its loops unroll and
// its sums stay in registers.
#define TM_WITH_ROWS(rows, most, function, ...)                                                    \
    do {                                                                                           \
        _Static_assert((most) <= 6, "add cases");                                                  \
        if ((most) == 1 || (rows) == (most)) function(__VA_ARGS__, most);                          \
        else if ((most) > 5 && (rows) == 5) function(__VA_ARGS__, 5);                              \
        else if ((most) > 4 && (rows) == 4) function(__VA_ARGS__, 4);                              \
        else if ((most) > 3 && (rows) == 3) function(__VA_ARGS__, 3);                              \
        else if ((rows) == 2) function(__VA_ARGS__, 2);                                            \
        else function(__VA_ARGS__, 1);                                                             \
    } while (0)

// How a kernel wants its activations. The rows of one unit follow each other, `unit_bytes` apart.
typedef struct tm_format {
    int64_t unit_bytes; // a multiple of 64, as is each unit's address
    // `count` is a multiple of the weights' block length. A NaN or an infinity among the values
    // must make every output that uses this unit not finite.
    void (*prepare)(const float *x, int64_t count, void *unit);
} tm_format;

// A panel's weights, in place and with no alignment. Past the matrix's end, its last row repeats.
typedef struct tm_panel_rows {
    const tm_type *type;
    int64_t block_stride; // the block's size, unless the kernel is `strided`
    int64_t row_stride;
    int64_t ahead; // for a dot kernel: bytes from here to the panel that follows, or 0 if none does
    // How many of the matrix's own bytes directly follow each of these rows, at least.
    int64_t bytes_after;
    const tm_core *core;
    const uint8_t *rows[TM_WIDEST_PANEL];
} tm_panel_rows;

// Weights that will be needed soon, so that memory can work while a tile computes. Requests must be
// spread over the tile: a burst of them stalls the core for as long as the loads would have.
typedef struct tm_upcoming {
    const uint8_t *at;
    int64_t bytes;
    bool directly; // into the first-level cache
    // For a kernel with `wide_columns`, its share of the next unit of X.
    const char *x;
    int64_t x_bytes;
} tm_upcoming;

// What a kernel displaces of its thread's state.
typedef struct tm_thread_state {
    _Alignas(64) uint8_t bytes[64];
} tm_thread_state;

// Row r and column c of a kernel's outputs are at totals[r * columns + c], aligned to 64 bytes.
typedef struct tm_kernel {
    const char *name;  // follows that of the instruction set
    tunemul_type type; // or TM_ANY_TYPE
    tm_isa isa;
    bool strided; // accepts rows whose blocks are not consecutive
    const tm_format *format;
    int rows;    // the most activation rows in one call
    int columns; // in a panel: TM_PANEL or, for a tile kernel, TM_WIDEST_PANEL
    // Untuned, a dot kernel is taken up to here, and a tile kernel on narrow tasks. Below 128.
    int small_batch;
    // 0, unless it is so fast that X must serve this many columns for each trip from the outer
    // cache. Its panels are then taken one at a time.
    int wide_columns;
    // NULL, or called before and after each run of calls on a thread.
    void (*enter)(tm_thread_state *displaced);
    void (*leave)(const tm_thread_state *displaced);

    // A dot kernel, for small batches, streams the weights once and sets the totals.
    void (*dot)(const tm_panel_rows *w, int64_t k, const void *x, int64_t x_unit_stride, int rows,
                float *totals);

    // A tile kernel, for large ones, unpacks a unit of a panel once, and adds its product with each
    // group of rows to their totals. `first` and `count` are in values.
    int64_t unpacked_bytes; // a multiple of 64, as is the address
    void (*unpack)(const tm_panel_rows *w, int64_t first, int64_t count, void *unpacked);
    void (*tile)(const void *unpacked, const void *x, int64_t count, int rows, float *totals,
                 const tm_upcoming *upcoming);
} tm_kernel;

// Ends with NULL. Untuned, an earlier kernel is preferred.
extern const tm_kernel *const tm_kernels[];
