// Reads a file's header front to back, and never past the file's end. Messages name no path.
#pragma once

#include <stdio.h>

#include "model/remote.h"

typedef struct tm_reader {
    FILE *file; // NULL for a remote one
    const tm_remote *remote;
    void *remote_file;
    int64_t size, position;
    int64_t weight_bytes; // those before `position`, which are no part of the header
} tm_reader;

// Needs closing only after success.
tunemul_status tm_reader_open(const char *path, tm_reader *reader);
void tm_reader_close(tm_reader *reader);

// Fails unless that many more bytes are there, and a header can be that long.
tunemul_status tm_reader_expect(const tm_reader *reader, int64_t bytes);

// Fails unless the file reaches to where a tensor ends.
tunemul_status tm_reader_expect_weights(const tm_reader *reader, int64_t end);

tunemul_status tm_read_bytes(tm_reader *reader, void *data, int64_t bytes);
tunemul_status tm_read_past(tm_reader *reader, int64_t bytes);

// Passes over weights that lie between parts of a header.
tunemul_status tm_read_past_weights(tm_reader *reader, int64_t bytes);

// Little-endian numbers of up to 8 bytes. A size beyond an int64_t is TM_TOO_LARGE.
tunemul_status tm_read_bits(tm_reader *reader, int bytes, uint64_t *bits);
tunemul_status tm_read_size(tm_reader *reader, int bytes, int64_t *size);

// Fails beyond `most`, with a message in which `what` follows the number.
tunemul_status tm_read_count(tm_reader *reader, int bytes, int64_t most, const char *what,
                             int64_t *count);
