INLINE float16 decode(bytes block, uint group) {
    const int16 codes = nibbles(block + 8, group) | fifth_bits(block + 4, group);
    return convert_float16(codes) * half_at(block) + half_at(block + 2);
}
