// The child writes a space whenever it gets on, and then its profile. Silence is a stalled server.
#include "cli/commands/profile_child.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/options/setup.h"
#include "cli/output/message.h"

// Seconds. Once a server has answered, it may be compiling a kernel, and has as long as the budget.
enum { FIRST_PATIENCE = 5, MOST_PATIENCE = 60, LEAVING_SECONDS = 2 };

static bool show_life(void *pipe, double fraction_done) {
    (void)fraction_done;
    return write(*(const int *)pipe, " ", 1) == 1;
}

// A server dies of SIGPIPE if its client leaves during a request, so that gets time to end. The
// next sign of life then finds the pipe closed.
static void leave_soon(int number) {
    (void)number;
    alarm(LEAVING_SECONDS);
}

static void detach(pid_t parent) {
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = leave_soon, .sa_flags = SA_RESTART}, NULL);
    signal(SIGINT, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGALRM, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent) _exit(CLI_FAILED);
    // An abort is expected: it starts no debugger, leaves no core file and prints nothing.
    setenv("GGML_NO_BACKTRACE", "1", true);
    prctl(PR_SET_DUMPABLE, 0);
    const int nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
}

static _Noreturn void be_child(const tm_ggml_rpc *rpc, tunemul_probe_options options,
                               const tm_model *model, const char *endpoint, int pipe) {
    options.progress = show_life;
    options.user = &pipe;
    tm_node node;
    tm_server_node(endpoint, &node);
    if (tm_probe_server(rpc, &options, model, &node) != TUNEMUL_OK) {
        tm_server_node(endpoint, &node);
        TM_SET_TEXT(node.failure, tunemul_last_error());
    }
    char *json;
    const bool is_sent =
        tunemul_profile_serialize(&(tunemul_profile){&node, 1}, &json) == TUNEMUL_OK &&
        dprintf(pipe, "%s", json) > 0;
    _exit(is_sent ? CLI_DONE : CLI_FAILED);
}

static bool has_answered(FILE *text) { return ftell(text) > 0; }

// Silence is counted in waits, so that the time for which we were suspended is not.
static tunemul_status listen_to(int pipe, const char *endpoint, double budget, FILE *text) {
    enum { WAITS_A_SECOND = 10 };
    const int later_patience = (int)fmin(fmax(budget, FIRST_PATIENCE), MOST_PATIENCE);
    const double start = tm_now();
    for (int waits = 0; !cli_interrupted();) {
        cli_progress((tm_now() - start) / budget, "measuring %s", endpoint);
        if (poll(&(struct pollfd){pipe, POLLIN, 0}, 1, 1000 / WAITS_A_SECOND) > 0) {
            char bytes[4096];
            const ssize_t count = read(pipe, bytes, sizeof bytes);
            if (count <= 0) return TUNEMUL_OK;
            if (fwrite(bytes, (size_t)count, 1, text) != 1) return TM_OUT_OF_MEMORY();
            waits = 0;
        } else if (!has_answered(text) && ++waits > FIRST_PATIENCE * WAITS_A_SECOND) {
            return TM_FAIL(TUNEMUL_IO,
                           "it did not answer within %d s. It may be off, behind a firewall, or "
                           "busy, since a server takes one client at a time",
                           FIRST_PATIENCE);
        } else if (has_answered(text) && ++waits > later_patience * WAITS_A_SECOND) {
            return TM_FAIL(TUNEMUL_IO,
                           "it stopped answering for %d s while it was measured. If a GPU was "
                           "compiling, try again, or a larger --budget",
                           later_patience);
        }
    }
    return TM_FAIL(TUNEMUL_INTERRUPTED, "profiling was interrupted");
}

// Closes the pipe, and leaves no child whatever the status.
static tunemul_status attend(pid_t child, int pipe, const char *endpoint, double budget,
                             tunemul_profile **profile) {
    char *json = NULL;
    size_t bytes = 0;
    FILE *text = open_memstream(&json, &bytes);
    tunemul_status status = text ? listen_to(pipe, endpoint, budget, text) : TM_OUT_OF_MEMORY();
    close(pipe);
    kill(child, status == TUNEMUL_INTERRUPTED ? SIGTERM : SIGKILL);
    waitpid(child, NULL, 0);
    const bool answered = text && has_answered(text);
    if (text) fclose(text);
    if (status == TUNEMUL_OK) status = tunemul_profile_parse(json, bytes, profile);
    free(json);
    if (status != TUNEMUL_DAMAGED) return status;
    return TM_FAIL(TUNEMUL_IO, "%s",
                   answered ? "the connection broke while it was measured; see the server's output"
                            : "it hung up or answered wrongly, so it is no RPC server, or one of "
                              "another version of the protocol");
}

tunemul_status cli_probe_in_child(const tm_ggml_rpc *rpc, const tunemul_probe_options *options,
                                  const tm_model *model, const char *endpoint,
                                  tunemul_profile **profile) {
    int ends[2];
    if (pipe(ends) != 0) return TM_FAIL(TUNEMUL_FAILED, "cannot make a pipe: %s", strerror(errno));
    const pid_t parent = getpid(), child = fork();
    if (child == 0) {
        close(ends[0]);
        detach(parent);
        be_child(rpc, *options, model, endpoint, ends[1]);
    }
    if (child < 0) tm_set_error("cannot start a process: %s", strerror(errno));
    close(ends[1]);
    if (child < 0) {
        close(ends[0]);
        return TUNEMUL_FAILED;
    }
    TM_TRY(attend(child, ends[0], endpoint, options->budget_seconds, profile));
    const char *failure = (*profile)->nodes->failure;
    return failure[0] ? TM_FAIL(TUNEMUL_IO, "%s", failure) : TUNEMUL_OK;
}
