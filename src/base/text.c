#include "base/text.h"

#include <stdio.h>
#include <string.h>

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

static int lowered(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : (unsigned char)letter;
}

int tm_strncasecmp(const char *a, const char *b, size_t most) {
    for (size_t i = 0; i < most && (a[i] || b[i]); i++)
        if (lowered(a[i]) != lowered(b[i])) return lowered(a[i]) - lowered(b[i]);
    return 0;
}

int tm_strcasecmp(const char *a, const char *b) { return tm_strncasecmp(a, b, SIZE_MAX); }

const char *tm_strcasestr(const char *text, const char *part) {
    for (; tm_strncasecmp(text, part, strlen(part)) != 0; text++)
        if (!*text) return NULL;
    return text;
}

// The rest of the pattern if its first character or set matches, or NULL.
static const char *match_one(const char *pattern, char character) {
    if (*pattern != '[') return *pattern == character ? pattern + 1 : NULL;
    bool is_in_set = false;
    for (pattern++; *pattern != ']'; pattern++) {
        const char first = *pattern;
        if (pattern[1] == '-') pattern += 2;
        is_in_set |= character >= first && character <= *pattern;
    }
    return is_in_set ? pattern + 1 : NULL;
}

bool tm_matches(const char *pattern, const char *text) {
    const char *after_star = NULL, *star_end = NULL; // the latest star, and the end of its text
    while (*text) {
        const char *rest = match_one(pattern, *text);
        if (*pattern == '*') after_star = ++pattern, star_end = text;
        else if (rest) pattern = rest, text++;
        else if (after_star) pattern = after_star, text = ++star_end;
        else return false;
    }
    return pattern[strspn(pattern, "*")] == '\0';
}
