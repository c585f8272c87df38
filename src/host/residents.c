#include "host/residents.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "host/host.h"

typedef struct resident {
    const gg_tensor *weights;
    const void *data;
    tunemul_packed packed; // only `shape` is set, and `resident` if there was room
    struct resident *next;
} resident;

static atomic_bool some_found_no_room, are_weights_fixed;

void residents_note_weights_are_fixed(void) { are_weights_fixed = true; }

// Other users of ggml may rewrite their weights, and we would not hear of it.
static bool never_change(const gg_tensor *weights) {
    return are_weights_fixed && !weights->view_of && !(weights->flags & GG_IS_TRAINED) &&
           weights->buffer &&
           host.api.backend_buffer_get_usage(weights->buffer) == GG_USAGE_WEIGHTS;
}

bool residents_would_keep(const gg_tensor *weights) {
    return !some_found_no_room && never_change(weights);
}

static resident *find_or_send(residents *residents, const tm_device *device,
                              const gg_tensor *weights, const tunemul_product *product) {
    const tunemul_shape shape = {product->type, product->n, product->k};
    for (resident *item = residents->first; item; item = item->next) {
        // An adapter that is freed can leave its tensor's address to another.
        if (item->weights == weights && item->data == product->w &&
            tm_same_shape(item->packed.shape, shape))
            return item;
    }
    resident *added = malloc(sizeof *added);
    if (!added) return NULL;
    *added = (resident){weights, product->w, {.shape = shape}, residents->first};
    residents->first = added;
    if (device->keep(device, product, &added->packed.resident) == TUNEMUL_OK)
        residents->bytes += tm_product_matrices(product) * product->n * product->w_strides.row;
    else some_found_no_room = true;
    return added;
}

const tm_strategy *residents_choose(residents *residents, const tm_tuner *tuner,
                                    const gg_tensor *weights, tunemul_product *product,
                                    size_t *workspace_bytes) {
    const tm_strategy *strategy = tm_tuner_resident_strategy(tuner, product, NULL);
    if (!strategy || !never_change(weights)) return NULL;
    const resident *found = find_or_send(residents, strategy->device, weights, product);
    if (!found || !found->packed.resident) return NULL;
    product->packed = &found->packed;
    return tm_strategy_accepts(strategy, product, workspace_bytes) ? strategy : NULL;
}

void residents_free(residents *residents) {
    for (resident *next; residents->first; residents->first = next) {
        next = residents->first->next;
        tm_resident_free(residents->first->packed.resident);
        free(residents->first);
    }
}
