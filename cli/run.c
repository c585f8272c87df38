// tunemul run: becomes the command, with the plug-in's loader preloaded. Being replaced rather than
// staying as a parent leaves signals, job control and the exit status exactly as they would be.
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "advice.h"
#include "base/openmp.h"
#include "base/text.h"
#include "command.h"
#include "message.h"
#include "notice.h"

enum { CANNOT_RUN = 126, NOT_FOUND = 127, NOTICE_WAIT_MS = 10000 };

static const char loader[] = "libtunemul-preload.so";

// Beside the command in a build, or where they were installed.
static tunemul_status find_libraries(char folder[TM_PATH_BYTES]) {
    static const char *const places[] = {"../lib", INSTALLED_LIBRARIES};
    char self[TM_PATH_BYTES], path[2 * TM_PATH_BYTES];
    if (!realpath("/proc/self/exe", self))
        return TM_FAIL(TUNEMUL_IO, "cannot find this program's file: %s", strerror(errno));
    *strrchr(self, '/') = '\0';
    for (size_t i = 0; i < TM_COUNT(places); i++) {
        snprintf(path, sizeof path, "%s/%s/%s", self, places[i], loader);
        if (!realpath(path, folder)) continue;
        *strrchr(folder, '/') = '\0';
        return TUNEMUL_OK;
    }
    return TM_FAIL(TUNEMUL_IO, "%s is missing", path);
}

static tunemul_status add_to_list(const char *variable, const char *item) {
    const char *before = tm_setting(NULL, variable);
    char *list;
    if (asprintf(&list, "%s%s%s", before ? before : "", before ? ":" : "", item) < 0)
        return TM_OUT_OF_MEMORY();
    const bool set = setenv(variable, list, 1) == 0;
    free(list);
    return set ? TUNEMUL_OK : TM_OUT_OF_MEMORY();
}

static tunemul_status preload(void) {
    char folder[TM_PATH_BYTES], path[TM_PATH_BYTES + sizeof loader];
    TM_TRY(find_libraries(folder));
    if (strpbrk(folder, ":;$"))
        return TM_FAIL(TUNEMUL_IO, "libraries cannot be preloaded from a path with : ; or $: %s",
                       folder);
    // A program built with AddressSanitizer otherwise refuses to start after any preloaded library.
    TM_TRY(add_to_list("ASAN_OPTIONS", "verify_asan_link_order=0"));
    if (strchr(folder, ' ')) { // which would end an item of LD_PRELOAD
        TM_TRY(add_to_list("LD_LIBRARY_PATH", folder));
        return add_to_list("LD_PRELOAD", loader);
    }
    snprintf(path, sizeof path, "%s/%s", folder, loader);
    return add_to_list("LD_PRELOAD", path);
}

static bool names_llama_program(const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    return strncmp(name, "llama-", strlen("llama-")) == 0 && !strchr(name, '.');
}

// Itself, or behind a wrapper such as env or sudo, and with a model to run.
static bool starts_llama(char *const *command) {
    for (char *const *word = command; *word; word++)
        if (names_llama_program(*word) &&
            (cli_llama_option(word, "-m", "--model") || cli_llama_option(word, "-hf", "--hf-repo")))
            return true;
    return false;
}

static _Noreturn void watch(int process, const char *notice) {
    setsid(); // out of reach of the signals meant for the command
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    struct pollfd ended = {process, POLLIN, 0};
    for (int waited = 0; waited < NOTICE_WAIT_MS && access(notice, F_OK) == 0; waited += 20)
        if (poll(&ended, 1, 20) != 0) break;
    if (unlink(notice) == 0)
        cli_say("warning: llama.cpp was started without the plug-in: it is linked statically, or "
                "something such as sudo or a container dropped LD_PRELOAD");
    _exit(CLI_DONE);
}

// The loader cannot speak where it is never loaded, so a process of ours waits for its sign.
static void start_watcher(char notice[TM_PATH_BYTES]) {
    const char *folder = tm_setting(NULL, "TMPDIR");
    snprintf(notice, TM_PATH_BYTES, "%s/" TM_NOTICE_PREFIX "XXXXXX",
             folder && *folder == '/' ? folder : "/tmp");
    const int process = (int)syscall(SYS_pidfd_open, getpid(), 0);
    const int file = process < 0 ? -1 : mkstemp(notice);
    if (file < 0) return;
    close(file);
    setenv(TM_NOTICE_VARIABLE, notice, 1);
    // A grandchild, so that the command has no child that it did not start.
    const pid_t child = fork();
    if (child == 0 && fork() == 0) watch(process, notice);
    if (child == 0) _exit(CLI_DONE);
    if (child > 0) waitpid(child, NULL, 0);
}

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
    const tunemul_status status = preload();
    if (status != TUNEMUL_OK) return cli_finish(status);
    cli_advise_tuning(command, options->store);
    char notice[TM_PATH_BYTES] = "";
    if (starts_llama(command)) start_watcher(notice);
    unpin();
    execvp(command[0], command);
    const int cause = errno;
    unlink(notice);
    cli_say("cannot run '%s': %s", command[0], strerror(cause));
    return cause == ENOENT ? NOT_FOUND : CANNOT_RUN;
}

const cli_command cli_run_command = {
    .name = "run",
    .summary = "Run a llama.cpp program on tunemul's kernels",
    .usage = "tunemul run [OPTIONS] -- COMMAND...\n",
    .description = "The llama.cpp must use shared libraries, as its default build does. Other\n"
                   "programs run as they would, and so may a script that starts llama.cpp.\n"
                   "TUNEMUL_LOG=info shows what share of the work the plug-in took.\n",
    .examples = "tunemul run -- llama-server -m model.gguf\n"
                "TUNEMUL_LOG=info tunemul run -- llama-bench -m model.gguf\n",
    .accepts = CLI_TAKES_PROGRAM | CLI_TAKES_STORE,
    .run = run_run,
};
