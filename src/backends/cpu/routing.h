// Rows of X that each choose their weight matrix, as in a mixture of experts.
#pragma once

#include <stdint.h>

// The rows that share a weight matrix.
typedef struct tm_group {
    int64_t matrix;
    int64_t first, rows; // `first` counts the rows of the groups before it
} tm_group;

typedef struct tm_route {
    const char *x;
    int64_t group, row;
} tm_route;

// Stands in for a product's M, batches, X and Y. Its strides between elements still hold.
typedef struct tm_routing {
    tm_group *groups;
    int64_t group_count, most_rows; // in one group
    // One for each row of each group. Neighbours with the same `x` share its rounding.
    tm_route *routes;
    int64_t route_count;
    char **y; // in the groups' order
} tm_routing;
