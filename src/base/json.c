#include "base/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/memory.h"

tunemul_status tm_json_read_text(FILE *file, tm_json_limits limits, char **text, size_t *bytes) {
    *text = NULL;
    *bytes = 0;
    for (size_t room = 1 << 16; *bytes <= limits.bytes && !feof(file); room *= 2) {
        if (room > limits.bytes) room = limits.bytes + 1;
        char *longer = tm_resize_array(*text, room, 1);
        if (!longer) return TM_OUT_OF_MEMORY();
        *text = longer;
        *bytes += fread(longer + *bytes, 1, room - *bytes, file);
        if (ferror(file)) return TM_FAIL(TUNEMUL_IO, "%s", strerror(errno));
    }
    return TUNEMUL_OK;
}

static bool starts_with(const char *text, size_t bytes, const char *start) {
    return bytes >= strlen(start) && memcmp(text, start, strlen(start)) == 0;
}

static tunemul_status check_text(const char *text, size_t bytes, tm_json_limits limits) {
    if (bytes == 0) return TM_FAIL(TUNEMUL_DAMAGED, "it is empty");
    if (starts_with(text, bytes, "GGUF")) return TM_FAIL(TUNEMUL_DAMAGED, "it is a model");
    if (starts_with(text, bytes, "\xff\xfe") || starts_with(text, bytes, "\xfe\xff"))
        return TM_FAIL(TUNEMUL_DAMAGED, "it is in UTF-16; save it as UTF-8");
    if (bytes > limits.bytes)
        return TM_FAIL(TUNEMUL_DAMAGED, "it is larger than %zu MiB", limits.bytes >> 20);
    size_t values = 0; // each but the outermost follows one of these marks
    for (size_t i = 0; i < bytes; i++) values += text[i] == ',' || text[i] == '[' || text[i] == '{';
    if (values <= limits.values) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_DAMAGED, "it has over %zu values", limits.values);
}

tunemul_status tm_json_parse(const char *text, size_t bytes, tm_json_limits limits, size_t flags,
                             json_t **document) {
    *document = NULL;
    TM_TRY(check_text(text, bytes, limits));
    const size_t mark = starts_with(text, bytes, "\xef\xbb\xbf") ? 3 : 0;
    const tm_locales locales = tm_enter_c_locale();
    json_error_t error;
    errno = 0;
    *document = json_loadb(text + mark, bytes - mark, flags, &error);
    // Jansson calls most failures to allocate an invalid token, or nothing at all.
    const bool lacked_memory = errno == ENOMEM;
    tm_leave_c_locale(locales);
    if (*document) return TUNEMUL_OK;
    if (lacked_memory || error.text[0] == '\0') return TM_OUT_OF_MEMORY();
    return TM_FAIL(TUNEMUL_DAMAGED, "line %d: %s", error.line, error.text);
}

// Not json_dumps, which allocates with whatever functions the program gave Jansson.
tunemul_status tm_json_write_text(const json_t *document, size_t flags, char **text) {
    const tm_locales locales = tm_enter_c_locale();
    const size_t bytes = json_dumpb(document, NULL, 0, flags);
    *text = bytes > 0 ? calloc(bytes + 2, 1) : NULL;
    const bool written = *text && json_dumpb(document, *text, bytes, flags) == bytes;
    tm_leave_c_locale(locales);
    if (written) {
        (*text)[bytes] = '\n';
        return TUNEMUL_OK;
    }
    free(*text);
    *text = NULL;
    return TM_OUT_OF_MEMORY();
}
