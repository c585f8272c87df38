// Contexts on the simulated GPU.
#pragma once

#include "devices/gpu/strategies.h"
#include "simulator/simulator.h"
#include "support_strategies.h"

#define FUSED "cuda/fused/streamed"
#define CUBLAS "cuda/cublas/streamed"

// Those of the last context that was opened.
extern int warning_count;
extern char warnings[2048];

// `devices` is for SIMULATED_CUDA_DEVICES.
tunemul_context *open_cuda(const char *devices, cuda_simulation behaviour);
// Also checks that nothing is left open on the device.
void close_cuda(tunemul_context *context);

const tm_strategy *find_strategy(const tunemul_context *context, const char *name);

// Makes the strategy the context's untuned choice, as tuning might have.
void prefer(tunemul_context *context, const char *name);
