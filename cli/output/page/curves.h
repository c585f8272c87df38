#pragma once

#include "tune/selector.h"

bool page_has_curves(const tm_selector *selector, tunemul_shape shape);

// A chart of each measured strategy's speed against the batch, with the batches at which the choice
// changes. The shape must have curves.
void page_curves(const tm_selector *selector, tunemul_shape shape);
