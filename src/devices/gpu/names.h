// How users name a device: by its number, or by part of its name in any letter case.
#pragma once

#include <stdbool.h>

enum { TM_GPU_CHOICES_BYTES = 800 };

// Anything matches a `wanted` of NULL.
bool tm_gpu_matches(const char *wanted, int index, const char *name);

// Adds to the list that a wrong value's message shows.
void tm_gpu_add_choice(char choices[TM_GPU_CHOICES_BYTES], int index, const char *name);
