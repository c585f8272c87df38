INLINE float16 decode(bytes block, uint group) {
    return convert_float16(nibbles(block + 4, group)) * half_at(block) + half_at(block + 2);
}
