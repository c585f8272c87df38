// Choosing attention's kernels and cutting it into tasks.
#include "kernels/attention.h"
#include "ops/attention.h"

enum {
    LONGEST_HEAD = 1024,
    TASKS_PER_WORKER = 4,
    WORKER_MULTIPLIES = 1 << 16, // less work than this does not pay for waking a worker
    // Where the keys are cut decides a result's last bits, so it does not go by the workers.
    WANTED_TASKS = 64,
    FEWEST_PART_KEYS = 2 * TM_KEY_BLOCK,
    PART_KEYS_PER_ROW = 12, // with fewer, writing and joining the parts would show
};

static bool can_read(tunemul_type id, int64_t length) {
    const tm_type *type = tm_type_find(id);
    return type && type->decode && length % 8 == 0 && length % type->block_values == 0 &&
           length <= LONGEST_HEAD;
}

bool tm_attention_supported(const tm_attention *attention, tm_isa isa) {
    return tm_attention_kernel_for(isa) && can_read(attention->k.type, attention->key_length) &&
           can_read(attention->v.type, attention->value_length) && attention->kv_heads > 0 &&
           attention->heads % attention->kv_heads == 0;
}

static const tm_panel_kernel *panel_for(const tm_attention *attention,
                                        const tm_attention_kernel *kernel, int64_t rows) {
    // With more of them idle, a wide panel's lanes cost more than they gain.
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): only what is supported is planned
    if (rows >= tm_round_up(rows, kernel->wide->lanes) * 3 / 4) return kernel->wide;
    const bool has_sixteens = attention->key_length % 16 == 0 && attention->value_length % 16 == 0;
    return (has_sixteens ? kernel->narrow : kernel->narrow_eights) + tm_min(rows, TM_NARROW_SIZES) -
           1;
}

static void cut_rows(tm_attention_plan *plan, int64_t task_rows) {
    plan->task_rows = tm_round_up(task_rows, plan->lanes);
    plan->row_groups = tm_ceil_div(plan->rows, plan->task_rows);
    plan->tasks = plan->attention.sequences * plan->attention.kv_heads * plan->row_groups;
}

tm_attention_plan tm_plan_attention(const tm_attention *attention, tm_isa isa, int workers) {
    const int64_t line = TM_CACHE_LINE / sizeof(float);
    const int64_t lengths = attention->key_length + attention->value_length;
    tm_attention_plan plan = {.attention = *attention,
                              .kernel = tm_attention_kernel_for(isa),
                              .group = attention->heads / attention->kv_heads};
    plan.rows = attention->queries * plan.group;
    plan.mask_group = attention->mask_heads > 1 ? 1 : plan.group;
    plan.panel = panel_for(attention, plan.kernel, plan.rows);
    plan.lanes = plan.panel->lanes;
    const int64_t all_rows = attention->sequences * attention->heads * attention->queries;
    const int64_t multiplies = tm_mul(tm_mul(all_rows, attention->keys), lengths);
    plan.workers = (int)tm_clamp(multiplies / WORKER_MULTIPLIES, 1, workers);

    if (attention->key_block == 0) plan.attention.key_block = TM_KEY_BLOCK;
    cut_rows(&plan, tm_min(plan.rows, TM_MOST_TASK_ROWS));
    const int64_t part_keys = tm_ceil_div(attention->keys, tm_max(1, WANTED_TASKS / plan.tasks));
    const int64_t fewest_keys = tm_max(FEWEST_PART_KEYS, PART_KEYS_PER_ROW * plan.task_rows);
    plan.part_keys = tm_round_up(tm_max(part_keys, fewest_keys), TM_KEY_BLOCK);
    plan.parts = tm_ceil_div(attention->keys, plan.part_keys);
    if (attention->most_task_rows > 0)
        cut_rows(&plan, tm_min(plan.task_rows, attention->most_task_rows));
    // Fewer rows share each decoded key, which costs less than uneven ends or an idle worker.
    while (plan.workers > 1 && plan.task_rows > plan.lanes &&
           plan.tasks * plan.parts < plan.workers * (plan.task_rows > 32 ? TASKS_PER_WORKER : 1))
        cut_rows(&plan, plan.task_rows / 2);

    plan.softmax_bytes =
        (int64_t)sizeof(tm_softmax) + tm_round_up(attention->value_length * plan.lanes, line) * 4;
    plan.task_bytes = plan.task_rows / plan.lanes * plan.softmax_bytes;
    plan.partial_bytes = plan.parts > 1 ? plan.tasks * plan.parts * plan.task_bytes : 0;
    plan.scratch_bytes =
        plan.task_bytes + 4 * (TM_KEY_BLOCK * (plan.lanes + lengths + 2 * TM_ROW_PADDING) +
                               tm_round_up(plan.task_rows * attention->key_length, line));
    return plan;
}
