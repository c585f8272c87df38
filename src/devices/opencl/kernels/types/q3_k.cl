INLINE float16 decode(bytes block, uint group) {
    const uint run = group / 2, first = group % 2 * 16;
    const int16 codes = fields(block + 32 + group / 8 * 32 + first, run % 4 * 2, 3) |
                        fields(block + first, run, 1) << 2;
    const int low = block[96 + group % 8] >> (group / 8 * 4) & 15;
    const int high = block[104 + group % 4] >> (group / 4 * 2) & 3;
    return half_at(block + 108) * ((low | high << 4) - 32) * convert_float16(codes - 4);
}
