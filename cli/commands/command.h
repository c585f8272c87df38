// What a subcommand gives to main. A new one is one file, and one row of the table in main.c.
#pragma once

#include "cli/options/options.h"

typedef struct cli_command {
    const char *name;
    const char *summary;     // one line
    const char *usage;       // whole lines, here and below
    const char *description; // what the options' own lines do not say
    const char *examples;
    cli_accepts accepts;
    int (*run)(const cli_options *options); // returns the exit status
} cli_command;
