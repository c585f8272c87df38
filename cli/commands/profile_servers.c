#include "cli/commands/profile_servers.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/text.h"
#include "cli/commands/profile_child.h"
#include "cli/options/values.h"
#include "cli/output/message.h"
#include "profiler/probe.h"

static tunemul_status add_endpoint(const char *text, int length, cli_servers *servers) {
    static const char host_letters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    char endpoint[TM_TEXT_BYTES];
    const bool fits = snprintf(endpoint, sizeof endpoint, "%.*s", length, text) < TM_TEXT_BYTES;
    const size_t host = strspn(endpoint, host_letters);
    char *digits = endpoint + host + 1;
    int64_t port;
    if (!fits || host == 0 || endpoint[host] != ':' ||
        cli_parse_count(digits, UINT16_MAX, &port) != TUNEMUL_OK)
        return TM_FAIL(TUNEMUL_INVALID,
                       "--rpc: '%s' is not HOST:PORT, such as 192.168.1.20:50052. ggml takes a "
                       "name or an IPv4 address, and a port from 1 to 65535",
                       endpoint);
    snprintf(digits, sizeof endpoint - host - 1, "%" PRId64, port);
    for (size_t i = 0; i < servers->count; i++)
        if (tm_strcasecmp(servers->endpoints[i], endpoint) == 0) return TUNEMUL_OK;
    if (servers->count == CLI_MAX_ITEMS)
        return TM_FAIL(TUNEMUL_INVALID, "--rpc takes at most %d servers", CLI_MAX_ITEMS);
    memcpy(servers->endpoints[servers->count++], endpoint, sizeof endpoint);
    return TUNEMUL_OK;
}

// Not by tm_next_item, since a host's name can be longer than its items.
static tunemul_status add_endpoints(const char *list, cli_servers *servers) {
    static const char separators[] = ", \t\r\n";
    list += strspn(list, separators);
    do {
        const size_t length = strcspn(list, separators);
        TM_TRY(add_endpoint(list, (int)length, servers));
        list += length + strspn(list + length, separators);
    } while (*list);
    return TUNEMUL_OK;
}

tunemul_status cli_list_servers(const cli_options *options, cli_servers *servers) {
    servers->count = 0;
    for (size_t i = 0; i < options->server_count; i++)
        TM_TRY(add_endpoints(options->servers[i], servers));
    if (servers->count == 0) return TUNEMUL_OK;
    if (options->peer_folder) return tm_ggml_load_rpc(options->peer_folder, &servers->rpc);
    return TM_FAIL(TUNEMUL_INVALID,
                   "--rpc needs --ggml: the libraries of a llama.cpp built with -DGGML_RPC=ON");
}

static void comment_on(const tm_node *node) {
    const tm_profile_device *cpu = tm_node_device(node, TM_SOURCE_GGML, TM_KIND_CPU);
    if (node->failure[0]) cli_say("warning: %s cannot be used: %s", node->rpc, node->failure);
    if (cpu && cpu->free_bytes == cpu->total_bytes)
        cli_say("%s serves a CPU, and reports all of its %.1f GiB of RAM as free. Say how much "
                "really is with `plan --memory %s=SIZE`",
                node->rpc, (double)cpu->total_bytes / (1 << 30), node->name);
    if (tm_node_device(node, TM_SOURCE_GGML, TM_KIND_ACCELERATOR))
        cli_say("warning: %s offers a device such as BLAS, which cannot run a layer and was not "
                "measured; choose its devices with the server's -d",
                node->rpc);
}

// Takes the lists of a server's node, and gives its link to the first node.
static tunemul_status add_node(tm_node *server, tunemul_profile *profile) {
    tm_node *nodes = tm_grow(profile->nodes, profile->node_count, sizeof *nodes);
    if (!nodes) return TM_OUT_OF_MEMORY();
    profile->nodes = nodes;
    if (server->link_count > 0) {
        tm_link *links = tm_grow(nodes->links, nodes->link_count, sizeof *links);
        if (!links) return TM_OUT_OF_MEMORY();
        nodes->links = links;
        links[nodes->link_count++] = server->links[--server->link_count];
    }
    server->rank = tm_add(nodes[profile->node_count - 1].rank, 1);
    comment_on(server);
    nodes[profile->node_count++] = *server;
    *server = (tm_node){0};
    return TUNEMUL_OK;
}

// One at a time, since they share our link, and some may share a machine.
tunemul_status cli_measure_servers(const cli_servers *servers, const tunemul_probe_options *options,
                                   const tm_model *model, tunemul_profile *profile) {
    tunemul_probe_options settings;
    TM_TRY(tm_read_probe_options(options, &settings));
    for (size_t i = 0; i < servers->count; i++) {
        tunemul_profile *measured = NULL;
        tunemul_status status =
            cli_probe_in_child(&servers->rpc, &settings, model, servers->endpoints[i], &measured);
        if (status == TUNEMUL_OK) {
            status = add_node(measured->nodes, profile);
        } else if (status == TUNEMUL_IO) {
            tm_node failed;
            tm_server_node(servers->endpoints[i], &failed);
            TM_SET_TEXT(failed.failure, tunemul_last_error());
            status = add_node(&failed, profile);
        }
        tunemul_profile_free(measured);
        TM_TRY(status);
    }
    return TUNEMUL_OK;
}
