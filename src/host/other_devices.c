#include "host/other_devices.h"

#include "base/memory.h"
#include "base/threads.h"
#include "host/layout.h"
#include "host/policy.h"

enum { MOST_DEVICES = 64 };

typedef bool question(gg_device *device, const gg_tensor *node);

typedef struct adjusted {
    gg_device *device;
    bool is_blas;
    question *supports_op, *offloads_op; // the host's
} adjusted;

// A question at load is about a stand-in for the tensor, so weights go by name and shape.
typedef struct identity {
    char name[32];
    int64_t type, extents[4];
} identity;

static tm_lock lock = TM_UNLOCKED;
static adjusted devices[MOST_DEVICES]; // only ever added to
static _Atomic size_t device_count;
static identity *unrepacked;
static size_t unrepacked_count;

// With the lock held. Returns the count if they are not there.
static size_t place_of(const gg_tensor *weights, identity *own) {
    *own = (identity){.type = weights->type};
    memcpy(own->name, weights->name, strnlen(weights->name, sizeof own->name));
    memcpy(own->extents, weights->extents, sizeof own->extents);
    size_t i = 0;
    while (i < unrepacked_count && memcmp(&unrepacked[i], own, sizeof *own) != 0) i++;
    return i;
}

bool other_devices_keep_from_gpus(const gg_tensor *weights) {
    identity own;
    tm_lock_take(&lock);
    bool is_noted = place_of(weights, &own) < unrepacked_count;
    identity *grown = is_noted ? NULL : tm_grow(unrepacked, unrepacked_count, sizeof own);
    if (grown) {
        unrepacked = grown;
        unrepacked[unrepacked_count++] = own;
        is_noted = true;
    }
    tm_lock_release(&lock);
    return is_noted;
}

static bool would_be_repacked(const gg_tensor *weights, bool forgets) {
    identity own;
    tm_lock_take(&lock);
    const size_t place = place_of(weights, &own);
    const bool is_noted = place < unrepacked_count;
    if (is_noted && forgets) unrepacked[place] = unrepacked[--unrepacked_count];
    tm_lock_release(&lock);
    return is_noted;
}

// The latest, since a device may have taken the address of one that was unloaded.
static const adjusted *entry_of(gg_device *device) {
    const adjusted *entry = devices + device_count - 1;
    while (entry > devices && entry->device != device) entry--;
    return entry;
}

static bool blas_supports_op(gg_device *device, const gg_tensor *node) {
    return entry_of(device)->supports_op(device, node) && !policy_takes(node);
}

static bool gpu_supports_op(gg_device *device, const gg_tensor *node) {
    // The model is being loaded again, perhaps to other places.
    if (policy_is_load_question(node)) (void)would_be_repacked(node->sources[0], true);
    return entry_of(device)->supports_op(device, node);
}

static bool gpu_offloads_op(gg_device *device, const gg_tensor *node) {
    if (!entry_of(device)->offloads_op(device, node)) return false;
    if (!policy_takes(node)) return true;
    for (const adjusted *other = devices; other < devices + device_count; other++)
        if (other->is_blas && other->supports_op(other->device, node)) return false;
    return !would_be_repacked(node->sources[0], false);
}

static void adjust(gg_device *device) {
    const bool is_blas = strcmp(host.backend_dev_name(device), "BLAS") == 0;
    const int type = host.backend_dev_type(device);
    const bool offloads = (type == GG_DEVICE_GPU || type == GG_DEVICE_INTEGRATED_GPU) &&
                          SLOT(device, device.offloads_op);
    void *supports_op = is_blas ? ADDRESS_OF(blas_supports_op) : ADDRESS_OF(gpu_supports_op);
    if ((!is_blas && !offloads) || SLOT(device, device.supports_op) == supports_op ||
        device_count == MOST_DEVICES)
        return;
    adjusted *entry = &devices[device_count];
    *entry = (adjusted){.device = device, .is_blas = is_blas};
    *(void **)&entry->supports_op = SLOT(device, device.supports_op);
    *(void **)&entry->offloads_op = SLOT(device, device.offloads_op);
    device_count++;
    SLOT(device, device.supports_op) = supports_op;
    if (offloads) SLOT(device, device.offloads_op) = ADDRESS_OF(gpu_offloads_op);
}

void other_devices_adjust(void) {
    tm_lock_take(&lock);
    for (size_t i = 0; i < host.backend_dev_count(); i++) adjust(host.backend_dev_get(i));
    tm_lock_release(&lock);
}
