#include "trial.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "backends/cpu/fast_types.h"
#include "device.h"
#include "layout.h"
#include "policy.h"
#include "types/synthetic.h"

enum { K = 256, N = 32, M = 8, EXPERTS = 3, HEADS = 2, NODES = 256, PATIENCE_MS = 10000 };
enum { MOST_VALUES = K * N * EXPERTS };

typedef struct model {
    gg_context *inputs, *results;
    gg_tensor *filled[NODES], *outputs[NODES];
    size_t input_count, output_count;
    gg_tensor *ids, *mask;
} model;

#define EXPECT(condition, what)                                                                    \
    do {                                                                                           \
        if (!(condition)) return TM_FAIL(TUNEMUL_UNSUPPORTED, "%s changed", what);                 \
    } while (0)

static tunemul_status check_device(gg_device *ours) {
    gg_device_properties properties[4];
    host.backend_dev_get_props(host.cpu, properties);
    EXPECT(properties->name == host.backend_dev_name(host.cpu) &&
               properties->type == GG_DEVICE_CPU && properties->buffers_from_pointers &&
               !properties->pinned_buffers && !properties->asynchronous,
           "the properties of a device");
    static _Alignas(256) char memory[256];
    gg_buffer *mapped = host.backend_dev_buffer_from_host_ptr(ours, memory, sizeof memory, 1);
    EXPECT(host.backend_buffer_get_type(mapped) == host.backend_dev_buffer_type(ours) &&
               host.backend_buffer_get_size(mapped) == sizeof memory,
           "the layout of a buffer");
    host.ggml.backend_buffer_free(mapped);
    return TUNEMUL_OK;
}

static gg_tensor *input(model *model, tunemul_type type, int64_t length, int64_t rows,
                        int64_t matrices) {
    return model->filled[model->input_count++] =
               host.ggml.new_tensor_3d(model->inputs, type, length, rows, matrices);
}

static void build(model *model) {
    gg_tensor *x = input(model, TUNEMUL_F32, K, M, 1), **outputs = model->outputs;
    for (const tm_type *const *type = tm_types; *type; type++)
        if (tm_has_fast_kernels((*type)->id))
            *outputs++ = host.ggml.mul_mat(model->results, input(model, (*type)->id, K, N, 1), x);
    model->ids = host.ggml.new_tensor_3d(model->inputs, GG_TYPE_I32, 2, M, 1);
    *outputs++ = host.mul_mat_id(model->results, input(model, TUNEMUL_Q4_0, K, N, EXPERTS),
                                 input(model, TUNEMUL_F32, K, 1, M), model->ids);
    model->mask = host.ggml.new_tensor_3d(model->inputs, TUNEMUL_F16, N, 64, 1);
    *outputs++ = host.flash_attn_ext(model->results, input(model, TUNEMUL_F32, K, M, HEADS),
                                     input(model, TUNEMUL_F16, K, N, 1),
                                     input(model, TUNEMUL_F16, K, N, 1), model->mask, 2, 0, 3);
    *outputs++ = host.mul(model->results, input(model, TUNEMUL_F32, K, HEADS, M),
                          input(model, TUNEMUL_F32, 1, HEADS, M));
    model->output_count = (size_t)(outputs - model->outputs);
}

static void fill(const model *model) {
    static float values[MOST_VALUES];
    tm_random random = {1};
    for (size_t i = 0; i < model->input_count; i++) {
        gg_tensor *tensor = model->filled[i];
        const tm_type *type = tm_type_find(tensor->type);
        const int64_t count = tensor->extents[0] * tensor->extents[1] * tensor->extents[2];
        if (type->id == TUNEMUL_F32) tm_random_activations(values, 1, count, false, &random);
        else tm_random_weights(type, values, count, &random);
        host.ggml.backend_tensor_set(tensor, values, 0, (size_t)tm_row_bytes(type, count));
    }
    int32_t ids[2 * M];
    for (int i = 0; i < 2 * M; i++) ids[i] = i % EXPERTS;
    host.ggml.backend_tensor_set(model->ids, ids, 0, sizeof ids);
    uint16_t causal[64 * N];
    for (int i = 0; i < 64 * N; i++) causal[i] = i % N > N - M + i / N ? 0xfc00 : 0;
    host.ggml.backend_tensor_set(model->mask, causal, 0, sizeof causal);
}

static size_t read_output(const gg_tensor *tensor, float *values) {
    const size_t count = (size_t)(tensor->extents[0] * tensor->extents[1] * tensor->extents[2]);
    host.backend_tensor_get(tensor, values, 0, count * sizeof(float));
    return count;
}

static bool agrees(const gg_tensor *tensor, const float *ours) {
    static float theirs[MOST_VALUES];
    double error = 0, norm = 0;
    for (size_t i = read_output(tensor, theirs); i-- > 0;) {
        error += (double)(ours[i] - theirs[i]) * (ours[i] - theirs[i]);
        norm += (double)theirs[i] * theirs[i];
    }
    return sqrt(error / norm) < 0.03;
}

// One thread each, since a child has none of its parent's OpenMP threads.
static gg_backend *start(gg_device *device) {
    gg_backend *backend = host.ggml.backend_dev_init(device, NULL);
    host_apply_settings(backend, &(host_settings){.threads = 1});
    return backend;
}

static tunemul_status check_results(gg_device *device) {
    static float ours[NODES][K * M * HEADS];
    const tm_ggml *ggml = &host.ggml;
    const gg_context_options options = {
        NODES * ggml->tensor_overhead() + ggml->graph_overhead_custom(NODES, false), NULL, true};
    model model = {.inputs = ggml->init(options), .results = ggml->init(options)};
    build(&model);
    EXPECT(model.outputs[0]->sources[1] == model.filled[0] && model.filled[0]->extents[1] == M,
           "the layout of a tensor");
    host.backend_buffer_set_usage(ggml->backend_alloc_ctx_tensors_from_buft(
                                      model.inputs, host.backend_dev_buffer_type(device)),
                                  GG_USAGE_WEIGHTS);
    fill(&model);
    gg_graph *graph = ggml->new_graph_custom(model.results, NODES, false);
    for (size_t i = 0; i < model.output_count; i++) {
        host.set_output(model.outputs[i]);
        ggml->build_forward_expand(graph, model.outputs[i]);
    }
    gg_backend *backends[2] = {start(device), start(host.cpu)};
    gg_scheduler *scheduler = host.backend_sched_new(backends, NULL, 2, NODES, false, true);
    EXPECT(host.backend_sched_graph_compute(scheduler, graph) == GG_SUCCESS &&
               host.backend_sched_get_tensor_backend(scheduler, model.outputs[0]) == backends[0],
           "the scheduler");
    for (size_t i = 0; i < model.output_count; i++) read_output(model.outputs[i], ours[i]);
    EXPECT(ggml->backend_graph_compute(backends[1], graph) == GG_SUCCESS, "the CPU backend");
    for (size_t i = 0; i < model.output_count; i++)
        EXPECT(agrees(model.outputs[i], ours[i]), "the result of an operation");
    return TUNEMUL_OK;
}

static tunemul_status check_everything(void) {
    TM_TRY(layout_discover());
    gg_device *device = device_build();
    TM_TRY(check_device(device));
    policy_take_all_that_can_run();
    return check_results(device);
}

// Writes why the trial failed, or a lone zero byte. None of the host's handlers may run here.
static _Noreturn void be_the_child(int answer) {
    for (int number = 1; number < NSIG; number++) signal(number, SIG_DFL);
    prctl(PR_SET_DUMPABLE, 0);
    setenv("GGML_NO_BACKTRACE", "1", 1);
    const int nowhere = open("/dev/null", O_WRONLY);
    answer = fcntl(answer, F_DUPFD, STDERR_FILENO + 1);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    host.ggml.log_set(NULL, NULL);
    const char *message = check_everything() == TUNEMUL_OK ? "" : tunemul_last_error();
    _exit(write(answer, message, strlen(message) + 1) < 0);
}

tunemul_status trial_run(void) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) return TM_FAIL(TUNEMUL_FAILED, "%s", strerror(errno));
    const pid_t child = fork();
    if (child == 0) be_the_child(ends[1]);
    close(ends[1]);
    char message[256] = "no process could be started for a trial";
    if (child > 0) {
        const bool ended =
            TEMP_FAILURE_RETRY(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, PATIENCE_MS)) > 0;
        if (!ended) kill(child, SIGKILL);
        if (!ended || read(ends[0], message, sizeof message - 1) <= 0)
            snprintf(message, sizeof message, "a trial of it %s", ended ? "crashed" : "hung");
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    }
    close(ends[0]);
    return message[0] ? TM_FAIL(TUNEMUL_UNSUPPORTED, "%s", message) : TUNEMUL_OK;
}
