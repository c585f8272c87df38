// ggml's backend objects are tables of pointers whose order is private and changes between
// releases. Its public functions only forward to them, so passing those a table of numbered stubs
// shows where each pointer belongs.
#pragma once

#include "host/host.h"

enum { TABLE_SLOTS = 48 }; // over twice what any table has so far

typedef struct host_table {
    void *slots[TABLE_SLOTS];
} host_table;

typedef struct host_layout {
    struct {
        int name, device_count, device, find_function;
    } registry;
    struct {
        int start, supports_op, offloads_op;
    } device;
    struct {
        int allocate;
    } buffer_type;
    struct {
        int free, compute;
    } backend;
} host_layout;

extern host_layout layout;

// Also finds out whether the host marks its nodes.
tunemul_status layout_discover(void);

// POSIX lets a function's address be an object pointer; ISO C has no cast for it.
#define SLOT(object, slot) (((void **)(object))[layout.slot])
#define ADDRESS_OF(function) (__extension__(void *)(function))

// Puts our function in one of the host's objects, and keeps the host's in `stock`.
#define REPLACE(object, slot, stock, function)                                                     \
    (*(void **)&(stock) = SLOT(object, slot), SLOT(object, slot) = ADDRESS_OF(function))
