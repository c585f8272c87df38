#include "base/child.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/paths.h"
#include "base/running_child.h"

enum { MOST_BYTES = 64 << 20, READ_BYTES = 16 << 10, MOST_READS = 64 };

typedef struct capture {
    char *text; // NULL once memory has run out
    size_t bytes;
} capture;

static void keep(capture *capture, const char *bytes, size_t count) {
    if (!capture->text || capture->bytes + count > MOST_BYTES) return;
    char *longer = realloc(capture->text, capture->bytes + count + 1);
    if (longer) {
        memcpy(longer + capture->bytes, bytes, count);
        capture->bytes += count;
        longer[capture->bytes] = '\0';
    } else {
        free(capture->text);
    }
    capture->text = longer;
}

// It takes more than a pipe holds, but not for ever: the child's own children may go on writing.
static void drain(tm_running_child *running, capture captures[2]) {
    char bytes[READ_BYTES];
    for (int pipe = 0; pipe < 2; pipe++)
        for (int reads = 0; reads < MOST_READS; reads++) {
            const size_t count = tm_child_read(running, pipe, bytes, sizeof bytes);
            if (count == 0) break;
            keep(&captures[pipe], bytes, count);
        }
}

tunemul_status tm_child_run(const tm_child *child, tm_child_result *result) {
    *result = (tm_child_result){0};
    const char *name = child->arguments[0];
    char path[TM_PATH_BYTES];
    if (!tm_find_program(name, path))
        return TM_FAIL(TUNEMUL_IO, "cannot run '%s': there is no such program", name);
    const double start = tm_now();
    tm_running_child running;
    TM_TRY(tm_child_start(path, child, &running));
    capture captures[2] = {{calloc(1, 1), 0}, {calloc(1, 1), 0}};
    bool is_stopped = false;
    for (;;) {
        tm_child_await(&running);
        const bool has_ended = tm_child_has_ended(&running, result);
        result->seconds = tm_now() - start;
        drain(&running, captures);
        is_stopped = is_stopped || (child->goes_on && !child->goes_on(child->user));
        if (has_ended) break;
        result->timed_out = child->most_seconds > 0 && result->seconds > child->most_seconds;
        if (is_stopped || result->timed_out) tm_child_kill(&running);
    }
    tm_child_close(&running);
    result->output = captures[0].text;
    result->errors = captures[1].text;
    if (is_stopped) return TM_FAIL(TUNEMUL_INTERRUPTED, "'%s' was interrupted", name);
    return result->output && result->errors ? TUNEMUL_OK : TM_OUT_OF_MEMORY();
}

void tm_child_result_free(tm_child_result *result) {
    free(result->output);
    free(result->errors);
    result->output = result->errors = NULL;
}
