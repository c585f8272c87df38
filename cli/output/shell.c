#include "cli/output/shell.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/unicode.h"
#include "cli/output/message.h"
#include "cli/output/output.h"

static const char plain[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_./:,@+-";

void cli_line_start(cli_line *line) {
    *line = (cli_line){cli_allocate(1), 0};
    line->text[0] = '\0';
}

void cli_line_add(cli_line *line, const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    const size_t added = (size_t)vsnprintf(NULL, 0, format, arguments);
    char *longer = realloc(line->text, line->bytes + added + 1);
    if (!longer) exit(cli_finish(TM_OUT_OF_MEMORY()));
    vsnprintf(longer + line->bytes, added + 1, format, again);
    *line = (cli_line){longer, line->bytes + added};
    va_end(again);
    va_end(arguments);
}

#if defined(_WIN32)

// For cmd.exe, which expands a variable even within quotes. No file's name there holds a quote.
void cli_line_quote(cli_line *line, const char *text) {
    bool is_plain = text[0] != '\0';
    for (const char *at = text; *at; at++)
        is_plain &= *at == '\\' || (*at != ',' && strchr(plain, *at));
    cli_line_add(line, "%s", is_plain ? "" : "\"");
    for (; *text; text++) {
        if (*text == '/') cli_line_add(line, "\\"); // which would start a switch
        else if (*text == '%') cli_line_add(line, "\"^%%\"");
        else cli_line_add(line, "%c", *text == '"' || (unsigned char)*text < ' ' ? '?' : *text);
    }
    cli_line_add(line, "%s", is_plain ? "" : "\"");
}

#else

static bool is_harmless(const char *text) {
    const size_t bytes = strlen(text) + 1;
    char *copy = memcpy(cli_allocate(bytes), text, bytes);
    tm_make_harmless(copy);
    const bool same = strcmp(copy, text) == 0;
    free(copy);
    return same;
}

void cli_line_quote(cli_line *line, const char *text) {
    if (text[0] && text[strspn(text, plain)] == '\0') {
        cli_line_add(line, "%s", text);
    } else if (is_harmless(text)) {
        cli_line_add(line, "'");
        for (; *text; text++) cli_line_add(line, *text == '\'' ? "'\\''" : "%c", *text);
        cli_line_add(line, "'");
    } else {
        cli_line_add(line, "\"$(printf '");
        for (; *text; text++)
            cli_line_add(line, strchr(plain, *text) && *text != '-' ? "%c" : "\\%03o",
                         (unsigned char)*text);
        cli_line_add(line, "')\"");
    }
}

#endif

json_t *cli_line_finish(cli_line *line) {
    json_t *string = cli_string(line->text);
    free(line->text);
    return string;
}
