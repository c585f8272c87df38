// ggml's backend objects are tables of pointers whose order is private and changes between
// releases. Its public functions only forward to them, so passing those a table of numbered stubs
// shows where each pointer belongs.
#pragma once

#include "host.h"

enum { TABLE_SLOTS = 48 }; // over twice what any table has so far

// Slots that we leave empty are the optional ones.
typedef struct host_table {
    void *slots[TABLE_SLOTS];
} host_table;

typedef struct host_layout {
    int interface_version; // the first field of a registry
    struct {
        int name, device_count, device, find_function;
    } registry;
    struct {
        int name, description, memory, type, properties, start, buffer_type, buffer_from_pointer;
        int supports_op, supports_buffer_type, offloads_op, registry;
    } device;
    struct {
        int name, allocate, alignment, is_host, device;
    } buffer_type;
    struct {
        int id, name, free, compute, device;
    } backend;
    int buffer_type_of_buffer;
    bool marks_nodes; // a node without GG_MUST_COMPUTE is then skipped
} host_layout;

extern host_layout layout;

tunemul_status layout_discover(void);

// POSIX lets a function's address be an object pointer; ISO C has no cast for it.
#define SET_SLOT(table, slot, pointer)                                                             \
    ((table)->slots[layout.slot] = __extension__(void *)(pointer))
