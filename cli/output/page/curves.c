#include "cli/output/page/curves.h"

#include <inttypes.h>
#include <stdio.h>

#include "cli/output/page/chart.h"

enum { MOST_POINTS = 128, TITLE_BYTES = 4 * TM_NAME_BYTES };

typedef struct figure {
    chart chart;
    const tm_selector *selector;
    const tm_choices *choices;
    tunemul_shape shape;
    int64_t last_batch;
} figure;

static bool is_drawn(const tm_curve *curve) { return curve->strategy && curve->count > 0; }

static chart_point point_at(const figure *figure, const tm_curve *curve, int64_t batch) {
    const tunemul_product product = tm_shape_product(figure->shape, batch);
    const double operations = 2 * (double)batch * (double)product.n * (double)product.k;
    tm_estimate estimate = {0};
    tm_selector_estimate(figure->selector, figure->shape, batch, curve->strategy, &estimate);
    return (chart_point){(double)batch,
                         estimate.total_us > 0 ? operations / estimate.total_us / 1e3 : 0};
}

// Times are linear between the samples, so speeds bend there.
static size_t trace(const figure *figure, const tm_curve *curve, chart_point points[MOST_POINTS]) {
    size_t count = 0;
    int64_t batch = curve->samples[0].batch;
    for (size_t i = 0; i < curve->count; i++) {
        for (; batch < curve->samples[i].batch && count < MOST_POINTS; batch += batch / 6 + 1)
            points[count++] = point_at(figure, curve, batch);
        batch = curve->samples[i].batch;
    }
    if (count < MOST_POINTS) points[count++] = point_at(figure, curve, batch);
    return count;
}

static int64_t first_batch(const tm_choices *choices, size_t range) {
    return range > 0 ? choices->ranges[range - 1].up_to + 1 : 1;
}

// Winners are numbered as they first appear.
static int colour_of(const figure *figure, const tm_strategy *strategy) {
    const tm_choices *choices = figure->choices;
    int colour = 0;
    for (size_t i = 0; i < choices->count && first_batch(choices, i) <= figure->last_batch; i++) {
        if (choices->ranges[i].strategy == strategy) return colour;
        size_t first = 0;
        while (choices->ranges[first].strategy != choices->ranges[i].strategy) first++;
        colour += first == i;
    }
    return CHART_MUTED;
}

static void draw(const figure *figure, const tm_curve *curve, int colour) {
    chart_point points[MOST_POINTS];
    chart_line(&figure->chart, points, trace(figure, curve, points), colour, curve->name);
    for (size_t i = 0; i < curve->count; i++) {
        const chart_point point = point_at(figure, curve, curve->samples[i].batch);
        char title[TITLE_BYTES];
        snprintf(title, sizeof title, "%s, batch %g: %.4g GFLOPS", curve->name, point.x, point.y);
        chart_dot(&figure->chart, point, colour, title);
    }
}

static void mark_crossovers(const figure *figure) {
    const tm_choices *choices = figure->choices;
    for (size_t i = 1; i < choices->count && first_batch(choices, i) <= figure->last_batch; i++) {
        char title[TITLE_BYTES];
        snprintf(title, sizeof title, "From batch %" PRId64 ": %s", first_batch(choices, i),
                 choices->ranges[i].strategy->name);
        chart_mark(&figure->chart, (double)first_batch(choices, i), (int)i - 1, title);
    }
}

static void write_caption(tunemul_shape shape, char caption[TITLE_BYTES]) {
    const tunemul_product product = tm_shape_product(shape, 1);
    snprintf(caption, TITLE_BYTES, "%s, %" PRId64 " × %" PRId64 "%s", tunemul_type_name(shape.type),
             product.n, product.k, shape.n == 0 || shape.k == 0 ? " (attention)" : "");
}

bool page_has_curves(const tm_selector *selector, tunemul_shape shape) {
    const tm_choices *choices = tm_selector_find(selector, shape);
    for (size_t i = 0; choices && choices->timings && i < choices->timings->count; i++)
        if (is_drawn(&choices->timings->curves[i])) return true;
    return false;
}

void page_curves(const tm_selector *selector, tunemul_shape shape) {
    const tm_choices *choices = tm_selector_find(selector, shape);
    const tm_curve *curves = choices->timings->curves, *end = curves + choices->timings->count;
    figure figure = {{{.title = "Batch", .base = 2}, {.title = "GFLOPS"}},
                     selector,
                     choices,
                     shape,
                     choices->timings->max_batch};
    for (const tm_curve *curve = curves; curve < end; curve++)
        for (size_t i = 0; is_drawn(curve) && i < curve->count; i++)
            chart_include(&figure.chart, point_at(&figure, curve, curve->samples[i].batch));

    char caption[TITLE_BYTES];
    write_caption(shape, caption);
    chart_begin(&figure.chart, caption);
    for (int winners = 0; winners < 2; winners++) { // they lie on top
        for (const tm_curve *curve = curves; curve < end; curve++) {
            const int colour = colour_of(&figure, curve->strategy);
            if (is_drawn(curve) && (colour != CHART_MUTED) == winners) draw(&figure, curve, colour);
        }
    }
    mark_crossovers(&figure);
    chart_begin_legend();
    size_t others = 0;
    for (const tm_curve *curve = curves; curve < end; curve++) {
        const int colour = colour_of(&figure, curve->strategy);
        if (is_drawn(curve) && colour != CHART_MUTED) chart_legend(colour, curve->name);
        else others += is_drawn(curve);
    }
    snprintf(caption, sizeof caption, "%zu never chosen: point at a line for its name", others);
    if (others > 0) chart_legend(CHART_MUTED, caption);
    chart_end();
}
