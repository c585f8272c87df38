#include "devices/gpu/names.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"

// Longer numbers, such as 3060, are parts of names.
enum { LONGEST_INDEX = 2 };

bool tm_gpu_matches(const char *wanted, int index, const char *name) {
    if (!wanted) return true;
    const size_t digits = strspn(wanted, "0123456789");
    if (wanted[digits] != '\0' || digits > LONGEST_INDEX)
        return tm_strcasestr(name, wanted) != NULL;
    int number = 0;
    for (size_t i = 0; i < digits; i++) number = 10 * number + wanted[i] - '0';
    return number == index;
}

void tm_gpu_add_choice(char choices[TM_GPU_CHOICES_BYTES], int index, const char *name) {
    char item[TM_GPU_CHOICES_BYTES];
    snprintf(item, sizeof item, "%d (%s)", index, name);
    tm_append_item(choices, TM_GPU_CHOICES_BYTES, item);
}
