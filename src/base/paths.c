#include "base/paths.h"

#include <stdio.h>
#include <string.h>

#include "base/process.h"

bool tm_is_separator(char character) {
#if defined(_WIN32)
    if (character == '\\') return true;
#endif
    return character == '/';
}

const char *tm_base_name(const char *path) {
    const char *name = path + strlen(path);
    while (name > path && !tm_is_separator(name[-1])) name--;
    return name;
}

void tm_cut_base_name(char *path) {
    const size_t length = (size_t)(tm_base_name(path) - path);
    if (length == 0 && path[0]) memcpy(path, ".", sizeof ".");
    else path[length > 1 ? length - 1 : length] = '\0';
}

bool tm_join_path(char path[TM_PATH_BYTES], const char *folder, const char *name) {
    return snprintf(path, TM_PATH_BYTES, "%s/%s", folder, name) < TM_PATH_BYTES;
}

bool tm_next_folder(const char **list, char folder[TM_PATH_BYTES]) {
    if (!*list) return false;
    const int length = (int)strcspn(*list, TM_PATH_LIST_SEPARATOR);
    snprintf(folder, TM_PATH_BYTES, "%.*s", length ? length : 1, length ? *list : ".");
    *list = (*list)[length] ? *list + length + 1 : NULL;
    return true;
}

static bool is_program_in(const char *folder, const char *name, char path[TM_PATH_BYTES]) {
    const char *suffix = TM_PROGRAM_SUFFIX;
    if (tm_ends_with(name, suffix)) suffix = "";
    return snprintf(path, TM_PATH_BYTES, "%s%s%s%s", folder, folder[0] ? "/" : "", name, suffix) <
               TM_PATH_BYTES &&
           tm_is_program(path);
}

bool tm_find_program(const char *name, char path[TM_PATH_BYTES]) {
    if (tm_base_name(name) != name) return is_program_in("", name, path);
    char folder[TM_PATH_BYTES];
    for (const char *list = tm_setting(NULL, "PATH"); tm_next_folder(&list, folder);)
        if (is_program_in(folder, name, path)) return true;
    return false;
}
