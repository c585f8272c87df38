// tunemul plan: which layers each machine and device should hold, and the commands for that.
#include "predict/plan.h"

#include "base/size.h"
#include "cli/commands/command.h"
#include "cli/options/subject.h"
#include "cli/output/message.h"
#include "cli/output/plan_commands.h"
#include "cli/output/plan_tables.h"
#include "cli/output/prediction.h"

static const char security[] =
    "ggml's RPC has no authentication and no encryption: whoever can reach a server's port can "
    "run code on that machine. Use it only through SSH or on a network that you trust.";

static json_t *describe_speeds(tm_speeds speeds) {
    return json_pack("{so so}", "prompt_tps", cli_speed(speeds.prompt), "generation_tps",
                     cli_speed(speeds.generation));
}

static json_t *describe_device(const tm_plan *plan, size_t holder) {
    const tm_holder *own = &plan->cluster.holders[holder];
    const tunemul_share share = tm_plan_share(plan, holder);
    const bool has_layers = tm_split_places(&plan->cluster, &plan->split, holder);
    const int64_t room = tm_min(tm_holder_room(&plan->cluster, holder, has_layers),
                                own->in_ram ? plan->cluster.members[own->member].ram : INT64_MAX);
    // clang-format off
    return json_pack("{so so sI sb sI so}",
        "name", cli_string(share.device),
        "first_layer", share.layers > 0 ? json_integer(share.first_layer) : json_null(),
        "layers", (json_int_t)share.layers,
        "output", share.has_output,
        "memory_bytes", (json_int_t)share.memory_bytes,
        "room_bytes", room < INT64_MAX ? json_integer(room) : json_null());
    // clang-format on
}

static json_t *describe_link(const tm_link_speed *link) {
    return json_pack("{so so sb}", "gbps", cli_number(1e-9 * link->bandwidth), "latency_us",
                     cli_number(1e6 * link->latency), "assumed",
                     link->latency_assumed || link->bandwidth_assumed);
}

static json_t *describe_node(const tm_plan *plan, size_t index, const cli_address *addresses,
                             const cli_options *options) {
    const tm_member *member = &plan->cluster.members[index];
    json_t *devices = json_array();
    int64_t layers = 0;
    for (size_t i = member->first; plan->runs && i < member->end; i++) {
        if (!tm_split_uses(&plan->cluster, &plan->split, i)) continue;
        json_array_append_new(devices, describe_device(plan, i));
        layers += tm_split_layers(&plan->cluster, &plan->split, i);
    }
    const bool has_link = index != TM_HEAD && member->first < member->end;
    // clang-format off
    return json_pack("{so sI so so so}",
        "name", cli_string(member->node->name),
        "layers", (json_int_t)layers,
        "devices", devices,
        "link", has_link ? describe_link(&member->link) : json_null(),
        "commands", plan->runs ? cli_plan_commands(plan, index, addresses, options) : json_array());
    // clang-format on
}

// The servers must run before the head starts.
static void add_nodes(const tm_plan *plan, const cli_address *addresses, const cli_options *options,
                      json_t *document) {
    json_t *nodes = json_array(), *commands = json_array();
    bool has_server = false;
    for (size_t i = 0; i < plan->cluster.member_count; i++) {
        json_t *node = describe_node(plan, i, addresses, options);
        json_array_append_new(nodes, node);
        if (i == TM_HEAD) continue;
        json_array_extend(commands, json_object_get(node, "commands"));
        has_server |= json_array_size(json_object_get(node, "devices")) > 0;
    }
    json_array_extend(commands, json_object_get(json_array_get(nodes, TM_HEAD), "commands"));
    json_object_set_new(document, "nodes", nodes);
    json_object_set_new(document, "commands", commands);
    json_object_set_new(document, "security", cli_string(has_server ? security : NULL));
}

static json_t *describe_plan(const tm_plan *plan, const char *model) {
    const tm_request *request = &plan->request;
    // clang-format off
    json_t *document = json_pack("{so ss sI sI sI sI sb sb sI so sI sI}",
        "model", cli_string(model),
        "optimized", plan->for_prompt ? "prompt" : "generation",
        "prompt_tokens", (json_int_t)request->prompt.tokens,
        "generated_tokens", (json_int_t)request->generation.tokens,
        "depth", (json_int_t)request->generation.depth,
        "context", (json_int_t)request->context,
        "runs", plan->runs,
        "rough", plan->rough,
        "missing_bytes", (json_int_t)plan->missing_bytes,
        "fitting_context", plan->fitting_context ? json_integer(plan->fitting_context) : json_null(),
        "gpu_layers", (json_int_t)(plan->runs ? cli_gpu_layers(plan) : 0),
        "cpu_expert_layers", (json_int_t)cli_cpu_expert_layers(plan));
    // clang-format on
    json_t *speeds = describe_speeds(tm_plan_speeds(plan));
    json_object_update(document, speeds);
    json_decref(speeds);
    return document;
}

static void warn_if_beaten(const tm_plan *plan, tm_speeds usual,
                           const tunemul_predict_options *request) {
    const tm_speeds own = tm_plan_speeds(plan);
    if (plan->for_prompt ? usual.prompt > 1.01 * own.prompt
                         : usual.generation > 1.01 * own.generation)
        request->warning(request->user,
                         "llama.cpp's default does better, since it puts the head's GPUs after the "
                         "servers, which a plan does not; start every server without -d, and give "
                         "llama-server only -m, -c and --rpc");
}

static tunemul_status print_plan(tm_plan *plan, const cli_options *options,
                                 const tunemul_predict_options *request) {
    cli_address addresses[TM_MOST_MEMBERS];
    TM_TRY(cli_find_addresses(&plan->cluster, options->plan.addresses, addresses));
    tm_speeds alone, usual;
    TM_TRY(tm_plan_compare(plan, &alone, &usual));
    warn_if_beaten(plan, usual, request);
    json_t *document = describe_plan(plan, options->model);
    json_object_set_new(document, "head_alone", describe_speeds(alone));
    json_object_set_new(document, "default_split", describe_speeds(usual));
    add_nodes(plan, addresses, options, document);
    json_object_set(document, "warnings", request->user);
    if (plan->runs || options->format == CLI_JSON) cli_print_plan(document, options->format);
    json_decref(document);
    return plan->runs ? TUNEMUL_OK : TM_FAIL(TUNEMUL_FAILED, "there is no plan that runs");
}

static tunemul_status make_plan(const cli_options *options, cli_subject *subject, tm_plan *plan,
                                tunemul_predict_options *request) {
    if (options->operand_count < 2)
        return TM_FAIL(TUNEMUL_INVALID, "name a MODEL and then one or more profiles, the head's "
                                        "first; 'tunemul profile --save FILE' makes one");
    TM_TRY(cli_check_lengths(options));
    TM_TRY(cli_open_model(options->model, "name the MODEL before the profiles", &subject->model));
    for (size_t i = 1; i < options->operand_count; i++)
        TM_TRY(tm_profile_load(options->operands[i], &subject->profile));
    const tunemul_plan_options settings = {.struct_size = sizeof settings,
                                           .request = request,
                                           .for_prompt = options->plan.for_prompt,
                                           .memory = options->plan.memory,
                                           .links = options->plan.links};
    const tunemul_profile *profile = subject->profile;
    TM_TRY(tm_plan_make(&profile, 1, &subject->model, &settings, plan));
    return print_plan(plan, options, request);
}

static int run_plan(const cli_options *options) {
    tunemul_predict_options request = cli_noting_request(options);
    cli_subject subject = {0};
    tm_plan plan = {0};
    const tunemul_status status = make_plan(options, &subject, &plan, &request);
    tm_plan_close(&plan);
    cli_close_subject(&subject);
    json_decref(request.user);
    return cli_finish(status);
}

const cli_command cli_plan_command = {
    .name = "plan",
    .summary = "Split a model over several machines, or a CPU and a GPU",
    .usage = "tunemul plan MODEL PROFILE... [OPTIONS]\n"
             "tunemul plan PROFILE... [OPTIONS] llama-server FLAGS...\n",
    .description =
        "Finds the layers for each machine and device that make a token fastest, and prints the\n"
        "commands that run them on llama.cpp's RPC. The first profile is the head, which has the\n"
        "file; -t is for its threads. With one profile it finds -ngl and --n-cpu-moe.\n",
    .examples = "tunemul plan model.gguf desktop.json laptop.json -c 8192\n"
                "tunemul plan model.gguf servers.json --memory 192.168.1.7:50052=12GiB\n"
                "tunemul plan model.gguf a.json b.json --link b=300Mbit:4ms --address b=10.0.0.2\n",
    .accepts = CLI_TAKES_MODEL | CLI_TAKES_FILES | CLI_TAKES_REQUEST | CLI_TAKES_PLAN |
               CLI_TAKES_THREADS | CLI_TAKES_FORMAT,
    .run = run_plan,
};
