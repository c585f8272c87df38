// Which operations to take. Nothing that we take may run slower than it would have.
#pragma once

#include "operations.h"
#include "tuner/tuner.h"

// Fails if nothing at all would be taken from this host.
tunemul_status policy_open(void);

// The answer to ggml's question whether we support a node.
bool policy_takes(const gg_tensor *node);

// Of what we are given, whether an operation runs on our kernels or on the host's.
bool policy_prefers_ours(const operation *operation);

// For a trial, where speed and GPUs do not matter.
void policy_take_all_that_can_run(void);

// Call them when a backend starts and when it allocates or computes: see passes_attention_probe.
void policy_note_start(void);
void policy_note_use(void);

// The one that products run on, whose times say where a device wins.
void policy_note_tuner(const tm_tuner *running);

// Says, once, what share of the weights was taken at load.
void policy_report(void);

// False for other users of ggml, and until a model has been loaded.
bool policy_host_is_llama(void);
