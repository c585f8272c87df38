// Getting the plug-in's loader into the programs that this process starts or becomes.
#pragma once

#include "tunemul.h"

// Sets the environment.
tunemul_status cli_preload(void);

// Runs the command in place of this program. It returns, with errno set, only if it cannot.
void cli_become(char **command);
