INLINE float16 decode(bytes block, uint group) {
    const uint run = group / 2, first = group % 2 * 16;
    const int16 low = nibbles(block + 48 + run / 2 * 32 + first, run);
    return scale_k_codes(block, run, low | fields(block + 16 + first, run, 1) << 4);
}
