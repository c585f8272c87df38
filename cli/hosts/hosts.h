// Finding the programs that have ggml in them, by their files alone: none is run or loaded.
#pragma once

#include "base/libraries.h"

// The plug-in's name among a host's CPU libraries, and its name there until it has been tried.
#define CLI_DROP_IN TM_LIBRARY("ggml-cpu-tunemul")
#define CLI_DROP_IN_DRAFT CLI_DROP_IN ".new"

typedef enum cli_host_kind {
    CLI_NO_HOST,
    CLI_HOST_LOADS_BACKENDS,
    CLI_HOST_LINKS_BACKENDS,
    CLI_HOST_IS_STATIC,
    CLI_HOST_IS_FORK
} cli_host_kind;

typedef struct cli_host {
    const char *name; // such as "Ollama"
    cli_host_kind kind;
    char folder[TM_PATH_BYTES];  // of its CPU libraries, or else of its program
    char library[TM_PATH_BYTES]; // one of those, if it loads them
    char program[TM_PATH_BYTES]; // "" if it has none that we know
    // With these the program loads its backends and ends, and changes nothing. NULL ends them.
    const char *const *brief_arguments;
    bool has_tunemul;
} cli_host;

typedef struct cli_hosts {
    cli_host *items; // released with free()
    size_t count;
} cli_hosts;

// `folder` holds a host's programs or CPU libraries, or is the prefix above them. Without one, this
// looks on PATH, in the current folder and where installers put them.
tunemul_status cli_find_hosts(const char *folder, cli_hosts *hosts);

// Why the drop-in is no use to the host, and what to do; or NULL.
const char *cli_host_obstacle(const cli_host *host);
