#include "model/model.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/files.h"
#include "base/paths.h"
#include "base/size.h"
#include "model/presets.h"
#include "model/remote.h"
#include "model/shapes.h"
#include "model/shards.h"

// A file that exists wins over a preset of the same name.
static bool means_file(const char *name) {
    if (tm_is_remote(name) || tm_file_exists(name) || errno != ENOENT) return true;
    const char *extension = strrchr(name, '.');
    return tm_base_name(name) != name || (extension && (tm_strcasecmp(extension, ".gguf") == 0 ||
                                                        tm_strcasecmp(extension, ".bin") == 0));
}

tunemul_status tm_model_open(const char *name, tm_model *model) {
    *model = (tm_model){.metadata = json_object()};
    if (!model->metadata) return TM_OUT_OF_MEMORY();
    TM_TRY(means_file(name) ? tm_shards_read(name, model) : tm_preset_build(name, model));

    model->architecture =
        json_string_value(json_object_get(model->metadata, "general.architecture"));
    model->layers = tm_model_count(model, "block_count", 0, 0);
    if (model->layers > TM_MAX_LAYERS)
        return TM_FAIL(TUNEMUL_DAMAGED, "%s: damaged: it claims %" PRId64 " layers", name,
                       model->layers);
    for (size_t i = 0; i < model->tensor_count; i++)
        model->weight_bytes = tm_add(model->weight_bytes, model->tensors[i].bytes);
    return tm_model_find_shapes(model);
}
