// Keeps the program's signal handlers from a driver that installs its own, as PoCL and LLVM do.
#pragma once

// Pairs may nest, and overlap between threads: the first saves, and the last restores.
void tm_signals_save(void);
void tm_signals_restore(void);
