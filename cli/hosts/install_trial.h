// Trying the drop-in in a child process, where a crash or a hang harms no one.
#pragma once

#include "cli/hosts/hosts.h"

// Has the file, among a host's CPU libraries, compute a layer as they do. No host need see it yet.
tunemul_status cli_try_file(const char *path);

// In the child that does so, it is true, and gives the exit status.
bool cli_is_trial_child(int *status);

// Starts the host's own program, which must take the drop-in, and end as it does without.
tunemul_status cli_try_program(const cli_host *host, bool *starts);
