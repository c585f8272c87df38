#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/running_child.h"

static size_t count_of(const char *const *list) {
    size_t count = 0;
    while (list && list[count]) count++;
    return count;
}

static const char **changed_environment(const char *const *changes) {
    const char *const *ours = (const char *const *)environ;
    const char **all = calloc(count_of(ours) + count_of(changes) + 1, sizeof *all), **end = all;
    for (; all && ours && *ours; ours++)
        if (!tm_changes_name(changes, *ours, strncmp)) *end++ = *ours;
    for (; all && changes && *changes; changes++)
        if (strchr(*changes, '=') && !tm_changes_name(changes + 1, *changes, strncmp))
            *end++ = *changes;
    return all;
}

// Returns 0 or an errno.
static int spawn(const char *path, const tm_child *child, int output, int errors, pid_t *process) {
    const char **environment = changed_environment(child->variables);
    posix_spawn_file_actions_t actions;
    int error = environment ? posix_spawn_file_actions_init(&actions) : ENOMEM;
    if (!error) {
        error = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
        if (!error) error = posix_spawn_file_actions_adddup2(&actions, errors, STDERR_FILENO);
        if (!error)
            error =
                posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
        if (!error)
            error = posix_spawn(process, path, &actions, NULL, (char *const *)child->arguments,
                                (char *const *)environment);
        posix_spawn_file_actions_destroy(&actions);
    }
    free(environment);
    return error;
}

tunemul_status tm_child_start(const char *path, const tm_child *child, tm_running_child *running) {
    int output[2] = {-1, -1}, errors[2] = {-1, -1};
    pid_t process = 0;
    const int error = pipe2(output, O_CLOEXEC) == 0 && pipe2(errors, O_CLOEXEC) == 0
                          ? spawn(path, child, output[1], errors[1], &process)
                          : errno;
    if (output[1] >= 0) close(output[1]);
    if (errors[1] >= 0) close(errors[1]);
    *running = (tm_running_child){process, {output[0], errors[0]}};
    if (!error) return TUNEMUL_OK;
    tm_child_close(running);
    return TM_FAIL(TUNEMUL_IO, "cannot run '%s': %s", path, strerror(error));
}

void tm_child_await(const tm_running_child *running) {
    struct pollfd pipes[] = {{(int)running->pipes[0], POLLIN, 0},
                             {(int)running->pipes[1], POLLIN, 0}};
    poll(pipes, 2, pipes[0].fd < 0 && pipes[1].fd < 0 ? 5 : 100); // it is then about to end
}

static void close_pipe(tm_running_child *running, int pipe) {
    if (running->pipes[pipe] >= 0) close((int)running->pipes[pipe]);
    running->pipes[pipe] = -1;
}

size_t tm_child_read(tm_running_child *running, int pipe, char *bytes, size_t room) {
    const int file = (int)running->pipes[pipe];
    if (TEMP_FAILURE_RETRY(poll(&(struct pollfd){file, POLLIN, 0}, 1, 0)) <= 0) return 0;
    const ssize_t count = TEMP_FAILURE_RETRY(read(file, bytes, room));
    if (count > 0) return (size_t)count;
    close_pipe(running, pipe);
    return 0;
}

void tm_child_kill(const tm_running_child *running) { kill((pid_t)running->process, SIGKILL); }

bool tm_child_has_ended(const tm_running_child *running, tm_child_result *result) {
    int status = 0; // which it stays if SIGCHLD is ignored, and the system reaps the child
    struct rusage usage = {0};
    if (wait4((pid_t)running->process, &status, WNOHANG, &usage) == 0) return false;
    result->exit_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    result->peak_bytes = (int64_t)usage.ru_maxrss * 1024;
    return true;
}

void tm_child_close(tm_running_child *running) {
    close_pipe(running, 0);
    close_pipe(running, 1);
}
