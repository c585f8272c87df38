#include "base/unicode.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static bool is_continuation(char byte) { return ((unsigned char)byte & 0xc0) == 0x80; }

// The bytes of the character at `text`, or 0 if it is not valid.
static size_t decode(const char *text, uint32_t *code) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned lead = (unsigned char)text[0];
    *code = lead;
    if (lead < 0x80) return 1;
    if (lead < 0xc0 || lead >= 0xf8) return 0;
    const size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    *code = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (!is_continuation(text[i])) return 0;
        *code = *code << 6 | ((unsigned char)text[i] & 0x3fU);
    }
    const bool surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < smallest[length] || *code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(uint32_t code) {
    const bool sets_direction = code == 0x61c || code == 0x200e || code == 0x200f ||
                                (code >= 0x202a && code <= 0x202e) ||
                                (code >= 0x2066 && code <= 0x2069);
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || code == 0x2028 || code == 0x2029 ||
           sets_direction;
}

static void replace(char *text, bool controls) {
    char *end = text;
    while (*text) {
        uint32_t code;
        const size_t length = decode(text, &code);
        if (length == 0 || (controls && is_control(code))) {
            *end++ = '?';
        } else {
            memmove(end, text, length);
            end += length;
        }
        text += length ? length : 1;
    }
    *end = '\0';
}

void tm_make_valid(char *text) { replace(text, false); }
void tm_make_harmless(char *text) { replace(text, true); }

size_t tm_characters(const char *text) {
    size_t count = 0;
    for (; *text; text++) count += !is_continuation(*text);
    return count;
}
