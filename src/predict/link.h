// The time that llama.cpp's RPC spends between the head and a server. What one server
// gives to the next goes through the head.
#pragma once

#include "predict/request.h"
#include "profiler/format/profile.h"

// What an unmeasured link is taken to be: gigabit Ethernet.
enum { TM_ASSUMED_MEGABITS = 1000, TM_ASSUMED_MICROSECONDS = 500 };

typedef struct tm_link_speed {
    double latency;   // seconds, of a request and its answer
    double bandwidth; // bytes a second
    bool latency_assumed, bandwidth_assumed;
} tm_link_speed;

// As either of them measured it.
tm_link_speed tm_link_between(const tm_node *head, const tm_node *server);

// What Ethernet's and TCP's headers leave of a nominal speed in bits.
static inline double tm_payload_bandwidth(double bits) { return bits / 8 * 1448 / 1538; }

// A phase pays these for a server that has the layers from `first` up to `end`, for each of its
// devices that has any, and for each layer.
double tm_link_visit_seconds(const tm_link_speed *link, const tm_request *request, int64_t first,
                             int64_t end, tm_phase phase);
double tm_link_device_seconds(const tm_link_speed *link, const tm_request *request, tm_phase phase);
double tm_link_layer_seconds(const tm_link_speed *link, const tm_request *request, int64_t index,
                             tm_phase phase);
