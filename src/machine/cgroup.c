#include "machine/cgroup.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

// The file's first two numbers; 0 for one that is absent or a word, as "max" is.
static void read_numbers(const char *folder, const char *name, long long numbers[2]) {
    char path[2 * TM_PATH_BYTES], line[64] = "", *rest;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (file) {
        if (!fgets(line, sizeof line, file)) line[0] = '\0';
        fclose(file);
    }
    numbers[0] = strtoll(line, &rest, 10);
    numbers[1] = strtoll(rest, NULL, 10);
}

static double folder_quota(const char *folder, bool unified) {
    long long quota[2], period[2];
    read_numbers(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", quota);
    if (!unified) {
        read_numbers(folder, "cpu.cfs_period_us", period);
        quota[1] = period[0];
    }
    return quota[0] > 0 && quota[1] > 0 ? (double)quota[0] / (double)quota[1] : 0;
}

static bool has_cpu_controller(const char *controllers) {
    char name[TM_NAME_BYTES];
    while (tm_next_item(&controllers, name))
        if (strcmp(name, "cpu") == 0) return true;
    return false;
}

double tm_cgroup_cpu_quota(const char *root) {
    char folder[TM_PATH_BYTES + 1024], line[TM_PATH_BYTES];
    snprintf(folder, sizeof folder, "%s/proc/self/cgroup", root);
    FILE *groups = fopen(folder, "re");
    if (!groups) return 0;
    double lowest = 0;
    while (fgets(line, sizeof line, groups)) { // number:controllers:path
        char *path = line;
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (!path) continue;
        const bool unified = *controllers == '\0';
        if (!unified && !has_cpu_controller(controllers)) continue;
        path[strcspn(path, "\n")] = '\0';
        // Going up to the mount's root also serves containers, which see only that folder.
        for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
            *end = '\0';
            snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s", root, unified ? "" : "/cpu",
                     path);
            const double quota = folder_quota(folder, unified);
            if (quota > 0 && (lowest == 0 || quota < lowest)) lowest = quota;
        }
    }
    fclose(groups);
    return lowest;
}
