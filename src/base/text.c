#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *tm_setting(const char *given, const char *variable) {
    if (given) return given;
    const char *value = getenv(variable);
    return value && *value ? value : NULL;
}

bool tm_next_item(const char **list, char item[TM_NAME_BYTES]) {
    static const char separators[] = ", \t\r\n";
    const char *start = *list + strspn(*list, separators);
    const size_t length = strcspn(start, separators);
    snprintf(item, TM_NAME_BYTES, "%.*s", (int)(length < TM_NAME_BYTES ? length : TM_NAME_BYTES),
             start);
    *list = start + length;
    return length > 0;
}

void tm_append_item(char *list, size_t size, const char *item) {
    const size_t used = strlen(list);
    snprintf(list + used, size - used, "%s%s", used ? ", " : "", item);
}

void tm_keep_printable(char *text) {
    for (; *text; text++)
        if (*text < ' ' || *text > '~') *text = '?';
}

bool tm_ends_with(const char *text, const char *suffix) {
    const size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcmp(text + length - tail, suffix) == 0;
}
