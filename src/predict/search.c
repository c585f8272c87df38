// Dynamic programming. Only the head's costs depend on more than a machine's own stretch of layers,
// so the servers' best is found for every place at which they could take over, and the head then
// tries each of its own splits against that.
#include "predict/search.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "model/shapes.h"

enum { PLACES = TM_MOST_PLANNED_LAYERS + 2 }; // before each layer and the output, and the end
enum { IN_ORDER = TM_MOST_HOLDERS };          // for an output that does not come back

// For each place, the best way to have come so far through one machine's holders.
typedef struct row {
    double cost[PLACES];
    int64_t ram[PLACES];   // that way takes, but for the head's CPU
    int16_t start[PLACES]; // where the row's own holder took over
} row;

// Of one holder. The first index of each layer's figures is whether the CPU has its experts.
typedef struct table {
    double seconds[2][PLACES];
    int64_t bytes[2][PLACES];
    int64_t base[2];    // by whether it has the output
    double use_seconds; // for being used at all
    row row;
} table;

// The choices that the head makes before its GPUs take over.
typedef struct opening {
    size_t output; // its holder, or IN_ORDER
    int64_t cpu_layers, cpu_expert_layers;
} opening;

typedef struct result {
    double cost; // INFINITY for none
    double other_speed;
    size_t helper;
    bool helper_has_layers;
    tm_split split;
} result;

typedef struct search {
    tm_cluster *cluster;
    const tm_phase *phase; // NULL to count the bytes that the head lacks, in place of seconds
    tm_phase other_phase;
    bool paging; // whether it then may
    table *tables;
    // For each server and place: the cost of all the rest, and where that server then hands over.
    double (*rest)[PLACES];
    int16_t (*handover)[PLACES];
    row entry;
    int64_t twins[PLACES];
    double quickest[2][PLACES]; // no holder has each layer quicker, whatever the helper
    int64_t output;             // its index
    int64_t end;                // of what is placed in order
    bool moves_experts;
} search;

static void fill_layer(const search *search, size_t holder, int64_t index, table *table) {
    const tm_cluster *cluster = search->cluster;
    const tm_engine *engine = &cluster->holders[holder].engine;
    const bool may_move = search->moves_experts && !engine->is_remote && holder != TM_HEAD_CPU;
    tm_footprint footprint = {0};
    tm_footprint_add_layer(&footprint, cluster->request, index, engine, false);
    table->bytes[true][index] = tm_footprint_total(&footprint);
    tm_footprint_add_layer(&footprint, cluster->request, index, engine, true);
    table->bytes[false][index] = tm_footprint_total(&footprint);
    for (int moved = 0; search->phase && moved < 2; moved++)
        table->seconds[moved][index] =
            moved && !may_move
                ? INFINITY
                : tm_cost_total(tm_holder_cost(cluster, holder, index, moved, *search->phase));
}

static void fill_table(search *search, size_t holder, table *table) {
    const tm_cluster *cluster = search->cluster;
    const tm_holder *own = &cluster->holders[holder];
    for (int64_t i = 0; i <= search->output; i++) {
        const int64_t twin = search->twins[i];
        if (twin == i) fill_layer(search, holder, i, table);
        for (int moved = 0; moved < 2; moved++) {
            table->bytes[moved][i] = table->bytes[moved][twin];
            table->seconds[moved][i] = table->seconds[moved][twin];
            search->quickest[moved][i] = fmin(search->quickest[moved][i], table->seconds[moved][i]);
        }
    }
    for (int has_output = 0; has_output < 2; has_output++)
        table->base[has_output] = tm_holder_base(cluster, holder, has_output).buffers;
    if (search->phase && own->member != TM_HEAD)
        table->use_seconds = tm_link_device_seconds(&cluster->members[own->member].link,
                                                    cluster->request, *search->phase);
}

static void clear_row(const search *search, row *row) {
    for (int64_t i = 0; i <= search->end; i++) row->cost[i] = INFINITY;
}

// Lets a holder, which is not the head's CPU, take over at every place that `before` reaches.
static row *extend(const search *search, size_t holder, const opening *opening, const row *before) {
    const tm_holder *own = &search->cluster->holders[holder];
    const int64_t ram = search->cluster->members[own->member].ram, output = search->output;
    table *table = &search->tables[holder];
    row *row = &table->row;
    const bool takes_output = holder == opening->output;
    const int64_t rooms[] = {tm_holder_room(search->cluster, holder, takes_output),
                             tm_holder_room(search->cluster, holder, true)};
    clear_row(search, row);
    for (int64_t start = opening->cpu_layers; start <= search->end; start++) {
        if (before->cost[start] == INFINITY) continue;
        double cost = before->cost[start] + (takes_output ? table->seconds[false][output] : 0);
        int64_t layers = takes_output ? table->bytes[false][output] : 0;
        for (int64_t end = start;; end++) {
            const bool used = end > start || holder == search->cluster->helper;
            const int64_t bytes =
                used ? tm_add(layers, table->base[takes_output || (end > start && end > output)])
                     : 0;
            const int64_t in_ram = tm_add(before->ram[start], own->in_ram ? bytes : 0);
            if (bytes > rooms[end > start] || in_ram > ram) break;
            if (cost < row->cost[end]) {
                row->cost[end] = cost;
                row->ram[end] = in_ram;
                row->start[end] = (int16_t)start;
            }
            if (end == search->end) break;
            const bool moved = end < opening->cpu_expert_layers;
            cost += table->seconds[moved][end] + (end == start ? table->use_seconds : 0);
            layers = tm_add(layers, table->bytes[moved][end]);
        }
    }
    return row;
}

static row *enter(search *search, int64_t place, double cost) {
    clear_row(search, &search->entry);
    search->entry.cost[place] = cost;
    search->entry.ram[place] = 0;
    return &search->entry;
}

static const row *through_server(search *search, const tm_member *server, int64_t start) {
    const opening opening = {.output = IN_ORDER, .cpu_layers = start};
    const row *row = enter(search, start, 0);
    for (size_t i = server->first; i < server->end; i++) row = extend(search, i, &opening, row);
    return row;
}

static void solve_servers(search *search) {
    const tm_cluster *cluster = search->cluster;
    for (int64_t i = 0; i <= search->end; i++)
        search->rest[cluster->member_count][i] = i == search->end ? 0 : INFINITY;
    for (size_t member = cluster->member_count; member-- > TM_HEAD + 1;) {
        const tm_member *server = &cluster->members[member];
        const double *later = search->rest[member + 1];
        for (int64_t start = 0; start <= search->end; start++) {
            const row *row = through_server(search, server, start);
            search->rest[member][start] = later[start];
            search->handover[member][start] = (int16_t)start;
            for (int64_t end = start + 1; end <= search->end; end++) {
                double cost = row->cost[end] + later[end];
                if (cost < search->rest[member][start] && search->phase)
                    cost += tm_link_visit_seconds(&server->link, cluster->request, start, end,
                                                  *search->phase);
                if (!(cost < search->rest[member][start])) continue;
                search->rest[member][start] = cost;
                search->handover[member][start] = (int16_t)end;
            }
        }
    }
}

static double shortage_cost(const search *search, const tm_footprint *cpu, int64_t ram) {
    return search->phase ? tm_head_paging(search->cluster, cpu, ram, *search->phase)
                         : (double)tm_head_missing(cpu, ram, search->paging);
}

// The best cost of the whole model after this opening, and the place where the head hands over.
static double through_head(search *search, const opening *opening, const tm_footprint *cpu,
                           double cpu_seconds, int64_t *handover) {
    const tm_cluster *cluster = search->cluster;
    const tm_member *head = &cluster->members[TM_HEAD];
    row *row = enter(search, opening->cpu_layers, cpu_seconds);
    size_t gpu = TM_HEAD_CPU + 1;
    if (gpu < head->end && cluster->holders[gpu].in_ram) row = extend(search, gpu++, opening, row);
    for (int64_t i = opening->cpu_layers; i <= search->end; i++)
        if (row->cost[i] < INFINITY)
            row->cost[i] += shortage_cost(search, cpu, head->ram - row->ram[i]);
    for (; gpu < head->end; gpu++) row = extend(search, gpu, opening, row);

    double best = INFINITY;
    const int64_t last = search->end - (opening->output != IN_ORDER);
    for (int64_t end = tm_max(opening->cpu_layers, opening->cpu_expert_layers); end <= last;
         end++) {
        const double cost = row->cost[end] + search->rest[TM_HEAD + 1][end];
        if (!(cost < best)) continue;
        best = cost;
        *handover = end;
    }
    return best;
}

// From the rows that the member's holders were last given.
static void trace_member(const search *search, const tm_member *member, int64_t end,
                         tm_split *split) {
    for (size_t holder = member->end; holder-- > member->first && holder != TM_HEAD_CPU;)
        for (const int64_t start = search->tables[holder].row.start[end]; end > start;)
            split->holders[--end] = (uint16_t)holder;
}

static void trace(search *search, const opening *opening, int64_t handover, tm_split *split) {
    const tm_cluster *cluster = search->cluster;
    for (int64_t i = 0; i < opening->cpu_layers; i++) split->holders[i] = TM_HEAD_CPU;
    trace_member(search, &cluster->members[TM_HEAD], handover, split);
    for (size_t member = TM_HEAD + 1; member < cluster->member_count; member++) {
        const int64_t start = handover;
        handover = search->handover[member][start];
        if (handover == start) continue;
        through_server(search, &cluster->members[member], start);
        trace_member(search, &cluster->members[member], handover, split);
    }
    if (opening->output != IN_ORDER) split->holders[search->output] = (uint16_t)opening->output;
    split->cpu_expert_layers =
        opening->cpu_expert_layers > opening->cpu_layers ? opening->cpu_expert_layers : 0;
}

static void add_to_cpu(const search *search, int64_t index, bool experts, tm_footprint *cpu) {
    tm_footprint_add_layer(cpu, search->cluster->request, index,
                           &search->cluster->holders[TM_HEAD_CPU].engine, experts);
}

static void add_whole_to_cpu(const search *search, int64_t index, tm_footprint *cpu,
                             double *seconds) {
    add_to_cpu(search, index, false, cpu);
    add_to_cpu(search, index, true, cpu);
    *seconds += search->tables[TM_HEAD_CPU].seconds[false][index];
}

// What the other layers would cost if memory had no limits and links took no time.
static double least_after(const search *search, const opening *opening) {
    double seconds = 0;
    for (int64_t i = opening->cpu_layers; i < search->end; i++)
        seconds += search->quickest[i < opening->cpu_expert_layers][i];
    return seconds;
}

// Improves on the result, where it can.
static void try_openings(search *search, size_t output, result *best) {
    tm_footprint cpu = tm_holder_base(search->cluster, TM_HEAD_CPU, false);
    double seconds = 0;
    if (output == TM_HEAD_CPU) add_whole_to_cpu(search, search->output, &cpu, &seconds);
    for (opening opening = {.output = output};; opening.cpu_layers++) {
        tm_footprint with_experts = cpu;
        for (opening.cpu_expert_layers = opening.cpu_layers;; opening.cpu_expert_layers++) {
            int64_t handover = 0;
            const double cost =
                seconds + least_after(search, &opening) < best->cost
                    ? through_head(search, &opening, &with_experts, seconds, &handover)
                    : INFINITY;
            if (cost < best->cost) {
                best->cost = cost;
                if (search->phase) trace(search, &opening, handover, &best->split);
            }
            if (!search->moves_experts || opening.cpu_expert_layers >= search->output) break;
            add_to_cpu(search, opening.cpu_expert_layers, true, &with_experts);
        }
        if (opening.cpu_layers == search->end) break;
        add_whole_to_cpu(search, opening.cpu_layers, &cpu, &seconds);
    }
}

// A tied output is the table of tokens, which -ot cannot move to a GPU without the input.
static void try_outputs(search *search, result *best) {
    const tm_cluster *cluster = search->cluster;
    const bool comes_back = search->end == search->output;
    try_openings(search, comes_back ? TM_HEAD_CPU : IN_ORDER, best);
    if (comes_back && cluster->helper != TM_HEAD_CPU && !tm_model_is_tied(cluster->request->model))
        try_openings(search, cluster->helper, best);
}

static void try_helper(search *search, size_t helper, result *best) {
    tm_cluster *cluster = search->cluster;
    tm_cluster_lend_to(cluster, helper);
    search->moves_experts = cluster->request->expert && helper != TM_HEAD_CPU;
    for (size_t i = 0; i < cluster->members[TM_HEAD].end; i++)
        fill_table(search, i, &search->tables[i]);
    const double tie = search->phase ? 1e-13 : 0, bound = best->cost * (1 + tie);
    result own = {.cost = bound, .helper = helper};
    try_outputs(search, &own);
    if (!(own.cost < bound)) return;
    if (search->phase) own.other_speed = tm_split_speed(cluster, &own.split, search->other_phase);
    own.helper_has_layers = helper != TM_HEAD_CPU && tm_split_places(cluster, &own.split, helper);
    // If all is even, a GPU that has no layers need not be given.
    const bool spares_gpu = own.helper_has_layers && !best->helper_has_layers;
    if (own.cost < best->cost * (1 - tie) ||
        (spares_gpu ? own.other_speed >= best->other_speed : own.other_speed > best->other_speed))
        *best = own;
}

static void solve(search *search, result *best) {
    const tm_cluster *cluster = search->cluster;
    const size_t head_end = cluster->members[TM_HEAD].end;
    for (int64_t i = 0; i <= search->output; i++) {
        search->twins[i] = tm_first_twin(cluster->request, i);
        search->quickest[false][i] = search->quickest[true][i] = INFINITY;
    }
    for (size_t i = head_end; i < cluster->holder_count; i++)
        fill_table(search, i, &search->tables[i]);
    for (int comes_back = 0; comes_back <= (cluster->member_count > 1); comes_back++) {
        search->end = search->output + !comes_back;
        solve_servers(search);
        // Having no helper comes last, when most of its openings can be passed over.
        for (size_t i = 1; i <= head_end; i++) try_helper(search, i % head_end, best);
    }
}

static tunemul_status run(search *search, result *best) {
    const tm_cluster *cluster = search->cluster;
    search->output = cluster->request->parts.layer_count;
    if (search->output > TM_MOST_PLANNED_LAYERS)
        return TM_FAIL(TUNEMUL_UNSUPPORTED, "llama.cpp runs at most %d layers, not %" PRId64,
                       TM_MOST_PLANNED_LAYERS, search->output);
    search->tables = calloc(cluster->holder_count, sizeof *search->tables);
    search->rest = calloc(cluster->member_count + 1, sizeof *search->rest);
    search->handover = calloc(cluster->member_count, sizeof *search->handover);
    const bool allocated = search->tables && search->rest && search->handover;
    if (allocated) solve(search, best);
    free(search->tables);
    free(search->rest);
    free(search->handover);
    return allocated ? TUNEMUL_OK : TM_OUT_OF_MEMORY();
}

tunemul_status tm_fastest_split(tm_cluster *cluster, bool for_prompt, tm_split *split, bool *runs) {
    const tm_phase phases[] = {cluster->request->generation, cluster->request->prompt};
    search search = {
        .cluster = cluster, .phase = &phases[for_prompt], .other_phase = phases[!for_prompt]};
    result best = {.cost = INFINITY};
    TM_TRY(run(&search, &best));
    tm_cluster_lend_to(cluster, best.helper);
    *split = best.split;
    *runs = best.cost < INFINITY;
    return TUNEMUL_OK;
}

tunemul_status tm_least_missing(tm_cluster *cluster, bool paging, int64_t *bytes) {
    const size_t helper = cluster->helper;
    result least = {.cost = INFINITY};
    TM_TRY(run(&(search){.cluster = cluster, .paging = paging}, &least));
    tm_cluster_lend_to(cluster, helper);
    *bytes = least.cost < 0x1p63 ? (int64_t)least.cost : TM_TOO_LARGE;
    return TUNEMUL_OK;
}
