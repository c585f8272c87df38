// The file that --save names.
#pragma once

#include "base/status.h"

// Says whether it can be written, before time is spent on what goes into it.
tunemul_status cli_check_saving(const char *path);

// Whether it is a file that holds something.
bool cli_replaces_content(const char *path);

// An older file is replaced whole or not at all.
tunemul_status cli_save(const char *path, const char *text);
