// tunemul run: becomes the command, with the plug-in's loader preloaded. Being replaced rather than
// staying as a parent leaves signals, job control and the exit status exactly as they would be.
#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/openmp.h"
#include "command.h"
#include "host/program.h"
#include "loader.h"
#include "message.h"
#include "static_program.h"

enum { CANNOT_RUN = 126, NOT_FOUND = 127 };

static void allow(void *processors, int processor) {
    CPU_SET((size_t)processor, (cpu_set_t *)processors);
}

// Under OMP_PROC_BIND our own runtime has pinned this thread, and the command would inherit that.
static void unpin(void) {
    cpu_set_t processors;
    CPU_ZERO(&processors);
    tm_openmp_processors(allow, &processors);
    if (CPU_COUNT(&processors) > 0) sched_setaffinity(0, sizeof processors, &processors);
}

static int run_run(const cli_options *options) {
    char **command = options->program;
    if (!command || !command[0])
        return cli_finish(TM_FAIL(TUNEMUL_INVALID, "name a command, as in: tunemul run -- "
                                                   "llama-server -m model.gguf"));
    if (options->store) setenv("TUNEMUL_STORE", options->store, 1);
    const tunemul_status status = cli_preload();
    if (status != TUNEMUL_OK) return cli_finish(status);
    if (tm_logger_make(NULL, NULL).level > 0 && cli_is_static_ggml_program(command[0]))
        cli_say("inactive: %s", TM_GGML_IS_BUILT_IN);
    unpin();
    execvp(command[0], command);
    const int cause = errno;
    cli_say("cannot run '%s': %s", command[0], strerror(cause));
    return cause == ENOENT ? NOT_FOUND : CANNOT_RUN;
}

const cli_command cli_run_command = {
    .name = "run",
    .summary = "Run a llama.cpp program on tunemul's kernels",
    .usage = "tunemul run [OPTIONS] -- COMMAND...\n",
    .description = "The llama.cpp must use shared libraries, as its default build and its release\n"
                   "archives do. whisper.cpp, llama-cpp-python and RPC servers work too, as does\n"
                   "a script that starts one. A line at start-up says whether tunemul is active.\n"
                   "TUNEMUL_LOG=info shows what share of the work it took.\n",
    .examples = "tunemul run -- llama-server -m model.gguf\n"
                "TUNEMUL_LOG=info tunemul run -- llama-bench -m model.gguf\n",
    .accepts = CLI_TAKES_PROGRAM | CLI_TAKES_STORE,
    .run = run_run,
};
