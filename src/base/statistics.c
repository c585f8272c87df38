#include "base/statistics.h"

#include <math.h>
#include <stdlib.h>

static int by_value(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

double tm_median(double *values, size_t count) {
    qsort(values, count, sizeof *values, by_value);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

double tm_median_error(double *values, size_t count) {
    // For normal noise, sigma is 1.483 deviations, and a median errs 1.253 times more than a mean.
    const double median = tm_median(values, count);
    for (size_t i = 0; i < count; i++) values[i] = fabs(values[i] - median);
    return 1.483 * 1.253 * tm_median(values, count) / sqrt((double)count);
}
