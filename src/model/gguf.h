// The header of one GGUF file, version 2 or 3.
#pragma once

#include "model/header.h"
#include "model/reader.h"

// Reads on from the version. Adds the file's keys to `metadata` and its tensors to the model.
tunemul_status tm_gguf_read(tm_reader *reader, json_t *metadata, tm_model *model);

// Reads `count` pairs, and keeps those that tm_model describes.
tunemul_status tm_gguf_read_metadata(tm_reader *reader, int64_t count, json_t *metadata);
