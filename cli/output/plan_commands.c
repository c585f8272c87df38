#include "cli/output/plan_commands.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "cli/options/values.h"
#include "cli/output/shell.h"
#include "model/remote.h"
#include "model/shapes.h"
#include "predict/corrections.h"

#define LOOPBACK "127.0.0.1"
enum { USUAL_PORT = 50052 };

// An RPC server takes no host's name.
// A leading zero is refused, since some programs take it for octal.
static bool is_ipv4(const char *text) {
    for (int part = 0; part < 4; part++) {
        const size_t digits = strspn(text, "0123456789");
        if (digits == 0 || (digits > 1 && *text == '0') || strtol(text, NULL, 10) > UINT8_MAX ||
            text[digits] != (part < 3 ? '.' : '\0'))
            return false;
        text += digits + 1;
    }
    return true;
}

static tunemul_status parse_address(const char *text, int length, cli_address *address) {
    char host[TM_NAME_BYTES];
    snprintf(host, sizeof host, "%.*s", length, text);
    char *port = strchr(host, ':');
    size_t end = strcspn(host, ":");
    while (end > 0 && host[end - 1] == ' ') end--;
    host[end] = '\0';
    if (length >= TM_NAME_BYTES || !is_ipv4(host))
        return TM_FAIL(TUNEMUL_INVALID, "'%.*s' is not an IPv4 address, such as 192.168.1.7:50052",
                       length, text);
    if (strcmp(host, "0.0.0.0") == 0)
        return TM_FAIL(TUNEMUL_INVALID,
                       "a server on %s would let anyone on any of its networks run code there; "
                       "give its address on the one that you trust",
                       host);
    snprintf(address->host, sizeof address->host, "%.15s", host);
    return port ? cli_parse_count(port + 1, UINT16_MAX, &address->port) : TUNEMUL_OK;
}

static const char *host_of(const cli_address *address) {
    return address->host[0] ? address->host : LOOPBACK;
}

// Another server that the head finds at the same place, or NULL.
static const tm_member *rival_of(const tm_cluster *cluster, const cli_address *addresses,
                                 size_t index) {
    const cli_address *own = &addresses[index];
    for (size_t i = TM_HEAD + 1; i < cluster->member_count; i++) {
        cli_address other = addresses[i];
        const char *measured = cluster->members[i].node->rpc, *port = strrchr(measured, ':');
        if (port) {
            if (tm_strncasecmp(measured, "localhost:", strlen("localhost:")) != 0)
                snprintf(other.host, sizeof other.host, "%.*s", (int)(port - measured), measured);
            other.port = strtoll(port + 1, NULL, 10);
        }
        if (i != index && other.port == own->port && strcmp(host_of(&other), host_of(own)) == 0)
            return &cluster->members[i];
    }
    return NULL;
}

// Each has a port of its own, since all tunnels end on the head.
static tunemul_status settle_ports(const tm_cluster *cluster, cli_address *addresses) {
    for (size_t i = TM_HEAD + 1; i < cluster->member_count; i++) {
        if (cluster->members[i].node->rpc[0]) continue;
        const tm_member *rival = addresses[i].port ? rival_of(cluster, addresses, i) : NULL;
        if (rival)
            return TM_FAIL(TUNEMUL_INVALID, "%s and %s cannot both be at %s:%" PRId64,
                           cluster->members[i].node->name, rival->node->name, addresses[i].host,
                           addresses[i].port);
        if (addresses[i].port) continue;
        addresses[i].port = USUAL_PORT - 1 + (int64_t)i;
        while (rival_of(cluster, addresses, i)) addresses[i].port++;
    }
    return TUNEMUL_OK;
}

tunemul_status cli_find_addresses(const tm_cluster *cluster, const char *list,
                                  cli_address addresses[TM_MOST_MEMBERS]) {
    memset(addresses, 0, cluster->member_count * sizeof *addresses);
    while (tm_find_item(&list)) {
        const tm_member *member = tm_take_member(cluster, &list);
        if (!member) return tm_refuse_member(cluster, list, "NAME=ADDRESS");
        if (member == &cluster->members[TM_HEAD] || member->node->rpc[0])
            return TM_FAIL(TUNEMUL_INVALID, "%s needs no address: it %s", member->node->name,
                           member->node->rpc[0] ? "was measured at one" : "is the head");
        const size_t length = strcspn(list, ",");
        TM_TRY(parse_address(list, (int)length, &addresses[member - cluster->members]));
        list += length;
    }
    return settle_ports(cluster, addresses);
}

static bool uses(const tm_plan *plan, size_t holder) {
    return tm_split_uses(&plan->cluster, &plan->split, holder);
}

static size_t count_used(const tm_plan *plan, size_t first, size_t end) {
    size_t count = 0;
    for (size_t i = first; i < end; i++) count += uses(plan, i);
    return count;
}

static bool takes_part(const tm_plan *plan, const tm_member *member) {
    return count_used(plan, member->first, member->end) > 0;
}

// `build` is as a profile has it: "ggml 0.12.0,AVX2".
static bool is_before_renaming(const char *build) {
    static const char start[] = "ggml 0.";
    enum { MINOR = 15, PATCH = 3 };
    if (strncmp(build, start, strlen(start)) != 0) return false;
    char *end;
    const long minor = strtol(build + strlen(start), &end, 10);
    return minor < MINOR || (minor == MINOR && *end == '.' && strtol(end + 1, NULL, 10) < PATCH);
}

// All machines need the same llama.cpp, so any profile that names its ggml will do.
static const char *server_program(const tm_cluster *cluster, const tm_member *server) {
    const char *build = server->node->ggml;
    for (size_t i = 0; i < cluster->member_count && !build[0]; i++)
        build = cluster->members[i].node->ggml;
    return is_before_renaming(build) ? "rpc-server" : "ggml-rpc-server";
}

// It offers only the devices that have layers.
static json_t *server_command(const tm_plan *plan, const tm_member *server,
                              const cli_address *address) {
    const tm_holder *holders = plan->cluster.holders;
    const bool on_cpu = tm_is_cpu(&holders[server->first].engine) && uses(plan, server->first);
    cli_line line;
    cli_line_start(&line);
    cli_line_add(&line, "%s%s -H %s -p %" PRId64, on_cpu ? "tunemul run -- " : "",
                 server_program(&plan->cluster, server), host_of(address), address->port);
    if (on_cpu) cli_line_add(&line, " -t %" PRId64, holders[server->first].engine.threads[0]);
    for (size_t i = server->first; i < server->end; i++) {
        if (!uses(plan, i)) continue;
        cli_line_add(&line, count_used(plan, server->first, i) ? "," : " -d ");
        cli_line_quote(&line, tm_is_cpu(&holders[i].engine) ? "tunemul"
                                                            : tm_holder_device(&holders[i])->name);
    }
    return cli_line_finish(&line);
}

static json_t *tunnel_command(const tm_member *server, int64_t port) {
    cli_line line;
    cli_line_start(&line);
    cli_line_add(&line,
                 "ssh -fN -o ExitOnForwardFailure=yes -L " LOOPBACK ":%" PRId64 ":" LOOPBACK
                 ":%" PRId64 " -- ",
                 port, port);
    cli_line_quote(&line, server->node->name);
    return cli_line_finish(&line);
}

// llama.cpp must be given a split model's first shard.
static void add_model(cli_line *line, const tm_model *model, const char *name) {
    char path[TM_PATH_BYTES];
    const char *owner_end = tm_strncasecmp(name, "hf:", 3) == 0 ? strchr(name, '/') : NULL;
    const char *file = owner_end ? strchr(owner_end + 1, '/') : NULL;
    if (file && owner_end > name + 3 &&
        !memchr(name, '@', (size_t)(file - name))) { // -hf takes no revision
        snprintf(path, sizeof path, "%.*s", (int)(file - name - 3), name + 3);
        cli_line_add(line, " -hf ");
        cli_line_quote(line, path);
        cli_line_add(line, " -hff ");
        cli_line_quote(line, file + 1);
        return;
    }
    const bool is_here = model->files > 0 && !tm_is_remote(name);
    const int length = snprintf(path, sizeof path, "%s", is_here ? name : "model.gguf");
    if (is_here && model->files > 1 && length < TM_PATH_BYTES)
        snprintf(path + length - strlen("00001-of-00002.gguf"), sizeof "00001-of-00002.gguf",
                 "00001-of-%05d.gguf", (int)(model->files % 100000));
    cli_line_add(line, " -m ");
    cli_line_quote(line, path);
}

static void add_servers(cli_line *line, const tm_plan *plan, const cli_address *addresses) {
    const char *before = " --rpc ";
    for (size_t i = TM_HEAD + 1; i < plan->cluster.member_count; i++) {
        const tm_member *server = &plan->cluster.members[i];
        if (!takes_part(plan, server)) continue;
        cli_line_add(line, "%s", before);
        if (server->node->rpc[0]) cli_line_quote(line, server->node->rpc);
        else cli_line_add(line, "%s:%" PRId64, host_of(&addresses[i]), addresses[i].port);
        before = ",";
    }
}

// llama.cpp numbers all devices of the servers that it is given, and a measured one offers all.
static void add_devices(cli_line *line, const tm_plan *plan) {
    const tm_cluster *cluster = &plan->cluster;
    const char *before = " -dev ";
    size_t numbered = 0;
    for (size_t index = TM_HEAD; index < cluster->member_count; index++) {
        const tm_member *member = &cluster->members[index];
        const tm_node *node = member->node;
        for (size_t i = member->first; i < member->end; i++) {
            if (i == TM_HEAD_CPU || !uses(plan, i)) continue;
            const tm_profile_device *device = tm_holder_device(&cluster->holders[i]);
            const size_t number = node->rpc[0] ? (size_t)(device - node->devices)
                                               : count_used(plan, member->first, i);
            cli_line_add(line, "%s", before);
            if (index == TM_HEAD) cli_line_quote(line, device->name);
            else cli_line_add(line, "RPC%zu", numbered + number);
            before = ",";
        }
        if (index != TM_HEAD && takes_part(plan, member))
            numbered +=
                node->rpc[0] ? node->device_count : count_used(plan, member->first, member->end);
    }
    if (before[0] == ' ') cli_line_add(line, " -dev none");
}

// llama.cpp counts the output with the last layer's device, until it is told otherwise.
static bool output_comes_back(const tm_plan *plan) {
    const uint16_t *output = &plan->split.holders[plan->request.parts.layer_count];
    return output[0] < output[-1];
}

static int64_t counted_layers(const tm_plan *plan, size_t holder) {
    const int64_t last = plan->request.parts.layer_count - output_comes_back(plan);
    return tm_split_layers(&plan->cluster, &plan->split, holder) +
           (plan->split.holders[last] == holder);
}

int64_t cli_gpu_layers(const tm_plan *plan) {
    return tm_cluster_layers(&plan->cluster) - counted_layers(plan, TM_HEAD_CPU);
}

int64_t cli_cpu_expert_layers(const tm_plan *plan) {
    const tm_request *request = &plan->request;
    return tm_max(plan->split.cpu_expert_layers,
                  tm_min(request->settings.cpu_expert_layers, request->parts.layer_count));
}

static void add_split(cli_line *line, const tm_plan *plan) {
    const tm_cluster *cluster = &plan->cluster;
    const size_t first = TM_HEAD_CPU + 1;
    cli_line_add(line, " -ngl %" PRId64, cli_gpu_layers(plan));
    for (size_t i = first; i < cluster->holder_count; i++)
        if (uses(plan, i) && count_used(plan, first, cluster->holder_count) > 1)
            cli_line_add(line, "%s%" PRId64, count_used(plan, first, i) ? "," : " -ts ",
                         counted_layers(plan, i));
    if (cli_cpu_expert_layers(plan) > 0)
        cli_line_add(line, " --n-cpu-moe %" PRId64, cli_cpu_expert_layers(plan));
    const tm_settings *settings = &plan->request.settings;
    for (size_t i = 0; i < settings->override_count; i++) {
        cli_line_add(line, i == 0 ? " -ot " : ",");
        cli_line_quote(line, settings->overrides[i]);
    }
    if (!output_comes_back(plan)) return;
    const size_t holder = plan->split.holders[plan->request.parts.layer_count];
    char rule[2 * TM_NAME_BYTES];
    snprintf(rule, sizeof rule, "^%s\\.weight=%s",
             tm_model_is_tied(plan->request.model) ? "token_embd" : "output",
             holder == TM_HEAD_CPU ? "CPU" : tm_holder_device(&cluster->holders[holder])->name);
    cli_line_add(line, settings->override_count == 0 ? " -ot " : ",");
    cli_line_quote(line, rule);
}

// Those that differ from llama-server's defaults.
static void add_settings(cli_line *line, const tm_plan *plan) {
    const tm_settings *settings = &plan->request.settings;
    if (settings->key_type != TUNEMUL_F16 || settings->value_type != TUNEMUL_F16)
        cli_line_add(line, " -ctk %s -ctv %s", tunemul_type_name(settings->key_type),
                     tunemul_type_name(settings->value_type));
    if (settings->batch != TM_USUAL_LOGICAL_BATCH || settings->micro_batch != TM_USUAL_BATCH)
        cli_line_add(line, " -b %" PRId64 " -ub %" PRId64, settings->batch, settings->micro_batch);
    if (settings->unified) cli_line_add(line, " -kvu");
    if (settings->full_windows) cli_line_add(line, " --swa-full");
    if (plan->cache_ram_mib != TM_USUAL_CACHE_RAM_MIB)
        cli_line_add(line, " --cache-ram %" PRId64, plan->cache_ram_mib);
    if (plan->checkpoints != TM_USUAL_CHECKPOINTS)
        cli_line_add(line, " --ctx-checkpoints %" PRId64, plan->checkpoints);
    if (!settings->repacks) cli_line_add(line, " --no-repack");
    // Their spelling differs between releases, so they are given as they were.
    for (const char *const *word = settings->loading; *word; word++) {
        cli_line_add(line, " ");
        cli_line_quote(line, *word);
    }
}

static json_t *head_command(const tm_plan *plan, const cli_address *addresses,
                            const cli_options *options) {
    const tm_request *request = &plan->request;
    const int64_t *threads = plan->cluster.holders[TM_HEAD_CPU].engine.threads;
    cli_line line;
    cli_line_start(&line);
    cli_line_add(&line, "tunemul run -- llama-server");
    add_model(&line, request->model, options->model);
    cli_line_add(&line,
                 " -c %" PRId64 " -np %" PRId64 " -fa %s -fit off -t %" PRId64 " -tb %" PRId64,
                 request->context, request->settings.slots,
                 request->settings.flash_attention ? "on" : "off", threads[0], threads[1]);
    add_settings(&line, plan);
    add_servers(&line, plan, addresses);
    add_devices(&line, plan);
    add_split(&line, plan);
    return cli_line_finish(&line);
}

// A server that was measured through RPC is left running as it is.
static bool needs_starting(const tm_plan *plan, size_t member) {
    const tm_member *server = &plan->cluster.members[member];
    return member != TM_HEAD && !server->node->rpc[0] && takes_part(plan, server);
}

json_t *cli_plan_commands(const tm_plan *plan, size_t member, const cli_address *addresses,
                          const cli_options *options) {
    const tm_member *members = plan->cluster.members;
    json_t *commands = json_array();
    if (needs_starting(plan, member))
        json_array_append_new(commands, server_command(plan, &members[member], &addresses[member]));
    if (member != TM_HEAD) return commands;
    for (size_t i = 0; i < plan->cluster.member_count; i++)
        if (needs_starting(plan, i) && !addresses[i].host[0])
            json_array_append_new(commands, tunnel_command(&members[i], addresses[i].port));
    json_array_append_new(commands, head_command(plan, addresses, options));
    return commands;
}
