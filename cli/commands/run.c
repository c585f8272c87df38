// tunemul run: becomes the command, with the plug-in on its way in.
#include <errno.h>
#include <string.h>

#include "base/process.h"
#include "cli/commands/command.h"
#include "cli/hosts/loader.h"
#include "cli/output/message.h"

enum { CANNOT_RUN = 126, NOT_FOUND = 127 };

static int run_run(const cli_options *options) {
    char **command = options->program;
    if (!command || !command[0])
        return cli_finish(TM_FAIL(TUNEMUL_INVALID, "name a command, as in: tunemul run -- "
                                                   "llama-server -m model.gguf"));
    if (options->store) tm_set_variable("TUNEMUL_STORE", options->store);
    const tunemul_status status = cli_preload();
    if (status != TUNEMUL_OK) return cli_finish(status);
    cli_become(command);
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
