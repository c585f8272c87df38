// The small operations' kernels against their definitions in double precision, between guard pages.
// tests/graphs/layer_check.py checks whole layers of them against ggml, on this CPU only.
#include <math.h>

#include "kernels/elementwise.h"
#include "support.h"
#include "support_guard.h"
#include "support_variant.h"
#include "types/synthetic.h"

enum { LONGEST = 150 };
static const double a = 1.702, b = 2.5;

typedef struct row {
    const float *x, *z;
    int64_t length;
} row;

static double logistic(double x) { return 1 / (1 + exp(-x)); }
static double at_most(double x, double limit) { return x > limit ? limit : x; }
static double within(double x, double low, double high) { return x < low ? low : at_most(x, high); }

static double gelu(double x) {
    return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static double moment(row row, double centre, int power) {
    double sum = 0;
    for (int64_t i = 0; i < row.length; i++) sum += pow(row.x[i] - centre, power);
    return sum / (double)row.length;
}

static double softmax(row row, double x) {
    double sum = 0;
    for (int64_t i = 0; i < row.length; i++) sum += exp(a * (row.x[i] - x));
    return 1 / sum;
}

static double hadamard(row row, int64_t at) {
    double sum = 0;
    for (int64_t i = 0; i < row.length; i++)
        sum += __builtin_parityll((uint64_t)(i & at)) ? -row.x[i] : row.x[i];
    return sum / sqrt((double)row.length);
}

static double rotate_halves(row row, int64_t at) {
    const int64_t half = row.length / 2, pair = at < half ? at : at - half;
    return (double)row.x[at] * row.z[pair] +
           (double)(at < half ? -row.x[at + half] : row.x[pair]) * row.z[half + pair];
}

#define DEFINITIONS(ROW)                                                                           \
    ROW(add, x + z)                                                                                \
    ROW(subtract, x - z)                                                                           \
    ROW(multiply, (x * z))                                                                         \
    ROW(divide, x / z)                                                                             \
    ROW(add_scalar, x + row.z[0])                                                                  \
    ROW(subtract_scalar, x - row.z[0])                                                             \
    ROW(multiply_scalar, (x * row.z[0]))                                                           \
    ROW(divide_scalar, x / row.z[0])                                                               \
    ROW(scale, (a * x + b))                                                                        \
    ROW(clamp, within(x, a, b))                                                                    \
    ROW(square, (x * x))                                                                           \
    ROW(relu, x < 0 ? 0 : x)                                                                       \
    ROW(sigmoid, logistic(x))                                                                      \
    ROW(tanh, tanh(x))                                                                             \
    ROW(silu, (x * logistic(x)))                                                                   \
    ROW(gelu, gelu(x))                                                                             \
    ROW(reglu, x < 0 ? 0 : x * z)                                                                  \
    ROW(geglu, gelu(x) * z)                                                                        \
    ROW(swiglu, (x * logistic(x) * z))                                                             \
    ROW(clamped_swiglu, at_most(x, b) * logistic(at_most(x, b)) * within(z, -b, b))                \
    ROW(oai_swiglu, at_most(x, b) * logistic((a * at_most(x, b))) * (within(z, -b, b) + 1))        \
    ROW(rms_norm, x / sqrt(moment(row, 0, 2) + a))                                                 \
    ROW(l2_norm, x / -at_most(-sqrt(moment(row, 0, 2) * (double)row.length), -a))                  \
    ROW(layer_norm, (x - moment(row, 0, 1)) / sqrt(moment(row, moment(row, 0, 1), 2) + a))         \
    ROW(softmax, softmax(row, x))                                                                  \
    ROW(sum, moment(row, 0, 1) * (double)row.length)                                               \
    ROW(hadamard, hadamard(row, at))                                                               \
    ROW(rotate_halves, rotate_halves(row, at))                                                     \
    ROW(rotate_neighbours, (x * z + (double)row.x[at ^ 1] * row.z[row.length + at]))

#define DEFINE(name, value)                                                                        \
    static double exact_##name(row row, int64_t at) {                                              \
        const double x = row.x[at], z = row.z[at];                                                 \
        (void)x, (void)z;                                                                          \
        return value;                                                                              \
    }
DEFINITIONS(DEFINE)

static const tm_op_kernels *require_kernels(void) {
    const tm_op_kernels *kernels = tm_op_kernels_for(detect_isa());
    if (!kernels) skip();
    return kernels;
}

static guarded open_floats(int64_t count, tm_random *random) {
    guarded memory = guarded_open(count * 4, 4, AT_END);
    tm_random_activations((float *)memory.data, 1, count, false, random);
    return memory;
}

static void check_row_kernel(const char *name, tm_row_function *kernel,
                             double (*exact)(row, int64_t), int64_t length) {
    tm_random random = {(uint64_t)length};
    const int64_t outputs = strcmp(name, "sum") == 0 ? 1 : length;
    guarded all[] = {open_floats(outputs, &random), open_floats(length, &random),
                     open_floats(strstr(name, "neighbours") ? 2 * length : length, &random)};
    float *y = (float *)all[0].data, *x = (float *)all[1].data;
    if (length > 2) x[1] = -(x[2] = 95); // beyond the range of an exponential
    const tm_row_shape shape = {length, (float)a, (float)b};
    kernel(&shape, (char *const[]){all[0].data, all[1].data, all[2].data});
    set_case("%s, length %d", name, (int)length);
    for (int64_t i = 0; i < outputs; i++) {
        const double value = exact((row){x, (float *)all[2].data, length}, i);
        ASSERT_NEAR(y[i], value, outputs < length ? 1e-4 : 1e-5 * (1 + fabs(value)));
    }
    kernel(&shape, (char *const[]){all[1].data, all[1].data, all[2].data});
    REQUIRE(memcmp(x, y, (size_t)outputs * sizeof(float)) == 0); // in place
    for (size_t i = 0; i < TM_COUNT(all); i++) guarded_close(&all[i]);
}

static bool suits(const char *name, int64_t length) {
    if (strcmp(name, "hadamard") == 0) return (length & (length - 1)) == 0;
    return length % 2 == 0 || !strstr(name, "rotate");
}

static void row_kernels_match_their_definitions(void **state) {
    (void)state;
    static const int64_t lengths[] = {1, 2, 7, 8, 16, 18, 33, 64, 128, LONGEST};
    const tm_op_kernels *kernels = require_kernels();
#define CHECK(name)                                                                                \
    if (suits(#name, lengths[i])) check_row_kernel(#name, kernels->name, exact_##name, lengths[i]);
    for (size_t i = 0; i < TM_COUNT(lengths); i++) {
        TM_ROW_KERNELS(CHECK)
    }
    clear_case();
}

static void check_state_row(const tm_state_update *update, int64_t row) {
    double decayed[LONGEST], recalled = 0, output = 0;
    for (int64_t i = 0; i < update->length; i++) {
        decayed[i] = update->from[row * update->length + i] *
                     (update->log_decays ? exp((double)update->log_decays[i]) : update->decay);
        recalled += update->is_delta_rule ? decayed[i] * update->key[i] : 0;
    }
    for (int64_t i = 0; i < update->length; i++) {
        const double value =
            decayed[i] + (update->values[row] - recalled) * update->strength * update->key[i];
        ASSERT_NEAR(update->to[row * update->length + i], value, 1e-4 * (1 + fabs(value)));
        output += value * update->query[i] * update->scale;
    }
    ASSERT_NEAR(update->outputs[row], output, 1e-3 + 1e-4 * fabs(output));
}

static void a_state_update_matches_its_definition(void **state) {
    (void)state;
    const tm_op_kernels *kernels = require_kernels();
    for (int seed = 0; seed < 16; seed++) {
        tm_random random = {(uint64_t)seed};
        const int64_t rows = seed & 4 ? 4 : 36, length = seed & 8 ? 16 : 112;
        const int64_t sizes[] = {rows * length, rows * length, rows,   length,
                                 length,        rows,          length, 3 * length};
        guarded all[TM_COUNT(sizes)];
        float *each[TM_COUNT(sizes)];
        for (size_t i = 0; i < TM_COUNT(sizes); i++)
            each[i] = (float *)(all[i] = open_floats(sizes[i], &random)).data;
        const tm_state_update update = {rows,     length,  each[0],
                                        each[1],  each[2], each[3],
                                        each[4],  each[5], seed & 1 ? each[6] : NULL,
                                        0.9F,     0.4F,    0.25F,
                                        seed & 2, each[7]};
        kernels->update_state(&update);
        set_case("seed %d", seed);
        for (int64_t row = 0; row < rows; row++) check_state_row(&update, row);
        for (size_t i = 0; i < TM_COUNT(sizes); i++) guarded_close(&all[i]);
    }
    clear_case();
}

static void rows_are_weighed_and_multiplied(void **state) {
    (void)state;
    const tm_op_kernels *kernels = require_kernels();
    for (int64_t length = 1; length < LONGEST; length += 13) {
        tm_random random = {1};
        guarded all[] = {open_floats(length, &random), open_floats(length, &random),
                         open_floats(2 * length, &random), open_floats(length, &random)};
        const float *rows[] = {(float *)all[0].data, (float *)all[1].data};
        const float *weights = (float *)all[2].data;
        kernels->weigh_rows(rows, weights, 2, length, (float *)all[3].data);
        double dot = 0;
        for (int64_t i = 0; i < length; i++) {
            ASSERT_NEAR(((float *)all[3].data)[i],
                        (double)rows[0][i] * weights[i] + (double)rows[1][i] * weights[length + i],
                        1e-5);
            dot += (double)rows[0][i] * rows[1][i];
        }
        const float shares[] = {0.25F, -2};
        kernels->mix_rows(all[2].data, 4 * length, shares, 2, length, (float *)all[3].data);
        for (int64_t i = 0; i < length; i++)
            ASSERT_NEAR(((float *)all[3].data)[i], weights[i] / 4.0 - 2.0 * weights[length + i],
                        1e-5);
        ASSERT_NEAR(kernels->dot(rows[0], rows[1], length), dot, 1e-4);
        for (size_t i = 0; i < TM_COUNT(all); i++) guarded_close(&all[i]);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST(row_kernels_match_their_definitions),
                                       TEST(a_state_update_matches_its_definition),
                                       TEST(rows_are_weighed_and_multiplied)};
    return RUN_TESTS(tests, argc, argv);
}
