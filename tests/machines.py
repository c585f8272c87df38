"""Profiles of imaginary machines, with round rates, and large models that take no room."""

import json
import math
import os
import struct

import gguf
from gguf import GGMLQuantizationType as Type
from model_files import array, pair, raw_file, string, tensor
from random_model import tensor_shapes

GIB = 1 << 30


def product(kind, batch, gflops, **more):
    sides = {"batch": batch, "n": 4096, "k": 4096}
    return {"operation": "product", "type": kind, **sides, "gflops": gflops, "threads": 8, **more}


def attention(kind, batch, gflops, **more):
    sides = {"operation": "attention", "k": 128, "heads": 32, "kv_heads": 8}
    return product(kind, batch, gflops) | sides | more


def device(source="tunemul", kind="cpu", gbps=20, gflops=500, repacked=(), **more):
    """It reads weights at `gbps` and multiplies at `gflops`; attention gets a fifth of that."""
    rates = []
    for name in ("F32", "F16", "Q4_0", "Q4_K", "Q6_K", "Q8_0"):
        values, size = gguf.GGML_QUANT_SIZES[Type[name]]
        copy = {"repacked": name in repacked}
        rates += [product(name, 1, 2 * gbps * values / size, **copy)]
        rates += [product(name, 512, gflops, **copy)]
    rates += [attention("f16", 1, 4 * gbps), attention("f16", 128, gflops / 5)]
    rates += [attention("q8_0", 1, 6 * gbps), attention("q8_0", 128, gflops / 10)]
    name = {"name": kind.upper(), "source": source, "kind": kind}
    return name | {"read_gbps": gbps, "elementwise_gbps": 1e9, "rates": rates, **more}


def gpu(free_bytes=24 * GIB, kind="gpu", source="ggml"):
    return device(source, kind, 400, 20000, free_bytes=free_bytes, upload_gbps=10)


def machine(name, *devices, available_bytes=64 * GIB, disk_gbps=2, **more):
    return {
        "name": name,
        "threads": 8,
        "memory": {"available_bytes": available_bytes, "read_gbps": 25},
        "disk": {"sequential_read_gbps": disk_gbps},
        "devices": devices or [device()],
        **more,
    }


def write_nodes(path, *nodes):
    path.write_text(json.dumps({"version": 1, "nodes": nodes}))
    return path


def write_profile(path, *devices, **more):
    return write_nodes(path, machine("imaginary", *devices, **more))


def value_pair(key, value):
    if isinstance(value, str):
        return pair(key.encode(), 8, string(value.encode()))
    if isinstance(value, list):
        return pair(key.encode(), 9, array(4, len(value), struct.pack(f"<{len(value)}I", *value)))
    return pair(key.encode(), 4, struct.pack("<I", value))


def write_hollow_model(path, sizes, architecture="llama", kind=Type.Q8_0, keys=None, more=None):
    """A sparse file. `keys` lack their prefix, and `more` has the shapes of further tensors."""
    keys = {
        "block_count": sizes.layers,
        "embedding_length": sizes.width,
        "attention.head_count": sizes.heads,
        "attention.head_count_kv": sizes.kv_heads,
        "expert_used_count": sizes.experts_used,
        **(keys or {}),
    }
    pairs = [value_pair(f"{architecture}.{key}", value) for key, value in keys.items()]
    pairs.append(value_pair("general.architecture", architecture))
    tensors, offset = [], 0
    for name, sides in (tensor_shapes(sizes) | (more or {})).items():
        own = kind if len(sides) > 1 else Type.F32
        tensors.append(tensor(f"{name}.weight".encode(), sides[::-1], own, offset))
        offset += math.prod(gguf.quant_shape_to_byte_shape(sides, own))
    path.write_bytes(raw_file(pairs, tensors))
    os.truncate(path, path.stat().st_size + offset)
    return path
