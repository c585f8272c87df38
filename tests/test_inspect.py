"""Which shapes a sound model file has."""

import struct

import gguf
import pytest
from gguf import GGUFValueType as Value
from model_files import (
    ATTENTION,
    Type,
    array,
    counts,
    pair,
    parameters_and_bytes,
    raw_file,
    small_llama,
    string,
    tensor,
    write_model,
)

pytestmark = pytest.mark.sanitized

LLAMA_SHAPES = {
    ("q4_K", 256, 256): 4,
    ("q8_0", 256, 96): 2,
    ("q6_K", 96, 256): 1,
    ("f16", 0, 64): 2,
    ("f16", 64, 0): 2,
}
MATRIX = {"blk.0.ffn_up.weight": (Type.F32, 3, 5)}


@pytest.fixture
def inspect(tunemul, tmp_path):
    def run(contents, *arguments, **options):
        path = tmp_path / "model.gguf"
        if isinstance(contents, bytes):
            path.write_bytes(contents)
        else:
            write_model(path, contents, *arguments, **options)
        return tunemul.json("inspect", path)

    return run


@pytest.mark.parametrize("alignment", [None, 8, 4096])
def test_a_llama(inspect, alignment):
    model = inspect(small_llama(), ATTENTION, alignment=alignment)
    assert (model["architecture"], model["layers"]) == ("llama", 2)
    assert (model["parameters"], model["weight_bytes"]) == parameters_and_bytes(small_llama())
    assert counts(model) == LLAMA_SHAPES


def test_every_type_is_named_and_sized_as_the_gguf_package_does(inspect):
    # No file holds q8_1, and the package has the size of an older layout.
    tensors = {f"{kind.name}.weight": (kind, 3, 256) for kind in Type if kind != Type.Q8_1}
    sizes = {shape["type"].upper(): shape["bytes"] for shape in inspect(tensors)["shapes"]}
    assert sizes == {
        kind.name: 3 * gguf.quant_shape_to_byte_shape([256], kind)[0]
        for kind, *_ in tensors.values()
    }


def test_the_embedding_is_the_output_layer_when_there_is_no_other(inspect):
    assert counts(inspect({"token_embd.weight": (Type.Q8_0, 9, 32)})) == {("q8_0", 9, 32): 1}


def test_what_is_never_multiplied_is_left_out(inspect):
    names = """per_layer_token_embd.weight position_embd.weight token_types.weight blk.0.ssm_a
        blk.0.ssm_d blk.0.ssm_conv1d.weight blk.0.shortconv.conv.weight blk.0.ssm_norm.weight
        blk.0.ffn_up_exps.bias blk.0.time_mix_first.weight blk.0.time_mix_lerp_fused.weight
        enc.blk.0.attn_rel_b.weight""".split()  # noqa: SIM905
    tensors = {name: (Type.F32, 4, 8) for name in names} | {"rope_freqs.weight": (Type.F32, 8)}
    model = inspect(tensors)
    assert model["shapes"] == []
    assert model["parameters"] == 32 * len(names) + 8


@pytest.mark.parametrize(
    "name",
    ["blk.0.shortconv.in_proj", "blk.0.ssm_dt", "blk.0.ssm_alpha", "blk.0.time_mix_decay_w1"],
)
def test_matrices_with_similar_names_stay(inspect, name):
    assert counts(inspect({f"{name}.weight": (Type.F16, 4, 7)})) == {("f16", 4, 7): 1}


def test_matrices_of_one_row(inspect):
    names = ["blk.0.ffn_gate_inp_shexp", "cls", "cls.output", "blk.0.attn_sinks"]
    tensors = {f"{name}.weight": (Type.F32, 24) for name in names}
    tensors["score.weight"] = (Type.F32, 1, 24)
    assert counts(inspect(tensors)) == {("f32", 1, 24): 4}


def test_experts_count_one_by_one_and_weigh_as_those_in_use(inspect):
    tensors = {
        "blk.0.ffn_up_exps.weight": (Type.MXFP4, 16, 8, 32),
        "blk.0.attn_q.weight": (Type.MXFP4, 32, 32),
    }
    model = inspect(tensors, {"expert_used_count": 2})
    assert list(counts(model).items()) == [(("mxfp4", 32, 32), 1), (("mxfp4", 8, 32), 16)]


@pytest.mark.parametrize(
    ("keys", "sides"),
    [
        ({"key_length": 48, "value_length": 32}, {(0, 48): 2, (32, 0): 2}),
        ({"head_count": [4, 8]}, {(0, 64): 1, (64, 0): 1, (0, 32): 1, (32, 0): 1}),
        ({"head_count_kv": [0, 2]}, {(0, 64): 1, (64, 0): 1}),
        ({"head_count": 0}, {}),
        ({"key_length_swa": 16}, {(0, 64): 2, (0, 16): 2, (64, 0): 2}),
        ({"key_length_swa": 16, "sliding_window_pattern": 2}, {(0, 64): 1, (0, 16): 1, (64, 0): 2}),
        (
            {"value_length_swa": 16, "sliding_window_pattern": [True, True]},
            {(0, 64): 2, (16, 0): 2},
        ),
    ],
)
def test_attention(inspect, keys, sides):
    model = inspect(MATRIX, ATTENTION | {f"attention.{key}": keys[key] for key in keys})
    assert {
        (n, k): count for (kind, n, k), count in counts(model).items() if kind == "f16"
    } == sides


def test_a_hybrid_attends_only_in_layers_with_an_output_projection(inspect):
    model = inspect({"blk.1.attn_output.weight": (Type.F32, 3, 5)}, ATTENTION)
    assert counts(model)["f16", 0, 64] == 1


def test_a_vocabulary_has_no_shapes(inspect, tunemul):
    model = inspect({}, ATTENTION)
    assert (model["layers"], model["parameters"], model["shapes"]) == (2, 0, [])
    assert "no tensors" in tunemul.error("tune", "model.gguf")


def test_an_unknown_type_is_listed_with_the_rest(inspect):
    tensors = [
        tensor(b"c", [64, 1], 999, 256),
        tensor(b"a", [64, 3], 999),
        tensor(b"b", [8, 4], 0, 128),
    ]
    model = inspect(raw_file(tensors=tensors, data_bytes=300))
    assert {(s["type"], s["n"], s["bytes"], s["supported"]) for s in model["shapes"]} == {
        ("type_999", 3, 128, False),
        ("f32", 4, 128, True),
        ("type_999", 1, 44, False),
    }
    assert (model["architecture"], model["weight_bytes"]) == (None, 300)


@pytest.mark.parametrize("version", [2, 3])
def test_metadata_of_every_kind_is_passed_over(inspect, version):
    words = array(Value.STRING, 3, string(b"") + string(b"a") + string(bytes(5000)))
    sizes = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
    pairs = [pair(b"n%d" % kind, kind, b"\xff" * size) for kind, size in sizes.items()] + [
        pair(b"nested", Value.ARRAY, array(Value.ARRAY, 3, words + array(Value.ARRAY, 0) + words)),
        pair(b"scores", Value.ARRAY, array(Value.FLOAT32, 9000, bytes(36000))),
        pair(b"k" * 900, Value.STRING, string(b"v" * 900)),
        pair(b"x.block_count", Value.INT16, struct.pack("<h", 7)),
        pair(b"general.architecture", Value.STRING, string(b"x")),
    ]
    model = inspect(raw_file(pairs, [tensor(b"w", [2, 3])], 24, version))
    assert (model["architecture"], model["layers"], counts(model)) == ("x", 7, {("f32", 3, 2): 1})


def test_sizes_beyond_32_bits(tunemul, tmp_path):
    with open(tmp_path / "large.gguf", "wb") as file:
        file.write(raw_file(tensors=[tensor(b"w", [1 << 16, 1 << 17], Type.F16)]))
        file.truncate(file.tell() + (1 << 34))  # a hole, which takes no room
    model = tunemul.json("inspect", "large.gguf")
    assert (model["parameters"], model["weight_bytes"]) == (1 << 33, 1 << 34)


@pytest.mark.parametrize("empty_first", [False, True])
def test_any_shard_gives_the_whole_model(tunemul, tmp_path, empty_first):
    options = {"split_max_tensors": 4, "small_first_shard": empty_first}
    write_model(tmp_path / "split.gguf", small_llama(), ATTENTION, **options)
    models = [tunemul.json("inspect", shard) for shard in tmp_path.glob("split-*")]
    assert len(models) == models[0]["files"] == 3 + empty_first
    assert counts(models[0]) == LLAMA_SHAPES
    assert all(model == models[0] for model in models)
