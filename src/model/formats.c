#include "model/formats.h"

#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "model/ggjt.h"
#include "model/gguf.h"

enum { MAGIC_BYTES = 4 };

static tunemul_status big_endian(void) {
    return TM_FAIL(TUNEMUL_UNSUPPORTED,
                   "a big-endian GGUF file; get the model's little-endian file instead");
}

// Their quantized blocks order nibbles differently, and llama.cpp's converter refuses those too.
static tunemul_status too_old(const char *format) {
    return TM_FAIL(
        TUNEMUL_UNSUPPORTED,
        "%s, a format older than this release reads; get a GGUF file of the model or, if "
        "it is a llama in f16 or f32, make one with llama.cpp's "
        "convert_llama_ggml_to_gguf.py",
        format);
}

static tunemul_status check_gguf_version(tm_reader *reader) {
    int64_t version;
    TM_TRY(tm_read_size(reader, 4, &version));
    if (version == 2 || version == 3) return TUNEMUL_OK;
    if (version != 0 && version % (1 << 24) == 0) return big_endian();
    return TM_FAIL(version > 3 ? TUNEMUL_NEWER : TUNEMUL_UNSUPPORTED,
                   "GGUF version %" PRId64 "; this release reads versions 2 and 3", version);
}

static tunemul_status read_ggjt(tm_reader *reader, json_t *metadata, tm_model *model) {
    int64_t version;
    TM_TRY(tm_read_size(reader, 4, &version));
    if (version == 2 || version == 3) return tm_ggjt_read(reader, version, metadata, model);
    if (version == 1) return too_old("GGJT version 1");
    return TM_FAIL(TUNEMUL_UNSUPPORTED,
                   "GGJT version %" PRId64
                   ", which llama.cpp never wrote; get a GGUF file of the model",
                   version);
}

static tunemul_status name_other_format(tm_reader *reader, const char magic[MAGIC_BYTES]) {
    // Other programs put other headers after these two, so nothing more is read.
    if (memcmp(magic, "fmgg", MAGIC_BYTES) == 0) return too_old("GGMF");
    if (memcmp(magic, "lmgg", MAGIC_BYTES) == 0) return too_old("unversioned GGML");
    if (memcmp(magic, "algg", MAGIC_BYTES) == 0)
        return TM_FAIL(TUNEMUL_UNSUPPORTED,
                       "GGLA, an old format of LoRA adapters; name the model that it adapts");
    if (memcmp(magic, "FUGG", MAGIC_BYTES) == 0) return big_endian();

    // What a download that went wrong leaves under a model's name.
    char start[24] = "";
    memcpy(start, magic, MAGIC_BYTES);
    TM_TRY(tm_read_bytes(reader, start + MAGIC_BYTES,
                         tm_min(reader->size, sizeof start - 1) - MAGIC_BYTES));
    const char *likeness = "";
    if (strcmp(start, "version https://git-lfs") == 0) likeness = ", but a Git LFS pointer to one";
    else if (memcmp(start + 7, "\0{\"", 3) == 0) likeness = "; it looks like safetensors";
    else if (start[0] == '<') likeness = "; it looks like a web page";
    return TM_FAIL(TUNEMUL_DAMAGED, "not a GGUF file%s", likeness);
}

tunemul_status tm_format_read(tm_reader *reader, json_t *metadata, tm_model *model) {
    if (reader->size == 0) return TM_FAIL(TUNEMUL_DAMAGED, "not a GGUF file: it is empty");
    char magic[MAGIC_BYTES];
    TM_TRY(tm_read_bytes(reader, magic, sizeof magic));
    if (memcmp(magic, "tjgg", sizeof magic) == 0) return read_ggjt(reader, metadata, model);
    if (memcmp(magic, "GGUF", sizeof magic) != 0) return name_other_format(reader, magic);
    TM_TRY(check_gguf_version(reader));
    return tm_gguf_read(reader, metadata, model);
}
