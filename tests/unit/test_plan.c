// The search against brute force, and the public call. tests/test_plan.py checks the figures.
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "model/shapes.h"
#include "predict/plan.h"
#include "predict/search.h"
#include "support.h"

enum { MIB = 1 << 20, WIDTH = 2048, CASES = 400 };

static int64_t between(tm_random *random, int64_t least, int64_t most) {
    return least + tm_random_below(random, most - least + 1);
}

static void add_matrix(tm_model *model, int64_t layer, const char *name, int64_t k, int64_t n,
                       int64_t count) {
    tm_tensor tensor = {.type = TUNEMUL_F16, .sides = {k, n, count, 1}, .dimensions = 3};
    if (layer < 0) snprintf(tensor.name, sizeof tensor.name, "%s.weight", name);
    else snprintf(tensor.name, sizeof tensor.name, "blk.%d.%s.weight", (int)layer, name);
    ASSERT_OK(tm_model_add_tensor(model, &tensor));
}

// Its layers differ in size, and some may have experts.
static tm_model random_model(tm_random *random) {
    tm_model model = {.architecture = "llama", .layers = between(random, 1, 5)};
    model.metadata =
        json_pack("{si si si si}", "llama.embedding_length", WIDTH, "llama.attention.head_count",
                  16, "llama.attention.head_count_kv", 4, "llama.expert_used_count", 2);
    const int64_t vocabulary = 1024 * between(random, 1, 32);
    const bool has_experts = between(random, 0, 1);
    add_matrix(&model, -1, "token_embd", WIDTH, vocabulary, 1);
    if (between(random, 0, 1)) add_matrix(&model, -1, "output", WIDTH, vocabulary, 1);
    for (int64_t i = 0; i < model.layers; i++) {
        const int64_t inner = 1024 * between(random, 1, 2);
        add_matrix(&model, i, "attn_output", WIDTH, WIDTH, 1);
        if (has_experts && between(random, 0, 3))
            add_matrix(&model, i, "ffn_down_exps", inner, WIDTH, 8);
        else add_matrix(&model, i, "ffn_down", 4 * inner, WIDTH, 1);
    }
    return model;
}

static json_t *random_device(tm_random *random, const char *kind, int64_t speed) {
    const bool is_cpu = strcmp(kind, TM_KIND_CPU) == 0;
    json_t *rates = json_array();
    for (int batch = 1; batch <= 512; batch *= 512)
        json_array_append_new(
            rates,
            json_pack("{ss ss si si si sI}", "operation", "product", "type", "f16", "batch", batch,
                      "n", 1, "k", 1, "gflops",
                      (json_int_t)between(random, speed, 10 * speed) * (batch > 1 ? 20 : 1)));
    return json_pack("{ss ss ss sI si si so}", "name", kind, "kind", kind, "source",
                     is_cpu ? TM_SOURCE_OWN : TM_SOURCE_GGML, "free_bytes",
                     TM_GPU_MARGIN + MIB * (json_int_t)between(random, -40, 400), "upload_gbps",
                     1 << between(random, 0, 4), "graph_us", 20, "rates", rates);
}

static json_t *random_node(tm_random *random, int index) {
    json_t *devices = json_pack("[o]", random_device(random, TM_KIND_CPU, 5));
    const int64_t gpus = between(random, -1, 2);
    if (gpus < 0) json_array_append_new(devices, random_device(random, TM_KIND_INTEGRATED_GPU, 8));
    for (int64_t i = 0; i < gpus; i++)
        json_array_append_new(devices, random_device(random, TM_KIND_GPU, 20));
    return json_pack("{so s{sI} s{so} so s[{ss sI sf}]}", "name", json_sprintf("m%d", index),
                     "memory", "available_bytes", MIB * (json_int_t)between(random, 20, 400),
                     "disk", "sequential_read_gbps",
                     between(random, 0, 2) ? json_integer(between(random, 1, 9)) : json_null(),
                     "devices", devices, "links", "to", "m0", "latency_us",
                     (json_int_t)between(random, 20, 1500), "gbps",
                     0.02 * (double)between(random, 1, 50));
}

static tunemul_profile *random_profile(tm_random *random) {
    json_t *nodes = json_array();
    for (int64_t left = between(random, 1, 3); left > 0; left--)
        json_array_append_new(nodes, random_node(random, (int)json_array_size(nodes)));
    json_t *document = json_pack("{si so}", "version", 1, "nodes", nodes);
    char *text = json_dumps(document, 0);
    REQUIRE(text);
    tunemul_profile *profile;
    ASSERT_OK(tunemul_profile_parse(text, strlen(text), &profile));
    free(text);
    json_decref(document);
    return profile;
}

typedef struct best {
    double speed;
    int64_t missing;
} best;

static void try_split(const tm_cluster *cluster, const tm_split *split, tm_phase phase,
                      best *best) {
    if (!tm_split_fits_devices(cluster, split)) return;
    const tm_footprint cpu = tm_split_footprint(cluster, split, TM_HEAD_CPU);
    best->missing =
        tm_min(best->missing, tm_head_missing(&cpu, tm_split_head_ram(cluster, split), false));
    best->speed = fmax(best->speed, tm_split_speed(cluster, split, phase));
}

static bool is_on_head(const tm_cluster *cluster, size_t holder) {
    return cluster->holders[holder].member == TM_HEAD;
}

static void try_outputs_and_experts(const tm_cluster *cluster, tm_split *split, tm_phase phase,
                                    best *best) {
    const int64_t layers = cluster->request->parts.layer_count;
    const size_t last = split->holders[layers - 1];
    for (size_t output = 0; output < cluster->holder_count; output++) {
        const bool comes_back =
            output == TM_HEAD_CPU ||
            (output == cluster->helper && !tm_model_is_tied(cluster->request->model));
        if (output < last && (is_on_head(cluster, last) || !comes_back)) continue;
        split->holders[layers] = (uint16_t)output;
        for (int64_t moved = 0; moved <= layers; moved++) {
            if (moved > 0 && !is_on_head(cluster, split->holders[moved - 1])) break;
            split->cpu_expert_layers = moved;
            try_split(cluster, split, phase, best);
        }
    }
}

// Counts through every list of holders that never falls.
static void try_holders(const tm_cluster *cluster, tm_phase phase, best *best) {
    const int64_t layers = cluster->request->parts.layer_count;
    tm_split split = {0};
    for (;;) {
        try_outputs_and_experts(cluster, &split, phase, best);
        int64_t place = layers - 1;
        while (place >= 0 && split.holders[place] + 1U == cluster->holder_count) place--;
        if (place < 0) return;
        const uint16_t next = (uint16_t)(split.holders[place] + 1);
        while (place < layers) split.holders[place++] = next;
    }
}

static best brute_force(tm_cluster *cluster, tm_phase phase) {
    const size_t chosen = cluster->helper;
    best best = {0, INT64_MAX};
    for (size_t helper = 0; helper < cluster->members[TM_HEAD].end; helper++) {
        tm_cluster_lend_to(cluster, helper);
        try_holders(cluster, phase, &best);
    }
    tm_cluster_lend_to(cluster, chosen);
    return best;
}

enum {
    NOTHING_FITS,
    PAGES,
    MOVES_EXPERTS,
    OUTPUT_COMES_BACK,
    SHARES_RAM,
    SKIPS_SERVER,
    SKIPS_GPU,
    KINDS
};

static void count_kinds(const tm_plan *plan, int seen[KINDS]) {
    const tm_cluster *cluster = &plan->cluster;
    const uint16_t *output = &plan->split.holders[plan->request.parts.layer_count];
    seen[NOTHING_FITS] += !plan->runs;
    if (!plan->runs) return;
    seen[PAGES] += plan->missing_bytes > 0;
    seen[MOVES_EXPERTS] += plan->split.cpu_expert_layers > 0;
    seen[OUTPUT_COMES_BACK] += output[0] < output[-1];
    seen[SKIPS_GPU] += cluster->members[TM_HEAD].end > 1 && cluster->helper != 1;
    seen[SKIPS_SERVER] += cluster->member_count > 1 && is_on_head(cluster, output[-1]);
    for (size_t i = cluster->members[TM_HEAD].end + 1; i < cluster->holder_count; i++)
        seen[SHARES_RAM] += cluster->holders[i].in_ram && !tm_is_cpu(&cluster->holders[i].engine) &&
                            tm_split_uses(cluster, &plan->split, i);
}

static void no_split_is_better(void **state) {
    (void)state;
    int seen[KINDS] = {0};
    for (uint64_t seed = 0; seed < CASES; seed++) {
        set_case("seed %d", (int)seed);
        tm_random random = {seed};
        tm_model model = random_model(&random);
        tunemul_profile *profile = random_profile(&random);
        tunemul_predict_options request = {.prompt = between(&random, 1, 700), .generated = 8};
        const tunemul_plan_options options = {.request = &request, .for_prompt = seed % 3 == 0};
        // The search does not count how a prompt's batches overlap, so it gets only one.
        if (options.for_prompt) request.prompt = tm_min(request.prompt, 512);
        tm_plan plan;
        ASSERT_OK(tm_plan_make(&(const tunemul_profile *){profile}, 1, &model, &options, &plan));
        const tm_phase phase = options.for_prompt ? plan.request.prompt : plan.request.generation;
        const best best = brute_force(&plan.cluster, phase);
        int64_t missing = 0;
        ASSERT_OK(tm_least_missing(&plan.cluster, false, &missing));
        assert_int_equal(missing, best.missing);
        assert_int_equal(plan.runs, best.speed > 0);
        if (plan.runs)
            ASSERT_NEAR(tm_split_speed(&plan.cluster, &plan.split, phase) / best.speed, 1, 1e-12);
        count_kinds(&plan, seen);
        tm_plan_close(&plan);
        tunemul_profile_free(profile);
        tm_model_free(&model);
    }
    for (int kind = 0; kind < KINDS; kind++) {
        set_case("too few cases of kind %d", kind);
        assert_in_range(seen[kind], 3, CASES);
    }
    clear_case();
}

// Weights of f16 are read at so many GB/s.
static tunemul_profile *parse_machine(const char *name, int gbps) {
    char text[512];
    snprintf(
        text, sizeof text,
        "{\"version\": 1, \"nodes\": [{\"name\": \"%s\", \"memory\": {\"available_bytes\": 9e9},"
        " \"devices\": [{\"name\": \"cpu\", \"source\": \"tunemul\", \"kind\": \"cpu\","
        " \"rates\": [{\"operation\": \"product\", \"type\": \"f16\", \"batch\": 1, \"n\": 1,"
        " \"k\": 1, \"gflops\": %d}]}]}]}",
        name, gbps);
    tunemul_profile *profile;
    ASSERT_OK(tunemul_profile_parse(text, strlen(text), &profile));
    return profile;
}

static void the_public_call(void **state) {
    (void)state;
    static const char model[] = "llama-7b:f16";
    tunemul_profile *slow = parse_machine("slow", 10), *fast = parse_machine("fast", 40);
    const tunemul_profile *both[] = {slow, fast};
    tunemul_split *split;
    ASSERT_OK(tunemul_plan(both, 2, model, NULL, &split));
    assert_int_equal(split->share_count, 2);
    const tunemul_share *head = split->shares[0], *server = split->shares[1];
    assert_string_equal(server->machine, "fast");
    assert_int_equal(server->first_layer, head->layers);
    assert_int_equal(head->layers + server->layers, 32);
    assert_true(head->has_output != server->has_output);
    assert_in_range(server->memory_bytes, 8.5e9, 9e9);
    assert_true(split->generation_tps > 1 && split->missing_bytes == 0 && split->rough);
    tunemul_split_free(split);

    tunemul_plan_options options = {.struct_size = sizeof options, .memory = "fast=1GiB"};
    ASSERT_OK(tunemul_plan(both, 2, model, &options, &split));
    assert_true(split->share_count == 0 && split->generation_tps == 0);
    assert_in_range(split->missing_bytes, 3e9, 6e9);
    tunemul_split_free(split);

    options.memory = "other=1GiB";
    ASSERT_FAILS(tunemul_plan(both, 2, model, &options, &split), TUNEMUL_INVALID, "slow, fast");
    assert_null(split);
    options = (tunemul_plan_options){.struct_size = sizeof options,
                                     .request = &(tunemul_predict_options){
                                         .struct_size = sizeof *options.request, .gpu_layers = 1}};
    ASSERT_FAILS(tunemul_plan(both, 2, model, &options, &split), TUNEMUL_INVALID, "gpu_layers");
    ASSERT_FAILS(tunemul_plan(both, 0, model, NULL, &split), TUNEMUL_INVALID, "from 1 to");
    ASSERT_FAILS(tunemul_plan(both, 2, "a.gguf", NULL, &split), TUNEMUL_IO, "a.gguf");
    both[1] = NULL;
    ASSERT_FAILS(tunemul_plan(both, 2, model, NULL, &split), TUNEMUL_INVALID, "profile 1 is NULL");
    tunemul_profile_free(slow);
    tunemul_profile_free(fast);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST(no_split_is_better), TEST(the_public_call)};
    return RUN_TESTS(tests, argc, argv);
}
