"""Writes a model with random F16 weights, to quantize with llama-quantize and measure speed on."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np


@dataclass(frozen=True)
class Sizes:
    layers: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int
    vocabulary: int
    experts: int = 0
    experts_used: int = 0
    tied: bool = False
    window: int = 0  # makes it a Gemma 3, in which five layers of six see only so many tokens


MODELS = {
    "dense": Sizes(22, 2048, 5632, 32, 4, 32000),
    "experts": Sizes(4, 2048, 768, 32, 4, 32000, experts=64, experts_used=8),
}


def tensor_shapes(sizes: Sizes) -> dict[str, tuple[int, ...]]:
    width, hidden = sizes.width, sizes.feed_forward
    kv_width = width // sizes.heads * sizes.kv_heads
    layer: dict[str, tuple[int, ...]] = {
        "attn_norm": (width,),
        "attn_q": (width, width),
        "attn_k": (kv_width, width),
        "attn_v": (kv_width, width),
        "attn_output": (width, width),
        "ffn_norm": (width,),
    }
    if sizes.window:
        layer["attn_q_norm"] = layer["attn_k_norm"] = (width // sizes.heads,)
        layer["post_attention_norm"] = layer["post_ffw_norm"] = (width,)
    stack, ending = ((sizes.experts,), "_exps") if sizes.experts else ((), "")
    if sizes.experts:
        layer["ffn_gate_inp"] = (sizes.experts, width)
    layer[f"ffn_gate{ending}"] = layer[f"ffn_up{ending}"] = (*stack, hidden, width)
    layer[f"ffn_down{ending}"] = (*stack, width, hidden)
    return {
        "token_embd": (sizes.vocabulary, width),
        "output_norm": (width,),
        **({} if sizes.tied else {"output": (sizes.vocabulary, width)}),
        **{f"blk.{i}.{name}": shape for i in range(sizes.layers) for name, shape in layer.items()},
    }


def add_vocabulary(writer: gguf.GGUFWriter, size: int) -> None:
    kind = gguf.TokenType
    tokens = [("<unk>", kind.UNKNOWN), ("<s>", kind.CONTROL), ("</s>", kind.CONTROL)]
    tokens += [(f"<0x{byte:02X}>", kind.BYTE) for byte in range(256)]
    tokens += [(f"\u2581w{i}", kind.NORMAL) for i in range(size - len(tokens))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([token_kind for _, token_kind in tokens])
    writer.add_token_scores([0.0] * size)
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)


def write_model(path: Path, sizes: Sizes) -> None:
    writer = gguf.GGUFWriter(path, "gemma3" if sizes.window else "llama")
    writer.add_context_length(8192)
    writer.add_block_count(sizes.layers)
    writer.add_embedding_length(sizes.width)
    writer.add_feed_forward_length(sizes.feed_forward)
    writer.add_head_count(sizes.heads)
    writer.add_head_count_kv(sizes.kv_heads)
    writer.add_rope_dimension_count(sizes.width // sizes.heads)
    writer.add_layer_norm_rms_eps(1e-5)
    if sizes.window:
        writer.add_sliding_window(sizes.window)
    if sizes.experts:
        writer.add_expert_count(sizes.experts)
        writer.add_expert_used_count(sizes.experts_used)
    add_vocabulary(writer, sizes.vocabulary)

    random = np.random.default_rng(1)
    for name, shape in tensor_shapes(sizes).items():
        if len(shape) == 1:
            writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
            continue
        # Each product keeps the size of its input.
        spread = 1.0 if name == "token_embd" else shape[-1] ** -0.5
        values = random.standard_normal(shape, np.float32) * np.float32(spread)
        is_router = name.endswith("ffn_gate_inp")
        writer.add_tensor(f"{name}.weight", values if is_router else values.astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("path", type=Path)
    arguments = parser.parse_args()
    write_model(arguments.path, MODELS[arguments.model])
