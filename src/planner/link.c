#include "planner/link.h"

#include <string.h>

#include "base/size.h"
#include "planner/footprint.h"

enum {
    TOKEN_INPUT_BYTES = 4 + 8 + 8, // its position, and its rows in the two caches
    STEP_HEADER_BYTES = 6 * 320,   // each tensor that is sent or fetched is described
    LAYER_GRAPH_BYTES = 15 << 10,
    GRAPH_LIFE = 256, // in tokens: the cache's used part grows by so much, and the graph with it
    HASHED_FROM = 10 << 20 // the head first hashes a tensor so large, and offers the hash
};
static const double hashed_bytes_a_second = 1e9;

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
    const double sent = bytes_at(request, first, phase), steps = steps_of(phase);
    const double hashing = steps * link->latency + sent / hashed_bytes_a_second;
    return (sent + bytes_at(request, end, phase)) / link->bandwidth +
           (sent / steps > HASHED_FROM ? hashing : 0);
}

// The masks are as long as the cache's used part at the end of a step.
double tm_link_device_seconds(const tm_link_speed *link, const tm_request *request,
                              tm_phase phase) {
    const int64_t cells = tm_mask_cells(
        request, phase.depth + (phase.tokens + tm_min(phase.batch, phase.tokens)) / 2);
    const double bytes = (double)phase.tokens * (TOKEN_INPUT_BYTES + sizeof(float) * (double)cells);
    return steps_of(phase) * (link->latency + STEP_HEADER_BYTES / link->bandwidth) +
           bytes / link->bandwidth;
}

// For each new graph, the head asks how much memory attention and each product of experts need.
double tm_link_layer_seconds(const tm_link_speed *link, const tm_request *request, int64_t index,
                             tm_phase phase) {
    if (index == request->parts.layer_count || !request->layers[index].runs) return 0;
    const double graphs = phase.batch > 1 ? steps_of(phase) : (double)phase.tokens / GRAPH_LIFE;
    const double questions = request->expert ? 4 : 1;
    return graphs * (questions * link->latency + LAYER_GRAPH_BYTES / link->bandwidth);
}
