#include "delegate.h"

enum { MOST_WAITING = 64 };

static bool start(delegate *delegate) {
    const tm_ggml *ggml = &host.ggml;
    if (!delegate->backend) delegate->backend = ggml->backend_dev_init(host.cpu, NULL);
    if (!delegate->backend) return false;
    delegate->context = ggml->init(
        (gg_context_options){ggml->graph_overhead_custom(MOST_WAITING, false), NULL, true});
    if (delegate->context)
        delegate->waiting = ggml->new_graph_custom(delegate->context, MOST_WAITING, false);
    return delegate->context != NULL;
}

int delegate_add(delegate *delegate, gg_tensor *node, const host_settings *settings) {
    if (!delegate->waiting && !start(delegate)) return GG_NO_MEMORY;
    const host_settings *held = &delegate->settings;
    if (held->threads != settings->threads || held->should_abort != settings->should_abort ||
        held->abort_user != settings->abort_user) {
        delegate->settings = *settings;
        host_apply_settings(delegate->backend, settings);
    }
    host.graph_add_node(delegate->waiting, node);
    return ++delegate->waiting_count < MOST_WAITING ? GG_SUCCESS : delegate_finish(delegate);
}

int delegate_finish(delegate *delegate) {
    if (delegate->waiting_count == 0) return GG_SUCCESS;
    const int status = host.ggml.backend_graph_compute(delegate->backend, delegate->waiting);
    host.graph_clear(delegate->waiting);
    delegate->waiting_count = 0;
    return status;
}

void delegate_close(delegate *delegate) {
    if (delegate->context) host.ggml.free(delegate->context);
    if (delegate->backend) host.ggml.backend_free(delegate->backend);
}
