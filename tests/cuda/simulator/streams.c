// Streams and events. A command runs no sooner than something that was ordered after it needs it.
#include <string.h>

#include "inside.h"

enum { STREAM_LENGTH = 1024, MOST_STREAMS = 8, COMMAND_BYTES = 128 };

// The commands of a stream before this one.
typedef struct mark {
    CUstream stream;
    size_t count;
} mark;

typedef struct command {
    void (*work)(const void *); // NULL if it waits for `awaited`
    mark awaited;
    bool is_copy;
    _Alignas(max_align_t) char data[COMMAND_BYTES];
} command;

struct CUstream_st {
    bool exists;
    size_t started, ended;
    command commands[STREAM_LENGTH]; // a ring
};

struct CUevent_st {
    mark mark;
    bool is_timed;
};

static struct CUstream_st streams[MOST_STREAMS];

static void run_until(mark last) { // NOLINT(misc-no-recursion): once for each stream at most
    while (last.stream->ended < last.count) {
        const command *next = &last.stream->commands[last.stream->ended++ % STREAM_LENGTH];
        if (!next->work) run_until(next->awaited);
        else if (!is_lost()) next->work(next->data);
    }
}

void finish(CUstream stream) { run_until((mark){stream, stream->started}); }

bool is_idle(void) {
    for (CUstream each = streams; each < streams + MOST_STREAMS; each++)
        if (each->ended < each->started) return false;
    return true;
}

static bool has_kernel_elsewhere(CUstream own) {
    for (CUstream other = streams; other < streams + MOST_STREAMS; other++) {
        for (size_t i = other->ended; i < other->started && other != own; i++) {
            const command *each = &other->commands[i % STREAM_LENGTH];
            if (each->work && !each->is_copy) return true;
        }
    }
    return false;
}

static command *add_command(CUstream stream) {
    current_capability();
    DEMAND(stream && stream->exists && stream->started - stream->ended < STREAM_LENGTH);
    return &stream->commands[stream->started++ % STREAM_LENGTH];
}

void enqueue(CUstream stream, bool is_copy, void (*work)(const void *), const void *data,
             size_t bytes) {
    DEMAND(bytes <= COMMAND_BYTES);
    command *added = add_command(stream);
    *added = (command){.work = work, .is_copy = is_copy};
    memcpy(added->data, data, bytes);
    simulated_cuda.overlaps += is_copy && has_kernel_elsewhere(stream);
    if (is_copy && simulated_cuda.eager_copies) finish(stream);
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    MAY_FAIL;
    current_capability();
    DEMAND(Flags == CU_STREAM_NON_BLOCKING);
    for (*phStream = streams; (*phStream)->exists; ++*phStream)
        DEMAND(*phStream + 1 < streams + MOST_STREAMS);
    (*phStream)->exists = true;
    simulated_cuda.open_objects++;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
    LOCKED;
    DEMAND(hStream->exists && hStream->ended == hStream->started);
    hStream->exists = false;
    free_object(NULL);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream) {
    LOCKED;
    current_capability();
    DEMAND(hStream && hStream->exists);
    finish(hStream);
    return is_lost() ? simulated_cuda.error : CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
    MAY_FAIL;
    DEMAND(hEvent->mark.stream && Flags == 0);
    *add_command(hStream) = (command){.awaited = hEvent->mark};
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    MAY_FAIL;
    *phEvent = make_object(sizeof **phEvent);
    (*phEvent)->is_timed = !(Flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
    LOCKED;
    free_object(hEvent);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    MAY_FAIL;
    current_capability();
    DEMAND(hStream && hStream->exists);
    hEvent->mark = (mark){hStream, hStream->started};
    return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent hEvent) {
    MAY_FAIL;
    current_capability();
    DEMAND(hEvent->mark.stream);
    run_until(hEvent->mark);
    return CUDA_SUCCESS;
}

// Each command counts as a millisecond.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
    MAY_FAIL;
    DEMAND(hStart->is_timed && hEnd->is_timed && hStart->mark.stream == hEnd->mark.stream);
    DEMAND(hEnd->mark.stream && hEnd->mark.stream->ended >= hEnd->mark.count);
    *pMilliseconds = (float)(hEnd->mark.count - hStart->mark.count);
    return CUDA_SUCCESS;
}
