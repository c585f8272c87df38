INLINE float16 decode(bytes block, uint group) {
    const uint side = group / 8, run = group / 2 % 4, first = group % 2 * 16;
    const int16 codes = nibbles(block + side * 64 + run % 2 * 32 + first, run / 2) |
                        fields(block + 128 + side * 32 + first, 2 * run, 3) << 4;
    return half_at(block + 208) * as_char(block[192 + group]) * convert_float16(codes - 32);
}
