#include "cli/output/page/chart.h"

#include <math.h>

#include "cli/output/page/html.h"

enum { WIDTH = 520, HEIGHT = 290, LEFT = 62, RIGHT = 502, TOP = 44, BOTTOM = 250 };
enum { COLOURS = 6, MOST_TICKS = 10 };

static void include(chart_axis *axis, double value) {
    if (!(value > 0) || !isfinite(value)) return;
    axis->low = axis->low > 0 ? fmin(axis->low, value) : value;
    axis->high = fmax(axis->high, value);
}

void chart_include(chart *chart, chart_point point) {
    include(&chart->x, point.x);
    include(&chart->y, point.y);
}

static double scaled(const chart_axis *axis, double value) {
    return axis->base > 0 ? log2(value) / log2(axis->base) : value;
}

static double unscaled(const chart_axis *axis, double place) {
    return axis->base > 0 ? pow(axis->base, place) : place;
}

// Returns the distance between ticks, on the axis's scale.
static double round_ends(chart_axis *axis) {
    if (axis->high == 0) axis->low = axis->high = 1;
    const double high = scaled(axis, axis->high);
    const double low = axis->base > 0 ? floor(scaled(axis, axis->low)) : 0;
    double step = fmax(1, ceil((high - low) / MOST_TICKS));
    if (axis->base == 0) {
        step = pow(10, floor(log10(high)));
        step /= high < 1.5 * step ? 5 : high < 4 * step ? 2 : 1;
    }
    axis->low = unscaled(axis, low);
    axis->high = unscaled(axis, low + step * fmax(1, ceil((high - low) / step)));
    return step;
}

static double place(const chart_axis *axis, double value, double from, double to) {
    const double low = scaled(axis, axis->low), high = scaled(axis, axis->high);
    return from + (to - from) * fmin(fmax((scaled(axis, value) - low) / (high - low), 0), 1);
}

static double x_of(const chart *chart, double x) { return place(&chart->x, x, LEFT, RIGHT); }
static double y_of(const chart *chart, double y) { return place(&chart->y, y, BOTTOM, TOP); }

static void put_ticks(chart *chart, chart_axis *axis) {
    const double step = round_ends(axis), low = scaled(axis, axis->low);
    const double steps = round((scaled(axis, axis->high) - low) / step);
    for (int tick = 0; tick <= MOST_TICKS && tick <= steps; tick++) {
        const double value = unscaled(axis, low + tick * step);
        if (axis == &chart->x) {
            const double x = x_of(chart, value);
            page_markup("<path class=\"grid\" d=\"M%.1f %dV%d\"/>"
                        "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%g</text>\n",
                        x, TOP, BOTTOM, x, BOTTOM + 16, value);
        } else {
            const double y = y_of(chart, value);
            page_markup("<path class=\"grid\" d=\"M%d %.1fH%d\"/>"
                        "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%g</text>\n",
                        LEFT, y, RIGHT, LEFT - 6, y + 4, value);
        }
    }
}

void chart_begin(chart *chart, const char *caption) {
    page_markup("<figure>");
    page_element("figcaption", "%s", caption);
    page_markup("<svg viewBox=\"0 0 %d %d\">\n", WIDTH, HEIGHT);
    put_ticks(chart, &chart->x);
    put_ticks(chart, &chart->y);
    page_markup("<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">", (LEFT + RIGHT) / 2, HEIGHT - 6);
    page_text(chart->x.title);
    page_markup("</text><text transform=\"translate(11 %d) rotate(-90)\" text-anchor=\"middle\">",
                (TOP + BOTTOM) / 2);
    page_text(chart->y.title);
    page_markup("</text>\n");
}

static void open_coloured(const char *tag, int colour) {
    if (colour == CHART_MUTED) page_markup("<%s class=\"muted\"", tag);
    else page_markup("<%s class=\"c%d\"", tag, colour % COLOURS);
}

void chart_line(const chart *chart, const chart_point *points, size_t count, int colour,
                const char *title) {
    open_coloured("polyline", colour);
    page_markup(" points=\"");
    for (size_t i = 0; i < count; i++)
        page_markup("%.1f,%.1f ", x_of(chart, points[i].x), y_of(chart, points[i].y));
    page_markup("\">");
    page_element("title", "%s", title);
    page_markup("</polyline>\n");
}

void chart_dot(const chart *chart, chart_point point, int colour, const char *title) {
    open_coloured("circle", colour);
    page_markup(" cx=\"%.1f\" cy=\"%.1f\" r=\"%d\">", x_of(chart, point.x), y_of(chart, point.y),
                colour == CHART_MUTED ? 2 : 3);
    page_element("title", "%s", title);
    page_markup("</circle>\n");
}

void chart_mark(const chart *chart, double x, int index, const char *title) {
    const double at = x_of(chart, x);
    const int top = TOP - 2 - index % 3 * 13;
    page_markup("<g class=\"mark\">");
    page_element("title", "%s", title);
    page_markup("<line x1=\"%.1f\" x2=\"%.1f\" y1=\"%d\" y2=\"%d\"/>"
                "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%g</text></g>\n",
                at, at, top, BOTTOM, at, top - 3, x);
}

void chart_begin_legend(void) { page_markup("</svg><ul>\n"); }

void chart_legend(int colour, const char *text) {
    open_coloured("li", colour);
    page_markup("><i></i>");
    page_text(text);
    page_markup("</li>\n");
}

void chart_end(void) { page_markup("</ul></figure>\n"); }
