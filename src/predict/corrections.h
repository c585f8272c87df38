// Lists of NAME=VALUE, separated by commas, that say more of the machines than their profiles do.
#pragma once

#include "predict/cluster.h"

// Takes the "NAME=" at the start of `*list`. NULL, leaving the list, if that names no machine.
tm_member *tm_take_member(const tm_cluster *cluster, const char **list);

// The failure for an item that names no machine. `form` is what an item should look like.
tunemul_status tm_refuse_member(const tm_cluster *cluster, const char *item, const char *form);

// Moves past the commas and spaces before the next item. False at the end of the list, or for NULL.
bool tm_find_item(const char **list);

// "laptop=6GiB,desktop/CUDA0=7.5G"
tunemul_status tm_correct_memory(tm_cluster *cluster, const char *list);

// "2.5Gbit,laptop=200Mbit:4ms". An item without a name is for all that was not measured.
tunemul_status tm_correct_links(tm_cluster *cluster, const char *list);
