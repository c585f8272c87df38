// The commands that run a plan on llama.cpp.
#pragma once

#include "cli/options/options.h"
#include "predict/plan.h"

// Where the head reaches a server that it must start.
typedef struct cli_address {
    char host[sizeof "255.255.255.255"]; // empty for an SSH tunnel between two loopbacks
    int64_t port;
} cli_address;

// One for each of the plan's members, from --address.
tunemul_status cli_find_addresses(const tm_cluster *cluster, const char *list,
                                  cli_address addresses[TM_MOST_MEMBERS]);

// As -ngl: all that is not on the head's CPU, and an output that only comes back to it.
int64_t cli_gpu_layers(const tm_plan *plan);

// As --n-cpu-moe.
int64_t cli_cpu_expert_layers(const tm_plan *plan);

// A new array of one machine's commands, for a plan that runs. The head's go last.
json_t *cli_plan_commands(const tm_plan *plan, size_t member, const cli_address *addresses,
                          const cli_options *options);
