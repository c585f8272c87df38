#include "predict/link.h"

#include <string.h>

#include "base/size.h"

enum {
    TOKEN_INPUT_BYTES = 4 + 8 + 8, // its position, and its rows in the two caches
    TENSOR_BYTES = 304,            // each that is sent, fetched or in a graph is described
    STEP_TENSORS = 6,
    GRAPH_LIFE = 256 // in tokens: the cache's used part grows by so much, and the graph with it
};

static void take_measured(const tm_node *from, const tm_node *to, tm_link_speed *speed) {
    for (size_t i = 0; i < from->link_count; i++) {
        const tm_link *link = &from->links[i];
        if (strcmp(link->to, to->name) != 0) continue;
        if (tm_rate_is_known(&link->latency_us)) {
            speed->latency = 1e-6 * link->latency_us.median;
            speed->latency_assumed = false;
        }
        if (tm_rate_is_known(&link->gbps)) {
            speed->bandwidth = 1e9 * link->gbps.median;
            speed->bandwidth_assumed = false;
        }
    }
}

tm_link_speed tm_link_between(const tm_node *head, const tm_node *server) {
    tm_link_speed speed = {1e-6 * TM_ASSUMED_MICROSECONDS,
                           tm_payload_bandwidth(1e6 * TM_ASSUMED_MEGABITS), true, true};
    take_measured(server, head, &speed);
    take_measured(head, server, &speed);
    return speed;
}

static double steps_of(tm_phase phase) { return (double)tm_ceil_div(phase.tokens, phase.batch); }

// What passes the place before a layer. After the last, only the tokens with outputs go on.
static double bytes_at(const tm_request *request, int64_t place, tm_phase phase) {
    const int64_t layers = request->parts.layer_count;
    return sizeof(float) * (double)(place > layers ? request->vocabulary : request->width) *
           (double)(place < layers ? phase.tokens : phase.outputs);
}

double tm_link_visit_seconds(const tm_link_speed *link, const tm_request *request, int64_t first,
                             int64_t end, tm_phase phase) {
    return (bytes_at(request, first, phase) + bytes_at(request, end, phase)) / link->bandwidth;
}

// The masks are as long as the cache's used part at the end of a step.
double tm_link_device_seconds(const tm_link_speed *link, const tm_request *request,
                              tm_phase phase) {
    const int64_t used = phase.depth + (phase.tokens + tm_min(phase.batch, phase.tokens)) / 2;
    const double bytes =
        (double)phase.tokens * (double)(TOKEN_INPUT_BYTES + tm_mask_bytes(request, used));
    return steps_of(phase) * (link->latency + STEP_TENSORS * TENSOR_BYTES / link->bandwidth) +
           bytes / link->bandwidth;
}

// A server keeps the graphs that it was sent. Views and weights double their tensors.
double tm_link_layer_seconds(const tm_link_speed *link, const tm_request *request, int64_t index,
                             tm_phase phase) {
    const double graphs = phase.batch > 1 ? steps_of(phase) : (double)phase.tokens / GRAPH_LIFE;
    const int64_t tensors =
        2 * request->layers[index].passes * tm_op_count(&request->outline, index);
    return graphs * (double)(tensors * TENSOR_BYTES) / link->bandwidth;
}
