// Tunes one shape, multiplies by q8_0 weights and checks the result.
//
//     cc multiply.c -ltunemul -lm
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <tunemul.h>

enum { M = 8, N = 256, K = 512, BLOCK_VALUES = 32 };

// q8_0 as a GGUF file holds it. A real program would point at the mapped file.
static struct {
    uint16_t scale; // an f16
    int8_t codes[BLOCK_VALUES];
} w[N][K / BLOCK_VALUES];

static float x[M][K], y[M][N];

static void check(tunemul_status status) {
    if (status == TUNEMUL_OK) return;
    fprintf(stderr, "tunemul: %s\n", tunemul_last_error());
    exit(EXIT_FAILURE);
}

static void make_up_operands(void) {
    for (int i = 0; i < K; i++) {
        for (int row = 0; row < N; row++) {
            w[row][i / BLOCK_VALUES].scale = 0x1400; // 1 / 1024
            w[row][i / BLOCK_VALUES].codes[i % BLOCK_VALUES] = (int8_t)(127 * sin(i * (row + i)));
        }
        for (int row = 0; row < M; row++) x[row][i] = (float)cos(i * (row + 3 * i));
    }
}

static double relative_error(void) {
    double errors = 0, total = 0;
    for (int column = 0; column < N; column++) {
        float weights[K];
        check(tunemul_decode(TUNEMUL_Q8_0, w[column], K, weights));
        for (int row = 0; row < M; row++) {
            double exact = 0;
            for (int i = 0; i < K; i++) exact += (double)x[row][i] * weights[i];
            errors += pow(y[row][column] - exact, 2);
            total += pow(exact, 2);
        }
    }
    return sqrt(errors / total);
}

int main(void) {
    make_up_operands();

    // "" keeps measurements in memory. Leave `store` out to save them in the user's cache.
    const tunemul_options options = {.struct_size = sizeof options, .store = ""};
    tunemul_context *context;
    check(tunemul_create(&options, &context));

    // Tuning is optional: a shape that was never tuned runs on a good default.
    const tunemul_shape shape = {TUNEMUL_Q8_0, N, K};
    const tunemul_tune_options tuning = {
        .struct_size = sizeof tuning, .effort = TUNEMUL_QUICK, .max_batch = M};
    check(tunemul_tune(context, &shape, 1, &tuning));
    printf("batch %d runs on %s\n", M, tunemul_select(context, shape, M));

    const tunemul_product product = tunemul_dense_product(TUNEMUL_Q8_0, M, N, K, w, x[0], y[0]);
    check(tunemul_multiply(context, &product, NULL, 0));
    tunemul_destroy(context);

    // Kernels for quantized weights round X to 8 bits, which costs about half a percent.
    const double error = relative_error();
    printf("the relative error is %.2g\n", error);
    return error < 0.02 ? EXIT_SUCCESS : EXIT_FAILURE;
}
