// Which format a file is in.
#pragma once

#include "model/header.h"
#include "model/reader.h"

// Adds a GGUF or GGJT file's keys to `metadata` and its tensors to the model. Says what any other
// file is.
tunemul_status tm_format_read(tm_reader *reader, json_t *metadata, tm_model *model);
