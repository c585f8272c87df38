// Narrow panels for heads that are a multiple of 16 long.
#include "kernels/attention/narrow.h"

const tm_panel_kernel TM_OWN(narrow_panels)[TM_NARROW_SIZES] = TM_NARROW_PANELS;
