// Decoders of the types whose block is one unit.
#pragma once

#include "devices/cuda/kernels/layouts.cuh"
#include "devices/cuda/kernels/unit.cuh"

// GGJT's types differ only in the width of their scales.
template <typename Block> TM_DEVICE float scale_at(staged<Block> from, size_t field) {
    if constexpr (sizeof(Block::scale) == sizeof(float)) return from.template item<float>(field);
    else return from.half(field);
}

template <typename Block, int Bits, int Features>
struct nibble_format : format<Block, 1, Features & MINIMUMS ? 0 : 1 << (Bits - 1), Features> {
    using block = Block;
    static TM_DEVICE unit decode(staged<block> from, int /*index*/) {
        unit out{};
        from.template words<TM_AT(nibbles), 4>(out.codes);
        split_nibbles(out.codes);
        if constexpr (Bits == 5) {
            uint32_t bits;
            from.template words<TM_AT(fifth_bits), 1>(&bits);
            add_fifth_bits(bits, out.codes);
        }
        out.scales[0] = scale_at(from, TM_AT(scale));
        if constexpr (Features == MINIMUMS) out.minimums[0] = scale_at(from, TM_AT(minimum));
        return out;
    }
};

using q4_0 = nibble_format<tm_q4_0, 4, ONE_SCALE>;
using q4_1 = nibble_format<tm_q4_1, 4, MINIMUMS>;
using q5_0 = nibble_format<tm_q5_0, 5, ONE_SCALE>;
using q5_1 = nibble_format<tm_q5_1, 5, MINIMUMS>;
using q4_0_v2 = nibble_format<tm_q4_0_v2, 4, ONE_SCALE>;
using q4_1_v2 = nibble_format<tm_q4_1_v2, 4, MINIMUMS>;

template <typename Block> struct byte_format : format<Block, 1, 0, FINE_STEPS> {
    using block = Block;
    static TM_DEVICE unit decode(staged<block> from, int /*index*/) {
        unit out{};
        from.template words<TM_AT(codes), 8>(out.codes);
        out.scales[0] = scale_at(from, TM_AT(scale));
        return out;
    }
};

using q8_0 = byte_format<tm_q8_0>;
using q8_0_v2 = byte_format<tm_q8_0_v2>;

struct iq4_nl : format<tm_iq4_nl, 1, 0, FINE_STEPS> {
    static TM_DEVICE unit decode(staged<block> from, int /*index*/) {
        unit out{};
        from.words<TM_AT(nibbles), 4>(out.codes);
        look_up_nibbles(iq4_levels(), out.codes);
        out.scales[0] = from.half(TM_AT(scale));
        return out;
    }
};

// Levels are doubled, which makes them whole, and the scale is halved.
struct mxfp4 : format<tm_mxfp4, 1, 0, ONE_SCALE> {
    static TM_DEVICE unit decode(staged<block> from, int /*index*/) {
        unit out{};
        from.words<TM_AT(nibbles), 4>(out.codes);
        look_up_nibbles({four_bytes(0, 1, 2, 3), four_bytes(4, 6, 8, 12), four_bytes(0, -1, -2, -3),
                         four_bytes(-4, -6, -8, -12)},
                        out.codes);
        const int exponent = from.item<uint8_t>(TM_AT(exponent));
        out.scales[0] = __int_as_float(exponent < 2 ? 0x200000 << exponent : (exponent - 1) << 23);
        return out;
    }
};
