#include "profiler/format/profile.h"

#include <math.h>
#include <string.h>

#include "base/statistics.h"

const tm_profile_device *tm_node_device(const tm_node *node, const char *source, const char *kind) {
    for (size_t i = 0; i < node->device_count; i++)
        if (tm_strcasecmp(node->devices[i].source, source) == 0 &&
            tm_strcasecmp(node->devices[i].kind, kind) == 0)
            return &node->devices[i];
    return NULL;
}

void tm_set_text(char *text, size_t size, const char *given) {
    size_t length = strnlen(given, size - 1);
    while (length > 0 && ((unsigned char)given[length] & 0xc0) == 0x80) length--;
    memcpy(text, given, length);
    text[length] = '\0';
}

static double quantile(const double *sorted, size_t count, double share) {
    const double place = share * (double)(count - 1), below = floor(place);
    const double low = sorted[(size_t)below];
    return low + (place - below) * (sorted[(size_t)ceil(place)] - low);
}

// More would be noise, and might not come back the same from text.
static double to_four_digits(double value) {
    const double scale = pow(10, fmax(0, 3 - floor(log10(value))));
    return round(value * scale) / scale;
}

void tm_rate_set(tm_rate *rate, double *values, size_t count) {
    const double median = tm_median(values, count);
    if (!(median > 0 && isfinite(median))) {
        tm_rate_miss(rate, "the clock is too coarse to time it");
        return;
    }
    const double spread = (quantile(values, count, 0.75) - quantile(values, count, 0.25)) / 2;
    *rate = (tm_rate){.median = to_four_digits(median),
                      .spread = count > 1 ? round(1000 * spread / median) / 1000 : NAN};
}

void tm_rate_miss(tm_rate *rate, const char *reason) {
    *rate = (tm_rate){0};
    TM_SET_TEXT(rate->missing, reason);
}
