#include "host/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/host.h"
#include "host/trial_graph.h"

enum { PATIENCE_MS = 10000 };

// Writes why the trial failed, or a lone zero byte. None of the host's handlers may run here.
static _Noreturn void be_the_child(int answer) {
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    prctl(PR_SET_DUMPABLE, 0);
    setenv("GGML_NO_BACKTRACE", "1", 1);
    const int nowhere = open("/dev/null", O_WRONLY);
    answer = fcntl(answer, F_DUPFD, STDERR_FILENO + 1);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    host.api.ggml.log_set(NULL, NULL);
    const char *message = trial_check_results() == TUNEMUL_OK ? "" : tunemul_last_error();
    _exit(write(answer, message, strlen(message) + 1) < 0);
}

tunemul_status trial_run(void) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return TM_FAIL(TUNEMUL_FAILED, "%s", strerror(errno));
    const pid_t child = fork();
    if (child == 0) be_the_child(ends[1]);
    close(ends[1]);
    char message[256] = "no process could be started for a trial";
    if (child > 0) {
        const bool ended =
            TEMP_FAILURE_RETRY(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, PATIENCE_MS)) > 0;
        if (!ended) kill(child, SIGKILL);
        if (!ended || read(ends[0], message, sizeof message - 1) <= 0)
            snprintf(message, sizeof message, "a trial of it %s", ended ? "crashed" : "hung");
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    }
    close(ends[0]);
    return message[0] ? TM_FAIL(TUNEMUL_UNSUPPORTED, "%s", message) : TUNEMUL_OK;
}
