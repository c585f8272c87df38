INLINE float16 decode(bytes block, uint group) {
    // Levels are doubled and the scale halved, so that exponent 255 still has a finite scale.
    const char16 levels = (char16)(0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12);
    const uint exponent = block[0];
    const float scale = as_float(exponent < 2 ? 0x200000U << exponent : (exponent - 1) << 23);
    return scale * look_up(levels, nibbles(block + 1, group));
}
