// Locks and threads.
#pragma once

// clang-format off
#if defined(_WIN32)
typedef struct tm_lock { void *state; } tm_lock;
typedef void *tm_thread_handle;
#define TM_UNLOCKED {0}
#else
#include <pthread.h>
typedef pthread_mutex_t tm_lock;
typedef pthread_t tm_thread_handle;
#define TM_UNLOCKED PTHREAD_MUTEX_INITIALIZER
#endif
// clang-format on

// A lock starts as TM_UNLOCKED or by this call, and needs no freeing.
void tm_lock_init(tm_lock *lock);
void tm_lock_take(tm_lock *lock);
void tm_lock_release(tm_lock *lock);

typedef struct tm_thread {
    void (*work)(void *argument);
    void *argument;
    tm_thread_handle handle;
} tm_thread;

// The struct must stay in place until it is joined. Returns 0 or an errno.
int tm_thread_start(tm_thread *thread);
void tm_thread_join(tm_thread *thread);
