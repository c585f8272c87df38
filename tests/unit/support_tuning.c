#include "support_tuning.h"

#include <stdio.h>

char messages[1 << 14];

typedef struct mock_call {
    mock *mock;
    const tunemul_product *product;
    fault fault;
} mock_call;

static double stage_time(const mock_call *call, tunemul_stage stage) {
    const double rows = (double)tm_product_rows(call->product);
    return (call->mock->fixed_us[stage] + call->mock->row_us[stage] * rows) *
           (double)tm_product_matrices(call->product);
}

static void prepare(void *argument, int worker, int workers) {
    (void)workers;
    if (worker == 0) pass_time(stage_time(argument, TUNEMUL_PREPARE));
}

static float output(const tunemul_product *product, const uint8_t *w, const char *x, int64_t k) {
    const tm_type *type = tm_type_find(product->type);
    const int64_t stride = product->w_strides.element;
    float weights[TM_MAX_BLOCK_VALUES];
    double sum = 0;
    for (int64_t first = 0; first < k; first += TM_MAX_BLOCK_VALUES) {
        const int64_t count = tm_min(TM_MAX_BLOCK_VALUES, k - first);
        tm_read_weights(type, w + first / type->block_values * stride, stride, count, weights);
        for (int64_t i = 0; i < count; i++)
            sum += weights[i] * *(const float *)(x + (first + i) * product->x_strides.element);
    }
    return (float)sum;
}

static void compute(void *argument, int worker, int workers) {
    const mock_call *call = argument;
    const tunemul_product *product = call->product;
    const int64_t rows = tm_product_rows(product);
    const int64_t k = product->k - (call->fault == SKIPS_A_BLOCK ? 32 : 0);
    for (int64_t index = 0; index < tm_product_matrices(product) * rows; index++) {
        const int64_t matrix = index / rows, row = index % rows;
        for (int64_t column = worker; column < product->n; column += workers) {
            if (call->fault == SKIPS_AN_OUTPUT && index == 0 && column == 1) continue;
            *(float *)(tm_product_y(product, matrix, row) + column * product->y_strides.element) =
                output(product, tm_product_w(product, matrix, column),
                       tm_product_x(product, matrix, row), k);
        }
    }
    if (worker > 0) return;
    pass_time(stage_time(call, TUNEMUL_COMPUTE) + call->mock->column_us * (double)product->n +
              call->mock->jitter_us * (double)(call->mock->runs % 3) / 2 +
              (call->mock->runs <= 2 ? call->mock->stall_us : 0));
}

static bool accepts(void *user, const tunemul_product *product, int workers,
                    size_t *workspace_bytes) {
    (void)workers;
    const mock *mock = user;
    ASSERT_OK(tm_product_check(product));
    REQUIRE(tm_product_rows(product) > 0 && product->n > 0 && product->k > 0 && !product->packed);
    *workspace_bytes = 100;
    return (!mock->most_rows || product->m <= mock->most_rows) &&
           (!mock->only_n || product->n == mock->only_n);
}

static tunemul_status run(void *user, const tunemul_product *product, int workers, void *workspace,
                          tunemul_run *run) {
    mock *mock = user;
    size_t bytes;
    REQUIRE(accepts(user, product, workers, &bytes) && (uintptr_t)workspace % 64 == 0);
    memset(workspace, 0, bytes);
    mock->smallest_batch = mock->runs++ ? tm_min(mock->smallest_batch, product->m) : product->m;
    mock->largest_batch = tm_max(mock->largest_batch, product->m);
    mock->last_n = product->n;

    mock_call call = {mock, product, product->m >= mock->faulty_from ? mock->fault : NO_FAULT};
    make_readings_free(5); // two for each stage, and the one that ends the run
    tunemul_run_stage(run, TUNEMUL_PREPARE, prepare, &call);
    tunemul_run_stage(run, TUNEMUL_COMPUTE, compute, &call);
    if (call.fault == RUNS_AN_ABSENT_STAGE) tunemul_run_stage(run, TUNEMUL_FINISH, prepare, &call);
    return call.fault == RETURNS_AN_ERROR ? TUNEMUL_IO : TUNEMUL_OK;
}

tunemul_strategy describe_mock(mock *mock) {
    return (tunemul_strategy){.struct_size = sizeof(tunemul_strategy),
                              .name = mock->name,
                              .stages = {{mock->name, TUNEMUL_SERIAL, TUNEMUL_SLEEP, true},
                                         {mock->name, TUNEMUL_PARALLEL, TUNEMUL_SPIN, false}},
                              .accepts = accepts,
                              .run = run,
                              .user = mock};
}

void register_mock(tunemul_context *context, mock *mock) {
    const tunemul_strategy strategy = describe_mock(mock);
    ASSERT_OK(tunemul_register_strategy(context, &strategy));
}

void forget_runs(mock *mock) { mock->runs = mock->smallest_batch = mock->largest_batch = 0; }

void collect_message(void *user, const char *message) {
    (void)user;
    const size_t used = strlen(messages);
    snprintf(messages + used, sizeof messages - used, "%s\n", message);
}

static void collect_log(void *user, tunemul_log_level level, const char *message) {
    (void)level;
    collect_message(user, message);
}

tunemul_context *open_tuner(const char *store) {
    use_pretend_clock();
    messages[0] = '\0';
    return open_context(
        (tunemul_options){.threads = 1, .store = store, .backends = "cpu", .log = collect_log});
}

tunemul_status tune(tunemul_context *context, tunemul_shape shape, tunemul_tune_options options) {
    options.struct_size = sizeof options;
    return tunemul_tune(context, &shape, 1, &options);
}

static void add_sample(tm_curve *curve, int64_t batch, const double *stage_us, double noise) {
    tm_sample *sample = tm_curve_add(curve);
    REQUIRE(sample);
    *sample = (tm_sample){batch, {stage_us[0], stage_us[1], stage_us[2]}, noise};
}

void store_times(const tunemul_context *context, tunemul_shape shape, const stored_times *times,
                 size_t count) {
    const tm_strategies *list = &context->tuner.strategies;
    const tunemul_product product = tm_shape_product(shape, 1);
    tm_timings timings = {.shape = shape, .max_batch = 4};
    for (size_t i = 0; i < list->count; i++) {
        const tm_strategy *strategy = list->items[i];
        if (!tm_strategy_accepts(strategy, &product, NULL)) continue;
        stored_times own = {.at_2 = {0, OTHERS_US}, .at_4 = {0, OTHERS_US}};
        for (size_t j = 0; j < count; j++)
            if (strcmp(times[j].name, strategy->name) == 0) own = times[j];
        tm_curve *curve = tm_timings_add(&timings);
        REQUIRE(curve);
        memcpy(curve->name, strategy->name, sizeof curve->name);
        memcpy(curve->stages, strategy->stages, sizeof curve->stages);
        add_sample(curve, 2, own.at_2, own.noise);
        add_sample(curve, 4, own.at_4, own.noise);
    }
    ASSERT_OK(tm_store_save(STORE, context->tuner.fingerprint, &timings, NULL));
    tm_timings_free(&timings);
}

double estimated_total(const tunemul_context *context, tunemul_shape shape, int64_t batch,
                       const char *strategy) {
    double us[TUNEMUL_STAGES];
    ASSERT_OK(tunemul_estimate(context, shape, batch, strategy, us));
    return us[0] + us[1] + us[2];
}

bool is_tuned(const tunemul_context *context, tunemul_shape shape) {
    double us[TUNEMUL_STAGES];
    const tunemul_status status = tunemul_estimate(context, shape, 1, NULL, us);
    REQUIRE(status == TUNEMUL_OK || status == TUNEMUL_UNTUNED);
    return status == TUNEMUL_OK;
}

int64_t stored_batch(tunemul_shape shape) {
    tunemul_context *reader =
        open_context((tunemul_options){.threads = 1, .store = STORE, .backends = "cpu"});
    const tm_timings *timings = tm_timings_find(&reader->tuner.timings, shape);
    const int64_t batch = timings ? timings->max_batch : 0;
    tunemul_destroy(reader);
    return batch;
}
