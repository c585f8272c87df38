"""The three block layouts of GGJT version 2 that the gguf package lacks, and their decoder."""

from typing import NamedTuple

import numpy as np


class OldType(NamedTuple):
    number: int  # in tunemul.h
    block: np.dtype


OLD_TYPES = {
    "q4_0_v2": OldType(-2, np.dtype([("scale", "<f4"), ("codes", "u1", 16)])),
    "q4_1_v2": OldType(-3, np.dtype([("scale", "<f4"), ("minimum", "<f4"), ("codes", "u1", 16)])),
    "q8_0_v2": OldType(-8, np.dtype([("scale", "<f4"), ("codes", "i1", 32)])),
}


def decode_old(name, rows, precision=np.float32):
    """Rows of bytes to rows of weights. In double precision, a multiply-add rounds as if fused."""
    blocks = rows.view(OLD_TYPES[name].block)
    codes = blocks["codes"]
    if name != "q8_0_v2":
        codes = np.concatenate([codes % 16, codes // 16], axis=-1)
    levels = codes.astype(precision) - (8 if name == "q4_0_v2" else 0)
    values = levels * blocks["scale"][..., None]
    if name == "q4_1_v2":
        values += blocks["minimum"][..., None]
    return values.astype(np.float32).reshape(len(rows), -1)
