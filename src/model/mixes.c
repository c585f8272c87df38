#include "model/mixes.h"

#include "base/text.h"
#include "types/type.h"

static const struct {
    const char *name;
    tm_mix mix;
} mixes[] = {
    {"q3_k_s", {TUNEMUL_Q3_K, TM_MIX_SMALL}},  {"q3_k_m", {TUNEMUL_Q3_K, TM_MIX_MEDIUM}},
    {"q3_k_l", {TUNEMUL_Q3_K, TM_MIX_LARGE}},  {"q4_k_s", {TUNEMUL_Q4_K, TM_MIX_SMALL}},
    {"q4_k_m", {TUNEMUL_Q4_K, TM_MIX_MEDIUM}}, {"q5_k_s", {TUNEMUL_Q5_K, TM_MIX_SMALL}},
    {"q5_k_m", {TUNEMUL_Q5_K, TM_MIX_MEDIUM}},
};

tunemul_status tm_mix_parse(const char *name, tm_mix *mix) {
    char known[128] = "";
    for (size_t i = 0; i < TM_COUNT(mixes); i++) {
        *mix = mixes[i].mix;
        if (tm_strcasecmp(mixes[i].name, name) == 0) return TUNEMUL_OK;
        tm_append_item(known, sizeof known, mixes[i].name);
    }
    const tm_type *type;
    if (tm_type_parse(name, &type) != TUNEMUL_OK)
        return TM_FAIL(TUNEMUL_INVALID, "%s; the mixes are %s", tunemul_last_error(), known);
    *mix = (tm_mix){type->id, TM_ONE_TYPE};
    return TUNEMUL_OK;
}

static tunemul_type in_three_bit_mix(tm_mix mix, tm_role role, int64_t layer, int64_t layers) {
    if (mix.kind == TM_MIX_SMALL) return mix.base;
    const bool early =
        (role == TM_ROLE_VALUE && layer < 2) || (role == TM_ROLE_DOWN && layer < layers / 16);
    return mix.kind == TM_MIX_LARGE || early ? TUNEMUL_Q5_K : TUNEMUL_Q4_K;
}

static tunemul_type wanted_type(tm_mix mix, tm_role role, int64_t layer, int64_t layers) {
    if (mix.kind == TM_ONE_TYPE || role == TM_ROLE_OTHER) return mix.base;
    if (role == TM_ROLE_OUTPUT) return TUNEMUL_Q6_K;
    if (mix.base == TUNEMUL_Q3_K) return in_three_bit_mix(mix, role, layer, layers);
    if (role == TM_ROLE_ATTENTION_OUTPUT) return mix.base;
    const int64_t eighth = layers / 8;
    if (mix.kind == TM_MIX_SMALL)
        return layer < (role == TM_ROLE_VALUE ? 4 : eighth) ? TUNEMUL_Q5_K : mix.base;
    const bool favoured = layer < eighth || layer >= 7 * layers / 8 || (layer - eighth) % 3 == 2;
    return favoured ? TUNEMUL_Q6_K : mix.base;
}

tunemul_type tm_mix_type(tm_mix mix, tm_role role, int64_t layer, int64_t layers, bool shares_heads,
                         int64_t k) {
    tunemul_type type = wanted_type(mix, role, layer, layers);
    // llama-quantize spares the values of a 70B model, which eight heads share.
    const bool is_spared =
        role == TM_ROLE_VALUE && mix.kind != TM_ONE_TYPE && layers == 80 && shares_heads;
    if (is_spared && (type == TUNEMUL_Q3_K || type == TUNEMUL_Q4_K)) type = TUNEMUL_Q5_K;
    if (k % tunemul_block_values(type) == 0) return type;
    switch (type) {
    case TUNEMUL_Q4_K: return TUNEMUL_Q5_0;
    case TUNEMUL_Q5_K: return TUNEMUL_Q5_1;
    case TUNEMUL_Q6_K: return TUNEMUL_Q8_0;
    case TUNEMUL_IQ1_S:
    case TUNEMUL_IQ1_M:
    case TUNEMUL_IQ2_XXS:
    case TUNEMUL_IQ2_XS:
    case TUNEMUL_IQ2_S:
    case TUNEMUL_IQ3_XXS:
    case TUNEMUL_IQ3_S:
    case TUNEMUL_IQ4_XS: return TUNEMUL_IQ4_NL;
    default: return TUNEMUL_Q4_0;
    }
}
