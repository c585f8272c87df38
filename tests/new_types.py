"""Decoders of the types that the gguf package does not have yet, written from their formats."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Blocks = NDArray[np.uint8]
Values = NDArray[np.float32]


def scales(blocks: Blocks) -> Values:
    return blocks[:, :2].copy().view("<f2").astype(np.float32)


def decode_q1_0(blocks: Blocks) -> Values:
    bits = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little")
    return np.where(bits, scales(blocks), -scales(blocks))


def decode_q2_0(blocks: Blocks) -> Values:
    bits = np.unpackbits(blocks[:, 2:], axis=1, bitorder="little").astype(np.float32)
    return (bits[:, 0::2] + 2 * bits[:, 1::2] - 1) * scales(blocks)


def decode_f8_e4m3(blocks: Blocks) -> Values:
    exponent, fraction = (blocks >> 3 & 15).astype(np.int32), (blocks & 7) / 8
    magnitude = np.where(exponent, np.ldexp(1 + fraction, exponent - 7), fraction / 64)
    magnitude[blocks & 127 == 127] = np.nan
    return np.where(blocks >> 7, -magnitude, magnitude).astype(np.float32)


class NewType(NamedTuple):
    number: int
    block_values: int
    block_bytes: int
    decode: Callable[[Blocks], Values]


NEW_TYPES = {
    "q1_0": NewType(41, 128, 18, decode_q1_0),
    "q2_0": NewType(42, 64, 18, decode_q2_0),
    "f8_e4m3": NewType(43, 1, 1, decode_f8_e4m3),
}
