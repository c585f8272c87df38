// The input is a GGUF file. It is also served as a remote model whose weights take no room, so that
// tensors may have any size, and whose later shards start at the input's second magic.
#include <string.h>

#include "model/remote.h"
#include "support.h"

typedef struct span {
    const uint8_t *data;
    size_t bytes;
} span;

static span shards[2];

static tunemul_status open_shard(const char *name, void **file, int64_t *size) {
    *file = &shards[!strstr(name, "-00001-of-")];
    *size = INT64_MAX - 1;
    return TUNEMUL_OK;
}

static tunemul_status read_shard(void *file, int64_t position, void *data, int64_t bytes) {
    const span *shard = file;
    REQUIRE(position >= 0 && bytes >= 0);
    if ((size_t)(position + bytes) > shard->bytes) return TM_FAIL(TUNEMUL_IO, "the header ends");
    memcpy(data, shard->data + position, (size_t)bytes);
    return TUNEMUL_OK;
}

static void close_shard(void *file) { (void)file; }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static const tm_remote remote = {open_shard, read_shard, close_shard};
    tm_remote_set(&remote);
    use_model(write_input(data, bytes));
    const uint8_t *second = bytes > 0 ? memmem(data + 1, bytes - 1, "GGUF", 4) : NULL;
    shards[0] = shards[1] = (span){data, bytes};
    if (second) shards[1] = (span){second, bytes - (size_t)(second - data)};
    use_model("hf:model-00001-of-00002.gguf");
    return 0;
}
