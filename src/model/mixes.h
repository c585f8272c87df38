// Which type each of a llama's matrices gets: one for all, or one of llama.cpp's usual mixes.
#pragma once

#include "base/status.h"

// The matrices that mixes treat apart.
typedef enum tm_role {
    TM_ROLE_OTHER,
    TM_ROLE_VALUE,
    TM_ROLE_ATTENTION_OUTPUT,
    TM_ROLE_DOWN,
    TM_ROLE_OUTPUT
} tm_role;

typedef enum tm_mix_kind { TM_ONE_TYPE, TM_MIX_SMALL, TM_MIX_MEDIUM, TM_MIX_LARGE } tm_mix_kind;

typedef struct tm_mix {
    tunemul_type base;
    tm_mix_kind kind;
} tm_mix;

// A type that can be multiplied, or a mix such as "q4_k_m", in any letter case.
tunemul_status tm_mix_parse(const char *name, tm_mix *mix);

// Where rows of `k` values are not whole blocks of the mix's choice, a type with shorter blocks.
tunemul_type tm_mix_type(tm_mix mix, tm_role role, int64_t layer, int64_t layers, bool shares_heads,
                         int64_t k);
