#include "profiler/probes/link.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "profiler/engines/ggml_graphs.h"

// From 10 MiB on, ggml first hashes a tensor and asks whether the server has it on disk.
enum { SMALLEST_BYTES = 32 << 10, LARGEST_BYTES = 8 << 20 };
enum { FEWEST_RUNS = 3, TRANSFER_RUNS = 11, LATENCY_RUNS = 101 };

typedef struct wire {
    const tm_ggml_devices *api;
    const tm_watch *watch;
    gg_tensor *remote;
    uint64_t *local;
} wire;

// Sends the bytes and fetches them again, or with none only asks for a value. Sending has no answer
// of its own, so either is one round trip.
static tunemul_status time_exchange(const wire *wire, size_t bytes, double *seconds) {
    TM_TRY(tm_watch_go_on(wire->watch));
    const double start = tm_now();
    if (bytes > 0) wire->api->ggml.backend_tensor_set(wire->remote, wire->local, 0, bytes);
    wire->api->backend_tensor_get(wire->remote, wire->local, 0, bytes > 0 ? bytes : sizeof(float));
    *seconds = tm_now() - start;
    return TUNEMUL_OK;
}

static tunemul_status measure_latency(const wire *wire, double end, tm_rate *us) {
    double values[LATENCY_RUNS];
    size_t count = 0;
    for (; count < LATENCY_RUNS && (count < FEWEST_RUNS || tm_now() < end); count++) {
        TM_TRY(time_exchange(wire, 0, &values[count]));
        values[count] *= 1e6;
    }
    tm_rate_set(us, values, count);
    return TUNEMUL_OK;
}

// Transfers grow until they dwarf the latency, which also opens TCP's window.
static tunemul_status measure_bandwidth(const wire *wire, double latency, double end,
                                        tm_rate *gbps) {
    size_t bytes = SMALLEST_BYTES, count = 0;
    double seconds, values[TRANSFER_RUNS];
    for (; bytes < LARGEST_BYTES; bytes *= 2) {
        TM_TRY(time_exchange(wire, bytes, &seconds));
        if (seconds > fmax(0.05, 10 * latency)) break;
    }
    for (; count < TRANSFER_RUNS && (count < FEWEST_RUNS || tm_now() < end); count++) {
        TM_TRY(time_exchange(wire, bytes, &seconds));
        values[count] = 2e-9 * (double)bytes / fmax(seconds - latency, seconds / 2);
    }
    tm_rate_set(gbps, values, count);
    return TUNEMUL_OK;
}

static tunemul_status measure(const wire *wire, double seconds, tm_link *link) {
    tm_random random = {1}; // since a tunnel may compress
    for (size_t i = 0; i < LARGEST_BYTES / sizeof *wire->local; i++)
        wire->local[i] = tm_random_bits(&random);
    const double start = tm_now();
    TM_TRY(measure_latency(wire, start + seconds / 4, &link->latency_us));
    return measure_bandwidth(wire, 1e-6 * link->latency_us.median, start + seconds, &link->gbps);
}

tunemul_status tm_probe_link(const tm_ggml_devices *api, gg_buffer_type *remote, double seconds,
                             const tm_watch *watch, tm_link *link) {
    const tm_ggml *ggml = &api->ggml;
    gg_context *context = tm_graph_context(ggml, 1);
    if (!context) return TM_OUT_OF_MEMORY();
    const wire wire = {
        api, watch, ggml->new_tensor_3d(context, TUNEMUL_F32, LARGEST_BYTES / sizeof(float), 1, 1),
        malloc(LARGEST_BYTES)};
    gg_buffer *buffer = ggml->backend_alloc_ctx_tensors_from_buft(context, remote);
    const tunemul_status status = !wire.local ? TM_OUT_OF_MEMORY()
                                  : !buffer   ? TM_FAIL(TUNEMUL_NO_MEMORY, "it is out of memory")
                                              : measure(&wire, seconds, link);
    free(wire.local);
    ggml->backend_buffer_free(buffer);
    ggml->free(context);
    return status;
}
