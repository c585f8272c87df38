#include "base/threads.h"

#include <errno.h>
#include <process.h>

#include "base/windows/wide.h"

_Static_assert(sizeof(tm_lock) == sizeof(SRWLOCK), "it is one");

void tm_lock_init(tm_lock *lock) { InitializeSRWLock((SRWLOCK *)lock); }
void tm_lock_take(tm_lock *lock) { AcquireSRWLockExclusive((SRWLOCK *)lock); }
void tm_lock_release(tm_lock *lock) { ReleaseSRWLockExclusive((SRWLOCK *)lock); }

static unsigned begin(void *argument) {
    const tm_thread *thread = argument;
    thread->work(thread->argument);
    return 0;
}

int tm_thread_start(tm_thread *thread) {
    thread->handle = (HANDLE)_beginthreadex(NULL, 0, begin, thread, 0, NULL); // NOLINT: a handle
    return thread->handle ? 0 : errno;
}

void tm_thread_join(tm_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}
