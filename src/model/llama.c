#include "model/llama.h"

tunemul_status tm_llama_describe(const tm_llama_sizes *sizes, json_t *metadata) {
    // clang-format off
    json_t *keys = json_pack("{ss sI sI sI sI sI sI}",
                             "general.architecture", "llama",
                             "llama.block_count", (json_int_t)sizes->layers,
                             "llama.embedding_length", (json_int_t)sizes->width,
                             "llama.feed_forward_length", (json_int_t)sizes->feed_forward,
                             "llama.attention.head_count", (json_int_t)sizes->heads,
                             "llama.attention.head_count_kv", (json_int_t)sizes->kv_heads,
                             "llama.vocab_size", (json_int_t)sizes->vocabulary);
    // clang-format on
    const bool added = json_object_update(metadata, keys) == 0;
    json_decref(keys);
    return added ? TUNEMUL_OK : TM_OUT_OF_MEMORY();
}
