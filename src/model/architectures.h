// What llama.cpp knows of an architecture and its files do not say, as of build 9222.
#pragma once

#include "base/status.h"

typedef struct tm_architecture {
    const char *name;
    bool has_windows; // others ignore a window that their file states
    int period;       // of layers, the last of which sees the whole context
    int window;       // for a file that states none
    bool chunked;     // the window starts anew at each multiple of its length
} tm_architecture;

// Finds only decoders whose layers are attention over a cache and a feed-forward network. `name`
// may be NULL.
bool tm_architecture_find(const char *name, tm_architecture *found);
