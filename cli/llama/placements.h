// The ways of placing llama.cpp's threads that are worth timing on this machine.
#pragma once

#include "machine/machine.h"

enum { LLAMA_MOST_PLACEMENTS = 10, LLAMA_MASK_PROCESSORS = 512 };

typedef struct llama_placement {
    int threads;
    char mask[LLAMA_MASK_PROCESSORS / 4 + 3]; // for -C, with one processor for each thread; or ""
} llama_placement;

typedef struct llama_placements {
    llama_placement items[LLAMA_MOST_PLACEMENTS];
    size_t count;
} llama_placements;

// The first is `usual_threads` with no mask. No other has more threads than the machine allows.
tunemul_status llama_list_placements(const tm_machine *machine, int usual_threads,
                                     llama_placements *placements);
