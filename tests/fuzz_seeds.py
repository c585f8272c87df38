"""Writes small, sound files of each format for the fuzzers to start from.

Usage: fuzz_seeds.py FOLDER
"""

import json
import re
import struct
import sys
from pathlib import Path

import ggjt_files
from gguf import GGMLQuantizationType as Type
from gguf import GGUFValueType as Value
from machines import device, gpu, product, value_pair
from model_files import array, pair, raw_file, string, tensor

DATA = Path(__file__).parent / "data"
BACKEND_HEADER = (Path(__file__).parent.parent / "src/backends/backend.h").read_text()
KERNEL_REVISION = int(re.search(r"TM_KERNEL_REVISION = (\d+)", BACKEND_HEADER)[1])


def gguf_file(architecture, keys, tensors, whole_keys=(), data_bytes=0):
    keys = {"block_count": 2, "embedding_length": 32, "attention.head_count": 1} | keys
    pairs = [value_pair(f"{architecture}.{key}", value) for key, value in keys.items()]
    pairs += [value_pair("general.architecture", architecture), *whole_keys]
    described = [tensor(f"{name}.weight".encode(), *rest) for name, rest in tensors.items()]
    return raw_file(pairs, described, data_bytes)


def gguf_seeds():
    matrix = ([32, 4], Type.Q4_0)
    dense = {"token_embd": matrix, "blk.0.attn_norm": ([32],), "blk.0.attn_output": matrix}
    dense |= {"blk.1.attn_output": ([32, 4], 99, 96), "blk.1.ffn_down": matrix}
    words = array(Value.STRING, 2, string(b"a") + string(b"bc"))
    others = [
        pair(b"tokenizer.ggml.merges", Value.ARRAY, words),
        pair(b"nested", Value.ARRAY, array(Value.ARRAY, 1, words)),
        pair(b"real", Value.FLOAT32, struct.pack("<f", 0.5)),
        value_pair("general.alignment", 32),
    ]
    yield gguf_file("llama", {"context_length": 2048}, dense, others, 128)

    experts = dense | {"output": matrix, "blk.0.ffn_down_exps": ([256, 32, 8], Type.Q4_K)}
    windows = {"attention.sliding_window": 64, "attention.key_length_swa": 64}
    lengths = {"attention.key_length": 32, "attention.value_length": 32, "expert_used_count": 2}
    yield gguf_file("llama4", windows | lengths | {"attention.sliding_window_pattern": 2}, experts)
    by_layer = {"attention.sliding_window_pattern": [1, 0], "attention.head_count_kv": [1, 0]}
    yield gguf_file("gemma4", windows | by_layer | {"attention.shared_kv_layers": 1}, dense)
    yield gguf_file(
        "deepseek2", {"attention.key_length_mla": 32, "nextn_predict_layers": 1}, experts
    )

    def split(index):
        keys = {"no": index, "count": 2, "tensors.count": len(dense) + 1}
        return [value_pair(f"split.{key}", value) for key, value in keys.items()]

    second = raw_file(split(1), [tensor(b"output.weight", *matrix)])
    yield gguf_file("other", {}, dense, split(0)) + second


def ggjt_seeds(scratch):
    sizes = {"layers": 1, "width": 32, "vocabulary": 3}
    for version, kind in [(2, Type.Q4_0), (3, Type.Q4_1), (3, Type.Q5_0)]:
        tensors = ggjt_files.llama(kind, feed_forward=32, key_rows=8, **sizes)
        # One row each keeps the header from being a small part of the file.
        short = {
            name: (own, *[1] * (len(sides) - 1), 32) for name, (own, *sides) in tensors.items()
        }
        ggjt_files.write_ggjt(
            scratch, tensors if version == 2 else short, version, heads=1, **sizes
        )
        yield scratch.read_bytes()
    yield ggjt_files.header(vocabulary=3) + ggjt_files.tokens(3)


def store_seeds():
    stage = {"mode": "parallel", "backend": "cpu", "idle": "spin", "independent_of_n": False}
    absent = {"mode": "absent"}

    def strategy(name, us, **more):
        samples = [{"batch": m, "stage_us": [0.0, us * m, 0.0], "noise": 0.01} for m in (1, 2, 4)]
        stages = [stage | {"independent_of_n": True}, stage, absent]
        return {"name": name, "stages": stages, "rejected": False, "samples": samples} | more

    on_device = strategy("cuda/fused", 1.5, device="a card")
    on_device["stages"][1] = stage | {"backend": "cuda"}
    strategies = [strategy("cpu/generic-dot/t2", 9.5), strategy("cpu/generic-tile-16/t1", 4.5)]
    strategies += [strategy("cpu/generic-tile-16/t2", 7.5), on_device]
    shape = {"type": "f32", "n": 64, "k": 32}
    timed = shape | {"effort": "normal", "max_batch": 4, "strategies": strategies}
    own = {"cpu": "any", "backends": {"cpu": "any"}, "shapes": [timed]}
    wider = own | {"backends": {"cpu": "any", "blas": "any"}, "shapes": [timed | {"n": 0}]}
    speedups = [{"batch": m, "over_best": 1.5, "over_plain": 0.5 * m} for m in (1, 8)]
    host = {"cpu": "any", "isa": "generic", "kernel_revision": KERNEL_REVISION, "host": "any"}
    start = {"format": "tunemul-store", "version": 1}
    yield start | {"machines": [own]}
    yield start | {"machines": [own, wider]}
    yield start | {"machines": [], "hosts": [host | {"shapes": [shape | {"speedups": speedups}]}]}
    yield json.loads((DATA / "store-version-1.json").read_text())


def profile_seeds():
    def few_rates(each):
        return each | {"rates": each["rates"][6:8] + each["rates"][-4:-1]}

    (sample,) = json.loads((DATA / "profile-version-1.json").read_text())["nodes"]
    own, peer = few_rates(device()), few_rates(device("ggml", repacked=["Q4_K"], node_us=0.5))
    own["rates"] += [product("q4_K", batch, 9.5, threads=2) for batch in (1, 512)]
    peer["rates"].append(product("q4_K", 8, 9.5, operation="experts", experts=8))
    memory = {"available_bytes": 1 << 27, "read_gbps": 9.5, "reads": [{"threads": 1, "gbps": 4.5}]}
    small = {"name": "a", "threads": 8, "memory": memory, "disk": {"sequential_read_gbps": 1.5}}
    links = {"links": [{"to": "b", "latency_us": 90.5, "gbps": 0.1}]}
    roomy = {"name": "b", "memory": {"available_bytes": 1 << 33}}
    server = {"name": "b", "rpc": "b:1", "devices": [few_rates(gpu())]}
    for nodes in [
        [sample | {"devices": [own]}],
        [small | links | {"devices": [own]}, server],
        [small | {"devices": [own]}, small | roomy | {"devices": [peer]}],
        [small | {"devices": [own, peer, few_rates(gpu(1 << 31))]}],
        [small | {"devices": [peer, few_rates(gpu(kind="integrated_gpu", source="tunemul"))]}],
    ]:
        yield {"version": 1, "nodes": nodes}


def write_seeds(folder):
    """Each format's go into a folder of its name."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, seeds in {
        "gguf": gguf_seeds(),
        "ggjt": ggjt_seeds(folder / "scratch"),
        "store": store_seeds(),
        "profile": profile_seeds(),
    }.items():
        (folder / name).mkdir(exist_ok=True)
        for index, seed in enumerate(seeds):
            data = seed if isinstance(seed, bytes) else json.dumps(seed).replace(" ", "").encode()
            (folder / name / f"seed-{index}").write_bytes(data)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))
