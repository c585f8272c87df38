// A figure on the page: axes, then what is drawn on them, then a legend. Text may be any bytes.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// Colours repeat after a few.
enum { CHART_MUTED = -1 };

typedef struct chart_axis {
    const char *title;
    double base;      // of a logarithmic axis, or 0 for one that is linear from zero
    double low, high; // of the values, which are positive; chart_begin widens them to round ones
} chart_axis;

typedef struct chart {
    chart_axis x, y;
} chart;

typedef struct chart_point {
    double x, y;
} chart_point;

// Widens the axes to hold the point. They start as zeros.
void chart_include(chart *chart, chart_point point);

void chart_begin(chart *chart, const char *caption);
void chart_line(const chart *chart, const chart_point *points, size_t count, int colour,
                const char *title);
void chart_dot(const chart *chart, chart_point point, int colour, const char *title);
// An upright line, with its value above it. Neighbours' values take turns on three rows.
void chart_mark(const chart *chart, double x, int index, const char *title);

void chart_begin_legend(void);
void chart_legend(int colour, const char *text);
void chart_end(void);
