// Numbers in the text files of /proc and /sys.
#pragma once

#include <stdint.h>

// The number after `label` at the start of a line. Negative if there is none.
int64_t tm_read_labelled(const char *folder, const char *name, const char *label);

// Counting from 0, among the words of the first line. 0 for one that is absent or no number.
double tm_read_word(const char *folder, const char *name, int word);
