// The plug-in's resident weights, on a simulated device and without a host.
#include "host/residents.c" // NOLINT(bugprone-suspicious-include): no library has it
#include "support_device.h"

__typeof__(host) host;

static int holds_weights(gg_buffer *buffer) {
    (void)buffer;
    return GG_USAGE_WEIGHTS;
}

static void other_weights_at_a_tensors_address_are_sent_anew(void **state) {
    (void)state;
    host.api.backend_buffer_get_usage = holds_weights;
    residents_note_weights_are_fixed();
    simulated = (simulation){.memory_bytes = 1 << 30, .largest_buffer = 1 << 30};
    tunemul_context *context = open_context((tunemul_options){.threads = 1, .backends = "cpu"});
    add_simulated_device(context, "one");
    prefer_simulated_device(context);
    static float data[2][128];
    const gg_tensor tensor = {.buffer = (gg_buffer *)&host};
    const tunemul_product products[] = {
        tunemul_dense_product(TUNEMUL_F32, 1, 1, 32, data[0], NULL, NULL),
        tunemul_dense_product(TUNEMUL_F32, 1, 1, 32, data[1], NULL, NULL),
        tunemul_dense_product(TUNEMUL_F16, 1, 1, 32, data[0], NULL, NULL),
        tunemul_dense_product(TUNEMUL_F32, 1, 2, 32, data[0], NULL, NULL),
        tunemul_dense_product(TUNEMUL_F32, 1, 1, 64, data[0], NULL, NULL)};
    residents kept = {0};
    for (size_t i = 0; i < 2 * TM_COUNT(products); i++) {
        tunemul_product product = products[i % TM_COUNT(products)];
        const int64_t sent = simulated.bytes_sent;
        assert_non_null(residents_choose(&kept, &context->tuner, &tensor, &product, NULL));
        assert_int_equal(simulated.bytes_sent > sent, i < TM_COUNT(products));
    }
    residents_free(&kept);
    tunemul_destroy(context);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {TEST(other_weights_at_a_tensors_address_are_sent_anew)};
    return RUN_TESTS(tests, argc, argv);
}
