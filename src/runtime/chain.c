#include "runtime/chain.h"

#include <stdio.h>

#include "runtime/step.h"

// Heuristics, in values.
enum {
    WORKER_COST = 1 << 11, // less work than this does not pay for moving to another core
    SERIAL_COST = 1 << 16, // one worker does this much sooner than a barrier and the rest would
    ROW_OVERHEAD = 32,     // what calling a function for a row costs
    FEWEST_HEADS = 16,     // the rows of one token that are worth sharing
    TASKS_PER_WORKER = 8,
};

typedef struct placed_operand {
    char *data;
    int64_t token_stride, strides[TM_ROW_AXES];
    tm_address address;
    bool is_in_scratch; // then `token_stride` is its offset there
} placed_operand;

// A step with its rows cut into the chain's tokens.
typedef struct tm_chained_step {
    struct tm_chained_step *next;
    const char *name;
    tm_row_function *function;
    const void *parameters;
    int64_t extents[TM_ROW_AXES]; // of one token
    placed_operand operands[TM_MOST_OPERANDS];
} chained_step;

static void run_step(const chained_step *step, int64_t token, char *scratch) {
    char *firsts[TM_MOST_OPERANDS], *rows[TM_MOST_OPERANDS];
    int count = 0;
    for (const placed_operand *operand = step->operands;
         count < TM_MOST_OPERANDS && (operand->data || operand->is_in_scratch); operand++)
        firsts[count++] = operand->is_in_scratch ? scratch + operand->token_stride
                                                 : operand->data + token * operand->token_stride;
    for (int64_t outer = 0; outer < step->extents[2]; outer++) {
        for (int64_t middle = 0; middle < step->extents[1]; middle++) {
            for (int64_t inner = 0; inner < step->extents[0]; inner++) {
                for (int i = 0; i < count; i++) {
                    const int64_t *strides = step->operands[i].strides;
                    rows[i] =
                        firsts[i] + (inner * strides[0] + middle * strides[1] + outer * strides[2]);
                }
                step->function(step->parameters, rows);
            }
        }
    }
}

static void run_chain(const void *state, const tm_worker *worker) {
    const tm_chain *chain = state;
    tm_task_cursor cursor =
        tm_worker_tasks(worker, chain->workers, tm_ceil_div(chain->tokens, chain->task_tokens));
    for (int64_t task; tm_tasks_take(&cursor, &task);) {
        const int64_t end = tm_min(chain->tokens, (task + 1) * chain->task_tokens);
        for (int64_t token = task * chain->task_tokens; token < end; token++)
            for (const chained_step *step = chain->first; step; step = step->next)
                run_step(step, token, worker->scratch);
    }
}

// Makes tokens of the step's axes from `axis` on. Returns how many there are, or 0 if some
// operand's do not lie evenly apart.
static int64_t cut_at(const tm_step *step, int axis, chained_step *cut) {
    *cut = (chained_step){.name = step->name, .function = step->function};
    int64_t tokens = 1;
    for (int a = 0; a < TM_ROW_AXES; a++) {
        cut->extents[a] = a < axis ? step->extents[a] : 1;
        for (int i = 0; i < TM_MOST_OPERANDS; i++) {
            placed_operand *operand = &cut->operands[i];
            const int64_t stride = operand->strides[a] = step->operands[i].strides[a];
            if (a < axis || step->extents[a] == 1) continue;
            if (tokens == 1) operand->token_stride = stride;
            else if (stride != tokens * operand->token_stride) return 0;
        }
        if (a >= axis) tokens *= step->extents[a];
    }
    return tokens;
}

static int64_t cost_of(const tm_step *step) {
    return tm_mul(tm_mul(step->extents[0], step->extents[1]),
                  tm_mul(step->extents[2], step->row_cost + ROW_OVERHEAD));
}

static tm_hazard hazard_of(const tm_step *step, const chained_step *cut, int64_t tokens, int i) {
    tm_hazard hazard = {.span = step->operands[i].row,
                        .writes = i == 0,
                        .token_stride = cut->operands[i].token_stride};
    if (hazard.span.bytes == 0) return hazard;
    for (int axis = 0; axis < TM_ROW_AXES; axis++)
        hazard.span.bytes += (cut->extents[axis] - 1) * cut->operands[i].strides[axis];
    hazard.token_bytes = hazard.span.bytes;
    hazard.span.bytes += (tokens - 1) * hazard.token_stride;
    return hazard;
}

// Whether no token's part of one can meet another token's part of the other.
static bool stay_within_tokens(const tm_hazard *a, const tm_hazard *b) {
    const int64_t apart = (int64_t)(b->span.at.offset - a->span.at.offset);
    return a->token_stride == b->token_stride &&
           tm_max(a->token_bytes, apart + b->token_bytes) - tm_min(0, apart) <= a->token_stride;
}

static tm_chain *chain_of(const tm_scheduled_phase *phase, int64_t tokens) {
    for (int i = 0; phase && i < phase->job_count; i++) {
        tm_chain *chain = phase->jobs[i].run == run_chain ? phase->jobs[i].state : NULL;
        if (chain && chain->tokens == tokens) return chain;
    }
    return NULL;
}

static bool can_follow(const tm_scheduled_phase *phase, const tm_chain *chain,
                       const tm_hazard *hazards) {
    for (const tm_hazard *earlier = phase->hazards; earlier; earlier = earlier->next)
        for (int i = 0; i < TM_MOST_OPERANDS; i++)
            if (tm_hazards_conflict(earlier, &hazards[i]) &&
                (earlier->chain != chain ||
                 (chain->tokens > 1 && !stay_within_tokens(earlier, &hazards[i]))))
                return false;
    return true;
}

// One way to cut a step, and the first phase that it could then be in.
typedef struct placement {
    int64_t tokens;
    chained_step cut;
    tm_hazard hazards[TM_MOST_OPERANDS];
    tm_chain *chain; // one in that phase that it can end, or NULL
} placement;

static bool try_cut(const tm_step *step, int axis, const tm_scheduled_phase *phase,
                    placement *way) {
    way->tokens = cut_at(step, axis, &way->cut);
    if (way->tokens == 0) return false;
    for (int i = 0; i < TM_MOST_OPERANDS; i++)
        way->hazards[i] = hazard_of(step, &way->cut, way->tokens, i);
    way->chain = chain_of(phase, way->tokens);
    if (way->chain && !can_follow(phase, way->chain, way->hazards)) way->chain = NULL;
    return true;
}

// As the steps around it are cut if it can be, so that they chain. Otherwise as finely as it can
// be, unless it is so small that one worker is soonest done.
static void choose_cut(const tm_step *step, const tm_scheduled_phase *obstacle, placement *way) {
    for (int axis = 0; axis < TM_ROW_AXES && step->tokens > 1; axis++)
        if (try_cut(step, axis, obstacle, way) && way->tokens == step->tokens) return;
    const bool is_small = cost_of(step) <= SERIAL_COST;
    if (is_small && try_cut(step, TM_ROW_AXES, obstacle, way) && way->chain) return;
    for (int axis = 0; !try_cut(step, axis, obstacle, way);) axis++;
    if (is_small && !way->chain && (way->tokens < FEWEST_HEADS || cost_of(step) < 2 * WORKER_COST))
        try_cut(step, TM_ROW_AXES, obstacle, way);
}

// NULL if there is no memory.
static tm_chain *find_or_start_chain(tm_schedule *schedule, tm_scheduled_phase *phase,
                                     int64_t tokens) {
    tm_chain *chain = chain_of(phase, tokens);
    if (chain || !phase) return chain;
    chain = tm_schedule_keep(schedule, &(tm_chain){.tokens = tokens}, sizeof *chain);
    if (chain) phase->jobs[phase->job_count++] = (tm_placed_job){.run = run_chain, .state = chain};
    return chain;
}

void tm_schedule_add_step(tm_schedule *schedule, const tm_step *step) {
    placement way;
    try_cut(step, TM_ROW_AXES, NULL, &way);
    tm_scheduled_phase *phase = tm_schedule_obstacle(schedule, way.hazards, TM_MOST_OPERANDS);
    choose_cut(step, phase, &way);
    if (!way.chain) phase = tm_schedule_phase_after(schedule, phase);
    tm_chain *chain = way.chain ? way.chain : find_or_start_chain(schedule, phase, way.tokens);
    chained_step *cut = tm_schedule_keep(schedule, &way.cut, sizeof *cut);
    if (!chain || !cut) return;
    cut->parameters = tm_schedule_keep(schedule, step->parameters, step->parameter_bytes);
    *(chain->last ? &chain->last->next : &chain->first) = cut;
    chain->last = cut;
    chain->token_cost += cost_of(step) / way.tokens;
    for (int i = 0; i < TM_MOST_OPERANDS; i++) {
        way.hazards[i].chain = chain;
        cut->operands[i].address = way.hazards[i].span.at;
        tm_phase_touch(schedule, phase, &way.hazards[i], &cut->operands[i].data);
    }
}

static void finish(tm_chain *chain, int workers) {
    chain->workers = (int)tm_clamp(tm_mul(chain->tokens, chain->token_cost) / WORKER_COST, 1,
                                   tm_min(workers, chain->tokens));
    chain->task_tokens = tm_max(tm_ceil_div(chain->tokens, chain->workers * TASKS_PER_WORKER),
                                WORKER_COST / chain->token_cost);
    for (chained_step *step = chain->first; step; step = step->next) {
        for (placed_operand *each = step->operands; each < step->operands + TM_MOST_OPERANDS;
             each++) {
            const tm_buffer *buffer = each->address.buffer;
            each->is_in_scratch = buffer && buffer->chain;
            if (each->is_in_scratch)
                each->token_stride = buffer->offset + (int64_t)each->address.offset;
        }
    }
}

void tm_chains_finish(tm_schedule *schedule) {
    for (tm_scheduled_phase *phase = schedule->first; phase; phase = phase->next) {
        for (tm_placed_job *job = phase->jobs; job < phase->jobs + phase->job_count; job++) {
            if (job->run != run_chain) continue;
            finish(job->state, schedule->workers);
            job->workers = ((const tm_chain *)job->state)->workers;
        }
    }
}

void tm_chain_describe(const tm_chain *chain, char *text, size_t size) {
    size_t used = 0;
    for (const chained_step *step = chain->first; step && used < size; step = step->next)
        used += (size_t)snprintf(text + used, size - used, "%s%s", used ? " > " : "", step->name);
}
