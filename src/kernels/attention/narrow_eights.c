// Narrow panels for heads of any length.
#define TM_EIGHT_LANES
#include "kernels/attention/narrow.h"

const tm_panel_kernel TM_OWN(narrow_eights_panels)[TM_NARROW_SIZES] = TM_NARROW_PANELS;
