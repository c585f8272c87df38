// Warning of a llama.cpp that starts without the plug-in. The loader cannot speak where it is never
// loaded, so a process of ours waits for its sign, which is that it removes a file.
#pragma once

#include "base/text.h"

// For a command that this process is about to become. Does nothing unless that starts llama.cpp.
// `notice` gets the file's path: remove it if the command cannot be run.
void cli_start_watcher(char *const *command, char notice[TM_PATH_BYTES]);
