#include "shell.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "base/unicode.h"
#include "message.h"
#include "output.h"

static const char plain[] =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_./:,@+-";

void cli_line_start(cli_line *line) {
    line->stream = open_memstream(&line->text, &line->bytes);
    if (!line->stream) exit(cli_finish(TM_OUT_OF_MEMORY()));
}

void cli_line_add(cli_line *line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(line->stream, format, arguments);
    va_end(arguments);
}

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
        fputs(text, line->stream);
    } else if (is_harmless(text)) {
        fputc('\'', line->stream);
        for (; *text; text++) cli_line_add(line, *text == '\'' ? "'\\''" : "%c", *text);
        fputc('\'', line->stream);
    } else {
        fputs("\"$(printf '", line->stream);
        for (; *text; text++)
            cli_line_add(line, strchr(plain, *text) && *text != '-' ? "%c" : "\\%03o",
                         (unsigned char)*text);
        fputs("')\"", line->stream);
    }
}

json_t *cli_line_finish(cli_line *line) {
    const bool failed = ferror(line->stream);
    if (fclose(line->stream) != 0 || failed) exit(cli_finish(TM_OUT_OF_MEMORY()));
    json_t *string = cli_string(line->text);
    free(line->text);
    return string;
}
