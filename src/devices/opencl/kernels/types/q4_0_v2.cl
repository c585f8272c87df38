INLINE float16 decode(bytes block, uint group) {
    return convert_float16(nibbles(block + 4, group) - 8) * float_at(block);
}
