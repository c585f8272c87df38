INLINE float16 decode(bytes block, uint group) {
    return convert_float16(nibbles(block + 2, group) - 8) * half_at(block);
}
