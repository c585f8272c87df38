#include "cli/output/page/roofline.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "cli/output/page/chart.h"
#include "types/type.h"

enum { TITLE_BYTES = 2 * TM_TEXT_BYTES };
enum { QUANTIZED, FLOATS, ROOF }; // colours

// Bytes are those of W, X and Y, once each. NULL for a rate that is not drawn.
static const tm_type *place(const tm_node *node, const tm_device_rate *rate, chart_point *point) {
    const tm_type *type = tm_type_named(rate->type);
    if (!type || !tm_rate_is_known(&rate->gflops) ||
        tm_strcasecmp(rate->operation, TM_OPERATION_MATMUL) != 0 ||
        (node->threads > 0 && rate->threads > 0 && rate->threads != node->threads) ||
        rate->batch < 1 || rate->n < 1 || rate->k < 1)
        return NULL;
    const double batch = (double)rate->batch, n = (double)rate->n, k = (double)rate->k;
    const double bytes = n * k * (double)type->block_bytes / (double)type->block_values +
                         sizeof(float) * batch * (n + k);
    *point = (chart_point){2 * batch * n * k / bytes, rate->gflops.median};
    return type;
}

static const tm_rate *bandwidth_of(const tm_node *node, const tm_profile_device *device) {
    const bool is_host = tm_strcasecmp(device->kind, TM_KIND_CPU) == 0 ||
                         tm_strcasecmp(device->kind, TM_KIND_ACCELERATOR) == 0;
    return is_host && tm_rate_is_known(&node->memory.read_gbps) ? &node->memory.read_gbps
                                                                : &device->read_gbps;
}

bool page_roofline(const tm_node *node, const tm_profile_device *device) {
    chart chart = {{.title = "Operations for each byte", .base = 10},
                   {.title = "GFLOPS", .base = 10}};
    chart_point point;
    for (size_t i = 0; i < device->rate_count; i++)
        if (place(node, &device->rates[i], &point)) chart_include(&chart, point);
    const double peak = chart.y.high;
    if (peak == 0) return false;

    char title[TITLE_BYTES], roof[TITLE_BYTES];
    snprintf(title, sizeof title, "%s %s%s%s", device->source, device->name,
             device->description[0] ? ": " : "", device->description);
    chart_begin(&chart, title);
    const tm_rate *bandwidth = bandwidth_of(node, device);
    if (tm_rate_is_known(bandwidth)) {
        const double gbps = bandwidth->median, first = fmax(chart.x.low, chart.y.low / gbps);
        const double knee = fmin(fmax(peak / gbps, first), chart.x.high),
                     top = fmin(peak, knee * gbps);
        snprintf(roof, sizeof roof, "Reading %.3g GB/s, and the fastest matmul, %.0f GFLOPS", gbps,
                 peak);
        chart_line(
            &chart,
            (chart_point[]){{first, fmin(peak, first * gbps)}, {knee, top}, {chart.x.high, top}}, 3,
            ROOF, roof);
    }
    for (size_t i = 0; i < device->rate_count; i++) {
        const tm_device_rate *rate = &device->rates[i];
        const tm_type *type = place(node, rate, &point);
        if (!type) continue;
        snprintf(title, sizeof title, "%s, batch %" PRId64 ": %.4g GFLOPS", type->name, rate->batch,
                 point.y);
        chart_dot(&chart, point, tm_is_quantized(type) ? QUANTIZED : FLOATS, title);
    }
    chart_begin_legend();
    chart_legend(QUANTIZED, "Quantized weights");
    chart_legend(FLOATS, "Floats");
    if (tm_rate_is_known(bandwidth)) chart_legend(ROOF, roof);
    chart_end();
    return true;
}
