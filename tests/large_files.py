"""Files of any size: sound ones, and those just past each limit of docs/reference.md."""

import json
import os
import struct
from pathlib import Path

import ggjt_files
from gguf import GGUFValueType as Value
from machines import value_pair
from model_files import array, pair, raw_file, string, tensor

DATA = Path(__file__).parent / "data"
MIB = 1 << 20


def write(path, contents, length=None):
    """Zeros up to `length` take no disk."""
    path.write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
    if length:
        os.truncate(path, length)
    return path


def write_gguf(path, tensors=300, tokens=0, keys=0, shards=1):
    """Each tensor has its own shape, and each layer ten tensors."""
    names = [b"blk.%d.w%d.weight" % (min(i // 10, 4095), i) for i in range(tensors - 1)]
    described = [
        tensor(name, [32, i + 1], 8) for i, name in enumerate([b"token_embd.weight", *names])
    ]
    pairs = [value_pair(f"key.{i}", "value") for i in range(keys)]
    pairs.append(
        pair(b"tokens", Value.ARRAY, array(Value.STRING, tokens, string(b"token") * tokens))
    )
    for index in range(shards):
        split = [value_pair("split.no", index), value_pair("split.count", shards)]
        header = raw_file(split + (pairs if index == 0 else []), described[index::shards])
        shard = path.with_name(f"{path.name}-{index + 1:05}-of-{shards:05}.gguf")
        write(shard, header, len(header) + 34 * tensors)
    return shard


def write_store(path, fingerprint, shapes):
    """`shapes` maps each N to its strategies."""
    each = {"type": "q8_0", "k": 64, "effort": "normal", "max_batch": 16384}
    entry = fingerprint | {"shapes": [each | {"n": n, "strategies": s} for n, s in shapes.items()]}
    store = {"format": "tunemul-store", "version": 1, "machines": [entry]}
    return write(path, json.dumps(store, indent=1).encode())


def sample_node():
    return json.loads((DATA / "profile-version-1.json").read_text())["nodes"][0]


def profile(*nodes):
    return {"version": 1, "nodes": nodes}


def header(tensors=0, keys=0):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


def with_array(kind, count):
    return raw_file([pair(b"key", Value.ARRAY, array(kind, count))])


def ggjt_tensors(count):
    """Each takes 32 bytes, and has no values."""
    start = ggjt_files.header(vocabulary=1) + struct.pack("<I20sf", 20, b"", 0)
    return start + ggjt_files.tensor_header(b"w", [0]).ljust(32, b"\0") * count


MODEL, STORE, PROFILE = ("inspect",), ("show", "--store"), ("profile", "--load")
DEVICE = {"name": "d", "source": "ggml", "kind": "gpu"}

# The command that reads it, what makes its contents, its length, and the cause in the message.
PAST_LIMITS = {
    "tensors": (MODEL, lambda: header(tensors=2**18 + 1), 64 * MIB, "262145 tensors"),
    "keys": (MODEL, lambda: header(keys=2**16 + 1), 64 * MIB, "65537 metadata keys"),
    "header": (MODEL, lambda: with_array(Value.UINT8, 256 * MIB), 512 * MIB, "over 256 MiB"),
    "string": (MODEL, lambda: header(keys=1) + struct.pack("<Q", 256 * MIB), 512 * MIB, "256 MiB"),
    "strings": (MODEL, lambda: with_array(Value.STRING, 2**23 + 1), 128 * MIB, "8388608 strings"),
    "arrays": (MODEL, lambda: with_array(Value.ARRAY, 2**23 + 1), 128 * MIB, "8388608 strings"),
    "shards": (MODEL, lambda: raw_file([value_pair("split.count", 2**14 + 1)]), 0, "16385"),
    "ggjt tokens": (MODEL, lambda: ggjt_files.header(vocabulary=2**22 + 1), 64 * MIB, "tokens"),
    "ggjt tensors": (MODEL, lambda: ggjt_tensors(2**18 + 1), 0, "over 262144 tensors"),
    "store bytes": (STORE, lambda: b"{", 1 << 40, "larger than 64 MiB"),
    "store values": (STORE, lambda: b"[" + b"{}," * 2**20, 0, "over 2097152 values"),
    "store nesting": (STORE, lambda: b"[" * 2049, 0, "depth"),
    "profile bytes": (PROFILE, lambda: b"{", 1 << 40, "larger than 32 MiB"),
    "profile values": (PROFILE, lambda: b"[" + b"{}," * 2**18, 0, "over 524288 values"),
    "profile nesting": (PROFILE, lambda: b"[" * 2049, 0, "depth"),
    "nodes": (PROFILE, lambda: profile(*[{"name": "a"}] * 257), 0, "at most 256 items"),
    "items": (PROFILE, lambda: profile({"name": "a", "devices": [DEVICE] * 4097}), 0, "most 4096"),
    "profile memory": (
        PROFILE,
        lambda: profile(*[{"name": "a", "devices": [DEVICE] * 4096}] * 30),
        0,
        "over 64 MiB of memory",
    ),
}
