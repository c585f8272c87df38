INLINE float16 decode(bytes block, uint group) {
    return vloada_half16(group, (global const half *)block);
}
