// A model's files: one, or the shards "NAME-00001-of-0000N.gguf" of a split model.
#pragma once

#include "model/header.h"

// Fills an empty model's metadata and tensors, from the path of any of its files.
tunemul_status tm_shards_read(const char *path, tm_model *model);
