INLINE float16 decode(bytes block, uint group) {
    return convert_float16(nibbles(block + 8, group)) * float_at(block) + float_at(block + 4);
}
