// Machines as llama.cpp can use them together: a head, and RPC servers that each talk only to it.
#pragma once

#include "predict/engine.h"
#include "predict/link.h"
#include "predict/warnings.h"

enum { TM_MOST_MEMBERS = 256, TM_MOST_HOLDERS = 1024 };
enum { TM_HEAD = 0, TM_HEAD_CPU = 0 }; // the first member, and the first holder

// What llama.cpp's own fitting leaves free on a GPU.
enum { TM_GPU_MARGIN = 1 << 30 };

// A device that can hold layers.
typedef struct tm_holder {
    tm_engine engine;
    size_t member;
    int64_t room;   // a limit of its own; INT64_MAX for none
    int64_t margin; // beyond that, which a helper with no layers may take
    bool in_ram;    // it takes from its machine's RAM too
} tm_holder;

typedef struct tm_member {
    const tm_node *node;
    int64_t ram; // INT64_MAX if the head's is not known
    bool ram_was_given;
    tm_link_speed link;
    size_t first, end; // of its holders. At most two are in RAM, and they come first
} tm_member;

typedef struct tm_cluster {
    const tm_request *request;
    tm_member *members;
    tm_holder *holders;
    size_t member_count, holder_count;
    size_t helper; // the head's GPU that llama.cpp lends large batches to; TM_HEAD_CPU for none
} tm_cluster;

// The profiles and the request must outlive the cluster, which needs closing whatever the status.
// Servers run on the threads that suit the plan's goal.
tunemul_status tm_cluster_open(const tunemul_profile *const *profiles, size_t count,
                               const tm_request *request, const tunemul_plan_options *options,
                               tm_warnings *warnings, tm_cluster *cluster);
void tm_cluster_close(tm_cluster *cluster);

// llama.cpp lends to the first of the head's GPUs that it is given, so those before the helper are
// not given, and without a helper none is.
void tm_cluster_lend_to(tm_cluster *cluster, size_t helper);

int64_t tm_holder_room(const tm_cluster *cluster, size_t holder, bool has_layers);

static inline const tm_profile_device *tm_holder_device(const tm_holder *holder) {
    return tm_main_rates(&holder->engine).device;
}

// Layers are counted with the output.
static inline int64_t tm_cluster_layers(const tm_cluster *cluster) {
    return cluster->request->parts.layer_count + 1;
}
