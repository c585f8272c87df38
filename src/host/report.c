#include "host/report.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/threads.h"
#include "host/host.h"
#include "host/policy.h"

// Lists in `news` the items that no call has had before.
static void find_news(const char *items, char *news, size_t size) {
    static tm_lock lock = TM_UNLOCKED;
    static char named[2048];
    tm_lock_take(&lock);
    for (size_t length; *items; items += length + strspn(items + length, ", ")) {
        char item[TM_NAME_BYTES], marked[TM_NAME_BYTES + 2];
        length = strcspn(items, ",");
        snprintf(item, sizeof item, "%.*s", (int)length, items);
        snprintf(marked, sizeof marked, "<%s>", item);
        if (strstr(named, marked) || strlen(named) + sizeof marked + 2 > sizeof named) continue;
        tm_append_item(named, sizeof named, marked);
        tm_append_item(news, size, item);
    }
    tm_lock_release(&lock);
}

void report_what_is_left(const tm_tally *tally) {
    host_write_held_line();
    char news[sizeof tally->left] = "";
    find_news(tally->left, news, sizeof news);
    if (!news[0]) return;
    if (policy_unmatched_isa() && strstr(news, TM_DENSE_WEIGHTS))
        tm_log(
            &host.logger, TUNEMUL_LOG_WARNING,
            "left to ggml: %s. To compare its %s kernels with ours: tunemul tune MODEL --ggml '%s'",
            news, policy_unmatched_isa(), host.folder);
    else tm_log(&host.logger, TUNEMUL_LOG_WARNING, "left to ggml: %s", news);
}

void report_graph_left(const char *cause) {
    static atomic_flag has_said = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_said))
        tm_log(&host.logger, TUNEMUL_LOG_WARNING, "left to ggml: a whole graph: %s", cause);
}

void report_totals(const tm_tally *tally, int64_t graphs, int64_t plans, int64_t resident_bytes) {
    if (tally->nodes == 0) return;
    tm_log(&host.logger, TUNEMUL_LOG_INFO,
           "ran %" PRId64 " of %" PRId64 " matmuls (%.1f%% of their arithmetic; %" PRId64
           " at batch 1, largest batch %" PRId64 ", %" PRId64 " of experts), %" PRId64
           " of %" PRId64 " attentions, and %" PRId64 " of %" PRId64 " nodes, in %" PRId64
           " phases of %" PRId64 " graphs from %" PRId64 " plans",
           tally->matmuls.ours, tally->matmuls.all,
           tally->all_flops > 0 ? 100 * tally->our_flops / tally->all_flops : 100,
           tally->single_rows, tally->largest_batch, tally->of_experts, tally->attentions.ours,
           tally->attentions.all, tally->nodes - tally->host_nodes, tally->nodes, tally->phases,
           graphs, plans);
    if (tally->on_devices > 0)
        tm_log(&host.logger, TUNEMUL_LOG_INFO,
               "gave %" PRId64 " of them to a device, which kept %" PRId64 " bytes of weights",
               tally->on_devices, resident_bytes);
}
