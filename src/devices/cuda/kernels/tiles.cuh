// Getting quantized weights to the lanes. Most blocks are aligned to two bytes or one, and a wider
// load from such an address would fault. So a warp copies a stretch of a row to shared memory in
// aligned vectors, side by side, and each lane picks its own bytes from there.
#pragma once

#include "devices/cuda/kernels/lanes.cuh"

constexpr int tile_units = 64;

// The largest power of two, up to a vector, that divides each number in `bytes`.
template <size_t Bytes>
constexpr int alignment_of = int((Bytes | TM_VECTOR_BYTES) & ~((Bytes | TM_VECTOR_BYTES) - 1));

// A block in shared memory. Fields are named by their offsets.
template <typename Block> struct staged {
    const uint4 *tile;
    int start;

    template <typename T> TM_DEVICE T item(size_t field, int index = 0) const {
        return load_written<T>(reinterpret_cast<const char *>(tile) + start + field, index);
    }

    TM_DEVICE float half(size_t field) const { return half_value(item<uint16_t>(field)); }

    // Of the field's `run`th run of that many words.
    template <size_t Field, int Count> TM_DEVICE void words(uint32_t *words, int run = 0) const {
        constexpr int alignment = alignment_of<sizeof(Block) | Field | sizeof *words * Count>;
        const int at = start + int(Field) + 4 * Count * run;
        if constexpr (alignment == TM_VECTOR_BYTES) {
            TM_UNROLL for (int i = 0; i < Count; i += 4) {
                const uint4 four = load_written<uint4>(tile, (at >> 4) + i / 4);
                words[i] = four.x, words[i + 1] = four.y;
                words[i + 2] = four.z, words[i + 3] = four.w;
            }
        } else if constexpr (alignment >= 4) {
            TM_UNROLL for (int i = 0; i < Count; i++) {
                words[i] = load_written<uint32_t>(tile, (at >> 2) + i);
            }
        } else {
            uint32_t low = load_written<uint32_t>(tile, at >> 2);
            TM_UNROLL for (int i = 0; i < Count; i++) {
                const uint32_t high = load_written<uint32_t>(tile, (at >> 2) + i + 1);
                words[i] = __funnelshift_r(low, high, 8 * unsigned(at & 3));
                low = high;
            }
        }
    }
};

// The same units of `Columns` rows of W.
template <typename Format, int Columns> struct tiles {
    using block = typename Format::block;
    static constexpr int block_bytes = sizeof(block);
    static constexpr int most_skew = TM_VECTOR_BYTES - alignment_of<sizeof(block)>;
    static constexpr int tile_bytes = tile_units / Format::units * block_bytes;
    static constexpr int vectors = (most_skew + tile_bytes - 1) / TM_VECTOR_BYTES + 1;
    static constexpr int loads = (vectors - 1) / TM_WARP + 1;
    static constexpr int room = vectors + 1; // `words` may read one more than it needs

    uint4 *memory;
    const uint4 *firsts[Columns]; // this lane's first vector of each row
    int skews[Columns];           // of each row past a vector's start, and so of each tile

    // A column past the last repeats it.
    TM_DEVICE tiles(const tm_cuda_arguments &a, int first_column)
        : memory(warp_memory<Columns * room>()), firsts(), skews() {
        const int row_bytes = a.k / (TM_CUDA_UNIT * Format::units) * block_bytes;
        TM_UNROLL for (int c = 0; c < Columns; c++) {
            const char *row = static_cast<const char *>(a.w) +
                              int64_t(min(first_column + c, a.columns - 1)) * row_bytes;
            skews[c] = int(reinterpret_cast<uintptr_t>(row) % TM_VECTOR_BYTES);
            firsts[c] = reinterpret_cast<const uint4 *>(row - skews[c]) + lane_index();
        }
    }

    // All lanes call it. Every load is under way before the first is waited for.
    TM_DEVICE void fetch(int first_unit, int count) const {
        static_assert(tile_bytes % TM_VECTOR_BYTES == 0, "all tiles of a row have its skew");
        const unsigned first = unsigned(first_unit) / tile_units * (tile_bytes / TM_VECTOR_BYTES);
        const int left =
            int(unsigned(count) / Format::units) * block_bytes - lane_index() * TM_VECTOR_BYTES;
        uint4 fetched[Columns][loads];
        TM_UNROLL for (int c = 0; c < Columns; c++) {
            TM_UNROLL for (int i = 0; i < loads; i++) {
                fetched[c][i] = i * TM_WARP * TM_VECTOR_BYTES < skews[c] + left
                                    ? load_weights(firsts[c] + first, i * TM_WARP)
                                    : uint4{};
            }
        }
        __syncwarp(); // the others may still be reading the tile before
        TM_UNROLL for (int c = 0; c < Columns; c++) {
            TM_UNROLL for (int i = 0; i < loads; i++) {
                const int vector = lane_index() + i * TM_WARP;
                if (vector < vectors) store(memory, c * room + vector, fetched[c][i]);
            }
        }
        __syncwarp();
    }

    TM_DEVICE auto decode(int column, int unit) const {
        const int start = skews[column] + int(unsigned(unit) / Format::units) * block_bytes;
        return Format::decode(staged<block>{memory + column * room, start},
                              int(unsigned(unit) % Format::units));
    }
};
