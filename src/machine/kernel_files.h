// Numbers and words in the text files of /proc and /sys.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// The number after `label` at the start of a line. Negative if there is none.
int64_t tm_read_labelled(const char *folder, const char *name, const char *label);

// Counting from 0, among the words of the first line. 0 for one that is absent or no number.
double tm_read_word(const char *folder, const char *name, int word);

bool tm_first_line_has(const char *folder, const char *name, const char *text);
