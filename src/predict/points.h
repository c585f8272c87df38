// Reading between measured points, whose x is positive.
#pragma once

typedef struct tm_point {
    double x, y;
} tm_point;

// The nearest points on either side of `x`. One that is all zero was not found.
typedef struct tm_neighbours {
    double x;
    tm_point below, above;
} tm_neighbours;

static inline void tm_offer(tm_neighbours *near, tm_point point) {
    if (point.x <= near->x && point.x > near->below.x) near->below = point;
    if (point.x > near->x && (near->above.x == 0 || point.x < near->above.x)) near->above = point;
}

static inline double tm_on_line(tm_point a, tm_point b, double x) {
    return a.y + (x - a.x) * (b.y - a.y) / (b.x - a.x);
}
