#include "cli/output/message.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/process.h"
#include "base/text.h"

enum { BAR_CELLS = 24, USUAL_COLUMNS = 80 };
static const double redraw_seconds = 0.1;

static int drawn_columns; // 0 while no bar shows

void cli_say(const char *format, ...) {
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    tm_format_message(message, sizeof message, format, arguments);
    va_end(arguments);
    cli_progress_clear();
    fprintf(stderr, "tunemul: %s\n", message);
}

int cli_finish(tunemul_status status) {
    cli_progress_clear();
    if (status == TUNEMUL_OK) return CLI_DONE;
    cli_say("%s", tunemul_last_error());
    if (status == TUNEMUL_INTERRUPTED) return CLI_INTERRUPTED;
    return status == TUNEMUL_INVALID ? CLI_USAGE : CLI_FAILED;
}

static double next_draw;

static void draw(double fraction_done, const char *format, va_list arguments) TM_PRINTF(2, 0);

static void draw(double fraction_done, const char *format, va_list arguments) {
    const double now = tm_now();
    if (now < next_draw) return;
    const int columns = tm_terminal_columns();
    next_draw = columns ? now + redraw_seconds : INFINITY;
    if (isinf(next_draw)) return;

    const double done = fmin(fmax(fraction_done, 0), 1);
    char bar[BAR_CELLS + 1] = "", line[160];
    memset(bar, '#', (size_t)(done * BAR_CELLS));
    const int used =
        snprintf(line, sizeof line, "[%-*s] %3d%% ", BAR_CELLS, bar, (int)(done * 100));
    vsnprintf(line + used, sizeof line - (size_t)used, format, arguments);
    tm_keep_printable(line);
    // A line that wrapped could not be drawn over. Spaces erase on any terminal, dumb ones too.
    drawn_columns = (columns > 0 ? columns : USUAL_COLUMNS) - 1;
    fprintf(stderr, "\r%-*.*s", drawn_columns, drawn_columns, line);
}

void cli_progress(double fraction_done, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    draw(fraction_done, format, arguments);
    va_end(arguments);
}

void cli_progress_now(double fraction_done, const char *format, ...) {
    next_draw = 0;
    va_list arguments;
    va_start(arguments, format);
    draw(fraction_done, format, arguments);
    va_end(arguments);
}

void cli_progress_clear(void) {
    if (drawn_columns > 0) fprintf(stderr, "\r%*s\r", drawn_columns, "");
    drawn_columns = 0;
}

void *cli_allocate(size_t bytes) {
    void *memory = malloc(bytes ? bytes : 1);
    if (memory) return memory;
    cli_say("out of memory");
    exit(CLI_FAILED);
}
