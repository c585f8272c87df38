#include "graph/plans.h"

#include <stdlib.h>

// Beside a GPU a token has a graph or two for each layer. Without one, a few whole graphs are kept.
enum { MOST_PLANS = 512, MOST_NODES = 16384 };

typedef struct fingerprint {
    uint64_t lanes[2];
} fingerprint;

typedef struct tm_kept_plan {
    struct tm_kept_plan *next;
    fingerprint fingerprint;
    tm_graph_plan plan;
} kept_plan;

// Each step can be undone, so graphs that differ in one word never have the same fingerprint.
static inline void mix_word(fingerprint *print, uint64_t word) {
    const uint64_t first = (print->lanes[0] ^ word) * 0x9e3779b97f4a7c15U;
    const uint64_t second = (print->lanes[1] + word) * 0xd1342543de82ef95U;
    *print = (fingerprint){{first << 29 | first >> 35, second << 37 | second >> 27}};
}

static inline void mix(fingerprint *print, const void *words, size_t bytes) {
    for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
        uint64_t word;
        memcpy(&word, (const char *)words + at, sizeof word);
        mix_word(print, word);
    }
}

static inline void mix_tensor(fingerprint *print, const gg_tensor *tensor) {
    const uint64_t words[] = {(uintptr_t)tensor, (uintptr_t)tensor->data, (uintptr_t)tensor->buffer,
                              (uintptr_t)tensor->view_of,
                              (uint64_t)(uint32_t)tensor->type << 32 | (uint32_t)tensor->flags};
    mix(print, words, sizeof words);
    mix(print, tensor->extents, sizeof tensor->extents);
    mix(print, tensor->strides, sizeof tensor->strides);
}

// Of all that a plan depends on: operations, shapes, parameters and addresses.
static fingerprint fingerprint_of(const tm_ggml_host *host, gg_graph *graph, int workers) {
    fingerprint print = {{(uint64_t)workers, 1}};
    gg_tensor **nodes = host->graph_nodes(graph);
    for (int i = 0, count = host->graph_n_nodes(graph); i < count; i++) {
        const gg_tensor *node = nodes[i];
        fingerprint own = {{(uint64_t)node->op, 1}}; // apart, so that nodes overlap in the core
        mix_tensor(&own, node);
        mix(&own, node->parameters, sizeof node->parameters);
        for (int j = 0; j < GG_SOURCES; j++) {
            if (!node->sources[j]) continue;
            mix_word(&own, (uint64_t)j);
            mix_tensor(&own, node->sources[j]);
        }
        mix(&print, own.lanes, sizeof own.lanes);
    }
    return print;
}

static void drop_from(kept_plan **link, const tm_ggml_host *host) {
    while (*link) {
        kept_plan *kept = *link;
        *link = kept->next;
        tm_graph_plan_free(host, &kept->plan);
        free(kept);
    }
}

void tm_graph_plans_clear(tm_graph_plans *plans, const tm_ggml_host *host) {
    drop_from(&plans->latest, host);
}

static void drop_oldest(tm_graph_plans *plans, const tm_ggml_host *host) {
    kept_plan **link = &plans->latest;
    for (int64_t count = 0, nodes = 0; *link && count < MOST_PLANS && nodes < MOST_NODES; count++) {
        nodes += (*link)->plan.tally.nodes;
        link = &(*link)->next;
    }
    drop_from(link, host);
}

tunemul_status tm_graph_plans_find(tm_graph_plans *plans, const tm_ggml_host *host, gg_graph *graph,
                                   const tm_graph_policy *policy, int workers, tm_graph_plan **plan,
                                   bool *is_new) {
    const fingerprint print = fingerprint_of(host, graph, workers);
    kept_plan **link = &plans->latest;
    while (*link && (memcmp(&(*link)->fingerprint, &print, sizeof print) != 0 ||
                     !tm_graph_confirms(host, graph, (*link)->plan.questions,
                                        (*link)->plan.question_length)))
        link = &(*link)->next;
    kept_plan *kept = *link;
    *is_new = !kept;
    if (kept) {
        *link = kept->next;
    } else {
        drop_oldest(plans, host);
        kept = calloc(1, sizeof *kept);
        if (!kept) return TM_OUT_OF_MEMORY();
        kept->fingerprint = print;
        const tunemul_status status = tm_graph_plan_make(host, graph, policy, workers, &kept->plan);
        if (status != TUNEMUL_OK) drop_from(&kept, host);
        TM_TRY(status);
        plans->made++;
    }
    kept->next = plans->latest;
    plans->latest = kept;
    *plan = &kept->plan;
    return TUNEMUL_OK;
}
