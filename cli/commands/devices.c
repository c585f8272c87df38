// tunemul devices: the processor, the backends, their devices and the hosts.
#include <stdio.h>
#include <stdlib.h>

#include "backends/backend.h"
#include "base/process.h"
#include "cli/commands/command.h"
#include "cli/hosts/hosts.h"
#include "cli/output/message.h"
#include "devices/backends.h"
#include "devices/cuda/devices.h"
#include "devices/opencl/devices.h"

static json_t *describe_machine(const tm_machine *machine) {
    const tm_topology *topology = &machine->topology;
    return json_pack("{so ss si si so so si}", "cpu", cli_string(topology->cpu), "isa",
                     tm_isa_name(machine->isa), "cores", topology->cores, "hardware_threads",
                     topology->hardware_threads, "cache_bytes",
                     topology->cache_bytes > 0 ? json_integer(topology->cache_bytes) : json_null(),
                     "cpu_quota", topology->quota > 0 ? cli_number(topology->quota) : json_null(),
                     "threads", tm_machine_threads(machine));
}

static json_t *describe_opencl(const tm_opencl_info *info, bool chosen) {
    const bool real = info->index >= 0;
    return json_pack("{ss si ss so ss* ss* ss* so sb ss*}", "backend", "opencl", "platform_index",
                     info->platform_index, "platform", info->platform, "index",
                     real ? json_integer(info->index) : json_null(), "name",
                     real ? info->name : NULL, "kind", info->kind, "driver",
                     real ? info->driver : NULL, "memory_bytes",
                     real ? json_integer(info->memory_bytes) : json_null(), "chosen", chosen,
                     "reason", info->obstacle);
}

// A list that cannot be had is empty: the backend's row says why.
static json_t *list_opencl(void) {
    json_t *rows = json_array();
    if (!tm_backend_listed(tm_setting(NULL, "TUNEMUL_BACKENDS"), "opencl")) return rows;
    tm_opencl_list list;
    const tm_opencl_info *chosen = NULL;
    if (tm_opencl_list_devices(&list) != TUNEMUL_OK ||
        tm_opencl_choose(&list, &chosen) != TUNEMUL_OK)
        chosen = NULL;
    for (size_t i = 0; i < list.count; i++)
        json_array_append_new(
            rows, describe_opencl(&list.items[i], chosen && list.items[i].id == chosen->id));
    free(list.items);
    return rows;
}

// CUDA has no platforms, so its devices make up one.
static void add_cuda(json_t *rows) {
    if (!tm_backend_listed(tm_setting(NULL, "TUNEMUL_BACKENDS"), "cuda")) return;
    tm_cuda_list list;
    const tm_cuda_info *chosen;
    (void)tm_cuda_find_devices(&list, &chosen);
    for (const tm_cuda_info *info = list.items; info < list.items + list.count; info++)
        json_array_append_new(rows,
                              json_pack("{ss sn ss si ss ss ss sI sb ss*}", "backend", "cuda",
                                        "platform_index", "platform", "CUDA", "index", info->index,
                                        "name", info->name, "kind", "gpu", "driver", list.driver,
                                        "memory_bytes", (json_int_t)info->memory_bytes, "chosen",
                                        info == chosen, "reason", info->obstacle));
}

static json_t *list_hosts(void) {
    json_t *rows = json_array();
    cli_hosts hosts;
    (void)cli_find_hosts(NULL, &hosts);
    for (const cli_host *host = hosts.items; host < hosts.items + hosts.count; host++)
        json_array_append_new(rows,
                              json_pack("{ss so sb so}", "name", host->name, "folder",
                                        cli_string(host->folder), "installed", host->has_tunemul,
                                        "reason", cli_string(cli_host_obstacle(host))));
    free(hosts.items);
    return rows;
}

static void print_further(const json_t *rows, const cli_column *columns, cli_format format) {
    if (json_array_size(rows) == 0 || format == CLI_JSON || format == CLI_CSV) return;
    putchar('\n');
    cli_print(format, &(cli_report){NULL, NULL, columns, rows});
}

static void print_host_rows(const json_t *rows, cli_format format) {
    static const cli_column columns[] = {{"name", "Host", CLI_TEXT},
                                         {"folder", "Folder", CLI_TEXT},
                                         {"installed", "Has tunemul", CLI_TEXT},
                                         {"reason", "Note", CLI_TEXT},
                                         {0}};
    print_further(rows, columns, format);
}

static void print_device_rows(const json_t *rows, cli_format format) {
    static const cli_column columns[] = {{"platform_index", "Platform", CLI_COUNT},
                                         {"platform", "Name", CLI_TEXT},
                                         {"index", "Device", CLI_COUNT},
                                         {"name", "Name", CLI_TEXT},
                                         {"kind", "Kind", CLI_TEXT},
                                         {"memory_bytes", "Memory", CLI_BYTES},
                                         {"chosen", "Chosen", CLI_TEXT},
                                         {"reason", "Note", CLI_TEXT},
                                         {0}};
    print_further(rows, columns, format);
}

static void print_devices(const tm_machine *machine, const tm_backend_state *states,
                          cli_format format) {
    static const cli_column facts[] = {{"cpu", "CPU", CLI_TEXT},
                                       {"isa", "Instruction set", CLI_TEXT},
                                       {"cores", "Cores", CLI_COUNT},
                                       {"hardware_threads", "Hardware threads", CLI_COUNT},
                                       {"cache_bytes", "Last-level cache", CLI_BYTES},
                                       {"cpu_quota", "CPU quota", CLI_NUMBER},
                                       {"threads", "Threads used", CLI_COUNT},
                                       {0}};
    static const cli_column columns[] = {{"name", "Backend", CLI_TEXT},
                                         {"available", "Available", CLI_TEXT},
                                         {"reason", "Detail", CLI_TEXT},
                                         {0}};
    json_t *document = describe_machine(machine), *backends = json_array();
    for (const tm_backend_state *state = states; state < states + TM_BACKEND_COUNT; state++)
        json_array_append_new(backends,
                              json_pack("{ss sb so}", "name", state->name, "available",
                                        state->available, "reason", cli_string(state->detail)));
    json_object_set_new(document, "backends", backends);
    json_object_set_new(document, "devices", list_opencl());
    add_cuda(json_object_get(document, "devices"));
    json_object_set_new(document, "hosts", list_hosts());
    cli_print(format, &(cli_report){document, facts, columns, backends});
    print_device_rows(json_object_get(document, "devices"), format);
    print_host_rows(json_object_get(document, "hosts"), format);
    json_decref(document);
}

// Without a context, which cannot be made just when the reasons matter most: no backend works.
static int run_devices(const cli_options *options) {
    tm_machine machine;
    tunemul_status status =
        tm_machine_detect(options->threads, tm_setting(NULL, "TUNEMUL_ISA"), &machine);
    if (status != TUNEMUL_OK) return cli_finish(status);
    tm_backend_state states[TM_BACKEND_COUNT] = {0};
    tm_strategies strategies = {0};
    const tm_logger silence = {0};
    status = tm_backends_open(&machine, tm_setting(NULL, "TUNEMUL_BACKENDS"), &silence, states,
                              &strategies);
    for (int i = TM_FIRST_DEVICE; i < TM_BACKEND_COUNT; i++)
        if (states[i].asleep && (status == TUNEMUL_OK || status == TUNEMUL_UNSUPPORTED))
            status = tm_backend_wake(&machine, states, i, &strategies);
    if (status == TUNEMUL_UNSUPPORTED) status = TUNEMUL_OK;
    if (status == TUNEMUL_OK) print_devices(&machine, states, options->format);
    tm_strategies_free(&strategies);
    tm_backends_close(states);
    return cli_finish(status);
}

const cli_command cli_devices_command = {
    .name = "devices",
    .summary = "List the processor, the backends, their devices and the hosts",
    .usage = "tunemul devices [OPTIONS]\n",
    .description = "Each backend comes with what it runs on, or why it is not available.\n"
                   "TUNEMUL_BACKENDS limits the backends, and TUNEMUL_ISA the instruction set.\n"
                   "GGML_OPENCL_PLATFORM and GGML_OPENCL_DEVICE choose the OpenCL device, by its\n"
                   "number or by part of its name, and TUNEMUL_CUDA_DEVICE the CUDA device.\n",
    .examples = "tunemul devices\n"
                "TUNEMUL_ISA=generic tunemul devices -o json\n",
    .accepts = CLI_TAKES_THREADS | CLI_TAKES_FORMAT,
    .run = run_devices,
};
