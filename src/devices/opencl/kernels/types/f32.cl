INLINE float16 decode(bytes block, uint group) {
    return ((global const float16 *)block)[group];
}
