INLINE float16 decode(bytes block, uint group) {
    const uint run = group / 2;
    const int low = block[4 + run / 2] >> (run % 2 * 4) & 15;
    const int high = block[2 + run / 4] >> (run % 4 * 2) & 3;
    const float scale = half_at(block) * ((low | high << 4) - 32);
    return scale * iq4_levels(nibbles(block + 8 + 16 * run, group));
}
