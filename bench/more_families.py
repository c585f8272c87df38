"""Writes more families as families.py does, to check predictions on.

`nemotron` and `glm` are held out: no rule or constant of the predictions was fitted to them.
"""

import argparse
from pathlib import Path

from families import LAYERS, MIXES, Keys, Model, head_keys, routing_keys


def scan_keys(heads: int, rows: int, groups: int) -> Keys:
    return {
        "ssm.conv_kernel": 4,
        "ssm.inner_size": heads * rows,
        "ssm.state_size": 128,
        "ssm.time_step_rank": heads,
        "ssm.group_count": groups,
    }


def scan(model: Model, block: str, heads: int, rows: int, groups: int) -> None:
    inner, convolved = heads * rows, heads * rows + 2 * groups * 128
    model.matrix(block + "ssm_in", inner + convolved + heads, model.width)
    model.floats(block + "ssm_conv1d.weight", convolved, 4, spread=0.5)
    model.floats(block + "ssm_conv1d.bias", convolved)
    model.floats(block + "ssm_dt.bias", heads, mean=-2.0)
    model.floats(block + "ssm_a", heads, 1, mean=-0.5)
    model.floats(block + "ssm_d", heads, 1, mean=1.0)
    model.floats(block + "ssm_norm.weight", groups, inner // groups, mean=1.0)
    model.matrix(block + "ssm_out", model.width, inner)


def granite(model: Model) -> None:
    """Granite 4.0 H Micro, 4 layers of 40: Mamba-2, and attention in one."""
    heads, kv_heads, state_heads, length = model.size((32, 8, 64, 8192), small=(4, 2, 8, 512))
    keys: Keys = {
        **head_keys(heads, kv_heads, 64),
        **scan_keys(state_heads, 64, 1),
        "attention.head_count_kv": [0, 0, kv_heads, 0],
        "feed_forward_length": length,
    }
    for i, block in enumerate(model.start("granitehybrid", 2048, 10048, keys)):
        model.norm(block + "attn_norm")
        model.norm(block + "ffn_norm")
        if i == 2:
            model.attention(block, heads * 64, kv_heads * 64, heads * 64)
        else:
            scan(model, block, state_heads, 64, 1)
        model.feed_forward(block, length, "")


def gemma(model: Model) -> None:
    """Gemma 3 4B, 4 layers of 34: windows in three, and a norm after each block."""
    heads, kv_heads, length = model.size((8, 4, 10240), small=(2, 1, 512))
    keys: Keys = {
        **head_keys(heads, kv_heads, 256),
        "feed_forward_length": length,
        "attention.sliding_window": model.size(1024, small=100),
        "attention.sliding_window_pattern": 4,
    }
    for block in model.start("gemma3", 2560, 30848, keys):
        for name in ("attn_norm", "post_attention_norm", "ffn_norm", "post_ffw_norm"):
            model.norm(block + name)
        model.attention(block, heads * 256, kv_heads * 256, heads * 256)
        model.norm(block + "attn_q_norm", 256)
        model.norm(block + "attn_k_norm", 256)
        model.feed_forward(block, length, "")


def rwkv(model: Model) -> None:
    """RWKV-7 1.5B, 4 layers of 24."""
    length = model.size(8192, small=1024)
    ranks = {"decay": 96, "iclr": 96, "value_residual_mix": 64, "gate": 256}
    keys: Keys = {
        **{f"attention.{name}_lora_rank": rank for name, rank in ranks.items()},
        "attention.head_count": 0,
        "attention.layer_norm_epsilon": 1e-5,
        "feed_forward_length": length,
        "wkv.head_size": 64,
    }
    blocks, width = model.start("rwkv7", 2048, 10880, keys), model.width
    norms = [block + name for block in blocks for name in ("attn_norm", "attn_norm_2")]
    for name in ["token_embd_norm", *norms, *(block + "time_mix_ln" for block in blocks)]:
        model.norm(name)
        model.floats(name + ".bias", width)
    model.floats("output_norm.bias", width)
    for i, block in enumerate(blocks):
        for name, rank in {"w": 96, "a": 96, "v": 64 if i else 96, "g": 256}.items():
            model.floats(f"{block}time_mix_{name}1.weight", rank, width)
            model.floats(f"{block}time_mix_{name}2.weight", width, rank)
        for name in ("w0", "a0", "v0", "k_k", "k_a", "r_k"):
            model.floats(f"{block}time_mix_{name}.weight", width)
        for name in ("key", "value", "receptance", "output"):
            model.matrix(f"{block}time_mix_{name}", width, width)
        model.floats(block + "time_mix_lerp_fused.weight", 6, 1, 1, width)
        model.floats(block + "channel_mix_lerp_k.weight", width)
        model.matrix(block + "channel_mix_key", length, width)
        model.matrix(block + "channel_mix_value", width, length)


def nemotron(model: Model) -> None:
    """Nemotron 3 Nano, 4 layers of 52: each is Mamba-2, attention or 128 experts without a gate."""
    heads, state_heads, groups = model.size((32, 64, 8), small=(4, 8, 2))
    count, used, length = model.size((128, 6, 1856), small=(8, 2, 256))
    keys: Keys = {
        **head_keys(heads, 2, 128),
        **routing_keys(count, used, length),
        **scan_keys(state_heads, 64, groups),
        "attention.head_count_kv": [0, 2, 0, 0],
        "attention.layer_norm_epsilon": 1e-5,
        "feed_forward_length": [0, 0, length, 0],
        "expert_shared_feed_forward_length": 2 * length,
        "expert_shared_count": 1,
        "expert_weights_norm": True,
        "expert_weights_scale": 2.5,
    }
    for i, block in enumerate(model.start("nemotron_h_moe", 2688, 10112, keys)):
        model.norm(block + "attn_norm")
        if i == 1:
            model.attention(block, heads * 128, 2 * 128, heads * 128)
        elif i == 2:
            model.floats(block + "ffn_gate_inp.weight", count, model.width)
            model.floats(block + "exp_probs_b.bias", count)
            model.matrix(block + "ffn_up_exps", count, length, model.width, kind=model.up_type)
            model.matrix(block + "ffn_down_exps", count, model.width, length, kind=model.down_type)
            model.matrix(block + "ffn_up_shexp", 2 * length, model.width)
            model.matrix(block + "ffn_down_shexp", model.width, 2 * length)
        else:
            scan(model, block, state_heads, 64, groups)


def glm(model: Model) -> None:
    """GLM-4.5-Air, 4 layers of 47 and 64 experts of 128: the first dense, the last for drafts."""
    heads, kv_heads, dense = model.size((96, 8, 10944), small=(4, 2, 512))
    count, used, length = model.size((64, 8, 1408), small=(8, 2, 256))
    keys: Keys = {
        **head_keys(heads, kv_heads, 128),
        **routing_keys(count, used, length),
        "rope.dimension_count": 64,
        "feed_forward_length": dense,
        "leading_dense_block_count": 1,
        "nextn_predict_layers": 1,
        "expert_shared_count": 1,
        "expert_weights_norm": True,
    }
    for i, block in enumerate(model.start("glm4moe", 4096, 9856, keys)):
        model.norm(block + "attn_norm")
        model.norm(block + "post_attention_norm")
        model.attention(block, heads * 128, kv_heads * 128, heads * 128)
        for name, rows in (("q", heads), ("k", kv_heads), ("v", kv_heads)):
            model.floats(f"{block}attn_{name}.bias", rows * 128)
        if i == 0:
            model.feed_forward(block, dense, "")
            continue
        model.experts(block, count, length)
        model.floats(block + "exp_probs_b.bias", count)
        model.feed_forward(block, length, "_shexp")
        if i == LAYERS - 1:
            model.matrix(block + "nextn.eh_proj", model.width, 2 * model.width)
            model.norm(block + "nextn.enorm")
            model.norm(block + "nextn.hnorm")


FAMILIES = {family.__name__: family for family in (granite, gemma, rwkv, nemotron, glm)}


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
