INLINE float16 decode(bytes block, uint group) {
    const uint run = group / 2, first = group % 2 * 16;
    return scale_k_codes(block, run, nibbles(block + 16 + run / 2 * 32 + first, run));
}
