"""Model files for tests: sound ones from the gguf package, and any others byte by byte."""

import math
import struct

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

ATTENTION = {"block_count": 2, "embedding_length": 256, "attention.head_count": 4}


def small_llama():
    tensors = {"token_embd.weight": (Type.Q4_K, 96, 256), "output.weight": (Type.Q6_K, 96, 256)}
    for layer in range(2):
        tensors |= {
            f"blk.{layer}.attn_norm.weight": (Type.F32, 256),
            f"blk.{layer}.attn_q.weight": (Type.Q4_K, 256, 256),
            f"blk.{layer}.attn_output.weight": (Type.Q4_K, 256, 256),
            f"blk.{layer}.ffn_down.weight": (Type.Q8_0, 256, 96),
        }
    return tensors


def write_model(path, tensors, keys=None, architecture="llama", name=None, alignment=None, **more):
    """`tensors` maps names to a type and sides, the row length last. `keys` lack their prefix."""
    writer = gguf.GGUFWriter(path, architecture, **more)
    if name:
        writer.add_name(name)
    if alignment:
        writer.add_custom_alignment(alignment)
    for key, value in (keys or {}).items():
        add = writer.add_array if isinstance(value, list) else writer.add_uint32
        add(f"{architecture}.{key}", value)
    for tensor, (kind, *sides) in tensors.items():
        data = np.zeros(gguf.quant_shape_to_byte_shape(sides, kind), np.uint8)
        writer.add_tensor(tensor, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def parameters_and_bytes(tensors):
    sides = [(kind, sides) for kind, *sides in tensors.values()]
    return (
        sum(math.prod(each) for _, each in sides),
        sum(math.prod(gguf.quant_shape_to_byte_shape(each, kind)) for kind, each in sides),
    )


def counts(document):
    return {(s["type"], s["n"], s["k"]): s["count"] for s in document["shapes"]}


def string(text):
    return struct.pack("<Q", len(text)) + text


def pair(key, kind, value):
    return string(key) + struct.pack("<I", kind) + value


def array(kind, count, items=b""):
    return struct.pack("<IQ", kind, count) + items


def tensor(name, sides, kind=0, offset=0):
    """The row length first, as the file has it."""
    return string(name) + struct.pack(f"<I{len(sides)}QIQ", len(sides), *sides, kind, offset)


def raw_file(pairs=(), tensors=(), data_bytes=0, version=3):
    header = b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(pairs))
    header += b"".join(pairs) + b"".join(tensors)
    return header + bytes(-len(header) % 32 + data_bytes if tensors else 0)
