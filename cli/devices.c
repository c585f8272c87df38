// tunemul devices: the processor and the backends.
#include "backends/backend.h"
#include "command.h"
#include "message.h"

static json_t *describe_machine(const tm_machine *machine) {
    const tm_topology *topology = &machine->topology;
    return json_pack("{so ss si si so so si}", "cpu", cli_string(topology->cpu), "isa",
                     tm_isa_name(machine->isa), "cores", topology->cores, "hardware_threads",
                     topology->hardware_threads, "cache_bytes",
                     topology->cache_bytes > 0 ? json_integer(topology->cache_bytes) : json_null(),
                     "cpu_quota", topology->quota > 0 ? cli_number(topology->quota) : json_null(),
                     "threads", tm_machine_threads(machine));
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
    cli_print(format, &(cli_report){document, facts, columns, backends});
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
    status = tm_backends_open(&machine, tm_setting(NULL, "TUNEMUL_BACKENDS"), states, &strategies);
    if (status == TUNEMUL_UNSUPPORTED) status = TUNEMUL_OK;
    if (status == TUNEMUL_OK) print_devices(&machine, states, options->format);
    tm_strategies_free(&strategies);
    tm_backends_close(states);
    return cli_finish(status);
}

const cli_command cli_devices_command = {
    .name = "devices",
    .summary = "List the processor and the backends",
    .usage = "tunemul devices [OPTIONS]\n",
    .description = "Each backend comes with what it runs on, or why it is not available.\n"
                   "TUNEMUL_BACKENDS limits the backends, and TUNEMUL_ISA the instruction set.\n",
    .examples = "tunemul devices\n"
                "TUNEMUL_ISA=generic tunemul devices -o json\n",
    .accepts = CLI_TAKES_THREADS | CLI_TAKES_FORMAT,
    .run = run_devices,
};
