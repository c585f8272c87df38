#include "machine/kernel_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "base/text.h"

enum { LINE_BYTES = 256 };

static FILE *open_in(const char *folder, const char *name) {
    char path[2 * TM_PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return tm_file_open(path, TM_FILE_READ);
}

int64_t tm_read_labelled(const char *folder, const char *name, const char *label) {
    char line[LINE_BYTES];
    FILE *file = open_in(folder, name);
    int64_t number = -1;
    while (file && number < 0 && fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) != 0) continue;
        char *start = line + strlen(label), *end;
        number = strtoll(start, &end, 10);
        if (end == start) number = -1;
    }
    if (file) fclose(file);
    return number;
}

// NULL if there is none.
static const char *read_first_line(const char *folder, const char *name, char line[LINE_BYTES]) {
    FILE *file = open_in(folder, name);
    const char *read = file ? fgets(line, LINE_BYTES, file) : NULL;
    if (file) fclose(file);
    return read;
}

bool tm_first_line_has(const char *folder, const char *name, const char *text) {
    char line[LINE_BYTES];
    return read_first_line(folder, name, line) && strstr(line, text);
}

double tm_read_word(const char *folder, const char *name, int word) {
    char line[LINE_BYTES];
    const char *at = read_first_line(folder, name, line);
    for (; at && word > 0; word--) at = strchr(at + strspn(at, " "), ' ');
    return at ? strtod(at, NULL) : 0;
}
