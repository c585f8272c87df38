// Sorts the choices of a mixture's tokens by expert, so that each expert's weights are read once.
#pragma once

#include <stdint.h>

// More rows than this are cut into several groups, which bounds the memory that a worker needs.
enum { TM_MOST_GROUP_ROWS = 192, TM_NO_EXPERT = -1 };

// Rows that share a weight matrix.
typedef struct tm_group {
    int64_t matrix;      // or TM_NO_EXPERT, for rows of zeros
    int64_t first, rows; // `first` counts the rows of the groups before it
} tm_group;

typedef struct tm_route {
    int32_t token, slot;
} tm_route;

typedef struct tm_routing {
    int64_t group_count, route_count;
    tm_group *groups;
    tm_route *routes; // in the groups' order
} tm_routing;

// Each token names an expert in each slot, as an int32. Any other number chooses none.
typedef struct tm_expert_ids {
    int64_t experts, tokens, slots;
    int64_t token_stride, slot_stride;
} tm_expert_ids;

// For the worst routing.
int64_t tm_routing_bytes(const tm_expert_ids *ids);

// `routing` starts that many bytes.
void tm_route_tokens(const tm_expert_ids *ids, const char *data, tm_routing *routing);
