"""Writes a GGUF file with the layer shapes of a popular model, and random weights.

Only a few layers are kept, and the vocabulary shrinks in proportion, so each kind of operation has
the share of the time that it has in the real model. A small model, for tests, keeps only the
architecture and the length of a head.
"""

import argparse
import ctypes
import math
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type
from numpy.typing import NDArray
from random_model import add_vocabulary

Keys = dict[str, int | float | list[int]]
Size = TypeVar("Size")

LAYERS = 4
# The types of: gate and up matrices, down matrices, other matrices, the output.
MIXES = {
    "q4": (Type.Q4_K, Type.Q5_K, Type.Q8_0, Type.Q6_K),
    "q4_k_m": (Type.Q4_K, Type.Q6_K, Type.Q4_K, Type.Q6_K),
    "iq3": (Type.IQ3_XXS, Type.IQ3_S, Type.Q6_K, Type.Q6_K),
    "iq2": (Type.IQ2_XXS, Type.IQ2_S, Type.Q5_K, Type.Q5_K),
    "mxfp4": (Type.MXFP4, Type.MXFP4, Type.Q8_0, Type.Q8_0),
}


class Model:
    def __init__(self, path: Path, mix: str, ggml: Path, small: bool) -> None:
        self.path, self.ggml, self.small = path, ctypes.CDLL(str(ggml)), small
        self.up_type, self.down_type, self.other_type, self.output_type = MIXES[mix]
        self.random = np.random.default_rng(1)
        self.pools: dict[tuple[Type, float], NDArray[np.uint8]] = {}
        # A product roughly keeps the size of its input, so that every layer shows in the logits.
        self.spread = self.size(0.02, small=0.04)

    def size(self, real: Size, small: Size) -> Size:
        return small if self.small else real

    def start(self, architecture: str, width: int, vocabulary: int, keys: Keys) -> list[str]:
        """Writes all but the layers, and returns the prefix of each layer's tensors."""
        self.width, vocabulary = self.size((width, vocabulary), small=(256, 512))
        self.out = out = gguf.GGUFWriter(self.path, architecture)
        common: Keys = {
            "context_length": self.size(32768, small=8192),
            "embedding_length": self.width,
            "block_count": LAYERS,
            "attention.layer_norm_rms_epsilon": 1e-6,
            "rope.freq_base": 1e6,
        }
        adders: dict[type, Callable[..., None]] = {
            int: out.add_uint32,
            float: out.add_float32,
            bool: out.add_bool,
            list: out.add_array,
        }
        for key, value in (common | keys).items():
            adders[type(value)](f"{architecture}.{key}", value)
        add_vocabulary(out, vocabulary)
        # Large embeddings keep tokens apart, so that they spread over the experts.
        self.matrix("token_embd", vocabulary, self.width, kind=Type.Q8_0, spread=1.0)
        self.matrix("output", vocabulary, self.width, kind=self.output_type)
        self.norm("output_norm")
        return [f"blk.{i}." for i in range(LAYERS)]

    def quantize_pool(self, kind: Type, spread: float) -> NDArray[np.uint8]:
        """Real blocks from ggml's quantizer, for tensors to draw from."""
        rows, length = self.size(256, small=32), 1024
        values = spread * self.random.standard_normal((rows, length), dtype=np.float32)
        importance = np.ones(length, np.float32)
        block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        blocks = np.empty((values.size // block_values, block_bytes), np.uint8)
        pointer, number = ctypes.c_void_p, ctypes.c_int64
        self.ggml.ggml_quantize_chunk(
            int(kind),
            pointer(values.ctypes.data),
            pointer(blocks.ctypes.data),
            number(0),
            number(rows),
            number(length),
            pointer(importance.ctypes.data),
        )
        return blocks

    def matrix(self, name: str, *extents: int, kind: Type | None = None, spread: float = 0) -> None:
        kind, spread = kind or self.other_type, spread or self.spread
        if extents[-1] % gguf.GGML_QUANT_SIZES[kind][0]:
            kind = Type.Q8_0
        if (kind, spread) not in self.pools:
            self.pools[kind, spread] = self.quantize_pool(kind, spread)
        pool = self.pools[kind, spread]
        count = math.prod(extents) // gguf.GGML_QUANT_SIZES[kind][0]
        data = pool[self.random.integers(len(pool), size=count)]
        self.out.add_tensor(f"{name}.weight", data.reshape(*extents[:-1], -1), raw_dtype=kind)

    def floats(self, name: str, *extents: int, mean: float = 0, spread: float = 0) -> None:
        values = self.random.standard_normal(extents, dtype=np.float32)
        self.out.add_tensor(name, mean + (spread or self.spread) * values)

    def norm(self, name: str, length: int = 0) -> None:
        self.floats(f"{name}.weight", length or self.width, mean=1.0)

    def attention(self, block: str, queries: int, keys: int, outputs: int) -> None:
        self.matrix(block + "attn_q", queries, self.width)
        self.matrix(block + "attn_k", keys, self.width)
        self.matrix(block + "attn_v", keys, self.width)
        self.matrix(block + "attn_output", self.width, outputs)

    def feed_forward(self, block: str, length: int, suffix: str, *experts: int) -> None:
        up, down = (self.up_type, self.down_type) if experts else (self.other_type,) * 2
        self.matrix(f"{block}ffn_gate{suffix}", *experts, length, self.width, kind=up)
        self.matrix(f"{block}ffn_up{suffix}", *experts, length, self.width, kind=up)
        self.matrix(f"{block}ffn_down{suffix}", *experts, self.width, length, kind=down)

    def experts(self, block: str, count: int, length: int) -> None:
        self.floats(block + "ffn_gate_inp.weight", count, self.width)
        self.feed_forward(block, length, "_exps", count)

    def finish(self) -> None:
        self.out.write_header_to_file()
        self.out.write_kv_data_to_file()
        self.out.write_tensors_to_file()
        self.out.close()


def head_keys(heads: int, kv_heads: int, length: int) -> Keys:
    return {
        "attention.head_count": heads,
        "attention.head_count_kv": kv_heads,
        "attention.key_length": length,
        "attention.value_length": length,
    }


def routing_keys(count: int, used: int, length: int) -> Keys:
    return {"expert_count": count, "expert_used_count": used, "expert_feed_forward_length": length}


def hybrid(model: Model) -> None:
    """Qwen3.5-35B-A3B, 4 layers of 40: gated delta net, gated attention, 256 small experts."""
    heads, kv_heads, head = model.size((16, 2, 256), small=(2, 1, 256))
    count, used, length = model.size((256, 8, 512), small=(8, 2, 256))
    state_heads, groups, state = model.size((32, 16, 128), small=(4, 2, 128))
    inner = state_heads * state
    convolved = inner + 2 * groups * state
    keys: Keys = {
        **head_keys(heads, kv_heads, head),
        **routing_keys(count, used, length),
        "feed_forward_length": length,
        "expert_shared_feed_forward_length": length,
        "rope.dimension_count": 64,
        "rope.dimension_sections": [11, 11, 10, 0],
        "full_attention_interval": 4,
        "ssm.conv_kernel": 4,
        "ssm.inner_size": inner,
        "ssm.state_size": state,
        "ssm.time_step_rank": state_heads,
        "ssm.group_count": groups,
    }
    for i, block in enumerate(model.start("qwen35moe", 2048, 24832, keys)):
        model.norm(block + "attn_norm")
        model.norm(block + "post_attention_norm")
        if i % 4 == 3:
            model.attention(block, 2 * heads * head, kv_heads * head, heads * head)
            model.norm(block + "attn_q_norm", head)
            model.norm(block + "attn_k_norm", head)
        else:
            model.matrix(block + "attn_qkv", convolved, model.width)
            model.matrix(block + "attn_gate", inner, model.width)
            model.matrix(block + "ssm_alpha", state_heads, model.width)
            model.matrix(block + "ssm_beta", state_heads, model.width)
            model.matrix(block + "ssm_out", model.width, inner)
            model.floats(block + "ssm_conv1d.weight", convolved, 4, spread=0.5)
            model.floats(block + "ssm_dt.bias", state_heads, mean=-2.0)
            model.floats(block + "ssm_a", state_heads, mean=-0.5)
            model.norm(block + "ssm_norm", state)
        model.experts(block, count, length)
        model.floats(block + "ffn_gate_inp_shexp.weight", model.width)
        model.feed_forward(block, length, "_shexp")


def experts(model: Model) -> None:
    """Qwen3-30B-A3B, 4 layers of 48: grouped attention, 128 experts."""
    heads, kv_heads, head = model.size((32, 4, 128), small=(4, 2, 128))
    count, used, length = model.size((128, 8, 768), small=(8, 2, 256))
    keys: Keys = {
        **head_keys(heads, kv_heads, head),
        **routing_keys(count, used, length),
        "feed_forward_length": used * length,
    }
    for block in model.start("qwen3moe", 2048, 12672, keys):
        model.norm(block + "attn_norm")
        model.norm(block + "ffn_norm")
        model.attention(block, heads * head, kv_heads * head, heads * head)
        model.norm(block + "attn_q_norm", head)
        model.norm(block + "attn_k_norm", head)
        model.experts(block, count, length)


def sinks(model: Model) -> None:
    """gpt-oss-20b, 4 layers of 24: attention sinks, a sliding window, 32 experts with biases."""
    heads, kv_heads, head = model.size((64, 8, 64), small=(8, 2, 64))
    count, used, length = model.size((32, 4, 2880), small=(8, 2, 256))
    keys: Keys = {
        **head_keys(heads, kv_heads, head),
        **routing_keys(count, used, length),
        "feed_forward_length": length,
        "attention.sliding_window": 128,
    }
    for block in model.start("gpt-oss", 2880, 33536, keys):
        model.norm(block + "attn_norm")
        model.norm(block + "post_attention_norm")
        model.attention(block, heads * head, kv_heads * head, heads * head)
        model.floats(block + "attn_sinks.weight", heads, spread=1.0)
        model.experts(block, count, length)
        model.floats(block + "attn_q.bias", heads * head)
        model.floats(block + "attn_k.bias", kv_heads * head)
        model.floats(block + "attn_v.bias", kv_heads * head)
        model.floats(block + "attn_output.bias", model.width)
        model.floats(block + "ffn_gate_inp.bias", count)
        model.floats(block + "ffn_gate_exps.bias", count, length)
        model.floats(block + "ffn_up_exps.bias", count, length)
        model.floats(block + "ffn_down_exps.bias", count, model.width)


def latent(model: Model) -> None:
    """GLM-4.7-Flash, 4 layers of 47: DeepSeek's latent attention, 64 experts and a shared one."""
    heads, query_rank = model.size((20, 768), small=(2, 256))
    count, used, length = model.size((64, 4, 1536), small=(8, 2, 256))
    head, rank, rotated = 256, 512, 64
    keys: Keys = {
        **head_keys(heads, 1, rank + rotated),
        **routing_keys(count, used, length),
        "attention.value_length": rank,
        "attention.key_length_mla": head,
        "attention.value_length_mla": head,
        "attention.q_lora_rank": query_rank,
        "attention.kv_lora_rank": rank,
        "rope.dimension_count": rotated,
        "feed_forward_length": 10240,
        "leading_dense_block_count": 0,
        "expert_shared_count": 1,
        "expert_gating_func": 2,
        "expert_weights_scale": 1.8,
        "expert_weights_norm": True,
    }
    for block in model.start("deepseek2", 2048, 13184, keys):
        model.norm(block + "attn_norm")
        model.norm(block + "ffn_norm")
        model.norm(block + "attn_q_a_norm", query_rank)
        model.norm(block + "attn_kv_a_norm", rank)
        model.matrix(block + "attn_q_a", query_rank, model.width)
        model.matrix(block + "attn_q_b", heads * head, query_rank)
        model.matrix(block + "attn_kv_a_mqa", rank + rotated, model.width)
        model.matrix(block + "attn_k_b", heads, rank, head - rotated)
        model.matrix(block + "attn_v_b", heads, head, rank)
        model.matrix(block + "attn_output", model.width, heads * head)
        model.experts(block, count, length)
        model.floats(block + "exp_probs_b.bias", count)
        model.feed_forward(block, length, "_shexp")


FAMILIES = {family.__name__: family for family in (hybrid, experts, sinks, latent)}


def write_family(family: str, mix: str, path: Path, ggml: Path, small: bool = False) -> None:
    model = Model(path, mix, ggml, small)
    FAMILIES[family](model)
    model.finish()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("mix", choices=MIXES)
    parser.add_argument("path", type=Path)
    parser.add_argument("--ggml", type=Path, required=True, help="libggml-base, for its quantizers")
    parser.add_argument("--small", action="store_true", help="a few megabytes, for tests")
    given = parser.parse_args()
    write_family(given.family, given.mix, given.path, given.ggml, given.small)
