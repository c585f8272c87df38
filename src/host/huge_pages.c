#include "host/huge_pages.h"

#include "base/clock.h"
#include "host/host.h"
#include "machine/system.h"

// Heuristic: a second moves about 6 GB, and a host's first graph is its warm-up. The rest of a
// larger model takes a share of the time that is well below what it gains.
static const double first_seconds = 1, later_share = 0.03;

static bool is_known(const huge_pages *pages, const gg_buffer *buffer) {
    for (int i = 0; i < pages->count; i++)
        if (pages->buffers[i].buffer == buffer) return true;
    return false;
}

// A model that is paged from disk would lose its pages again, and 2 MiB at a time.
static bool fits_in_memory(int64_t bytes) {
    tm_system_memory memory;
    return tm_system_read_memory("", &memory) == TUNEMUL_OK && bytes <= memory.available_bytes;
}

void huge_pages_find_weights(huge_pages *pages, gg_graph *graph) {
    gg_tensor **nodes = host.api.graph_nodes(graph);
    for (int i = 0, count = host.api.graph_n_nodes(graph); i < count; i++) {
        gg_buffer *buffer = nodes[i]->sources[0] ? nodes[i]->sources[0]->buffer : NULL;
        if (!buffer || pages->count == MOST_WEIGHT_BUFFERS || is_known(pages, buffer) ||
            host.api.backend_buffer_get_usage(buffer) != GG_USAGE_WEIGHTS)
            continue;
        const char *base = host.backend_buffer_get_base(buffer);
        const size_t bytes = host.backend_buffer_get_size(buffer);
        pages->buffers[pages->count++] = (struct weight_buffer){buffer, base, base + bytes};
        pages->bytes += (int64_t)bytes;
        if (!fits_in_memory(pages->bytes)) pages->done = pages->count;
    }
}

void huge_pages_move(huge_pages *pages, double graph_seconds) {
    if (pages->done == pages->count) return;
    pages->computing_seconds += graph_seconds;
    const double start = tm_now();
    const double end =
        start + first_seconds + later_share * pages->computing_seconds - pages->spent_seconds;
    while (pages->done < pages->count && tm_now() < end) {
        struct weight_buffer *buffer = &pages->buffers[pages->done];
        buffer->next = tm_system_move_to_huge_pages(buffer->next, buffer->end, end);
        pages->done += buffer->next == buffer->end;
    }
    pages->spent_seconds += tm_now() - start;
}
