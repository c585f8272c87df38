// The headers of a GGJT file, llama.cpp's format before GGUF. The architecture is always llama.
#pragma once

#include "model/header.h"
#include "model/reader.h"

// Reads on from the version, which is 2 or 3. Keys and tensors get the names that GGUF gives them.
tunemul_status tm_ggjt_read(tm_reader *reader, int64_t version, json_t *metadata, tm_model *model);
