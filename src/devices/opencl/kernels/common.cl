// A program is this file, one decoder from types/ and one kernel. BLOCK_BYTES and BLOCK_GROUPS, a
// block's values over 16, are build options. Every row is a multiple of 32 values long.
typedef global const uchar *bytes;

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("unroll")

// The values 16 * group to 16 * group + 15 of a block. The layouts are those of src/types.
INLINE float16 decode(bytes block, uint group);

INLINE float16 decode_in_row(bytes row, uint group) {
    return decode(row + group / BLOCK_GROUPS * BLOCK_BYTES, group % BLOCK_GROUPS);
}

INLINE bytes row_at(bytes w, uint row, uint groups) {
    return w + (size_t)row * (groups / BLOCK_GROUPS * BLOCK_BYTES);
}

// 16 bytes, in loads as wide as the blocks' alignment allows.
INLINE uchar16 load_16(bytes at) {
#if BLOCK_BYTES % 16 == 0
    return as_uchar16(*(global const uint4 *)at);
#elif BLOCK_BYTES % 4 == 0
    return as_uchar16(vload4(0, (global const uint *)at));
#elif BLOCK_BYTES % 2 == 0
    return as_uchar16(vload8(0, (global const ushort *)at));
#else
    return vload16(0, at);
#endif
}

// The same bits of each of 16 bytes.
INLINE int16 fields(bytes at, uint shift, int mask) {
    return convert_int16(load_16(at)) >> (int)shift & mask;
}

// Byte j holds code j in its low nibble and code j + 16 in its high one.
INLINE int16 nibbles(bytes at, uint group) { return fields(at, group % 2 * 4, 15); }

// Bit j of 32 is the fifth bit of code j.
INLINE int16 fifth_bits(bytes at, uint group) {
    const int16 bits = (int16)((int)((global const ushort *)at)[group] << 4);
    return bits >> (int16)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15) & 16;
}

// Unlike arithmetic on halves, vload_half needs no cl_khr_fp16.
INLINE float half_at(bytes at) { return vload_half(0, (global const half *)at); }
INLINE float float_at(bytes at) { return *(global const float *)at; }

// Entries of a table of 16 signed bytes, four to a word. Indexing would move it out of registers.
INLINE float16 look_up(char16 table, int16 codes) {
    const int4 words = as_int4(table);
    const int16 is_odd = codes << 29;
    const int16 word = select(select((int16)words.x, (int16)words.y, is_odd),
                              select((int16)words.z, (int16)words.w, is_odd), codes << 28);
    return convert_float16(word << (24 - 8 * (codes & 3)) >> 24);
}

INLINE float16 iq4_levels(int16 codes) {
    return look_up(
        (char16)(-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113), codes);
}

// Applies the scale and minimum that a q4_K or q5_K block has for a run of 32 codes.
INLINE float16 scale_k_codes(bytes block, uint run, int16 codes) {
    const uint factors = block[4 + run % 4], minimums = block[8 + run % 4];
    const uint rest = block[12 + run % 4];
    const uint factor = run < 4 ? factors & 63 : factors >> 6 << 4 | (rest & 15);
    const uint minimum = run < 4 ? minimums & 63 : minimums >> 6 << 4 | rest >> 4;
    return half_at(block) * factor * convert_float16(codes) - half_at(block + 2) * minimum;
}
