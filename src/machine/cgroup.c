#include "machine/cgroup.h"

#include <stdio.h>
#include <string.h>

#include "base/files.h"
#include "base/size.h"
#include "base/text.h"
#include "machine/kernel_files.h"

static double folder_quota(const char *folder, bool unified) {
    const double quota = tm_read_word(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    const double period = tm_read_word(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return quota > 0 && period > 0 ? quota / period : 0;
}

static bool has_controller(const char *controllers, const char *wanted) {
    char name[TM_NAME_BYTES];
    while (tm_next_item(&controllers, name))
        if (strcmp(name, wanted) == 0) return true;
    return false;
}

// Visits the folder of each group that this process is in, and of their ancestors.
static void visit_groups(const char *root, const char *controller,
                         void (*visit)(const char *folder, bool unified, void *user), void *user) {
    char folder[TM_PATH_BYTES + 1024], line[TM_PATH_BYTES];
    snprintf(folder, sizeof folder, "%s/proc/self/cgroup", root);
    FILE *groups = tm_file_open(folder, TM_FILE_READ);
    if (!groups) return;
    while (fgets(line, sizeof line, groups)) { // number:controllers:path
        char *controllers = strchr(line, ':');
        char *path = controllers ? strchr(++controllers, ':') : NULL;
        if (!path) continue;
        *path++ = '\0';
        const bool unified = *controllers == '\0';
        if (!unified && !has_controller(controllers, controller)) continue;
        path[strcspn(path, "\n")] = '\0';
        // Going up to the mount's root also serves containers, which see only that folder.
        for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s/sys/fs/cgroup/%s%s", root,
                     unified ? "" : controller, path);
            visit(folder, unified, user);
        }
    }
    fclose(groups);
}

static void lower_quota(const char *folder, bool unified, void *user) {
    double *lowest = user;
    const double quota = folder_quota(folder, unified);
    if (quota > 0 && (*lowest == 0 || quota < *lowest)) *lowest = quota;
}

double tm_cgroup_cpu_quota(const char *root) {
    double lowest = 0;
    visit_groups(root, "cpu", lower_quota, &lowest);
    return lowest;
}

static int64_t read_limit(const char *folder, const char *name) {
    const int64_t limit = tm_read_labelled(folder, name, "");
    return limit < 0 ? INT64_MAX : limit;
}

static int64_t read_use(const char *folder, const char *name, const char *label) {
    return tm_max(0, tm_read_labelled(folder, name, label));
}

static void lower(int64_t *total, int64_t *available, int64_t limit, int64_t used) {
    *total = tm_min(*total, limit);
    *available = tm_clamp(limit - tm_max(0, used), 0, tm_min(*available, *total));
}

static void lower_memory(const char *folder, bool unified, void *user) {
    tm_system_memory *memory = user;
    // Cached files count as used, and give way when memory is wanted.
    const int64_t cached = tm_add(
        read_use(folder, "memory.stat", unified ? "active_file " : "total_active_file "),
        read_use(folder, "memory.stat", unified ? "inactive_file " : "total_inactive_file "));
    const int64_t used = read_use(folder, unified ? "memory.current" : "memory.usage_in_bytes", "");
    int64_t limit = read_limit(folder, unified ? "memory.max" : "memory.limit_in_bytes");
    // Above the second limit nothing is killed, but a mapped model's pages are taken away.
    if (unified) limit = tm_min(limit, read_limit(folder, "memory.high"));
    lower(&memory->total_bytes, &memory->available_bytes, limit, used - cached);

    int64_t swap = read_limit(folder, unified ? "memory.swap.max" : "memory.memsw.limit_in_bytes");
    int64_t swapped =
        read_use(folder, unified ? "memory.swap.current" : "memory.memsw.usage_in_bytes", "");
    // Version 1 counts memory and swap together, and writes no limit as nearly 2^63.
    if (swap > INT64_MAX / 2) return;
    if (!unified) {
        swap = tm_max(0, swap - limit);
        swapped -= used;
    }
    lower(&memory->swap_total_bytes, &memory->swap_available_bytes, swap, swapped);
}

void tm_cgroup_limit_memory(const char *root, tm_system_memory *memory) {
    visit_groups(root, "memory", lower_memory, memory);
}
