#include "base/signals.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int savers;
static struct sigaction saved[NSIG];

void tm_signals_save(void) {
    pthread_mutex_lock(&lock);
    if (savers++ == 0)
        for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &saved[number]);
    pthread_mutex_unlock(&lock);
}

// Setting even the same disposition can discard a pending signal.
static bool has_changed(int number) {
    struct sigaction now;
    return sigaction(number, NULL, &now) == 0 && now.sa_handler != saved[number].sa_handler;
}

void tm_signals_restore(void) {
    pthread_mutex_lock(&lock);
    if (--savers == 0)
        for (int number = 1; number < NSIG; number++)
            if (has_changed(number)) sigaction(number, &saved[number], NULL);
    pthread_mutex_unlock(&lock);
}
