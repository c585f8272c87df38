// Runs a grid, warp by warp. Each lane has a stack, and runs until it must wait for the others. So
// one lane is always as far ahead as it may be, and a missing __syncwarp gives a wrong result.
#include <string.h>
#include <ucontext.h>

#include "inside.h"

enum { STACK_BYTES = 128 << 10, SHARED_BYTES = 48 << 10, FINISHED = -1 };

// For __builtin_setjmp, which unlike swapcontext makes no system call.
typedef void *resumption[5];

typedef struct lane {
    resumption resume;
    int waits_with;     // the bits of its exchange, or FINISHED
    uint32_t values[2]; // by turns, since a lane may offer its next before all have read its last
} lane;

place running_thread, running_block;

static lane lanes[TM_WARP];
static resumption scheduler;
static kernel_body *running_body;
static const tm_cuda_arguments *running_arguments;
static unsigned turn;

__attribute__((noinline, noreturn)) static void jump(resumption to) { __builtin_longjmp(to, 1); }

__attribute__((noinline)) static void switch_to(resumption from, resumption to) {
    if (!__builtin_setjmp(from)) jump(to);
}

static lane *own_lane(void) { return &lanes[running_thread.x % TM_WARP]; }

uint32_t exchange(uint32_t value, int bits) {
    const unsigned own_turn = turn % 2;
    own_lane()->values[own_turn] = value;
    own_lane()->waits_with = bits;
    switch_to(own_lane()->resume, scheduler);
    return lanes[(running_thread.x ^ (unsigned)bits) % TM_WARP].values[own_turn];
}

static void serve(void) {
    for (;;) {
        own_lane()->waits_with = FINISHED;
        switch_to(own_lane()->resume, scheduler);
        running_body(*running_arguments);
    }
}

__attribute__((noinline)) static void start_lane(void) {
    static char stacks[TM_WARP][STACK_BYTES];
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks[running_thread.x], .ss_size = STACK_BYTES};
    makecontext(&context, serve, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

static void run_warp(unsigned warp, bool backwards) {
    static _Alignas(TM_VECTOR_BYTES) char shared[SHARED_BYTES / TM_BLOCK_WARPS];
    memset(shared, 0xff, buffers[0].bytes);
    buffers[0] = (buffer){shared, 0}; // the kernel gives its size
    do {
        for (unsigned i = 0; i < TM_WARP; i++) {
            running_thread.x = warp * TM_WARP + (backwards ? TM_WARP - 1 - i : i);
            switch_to(scheduler, own_lane()->resume);
        }
        for (int i = 1; i < TM_WARP; i++)
            if (lanes[i].waits_with != lanes[0].waits_with)
                violation("lanes 0 and %d of a warp did not reach the same exchange", i);
        turn++;
    } while (lanes[0].waits_with != FINISHED);
}

void run_grid(kernel_body *body, unsigned blocks, const tm_cuda_arguments *arguments) {
    for (running_thread.x = 0; !running_body && running_thread.x < TM_WARP; running_thread.x++)
        start_lane();
    running_body = body;
    running_arguments = arguments;
    for (running_block.x = 0; running_block.x < blocks; running_block.x++)
        for (unsigned warp = 0; warp < TM_BLOCK_WARPS; warp++) run_warp(warp, warp % 2);
}
