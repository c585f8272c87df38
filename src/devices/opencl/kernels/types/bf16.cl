INLINE float16 decode(bytes block, uint group) {
    return as_float16(convert_uint16(((global const ushort16 *)block)[group]) << 16);
}
