// Reads a remote file through a window that grows while the reads follow each other, since a
// header's length is known only at its end.
#include "cli/remote/remote.h"

#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "cli/output/message.h"
#include "cli/remote/http.h"
#include "cli/remote/hub.h"
#include "model/remote.h"

enum {
    FIRST_WINDOW = 1 << 20,
    WINDOW_AFTER_JUMP = 1 << 12, // GGJT has a few bytes of header before each tensor
    LARGEST_WINDOW = 1 << 24,
    MOST_MIB_WITHOUT_RANGES = 128,
};

typedef struct remote_file {
    cli_http http;
    cli_range window;
    int64_t size;
} remote_file;

static tunemul_status fetch(remote_file *file, int64_t first, int64_t wanted) {
    free(file->window.data);
    file->window =
        (cli_range){.first = first, .wanted = wanted, .data = cli_allocate((size_t)wanted)};
    return cli_http_fetch(&file->http, &file->window);
}

static void close_file(void *opened) {
    remote_file *file = opened;
    cli_http_close(&file->http);
    free(file->window.data);
    free(file);
}

static tunemul_status open_file(const char *name, void **opened, int64_t *size) {
    remote_file *file = *opened = cli_allocate(sizeof *file);
    *file = (remote_file){0};
    tunemul_status status = cli_http_open(name, &file->http);
    if (status == TUNEMUL_OK) status = fetch(file, 0, FIRST_WINDOW);
    *size = file->size = file->window.file_size;
    if (status != TUNEMUL_OK) close_file(file);
    return status;
}

static tunemul_status move_window(remote_file *file, int64_t first) {
    const cli_range last = file->window;
    int64_t wanted = first - last.first < 2 * last.wanted ? tm_min(2 * last.wanted, LARGEST_WINDOW)
                                                          : WINDOW_AFTER_JUMP;
    if (last.was_ignored) {
        const int64_t left = ((int64_t)MOST_MIB_WITHOUT_RANGES << 20) - first;
        if (left <= 0)
            return TM_FAIL(TUNEMUL_IO,
                           "the server ignores range requests, and the header reaches past "
                           "%d MiB; download the file instead",
                           MOST_MIB_WITHOUT_RANGES);
        wanted =
            tm_min(tm_max(first, FIRST_WINDOW), left); // each request starts over, so they double
    }
    TM_TRY(fetch(file, first, tm_min(wanted, file->size - first)));
    if (file->window.file_size == file->size && file->window.bytes > 0) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_IO, "the file changed while it was read");
}

static tunemul_status read_file(void *opened, int64_t position, void *data, int64_t bytes) {
    remote_file *file = opened;
    const cli_range *window = &file->window;
    for (int64_t done = 0, count; done < bytes; done += count) {
        const int64_t at = position + done;
        if (at < window->first || at >= window->first + window->bytes)
            TM_TRY(move_window(file, at));
        count = tm_min(bytes - done, window->first + window->bytes - at);
        memcpy((char *)data + done, window->data + (at - window->first), (size_t)count);
    }
    return TUNEMUL_OK;
}

tunemul_status cli_allow_remote(const char **model, bool keeps_repository) {
    static const tm_remote remote = {open_file, read_file, close_file};
    static char chosen[TM_PATH_BYTES];
    if (!*model || !tm_is_remote(*model)) return TUNEMUL_OK;
    tm_remote_set(&remote);
    *model = cli_hide_secrets(*model);
    cli_hub_name hub;
    if (keeps_repository || !cli_names_repository(*model, &hub)) return TUNEMUL_OK;
    TM_TRY(cli_hub_choose(&hub, chosen));
    *model = chosen;
    return TUNEMUL_OK;
}

tunemul_status cli_list_remote(const char *repository, json_t **names) {
    cli_hub_name hub;
    if (cli_names_repository(repository, &hub)) return cli_hub_list(&hub, names);
    return TM_FAIL(TUNEMUL_INVALID, "--all takes a repository, as hf:owner/repo");
}
