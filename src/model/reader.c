#include "model/reader.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/files.h"
#include "base/size.h"

// Vocabularies make real headers tens of MiB long. This bounds the time that a false one takes.
enum { LONGEST_HEADER_MIB = 256 };

tunemul_status tm_reader_open(const char *path, tm_reader *reader) {
    if (tm_is_remote(path)) {
        *reader = (tm_reader){0};
        TM_TRY(tm_remote_get(&reader->remote));
        return reader->remote->open(path, &reader->remote_file, &reader->size);
    }
    // Asked first, since opening a pipe would wait for its writer.
    tm_file_facts facts;
    if (!tm_file_describe(path, &facts)) return TM_FAIL(TUNEMUL_IO, "%s", strerror(errno));
    if (facts.is_folder) return TM_FAIL(TUNEMUL_IO, "this is a directory; name a GGUF file in it");
    if (!facts.is_regular) return TM_FAIL(TUNEMUL_IO, "not a regular file");
    *reader = (tm_reader){.file = tm_file_open(path, TM_FILE_READ), .size = facts.bytes};
    return reader->file ? TUNEMUL_OK : TM_FAIL(TUNEMUL_IO, "%s", strerror(errno));
}

void tm_reader_close(tm_reader *reader) {
    if (reader->file) fclose(reader->file);
    else reader->remote->close(reader->remote_file);
}

tunemul_status tm_reader_expect(const tm_reader *reader, int64_t bytes) {
    const int64_t end = tm_add(reader->position, bytes);
    if (end - reader->weight_bytes > (int64_t)LONGEST_HEADER_MIB << 20)
        return TM_FAIL(TUNEMUL_DAMAGED,
                       "damaged: a count before byte %" PRId64 " makes the header over %d MiB long",
                       reader->position, LONGEST_HEADER_MIB);
    if (end <= reader->size) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_DAMAGED,
                   "truncated: the file ends inside its header, after %" PRId64 " bytes",
                   reader->size);
}

tunemul_status tm_reader_expect_weights(const tm_reader *reader, int64_t end) {
    if (end <= reader->size) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_DAMAGED,
                   "truncated: its tensors need %" PRId64 " bytes, and the file has %" PRId64, end,
                   reader->size);
}

tunemul_status tm_read_bytes(tm_reader *reader, void *data, int64_t bytes) {
    TM_TRY(tm_reader_expect(reader, bytes));
    if (!reader->file)
        TM_TRY(reader->remote->read(reader->remote_file, reader->position, data, bytes));
    else if (fread(data, 1, (size_t)bytes, reader->file) != (size_t)bytes)
        return TM_FAIL(TUNEMUL_IO, "%s",
                       ferror(reader->file) ? strerror(errno) : "truncated while it was read");
    reader->position += bytes;
    return TUNEMUL_OK;
}

tunemul_status tm_read_past(tm_reader *reader, int64_t bytes) {
    // Seeking would cost a system call for each word of a vocabulary.
    char unused[256];
    if (bytes <= (int64_t)sizeof unused) return tm_read_bytes(reader, unused, bytes);
    TM_TRY(tm_reader_expect(reader, bytes));
    if (reader->file && !tm_file_skip(reader->file, bytes))
        return TM_FAIL(TUNEMUL_IO, "%s", strerror(errno));
    reader->position += bytes;
    return TUNEMUL_OK;
}

tunemul_status tm_read_past_weights(tm_reader *reader, int64_t bytes) {
    TM_TRY(tm_reader_expect_weights(reader, tm_add(reader->position, bytes)));
    reader->weight_bytes += bytes;
    return tm_read_past(reader, bytes);
}

tunemul_status tm_read_bits(tm_reader *reader, int bytes, uint64_t *bits) {
    uint8_t data[sizeof *bits] = {0};
    TM_TRY(tm_read_bytes(reader, data, bytes));
    *bits = 0;
    for (size_t i = 0; i < sizeof data; i++) *bits |= (uint64_t)data[i] << (8 * i);
    return TUNEMUL_OK;
}

tunemul_status tm_read_size(tm_reader *reader, int bytes, int64_t *size) {
    uint64_t bits;
    TM_TRY(tm_read_bits(reader, bytes, &bits));
    *size = bits > INT64_MAX ? TM_TOO_LARGE : (int64_t)bits;
    return TUNEMUL_OK;
}

tunemul_status tm_read_count(tm_reader *reader, int bytes, int64_t most, const char *what,
                             int64_t *count) {
    uint64_t claimed;
    TM_TRY(tm_read_bits(reader, bytes, &claimed));
    if (claimed > (uint64_t)most)
        return TM_FAIL(TUNEMUL_DAMAGED, "damaged: it claims %" PRIu64 " %s", claimed, what);
    *count = (int64_t)claimed;
    return TUNEMUL_OK;
}
