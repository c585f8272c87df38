// Multiplies two matrices of ones on ggml's CPU device, and prints the sum of the result.
#include <cstdio>

#include <ggml-alloc.h>
#include <ggml-backend.h>

int main() {
    ggml_context *context = ggml_init({1 << 20, nullptr, true});
    ggml_tensor *w = ggml_new_tensor_2d(context, GGML_TYPE_F32, 64, 32);
    ggml_tensor *x = ggml_new_tensor_2d(context, GGML_TYPE_F32, 64, 8);
    ggml_tensor *y = ggml_mul_mat(context, w, x);
    ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, y);

    ggml_backend_t backend = ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, nullptr);
    ggml_backend_alloc_ctx_tensors(context, backend);
    for (int i = 0; i < 64 * 32; i++) ggml_get_data_f32(w)[i] = 1;
    for (int i = 0; i < 64 * 8; i++) ggml_get_data_f32(x)[i] = 1;
    ggml_backend_graph_compute(backend, graph);
    ggml_backend_free(backend);

    double sum = 0;
    for (int i = 0; i < 32 * 8; i++) sum += ggml_get_data_f32(y)[i];
    std::printf("sum %.0f\n", sum);
}
