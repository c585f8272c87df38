#include "ops/routing.h"

#include "base/size.h"
#include "types/half.h"

static int64_t most_groups(const tm_expert_ids *ids) {
    const int64_t routes = ids->tokens * ids->slots;
    return tm_min(routes, ids->experts + 1) + routes / TM_MOST_GROUP_ROWS;
}

int64_t tm_routing_bytes(const tm_expert_ids *ids) {
    return (int64_t)sizeof(tm_routing) + most_groups(ids) * (int64_t)sizeof(tm_group) +
           ids->tokens * ids->slots * (int64_t)sizeof(tm_route) +
           (ids->experts + 1) * (int64_t)sizeof(int64_t);
}

// The bin after the experts' is for none.
static int64_t bin_of(const tm_expert_ids *ids, const char *data, int64_t token, int64_t slot) {
    return tm_min(tm_load_u32(data + token * ids->token_stride + slot * ids->slot_stride),
                  ids->experts);
}

static void add_groups(tm_routing *routing, int64_t matrix, int64_t first, int64_t rows) {
    for (int64_t parts = tm_ceil_div(rows, TM_MOST_GROUP_ROWS); parts > 0; parts--) {
        const int64_t own = rows / parts;
        routing->groups[routing->group_count++] = (tm_group){matrix, first, own};
        first += own;
        rows -= own;
    }
}

void tm_route_tokens(const tm_expert_ids *ids, const char *data, tm_routing *routing) {
    *routing =
        (tm_routing){.route_count = ids->tokens * ids->slots, .groups = (tm_group *)(routing + 1)};
    routing->routes = (tm_route *)(routing->groups + most_groups(ids));
    int64_t *bins = (int64_t *)(routing->routes + routing->route_count);
    memset(bins, 0, (size_t)(ids->experts + 1) * sizeof *bins);
    for (int64_t token = 0; token < ids->tokens; token++)
        for (int64_t slot = 0; slot < ids->slots; slot++) bins[bin_of(ids, data, token, slot)]++;
    for (int64_t bin = 0, first = 0; bin <= ids->experts; bin++) {
        const int64_t rows = bins[bin];
        if (rows == 0) continue;
        add_groups(routing, bin < ids->experts ? bin : TM_NO_EXPERT, first, rows);
        bins[bin] = first; // from here on, where its next route goes
        first += rows;
    }
    for (int32_t token = 0; token < ids->tokens; token++)
        for (int32_t slot = 0; slot < ids->slots; slot++)
            routing->routes[bins[bin_of(ids, data, token, slot)]++] = (tm_route){token, slot};
}
