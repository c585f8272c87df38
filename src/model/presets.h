// Well-known models, to tune for without their files.
#pragma once

#include "model/header.h"

// Fills an empty model's metadata and tensors as a file would. `text` is NAME:TYPE or NAME:MIX.
tunemul_status tm_preset_build(const char *text, tm_model *model);
