#include "model/shards.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/files.h"
#include "model/formats.h"

// Some models are published with a shard for each of their thousand tensors.
enum { MOST_SHARDS = 1 << 14 };

typedef struct split {
    int64_t index, count; // the count is below 2 in a file that is whole
} split;

static split split_of(const json_t *metadata) {
    return (split){json_integer_value(json_object_get(metadata, "split.no")),
                   json_integer_value(json_object_get(metadata, "split.count"))};
}

static void write_suffix(split shard, char suffix[TM_NAME_BYTES]) {
    snprintf(suffix, TM_NAME_BYTES, "-%05" PRId64 "-of-%05" PRId64 ".gguf", shard.index + 1,
             shard.count);
}

static tunemul_status read_file(const char *path, json_t *metadata, tm_model *model) {
    tm_reader reader;
    tunemul_status status = tm_reader_open(path, &reader);
    if (status == TUNEMUL_OK) {
        status = tm_format_read(&reader, metadata, model);
        tm_reader_close(&reader);
    }
    return status == TUNEMUL_OK ? status : TM_FAIL(status, "%s: %s", path, tunemul_last_error());
}

static tunemul_status read_shard(const char *path, split wanted, tm_model *model) {
    if (!tm_is_remote(path) && !tm_file_exists(path) && errno == ENOENT)
        return TM_FAIL(TUNEMUL_IO, "shard %" PRId64 " of %" PRId64 " is missing: %s",
                       wanted.index + 1, wanted.count, path);
    // The first shard's metadata is the model's.
    json_t *metadata = wanted.index == 0 ? json_incref(model->metadata) : json_object();
    if (!metadata) return TM_OUT_OF_MEMORY();
    const tunemul_status status = read_file(path, metadata, model);
    const split found = split_of(metadata);
    json_decref(metadata);
    if (status != TUNEMUL_OK || (found.index == wanted.index && found.count == wanted.count))
        return status;
    return TM_FAIL(TUNEMUL_DAMAGED,
                   "%s: its header says that it is not shard %" PRId64 " of %" PRId64, path,
                   wanted.index + 1, wanted.count);
}

static tunemul_status read_all_shards(const char *given, split own, tm_model *model) {
    if (own.count > MOST_SHARDS || own.index < 0 || own.index >= own.count)
        return TM_FAIL(TUNEMUL_DAMAGED,
                       "%s: damaged: split.no is %" PRId64 " and split.count %" PRId64, given,
                       own.index, own.count);
    char suffix[TM_NAME_BYTES], path[TM_PATH_BYTES];
    write_suffix(own, suffix);
    if (!tm_ends_with(given, suffix))
        return TM_FAIL(
            TUNEMUL_IO,
            "%s: one shard of a split model; to find the others, its name must end in %s", given,
            suffix);
    const int stem = (int)(strlen(given) - strlen(suffix));
    for (split shard = {0, own.count}; shard.index < shard.count; shard.index++) {
        write_suffix(shard, suffix);
        snprintf(path, sizeof path, "%.*s%s", stem, given, suffix);
        TM_TRY(read_shard(path, shard, model));
    }
    const json_t *total = json_object_get(model->metadata, "split.tensors.count");
    if (!total || json_integer_value(total) == (int64_t)model->tensor_count) return TUNEMUL_OK;
    return TM_FAIL(TUNEMUL_DAMAGED,
                   "%s: its shards hold %zu tensors, not %" PRId64 "; are they of one model?",
                   given, model->tensor_count, (int64_t)json_integer_value(total));
}

tunemul_status tm_shards_read(const char *path, tm_model *model) {
    TM_TRY(read_file(path, model->metadata, model));
    const split own = split_of(model->metadata);
    model->files = own.count > 1 ? own.count : 1;
    if (model->files == 1) return TUNEMUL_OK;
    // Start again from the first shard, so that the model is the same whichever was named.
    tm_model_free(model);
    *model = (tm_model){.metadata = json_object(), .files = own.count};
    if (!model->metadata) return TM_OUT_OF_MEMORY();
    return read_all_shards(path, own, model);
}
