// What commands set up before they measure: a context, and a way to stop.
#pragma once

#include "api/context.h"
#include "cli/options/options.h"

// Applies -t and --store, checks --backend, and sends the log to standard error. The tuner borrows
// as the plug-in's does, and a store that cannot be used gets a warning. `*context` needs
// destroying whatever the status.
tunemul_status cli_open_context(const cli_options *options, tunemul_context **context);

// The same, but a damaged or newer store is a failure, and stale entries are explained.
tunemul_status cli_open_store(const cli_options *options, tunemul_context **context);

// From here on Ctrl-C only makes cli_interrupted() true, unless it is pressed again later.
void cli_catch_interrupts(void);
bool cli_interrupted(void);
