"""GGJT, the format before GGUF, and the refusal of those before it."""

import math
import os
import random
import struct

import pytest
from ggjt_files import data_bytes, header, llama, tensor_header, tokens, type_name, write_ggjt
from gguf import GGMLQuantizationType as Type
from model_files import counts

pytestmark = pytest.mark.sanitized

BOTH_VERSIONS = [Type.F32, Type.F16, Type.Q4_0, Type.Q4_1, Type.Q5_0, Type.Q5_1, Type.Q8_0]
K_TYPES = [Type.Q2_K, Type.Q3_K, Type.Q4_K, Type.Q5_K, Type.Q6_K]
TINY = {"width": 32, "vocabulary": 3}
LARGEST = 2**32 - 1


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.bin"


@pytest.mark.parametrize(
    ("version", "kind"),
    [*((2, kind) for kind in BOTH_VERSIONS), *((3, kind) for kind in BOTH_VERSIONS + K_TYPES)],
)
def test_every_type_of_each_version(tunemul, path, version, kind):
    tensors = llama(kind)
    write_ggjt(path, tensors, version)
    model, name = tunemul.json("inspect", path), type_name(kind, version)
    assert counts(model) == {
        (name, 256, 256): 8,
        (name, 768, 256): 4,
        (name, 256, 768): 2,
        (name, 40, 256): 1,
        ("f16", 0, 64): 2,
        ("f16", 64, 0): 2,
    }
    assert all(shape["supported"] for shape in model["shapes"])
    assert [model[key] for key in ("architecture", "layers", "tensors")] == ["llama", 2, 21]
    assert model["parameters"] == sum(math.prod(sides) for _, *sides in tensors.values())
    sizes = [data_bytes(each, sides, version) for each, *sides in tensors.values()]
    assert model["weight_bytes"] == sum(sizes)


def test_a_file_of_over_4_gib_is_its_preset(tunemul, path):
    sizes = {"layers": 40, "width": 5120, "vocabulary": 32000}
    ends = write_ggjt(path, llama(Type.Q4_0, feed_forward=13824, **sizes), 2, heads=40, **sizes)
    assert ends[-1] > 2**32
    preset = tunemul.json("inspect", "llama-13b:q4_0_v2")
    assert tunemul.json("inspect", path) == preset | {"name": None, "files": 1}


def test_shared_key_heads_make_attention_lighter(tunemul, path):
    def heaviest(key_rows):
        write_ggjt(path, llama(Type.Q8_0, key_rows=key_rows))
        return tunemul.json("inspect", path)["shapes"][0]["type"]

    # For a layer, 4 heads of keys are 512 KiB; the largest shape is 408 KiB.
    assert (heaviest(256), heaviest(64)) == ("f16", "q8_0")


def test_other_names_and_no_heads(tunemul, path):
    names = ["layers.0", "layers.9" + "9" * 40 + ".attention.wq.weight", "layers.1.extra.weight"]
    write_ggjt(path, dict.fromkeys(names, (Type.Q4_1, 3, 32)), 2, heads=0, layers=0)
    assert counts(tunemul.json("inspect", path)) == {("q4_1_v2", 3, 32): 3}


def test_a_vocabulary_alone(tunemul, path):
    write_ggjt(path, {})
    assert tunemul.json("inspect", path)["shapes"] == []
    assert "holds no tensors" in tunemul.error("tune", path)


@pytest.mark.parametrize("kind", [Type.Q4_0, Type.Q4_1, Type.Q8_0])
def test_tune_show_and_bench(tunemul, path, kind):
    write_ggjt(path, llama(kind, feed_forward=64, **TINY), 2, **TINY)
    shapes = set(counts(tunemul.json("inspect", path)))

    def cases(rows):
        return {(row["type"], row["n"], row["k"]) for row in rows}

    tunemul("tune", path, "--effort", "quick", "--max-batch", "2", "--passes", "1")
    assert cases(row for row in tunemul.json("show", path)["shapes"] if row["tuned"]) == shapes
    name = type_name(kind, 2)
    rows = tunemul.json("bench", path, "--type", name, "--batch", "2", "--passes", "1")["results"]
    assert cases(rows) == {shape for shape in shapes if shape[0] == name}
    assert all(row["rel_error"] < 0.02 for row in rows)


@pytest.mark.parametrize(
    ("start", "name"),
    [(header(1), "GGJT version 1"), (b"fmgg\1\0\0\0", "GGMF"), (b"lmgg", "unversioned GGML")],
    ids=["ggjt", "ggmf", "ggml"],
)
@pytest.mark.parametrize("command", ["inspect", "tune", "show", "bench"])
def test_older_formats_are_named_with_a_way_out(tunemul, path, command, start, name):
    path.write_bytes(start)
    message = tunemul.error(command, path)
    assert f"model.bin: {name}, a format older" in message
    assert "get a GGUF file" in message and "convert_llama_ggml_to_gguf.py" in message


def with_tensor(*arguments, version=3):
    return header(version) + tokens() + tensor_header(*arguments) + bytes(64)


BAD_FILES = {
    "adapter": (b"algg\1\0\0\0", "GGLA, an old format of LoRA adapters"),
    "version 0": (header(0), "GGJT version 0"),
    "version 4": (header(4), "GGJT version 4"),
    "token count": (header(vocabulary=LARGEST), f"{LARGEST} tokens"),
    "token length": (header() + struct.pack("<I", LARGEST), "bytes for a token"),
    "layers": (header(layers=LARGEST), f"{LARGEST} layers"),
    "zeros": (header() + tokens() + bytes(64), "not fully downloaded"),
    "dimensions": (with_tensor(b"w", [1] * 5), "5 dimensions"),
    "name": (with_tensor(b"n" * 999, [1]), "tensor's name"),
    "values": (with_tensor(b"w", [LARGEST] * 3), "impossibly large"),
    "bytes": (with_tensor(b"w", [2**31, 2**31]), "impossibly large"),
    "data": (with_tensor(b"w", [2**30, 2**30]), "truncated"),
    "part of a block": (with_tensor(b"w", [33], 2, version=2), "q4_0_v2 needs a multiple of 32"),
    "dropped type": (with_tensor(b"w", [32], 4), "has type 4"),
    "later type": (with_tensor(b"w", [32], Type.IQ4_NL), "has type 20"),
    "type that wraps to q4_0_v2": (with_tensor(b"w", [32], 2**32 - 2), f"has type {2**32 - 2}"),
    "control characters": (with_tensor(b"a\x1b[2Jb", [32], 4), "tensor a?[2Jb has"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_the_cause_is_named(tunemul, path, case):
    contents, cause = BAD_FILES[case]
    path.write_bytes(contents)
    message = tunemul.error("inspect", path)
    assert "model.bin" in message and cause in message


def test_endless_tensors(tunemul, path):
    empty = tensor_header(b"w" * 16, [0])
    path.write_bytes(header(vocabulary=0) + tensor_header(b"w" * 12, [0]) + empty * 2**18)
    assert f"over {2**18} tensors" in tunemul.error("inspect", path)


def test_a_cut_file_is_truncated(tunemul, path):
    ends = write_ggjt(path, llama(Type.Q4_0, feed_forward=32, **TINY), 2, **TINY)
    in_headers = set(range(1, ends[0], 3)) - {len(header() + tokens(3))}
    around_ends = {end + step for end in ends[:-1] for step in (-1, 1)} | {ends[-1] - 1}
    between_tensors = set(ends[:-1])
    for length in sorted(in_headers | around_ends | between_tensors, reverse=True):
        os.truncate(path, length)
        assert "truncated" in tunemul.error("inspect", path), length


def test_changed_bytes_never_crash(tunemul, path):
    tensors = {"layers.0.attention.wk.weight": (Type.Q4_0, 1, 32), "norm.weight": (Type.F32, 1)}
    write_ggjt(path, tensors, 2, layers=0, **TINY)
    sound, chance = path.read_bytes(), random.Random(1)
    for _ in range(100):
        contents = bytearray(sound)
        contents[chance.randrange(len(sound))] = chance.choice([0, 1, 9, 0x7F, 0x80, 0xFF])
        path.write_bytes(contents)
        with tunemul.start("inspect", path) as process:
            _, message = process.communicate()
        assert process.returncode in (0, 1), message
