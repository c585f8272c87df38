#include "base/threads.h"

void tm_lock_init(tm_lock *lock) { pthread_mutex_init(lock, NULL); }
void tm_lock_take(tm_lock *lock) { pthread_mutex_lock(lock); }
void tm_lock_release(tm_lock *lock) { pthread_mutex_unlock(lock); }

static void *begin(void *argument) {
    const tm_thread *thread = argument;
    thread->work(thread->argument);
    return NULL;
}

int tm_thread_start(tm_thread *thread) {
    return pthread_create(&thread->handle, NULL, begin, thread);
}

void tm_thread_join(tm_thread *thread) { pthread_join(thread->handle, NULL); }
