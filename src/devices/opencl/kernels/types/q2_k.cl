INLINE float16 decode(bytes block, uint group) {
    const int16 codes = fields(block + 16 + group / 8 * 32 + group % 2 * 16, group / 2 % 4 * 2, 3);
    const float scale = half_at(block + 80) * (block[group] & 15);
    return scale * convert_float16(codes) - half_at(block + 82) * (block[group] >> 4);
}
