INLINE float16 decode(bytes block, uint group) {
    return convert_float16(as_char16(load_16(block + 4 + 16 * group))) * float_at(block);
}
