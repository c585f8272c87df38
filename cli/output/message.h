// Standard error: messages, the progress bar, and the exit status that goes with a failure.
#pragma once

#include "base/status.h"

enum { CLI_DONE = 0, CLI_FAILED = 1, CLI_USAGE = 2, CLI_INTERRUPTED = 130 };

// One line, with nothing in it that a terminal would act on.
void cli_say(const char *format, ...) TM_PRINTF(1, 2);

// The exit status for a library status. Says the last error, unless that status is TUNEMUL_OK.
int cli_finish(tunemul_status status);

// Draws the bar if standard error is a terminal. Cheap enough to call at any rate.
void cli_progress(double fraction_done, const char *format, ...) TM_PRINTF(2, 3);
// The same before a long wait, so it is drawn however recent the last one was.
void cli_progress_now(double fraction_done, const char *format, ...) TM_PRINTF(2, 3);
void cli_progress_clear(void);

// Exits if memory ran out. Jansson allocates through it too, so building JSON needs no checks.
void *cli_allocate(size_t bytes) __attribute__((returns_nonnull));
