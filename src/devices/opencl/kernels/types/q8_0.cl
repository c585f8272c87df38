INLINE float16 decode(bytes block, uint group) {
    return convert_float16(as_char16(load_16(block + 2 + 16 * group))) * half_at(block);
}
