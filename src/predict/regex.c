// Each part of a pattern turns the set of places where it may start into the set where it may end,
// so nothing backtracks.
#include "predict/regex.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

enum { LONGEST_TEXT = 63, DEEPEST_GROUP = 16, MOST_STEPS = 1 << 20 };

typedef uint64_t places;

typedef struct matcher {
    const char *at, *end; // in the pattern
    const char *text;
    int length, depth, steps;
    bool is_wrong;
} matcher;

static places place(int index) { return (places)1 << index; }

static bool take(matcher *m, const char *word) {
    const size_t length = strlen(word);
    if ((size_t)(m->end - m->at) < length || memcmp(m->at, word, length) != 0) return false;
    m->at += length;
    return true;
}

static int next(matcher *m) {
    m->is_wrong |= m->at == m->end;
    return m->is_wrong ? 0 : (unsigned char)*m->at++;
}

// The places before a character of this class, as in \d. For any other `code`, before itself.
static places before_escaped(matcher *m, int code) {
    const int class = tolower(code);
    m->is_wrong |= isalnum(code) && !strchr("dws", class);
    places found = 0;
    for (int i = 0; i < m->length; i++) {
        const int own = (unsigned char)m->text[i];
        const bool is_in = class == 'd'   ? isdigit(own)
                           : class == 'w' ? isalnum(own) || own == '_'
                           : class == 's' ? isspace(own)
                                          : own == code;
        if (is_in != (code != class)) found |= place(i);
    }
    return found;
}

static places before_range(const matcher *m, int first, int last) {
    places found = 0;
    for (int i = 0; i < m->length; i++)
        if ((unsigned char)m->text[i] >= first && (unsigned char)m->text[i] <= last)
            found |= place(i);
    return found;
}

static places before_set(matcher *m) {
    const bool is_negated = take(m, "^");
    places found = 0;
    while (!m->is_wrong && !take(m, "]")) {
        const int first = next(m);
        const bool is_range = m->end - m->at > 1 && m->at[0] == '-' && m->at[1] != ']';
        if (first == '\\') found |= before_escaped(m, next(m));
        else found |= before_range(m, first, is_range && take(m, "-") ? next(m) : first);
    }
    return is_negated ? ~found & (place(m->length) - 1) : found;
}

// NOLINTBEGIN(misc-no-recursion): no deeper than DEEPEST_GROUP
static places alternatives(matcher *m, places starts);

static places group(matcher *m, places starts) {
    m->is_wrong |= ++m->depth > DEEPEST_GROUP;
    const places ends = m->is_wrong ? 0 : alternatives(m, starts);
    m->depth--;
    m->is_wrong |= !take(m, ")");
    return ends;
}

static places looking_ahead(matcher *m, places starts, bool wanted) {
    const char *inside = m->at;
    places kept = 0;
    for (int i = 0; i <= m->length; i++) {
        m->at = inside;
        if ((group(m, place(i)) != 0) == wanted) kept |= place(i);
    }
    return starts & kept;
}

static places atom(matcher *m, places starts) {
    m->is_wrong |= ++m->steps > MOST_STEPS;
    if (take(m, "(?=")) return looking_ahead(m, starts, true);
    if (take(m, "(?!")) return looking_ahead(m, starts, false);
    if (take(m, "(?:") || take(m, "(")) return group(m, starts);
    const int code = next(m);
    m->is_wrong |= code && strchr("*+?{", code);
    if (code == '^' || code == '$') return starts & place(code == '^' ? 0 : m->length);
    const places before = code == '['    ? before_set(m)
                          : code == '\\' ? before_escaped(m, next(m))
                          : code == '.'  ? before_range(m, 0, UINT8_MAX)
                                         : before_range(m, code, code);
    return (starts & before) << 1;
}

// No more repeats than this can match any name.
static int count(matcher *m, int otherwise) {
    if (m->at == m->end || !isdigit((unsigned char)*m->at)) return otherwise;
    int number = 0;
    while (m->at < m->end && isdigit((unsigned char)*m->at))
        number = (int)tm_min(10 * number + (*m->at++ - '0'), LONGEST_TEXT + 1);
    return number;
}

static places repeated(matcher *m, places starts) {
    const char *first = m->at;
    places ends = atom(m, starts);
    int least = 1, most = LONGEST_TEXT + 1;
    if (take(m, "?")) {
        least = 0, most = 1;
    } else if (take(m, "*")) {
        least = 0;
    } else if (take(m, "{")) {
        least = count(m, -1);
        most = take(m, ",") ? count(m, most) : least;
        m->is_wrong |= least < 0 || most < least || !take(m, "}");
    } else if (!take(m, "+")) {
        return ends;
    }
    (void)take(m, "?"); // a lazy repeat matches the same names
    const char *after = m->at;
    places all = least == 0 ? starts : 0;
    for (int times = 1; times <= most && (ends & ~all) && !m->is_wrong; times++) {
        if (times >= least) all |= ends;
        m->at = first;
        ends = atom(m, ends);
    }
    m->at = after;
    return all;
}

static places alternatives(matcher *m, places starts) {
    places all = 0;
    do {
        places ends = starts;
        while (!m->is_wrong && m->at < m->end && *m->at != '|' && *m->at != ')')
            ends = repeated(m, ends);
        all |= ends;
    } while (!m->is_wrong && take(m, "|"));
    return all;
}
// NOLINTEND(misc-no-recursion)

tunemul_status tm_regex_search(const char *pattern, const char *end, const char *text,
                               bool *found) {
    const int length = (int)tm_min((int64_t)strlen(text), LONGEST_TEXT);
    matcher m = {pattern, end, text, .length = length};
    *found = alternatives(&m, place(length) | (place(length) - 1)) != 0;
    if (!m.is_wrong && m.at == end) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_INVALID, "'%.*s' is not a regular expression that can be read here",
                   (int)(end - pattern), pattern);
}
