#include "machine/system.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"

int tm_open_and_unlink(const char *folder) {
    char path[TM_PATH_BYTES + 32];
    snprintf(path, sizeof path, "%s/.tunemul-XXXXXX", folder);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    const int file = mkostemp(path, O_CLOEXEC), error = errno;
    if (file >= 0) unlink(path);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    errno = error;
    return file;
}
