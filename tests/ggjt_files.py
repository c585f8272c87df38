"""Writes GGJT files, whole or byte by byte."""

import math
import os
import struct

import gguf
from ggjt_types import OLD_TYPES
from gguf import GGMLQuantizationType as Type


def type_name(kind, version):
    name = kind.name.lower().replace("_k", "_K")
    return f"{name}_v2" if version == 2 and f"{name}_v2" in OLD_TYPES else name


def data_bytes(kind, sides, version):
    values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    if old := OLD_TYPES.get(type_name(kind, version)):
        block_bytes = old.block.itemsize
    return math.prod(sides) // values * block_bytes


def llama(kind, layers=2, width=256, feed_forward=768, key_rows=None, vocabulary=40):
    """Names with a type and sides, the row length last, in the order that llama.cpp wrote them."""
    tensors = {
        "tok_embeddings.weight": (kind, vocabulary, width),
        "norm.weight": (Type.F32, width),
        "output.weight": (kind, vocabulary, width),
    }
    parts = {
        "attention.wq": (kind, width, width),
        "attention.wk": (kind, key_rows or width, width),
        "attention.wv": (kind, key_rows or width, width),
        "attention.wo": (kind, width, width),
        "attention_norm": (Type.F32, width),
        "feed_forward.w1": (kind, feed_forward, width),
        "feed_forward.w2": (kind, width, feed_forward),
        "feed_forward.w3": (kind, feed_forward, width),
        "ffn_norm": (Type.F32, width),
    }
    for layer in range(layers):
        tensors |= {f"layers.{layer}.{name}.weight": part for name, part in parts.items()}
    return tensors


def header(version=3, vocabulary=40, width=256, heads=4, layers=2):
    """The file type says q8_0 whatever the tensors are."""
    return struct.pack("<9I", 0x67676A74, version, vocabulary, width, 256, heads, layers, 64, 7)


def tokens(count=40):
    return b"".join(struct.pack(f"<I{i % 5}sf", i % 5, b"word", -i) for i in range(count))


def tensor_header(name, sides, kind=0):
    """The row length first, as the file has it."""
    return struct.pack(f"<{3 + len(sides)}I", len(sides), len(name), kind, *sides) + name


def write_ggjt(path, tensors, version=3, vocabulary=40, **sizes):
    """The weights are holes, which take no disk. Returns where each tensor ends."""
    ends = []
    with path.open("wb") as file:
        file.write(header(version, vocabulary, **sizes) + tokens(vocabulary))
        for name, (kind, *sides) in tensors.items():
            file.write(tensor_header(name.encode(), sides[::-1], kind))
            skipped = -file.tell() % 32 + data_bytes(kind, sides, version)
            ends.append(file.seek(skipped, os.SEEK_CUR))
        file.truncate()
    return ends
