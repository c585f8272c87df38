"""Writes a model of a realistic width for each of llama.cpp's text architectures.

The tiny models of llama.cpp's `test-llama-archs -o TINY` give each architecture's keys. They are so
narrow that the attention mask hides every activation, so their keys are widened here, and libllama
is asked which tensors such a model has. Without --fill, the weights are holes in the file.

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
# The others share each KV head among four.
ONLY_WHOLE_HEADS = r"deepseek2-ocr|dots1|olmoe|plm|minicpm3|.*rwkv.*|.*bert.*|t5.*"
# The converter may join tensors, row after row.
MERGED = {
    "attn_qkv_gate": ["attn_qkv", "attn_gate"],
    "attn_qkv": ["attn_q", "attn_k", "attn_v"],
    "ssm_beta_alpha": ["ssm_beta", "ssm_alpha"],
    "hc_attn_down_inject": ["hc_attn_down", "hc_attn_inject"],
    "hc_ffn_down_inject": ["hc_ffn_down", "hc_ffn_inject"],
}
Keys = dict[str, Any]
Shapes = dict[str, list[int]]

# Architectures that have no tiny model, and after a "+" other kinds of those that have: a relative
# that has one, and the keys that differ.
ENCODER = {"attention.causal": False, "pooling_type": 1, "tokenizer.ggml.token_type_count": 2}
RWKV6 = {"wkv.head_size": 128, "time_mix_extra_dim": 32, "time_decay_extra_dim": 64}
RWKV7 = {"wkv.head_size": 128, "attention.gate_lora_rank": 256} | {
    f"attention.{name}_lora_rank": 96 for name in ("decay", "iclr", "value_residual_mix")
}
ADAPTERS: Keys = {"adapters.count": 2, "adapters.lora_rank": 16}
ADAPTERS |= {f"adapters.token_ids_{use}": [3, 4] for use in ("activate", "substitute")}
EXPERTS = {"expert_count": 16, "expert_used_count": 6, "expert_feed_forward_length": 768}
EXPANDED = {
    "attention.head_count_kv": 16,
    "attention.key_length": 192,
    "attention.value_length": 128,
}
EXPANDED |= {"attention.key_length_mla": 0, "attention.value_length_mla": 0}
WINDOW = {"attention.sliding_window": 512}
RELATIVES: dict[str, tuple[str, Keys]] = {
    "apertus": (
        "llama-dense",
        {f"xielu.{key}": 1.0 for key in ("alpha_n", "alpha_p", "beta", "eps")},
    ),
    "arwkv7": ("llama-dense", RWKV7 | {"token_shift_count": 1}),
    "bert": ("gpt2-dense", ENCODER),
    "bitnet": ("llama-dense", {}),
    "chameleon": ("llama-dense", {"tokenizer.ggml.model": "none", "vocab_size": 10240}),
    "deepseek2-ocr": ("deepseek-moe", {}),
    "deepseek2+expanded": ("deepseek2-moe", EXPANDED),
    "deepseek4+hashed": ("deepseek4-moe", {"hash_layer_count": 3}),
    "gemma4+experts": ("gemma4-dense", EXPERTS | {"attention.shared_kv_layers": 0}),
    "qwen35+merged": ("qwen35-dense", {}),
    "qwen4exp+merged": ("qwen4exp-moe", {}),
    "eurobert": ("llama-dense", ENCODER),
    "gemma-embedding": ("gemma3-dense", ENCODER),
    "gemma-embedding2": ("gemma3-dense", ENCODER | {"embedding_length_per_layer_input": 256}),
    "gemma3n": ("llama-dense", WINDOW | {"block_count": 22}),
    "graniteswitch": ("granite-dense", ADAPTERS),
    "jina-bert-v2": ("gpt2-dense", ENCODER),
    "jina-bert-v3": ("gpt2-dense", ENCODER),
    "llama-embed": ("llama-dense", ENCODER),
    "modern-bert": ("gpt2-dense", ENCODER | WINDOW),
    "neo-bert": ("llama-dense", ENCODER),
    "nomic-bert": ("gpt2-dense", ENCODER),
    "nomic-bert-moe": ("qwen3moe-moe", ENCODER | {"moe_every_n_layers": 2}),
    "plm": ("minicpm3-dense", {}),
    "rwkv6": ("llama-dense", RWKV6),
    "rwkv6qwen2": ("llama-dense", RWKV6 | {"token_shift_count": 1, "attention.head_count_kv": 4}),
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


def deepen(keys: Keys) -> None:
    """The last layer runs on a few tokens only, so each kind of layer must also come before it."""
    layers = keys["block_count"]
    if layers > 4 or keys.get("metis.pass_count") or keys.get("mudd.tap_count"):
        return
    for key, value in keys.items():
        if isinstance(value, list) and len(value) == layers and not re.match(r"rope|ple", key):
            keys[key] = value * 3
    keys["block_count"] = layers * 3


def widen(keys: Keys, sharing: int) -> None:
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
    if keys.get("ssm.group_count") == keys.get("ssm.time_step_rank", 0) // times:
        change(r"ssm.group_count", lambda old: old * times)
    if keys.get("hyper_connection.low_rank"):  # its embeddings' heads fill the width
        change(r"embedding_length_per_layer_input", lambda old: old * times)
    if not keys.get("router_hidden_size"):  # ZAYA must have two
        change(r"attention.head_count_kv", lambda old: 1 if is_latent else old * times // sharing)
    change(r"feed_forward_length", lambda _: FEED_FORWARD)
    change(r"expert_(shared_)?feed_forward_length", lambda _: EXPERT_FEED_FORWARD)
    change(r"expert_count", lambda _: 16)
    change(r"expert_used_count", lambda old: 1 if old == 1 else 6)
    change(r"attention.sliding_window", lambda _: 1024)
    change(r"attention.indexer.top_k", lambda _: 2048)
    change(r"attn_res.block_size", lambda old: min(old, 2))
    if keys.get("attention.indexer.local_blocks"):  # MiniMax counts whole blocks of keys
        keys |= {"attention.indexer.block_size": 128, "attention.indexer.top_k": 16}
        keys |= {"attention.indexer.head_count": keys["attention.head_count_kv"]}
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
        kind = np.dtype(np.int32) if "tid2eid" in tensor else kind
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
        if not re.search(r"(?<!gate_inp)\.(input_|[kv]_)?scale$", name):  # of nvfp4 and f8 files
            shapes[name] = tensor.contents.ne[: llama.ggml_n_dims(tensor)]

    metadata = llama.gguf_init_from_file(bytes(header), GgufParameters(True, None))
    callback = ctypes.CFUNCTYPE(None, ctypes.POINTER(Tensor), ctypes.c_void_p)(take)
    parameters = llama.llama_model_default_params()
    llama.llama_model_init_from_user(ctypes.c_void_p(metadata), callback, None, parameters)
    return shapes


def merge(shapes: Shapes, name: str) -> None:
    for layer in {each.rsplit(".", 2)[0] for each in shapes if each.startswith("blk.")}:
        for whole, pieces in MERGED.items():
            if (name, whole) == ("qwen4exp", "attn_qkv"):  # llama.cpp crashes on that
                continue
            if all(f"{layer}.{piece}.weight" in shapes for piece in pieces):
                taken = [shapes.pop(f"{layer}.{piece}.weight") for piece in pieces]
                shapes[f"{layer}.{whole}.weight"] = [taken[0][0], sum(each[1] for each in taken)]
                for piece in pieces:
                    shapes.pop(f"{layer}.{piece}.bias", None)


def write_twice(folder: Path, path: Path, name: str, keys: Keys, types: Keys) -> None:
    name, _, kind = name.partition("+")
    write(path, name, keys, types, {})
    with path.with_suffix(".log").open("w") as log:
        os.dup2(log.fileno(), 2)
    shapes = ask_for_shapes(folder, path)
    if name == "rwkv6qwen2":  # the tensor is optional, and this kind never has it
        shapes = {tensor: shape for tensor, shape in shapes.items() if "mix_first" not in tensor}
    if kind == "merged":
        merge(shapes, name)
    write(path, name, keys, types, shapes)
    raise SystemExit(not shapes)


def write_model(folder: Path, path: Path, name: str, keys: Keys, types: Keys) -> bool:
    """llama.cpp aborts on keys that do not agree, so this has a process of its own."""
    arguments = (folder, path, name, keys, types)
    process = multiprocessing.get_context("spawn").Process(target=write_twice, args=arguments)
    process.start()
    process.join()
    return process.exitcode == 0


def fill(path: Path) -> None:
    """With random weights, so that tokens go to different experts."""
    random = np.random.default_rng(1)
    pool = random.standard_normal(1 << 22, dtype=np.float32)
    for tensor in gguf.GGUFReader(path, "r+").tensors:
        values = tensor.data.reshape(-1)
        if re.search(r"norm(?!.*bias)|scale|rope|ssm_a$", tensor.name):
            values[:] = -1 if tensor.name.endswith("ssm_a") else 1
        else:
            drawn = np.roll(pool, random.integers(1 << 20))[:-7]  # so that no two rows are alike
            values[:] = np.resize(drawn / np.sqrt(float(tensor.shape[0])), values.size)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tiny", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--llama", type=Path, required=True, help="the folder of llama-server")
    parser.add_argument("--only", default="", help="a pattern of the names to write")
    parser.add_argument("--fill", action="store_true", help="write weights, to time the models")
    given = parser.parse_args()
    given.out.mkdir(exist_ok=True)
    sources = {path.stem: path.stem for path in given.tiny.glob("*.gguf")}
    del sources["refact-moe"]  # llama.cpp never runs its experts
    sources |= {name: relative for name, (relative, _) in RELATIVES.items()}
    for name in sorted(filter(re.compile(given.only).search, sources)):
        path = given.out / f"{name}.gguf"
        architecture, keys, types = read_keys(given.tiny / f"{sources[name]}.gguf")
        architecture = name if name in RELATIVES else architecture
        deepen(keys)
        widen(keys, 1 if re.fullmatch(ONLY_WHOLE_HEADS, architecture) else 4)
        keys |= RELATIVES[name][1] if name in RELATIVES else {}
        if not write_model(given.llama, path, architecture, keys, types):
            path.unlink(missing_ok=True)
            print(f"llama.cpp refused {name}; see {path.with_suffix('.log')}")
        elif given.fill:
            fill(path)


if __name__ == "__main__":
    main()
