INLINE float16 decode(bytes block, uint group) {
    return half_at(block) * iq4_levels(nibbles(block + 2, group));
}
