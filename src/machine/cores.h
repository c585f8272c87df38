// What the kernels do differently on each microarchitecture, beyond its instruction set. A context
// starts from its CPU's row, and the tuner writes over that copy.
#pragma once

#include "machine/isa.h"

// Only the crossovers can change a result's bits, since they choose between ways to compute it.
typedef struct tm_core {
    const char *name;

    // The cache that weights are first asked into, 1 or 2. Intel's cores have few buffers at the
    // first level, and go further by way of the second.
    int prefetch_level;
    int near_bytes;   // at level 2, a dot kernel asks for them again this far before it reads them
    int stream_bytes; // how far ahead it asks where it reads one stream; with 0, a whole panel

    // A dot kernel's block of K, in units of X over all its rows: as many as stay in the
    // first-level cache beside passing weights.
    int cached_units;
    int dot_columns, tile_columns; // of a task, at most
    int task_rows;                 // at most; with 0, as many as the second-level cache holds
    // With too few tasks, they are narrowed down to this before their rows are cut. So it sets the
    // shape of the threads' grid.
    int grid_columns;
    int tasks_per_worker;
    int key_block;      // the keys whose values attention adds up in one sweep
    int attention_rows; // of a task, at most
    int fuses_gate;     // 1 to run a gate, its up matmul and their activation in one pass

    // The crossovers. The first three are the last batch of the quantized dot kernels, of f16's and
    // f32's, and of narrow tiles; with 0, each kernel's own stands.
    int quantized_dots_up_to, float_dots_up_to, narrow_up_to;
    int amx_from; // the first batch of the AMX tile, or 0 for none
    // Latent attention is expanded where that saves this percentage of the estimated work.
    int latent_saving;
} tm_core;

// The one with this name or, if that is NULL, that of a CPU of this tm_amd_family and set.
tunemul_status tm_find_core(const char *name, unsigned amd_family, tm_isa isa,
                            const tm_core **core);
