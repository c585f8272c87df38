#include "watcher.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "advice.h"
#include "message.h"
#include "notice.h"

enum { NOTICE_WAIT_MS = 10000 };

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

void cli_start_watcher(char *const *command, char notice[TM_PATH_BYTES]) {
    if (!starts_llama(command)) return;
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
