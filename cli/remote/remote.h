#pragma once

// Lets the library read `model` if it is a remote one. Returns the name to use, which has no
// secrets.
const char *cli_allow_remote(const char *model);
