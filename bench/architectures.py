"""Writes a model of a realistic width for each of llama.cpp's text architectures, for accounting.py.

The tiny models of llama.cpp's `test-llama-archs -o TINY` give each architecture's keys. They are so
narrow that the attention mask hides every activation, so their keys are widened here, and libllama
is asked which tensors such a model has. The weights are holes in the file.

Example:
    architectures.py TINY OUT --llama llama.cpp/build/bin
"""

import argparse
import ctypes
import multiprocessing
import os
import re
from pathlib import Path
from typing import Any

import gguf
import numpy as np

WIDTH, FEED_FORWARD, EXPERT_FEED_FORWARD = 2048, 6144, 768
Keys = dict[str, Any]
Shapes = dict[str, list[int]]

# Architectures that have no tiny model: a relative that has one, and the keys that differ.
ENCODER = {"attention.causal": False, "pooling_type": 1, "tokenizer.ggml.token_type_count": 2}
RWKV6 = {"wkv.head_size": 128, "time_mix_extra_dim": 32, "time_decay_extra_dim": 64}
RWKV7 = {"wkv.head_size": 128, "attention.gate_lora_rank": 256} | {
    f"attention.{name}_lora_rank": 96 for name in ("decay", "iclr", "value_residual_mix")
}
WINDOW = {"attention.sliding_window": 512}
RELATIVES: dict[str, tuple[str, Keys]] = {
    "apertus": (
        "llama-dense",
        {f"xielu.{key}": 1.0 for key in ("alpha_n", "alpha_p", "beta", "eps")},
    ),
    "arwkv7": ("llama-dense", RWKV7 | {"token_shift_count": 1}),
    "bert": ("gpt2-dense", ENCODER),
    "bitnet": ("llama-dense", {}),
    "chameleon": ("llama-dense", {}),
    "deepseek2-ocr": ("deepseek-moe", {}),
    "eurobert": ("llama-dense", ENCODER),
    "gemma-embedding": ("gemma3-dense", ENCODER),
    "gemma-embedding2": ("gemma3-dense", ENCODER | {"embedding_length_per_layer_input": 256}),
    "gemma3n": ("llama-dense", WINDOW | {"block_count": 22}),
    "jina-bert-v2": ("gpt2-dense", ENCODER),
    "jina-bert-v3": ("gpt2-dense", ENCODER),
    "llama-embed": ("llama-dense", ENCODER),
    "modern-bert": ("gpt2-dense", ENCODER | WINDOW),
    "neo-bert": ("llama-dense", ENCODER),
    "nomic-bert": ("gpt2-dense", ENCODER),
    "nomic-bert-moe": ("qwen3moe-moe", ENCODER | {"moe_every_n_layers": 2}),
    "plm": ("llama-dense", {"attention.kv_lora_rank": 512, "attention.key_length": 192}),
    "rwkv6": ("llama-dense", RWKV6),
    "rwkv6qwen2": ("llama-dense", RWKV6 | {"token_shift_count": 1}),
    "rwkv7": ("llama-dense", RWKV7),
    "sensenova_u1": ("qwen3-dense", {"rope.freq_base_spatial": 10000.0}),
    "step35": ("mimo2-moe", {}),
    "t5": ("llama-dense", {"attention.relative_buckets_count": 32}),
    "t5encoder": ("llama-dense", ENCODER | {"attention.relative_buckets_count": 32}),
}


class Tensor(ctypes.Structure):
    _fields_ = [("type", ctypes.c_int), ("buffer", ctypes.c_void_p), ("ne", ctypes.c_int64 * 4)]


class ModelParameters(ctypes.Structure):
    _fields_ = [("unread", ctypes.c_int64 * 32)]  # more than llama_model_params holds


class GgufParameters(ctypes.Structure):
    _fields_ = [("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p)]


def read_keys(path: Path) -> tuple[str, Keys, Keys]:
    """The architecture, its keys without that prefix, and the type of each."""
    fields = gguf.GGUFReader(path).fields
    name = fields["general.architecture"].contents()
    own = {
        key.removeprefix(f"{name}."): field
        for key, field in fields.items()
        if not key.startswith(("GGUF.", "general.")) and field.contents() not in ([], -1)
    }
    return (
        name,
        {key: field.contents() for key, field in own.items()},
        {key: field.types[-1] for key, field in own.items()},
    )


def widen(keys: Keys) -> None:
    """Heads keep their length, and grow in number. A zero, or a single shared head, stays."""
    times = WIDTH // keys["embedding_length"]

    def change(pattern: str, new: Any) -> None:
        for key in [key for key in keys if re.fullmatch(pattern, key)]:
            values = keys[key] if isinstance(keys[key], list) else [keys[key]]
            values = [new(value) if value else value for value in values]
            keys[key] = values if isinstance(keys[key], list) else values[0]

    is_latent = keys.get("attention.key_length_mla") or keys.get("attention.output_group_count")
    change(r"embedding_length|attention.head_count|moe_latent_size", lambda old: old * times)
    change(r"ssm.(inner_size|time_step_rank)|expert_latent_length", lambda old: old * times)
    if not keys.get("router_hidden_size"):  # ZAYA must have two
        change(r"attention.head_count_kv", lambda old: 1 if is_latent else old * times)
    change(r"feed_forward_length", lambda _: FEED_FORWARD)
    change(r"expert_(shared_)?feed_forward_length", lambda _: EXPERT_FEED_FORWARD)
    change(r"expert_count", lambda _: 16)
    change(r"expert_used_count", lambda old: 1 if old == 1 else 6)
    change(r"attention.sliding_window", lambda _: 1024)
    change(r"attention.indexer.top_k", lambda _: 2048)
    change(r"context_length", lambda _: 65536)


def write(path: Path, name: str, keys: Keys, types: Keys, shapes: Shapes) -> None:
    writer = gguf.GGUFWriter(path, name)
    for key, value in keys.items():
        is_list = isinstance(value, list)
        kind = types.get(key, gguf.GGUFValueType.get_type(value[0] if is_list else value))
        if key not in types and kind == gguf.GGUFValueType.INT32:
            kind = gguf.GGUFValueType.UINT32
        full = key if key.startswith(("tokenizer.", "xielu.")) else f"{name}.{key}"
        writer.add_key_value(full, value, gguf.GGUFValueType.ARRAY if is_list else kind, kind)
    size = 0
    for tensor, shape in shapes.items():
        is_matrix = len(shape) > 1 and min(shape[:2]) >= 256 and tensor.endswith(".weight")
        kind = np.dtype(np.float16 if is_matrix and "conv" not in tensor else np.float32)
        tensor_bytes = int(np.prod(shape)) * kind.itemsize
        writer.add_tensor_info(tensor, shape[::-1], kind, tensor_bytes)
        size += writer.ggml_pad(tensor_bytes, writer.data_alignment)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    os.truncate(path, writer.ggml_pad(path.stat().st_size, writer.data_alignment) + size)


def ask_for_shapes(folder: Path, header: Path) -> Shapes:
    """libllama makes each tensor that the keys allow, and hands it over to be filled."""
    places = (folder / "libllama.so", folder.parent / "lib" / "libllama.so")
    llama = ctypes.CDLL(str(next(place for place in places if place.exists())))
    llama.ggml_backend_load_all_from_path(bytes(folder))
    llama.gguf_init_from_file.restype = ctypes.c_void_p
    llama.llama_model_default_params.restype = ModelParameters
    llama.ggml_get_name.restype = ctypes.c_char_p
    shapes: Shapes = {}

    def take(tensor: Any, _: int) -> None:
        name = llama.ggml_get_name(tensor).decode()
        if not re.search(r"\.(input_|[kv]_)?scale$", name):  # only nvfp4 and f8 files have these
            shapes[name] = tensor.contents.ne[: llama.ggml_n_dims(tensor)]

    metadata = llama.gguf_init_from_file(bytes(header), GgufParameters(True, None))
    callback = ctypes.CFUNCTYPE(None, ctypes.POINTER(Tensor), ctypes.c_void_p)(take)
    parameters = llama.llama_model_default_params()
    llama.llama_model_init_from_user(ctypes.c_void_p(metadata), callback, None, parameters)
    return shapes


def make(folder: Path, tiny: Path, path: Path) -> None:
    name, keys, types = read_keys(tiny)
    widen(keys)
    if path.stem in RELATIVES:
        name = path.stem
        keys |= RELATIVES[name][1]
    write(path, name, keys, types, {})
    with path.with_suffix(".log").open("w") as log:
        os.dup2(log.fileno(), 2)
    shapes = ask_for_shapes(folder, path)
    write(path, name, keys, types, shapes)
    raise SystemExit(not shapes)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tiny", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--llama", type=Path, required=True, help="the folder of llama-server")
    parser.add_argument("--only", default="", help="a pattern of the names to write")
    given = parser.parse_args()
    given.out.mkdir(exist_ok=True)
    sources = {path.stem: path.stem for path in given.tiny.glob("*.gguf")}
    sources |= {name: relative for name, (relative, _) in RELATIVES.items()}
    for name in sorted(filter(re.compile(given.only).search, sources)):
        path = given.out / f"{name}.gguf"
        # llama.cpp aborts on keys that do not agree, so each has a process of its own.
        arguments = (given.llama, given.tiny / f"{sources[name]}.gguf", path)
        process = multiprocessing.Process(target=make, args=arguments)
        process.start()
        process.join()
        if process.exitcode:
            path.unlink(missing_ok=True)
            print(f"llama.cpp refused {name}; see {path.with_suffix('.log')}")


if __name__ == "__main__":
    main()
