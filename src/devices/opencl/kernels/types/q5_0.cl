INLINE float16 decode(bytes block, uint group) {
    const int16 codes = nibbles(block + 6, group) | fifth_bits(block + 2, group);
    return convert_float16(codes - 16) * half_at(block);
}
