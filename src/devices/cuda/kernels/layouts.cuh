// The block layouts, from the C headers that define them for every backend.
#pragma once

// NOLINTNEXTLINE(bugprone-reserved-identifier): C's spelling
#define _Static_assert static_assert
#define restrict __restrict__

#include "types/iq4_nl.h"
#include "types/iq4_xs.h"
#include "types/mxfp4.h"
#include "types/q2_k.h"
#include "types/q3_k.h"
#include "types/q4_0.h"
#include "types/q4_0_v2.h"
#include "types/q4_1.h"
#include "types/q4_1_v2.h"
#include "types/q4_k.h"
#include "types/q5_0.h"
#include "types/q5_1.h"
#include "types/q5_k.h"
#include "types/q6_k.h"
#include "types/q8_0.h"
#include "types/q8_0_v2.h"

#undef _Static_assert
#undef restrict
