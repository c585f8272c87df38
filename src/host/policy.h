// Which matmuls to take. Nothing that we take may run slower than it would have.
#pragma once

#include "graph/matmuls.h"

// Fails if nothing at all would be taken from this host.
tunemul_status policy_open(void);

tm_isa policy_isa(void);

// An instruction set of the host's against which our kernels have not been measured, or NULL. The
// host then keeps each dense matmul until a comparison in the store says otherwise.
const char *policy_unmatched_isa(void);

// For a tm_graph_policy.
bool policy_prefers_ours(const gg_tensor *node, const tunemul_product *product, bool of_experts);

// Whether we will compute this node, if it comes to the CPU with its weights as the file has them.
bool policy_takes(const gg_tensor *node);

// llama.cpp and whisper.cpp place each weight by asking about a matmul with it, in an empty buffer.
bool policy_is_load_question(const gg_tensor *node);

// For such a question: whether the weights are worth keeping from the host's repacking.
bool policy_wants_weights(const gg_tensor *node);

// For a trial, where speed does not matter.
void policy_take_all_that_can_run(void);

// The one that graphs run on, whose times say where a device wins.
void policy_note_tuner(const tm_tuner *running);
