// Decoders of the types whose block is eight units.
#pragma once

#include "devices/cuda/kernels/layouts.cuh"
#include "devices/cuda/kernels/unit.cuh"

struct q2_K : format<tm_q2_k, 8, 0, TWO_SCALES | MINIMUMS> {
    static TM_DEVICE unit decode(staged<block> from, int index) {
        unit out{};
        from.words<TM_AT(pairs), 8>(out.codes, index / 4);
        TM_UNROLL for (uint32_t &word : out.codes) word = bit_fields<2>(word, index % 4 * 2);
        TM_UNROLL for (int h = 0; h < 2; h++) {
            const int group = from.item<uint8_t>(TM_AT(groups), 2 * index + h);
            out.scales[h] = from.half(TM_AT(scale)) * float(group & 15);
            out.minimums[h] = -from.half(TM_AT(minimum_scale)) * float(group >> 4);
        }
        return out;
    }
};

struct q3_K : format<tm_q3_k, 8, 4, TWO_SCALES> {
    static TM_DEVICE unit decode(staged<block> from, int index) {
        unit out{};
        uint32_t thirds[8];
        from.words<TM_AT(pairs), 8>(out.codes, index / 4);
        from.words<TM_AT(third_bits), 8>(thirds);
        TM_UNROLL for (int i = 0; i < 8; i++) {
            out.codes[i] =
                bit_fields<2>(out.codes[i], index % 4 * 2) | bit_fields<1>(thirds[i], index) << 2;
        }
        TM_UNROLL for (int h = 0; h < 2; h++) {
            const int group = 2 * index + h;
            const int low = from.item<uint8_t>(TM_AT(factor_lows), group % 8) >> group / 8 * 4;
            const int high = from.item<uint8_t>(TM_AT(factor_highs), group % 4) >> group / 4 * 2;
            out.scales[h] = from.half(TM_AT(scale)) * float(((low & 15) | (high & 3) << 4) - 32);
        }
        return out;
    }
};

// One of eight six-bit numbers. The last four have their low bits in `rest`.
TM_DEVICE float six_bits(uint32_t own, uint32_t rest, int index) {
    const uint32_t four = index < 4 ? own : bit_fields<4>(rest, 0) | bit_fields<2>(own, 6) << 4;
    return float(four >> index % 4 * 8 & 63);
}

template <typename Block, int Bits> struct k_format : format<Block, 8, 0, MINIMUMS> {
    using block = Block;
    static TM_DEVICE unit decode(staged<block> from, int index) {
        unit out{};
        from.template words<TM_AT(nibbles), 8>(out.codes, index / 2);
        TM_UNROLL for (uint32_t &word : out.codes) word = bit_fields<4>(word, index % 2 * 4);
        if constexpr (Bits == 5) {
            uint32_t fifths[8];
            from.template words<TM_AT(fifth_bits), 8>(fifths);
            TM_UNROLL for (int i = 0; i < 8; i++) {
                out.codes[i] |= bit_fields<1>(fifths[i], index) << 4;
            }
        }
        uint32_t head[4]; // a tm_k_scales: both scales, then factors, minimums and the rest
        from.template words<TM_AT(scales), 4>(head);
        out.scales[0] = half_value(head[0]) * six_bits(head[1], head[3], index);
        out.minimums[0] = -half_value(head[0] >> 16) * six_bits(head[2], head[3] >> 4, index);
        return out;
    }
};

using q4_K = k_format<tm_q4_k, 4>;
using q5_K = k_format<tm_q5_k, 5>;

struct q6_K : format<tm_q6_k, 8, 32, TWO_SCALES> {
    static TM_DEVICE unit decode(staged<block> from, int index) {
        unit out{};
        const int half = index / 4, run = index % 4;
        uint32_t pairs[8];
        from.words<TM_AT(nibbles), 8>(out.codes, 2 * half + run % 2);
        from.words<TM_AT(pairs), 8>(pairs, half);
        TM_UNROLL for (int i = 0; i < 8; i++) {
            out.codes[i] =
                bit_fields<4>(out.codes[i], run / 2 * 4) | bit_fields<2>(pairs[i], 2 * run) << 4;
        }
        TM_UNROLL for (int h = 0; h < 2; h++) {
            out.scales[h] =
                from.half(TM_AT(scale)) * float(from.item<int8_t>(TM_AT(factors), 2 * index + h));
        }
        return out;
    }
};

struct iq4_xs : format<tm_iq4_xs, 8, 0, FINE_STEPS> {
    static TM_DEVICE unit decode(staged<block> from, int index) {
        unit out{};
        from.words<TM_AT(nibbles), 4>(out.codes, index);
        look_up_nibbles(iq4_levels(), out.codes);
        const int low = int(from.item<uint32_t>(TM_AT(factor_lows)) >> 4 * index & 15);
        const int high = from.item<uint16_t>(TM_AT(factor_highs)) >> 2 * index & 3;
        out.scales[0] = from.half(TM_AT(scale)) * float((low | high << 4) - 32);
        return out;
    }
};
