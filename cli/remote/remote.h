#pragma once

#include "model/remote.h"

extern const tm_remote cli_remote;
