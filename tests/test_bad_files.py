"""A file that cannot be read gets a message that names the cause."""

import os
import random
import struct

import gguf
import pytest
from gguf import GGUFValueType as Value
from model_files import ATTENTION, array, pair, raw_file, small_llama, string, tensor, write_model

pytestmark = pytest.mark.sanitized

HUGE = 2**64 - 1
START = b"GGUF" + struct.pack("<I", 3)
SOUND = raw_file(
    [
        pair(b"general.architecture", Value.STRING, string(b"x")),
        pair(b"x.attention.head_count", Value.ARRAY, array(Value.UINT8, 2, b"\2\2")),
        pair(b"words", Value.ARRAY, array(Value.STRING, 1, string(b"a"))),
    ],
    [tensor(b"w", [2, 2])],
    16,
)


def with_value(kind, value, key=b"key"):
    return raw_file([pair(key, kind, value)])


def with_tensor(*arguments):
    return raw_file(tensors=[tensor(*arguments)], data_bytes=64)


BAD_FILES = {
    "empty": (b"", "it is empty"),
    "text": (b"hello, world", "not a GGUF file"),
    "page": (b"<!DOCTYPE html>", "web page"),
    "pointer": (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    "safetensors": (struct.pack("<Q", 8) + b'{"a": 1}', "safetensors"),
    "version 1": (raw_file(version=1), "version 1"),
    "version 4": (raw_file(version=4), "version 4"),
    "tensor count": (START + struct.pack("<QQ", HUGE, 0), f"{HUGE} tensors"),
    "key count": (START + struct.pack("<QQ", 0, HUGE), f"{HUGE} metadata keys"),
    "key length": (START + struct.pack("<QQQ", 0, 1, HUGE), "damaged"),
    "string length": (with_value(Value.STRING, struct.pack("<Q", 2**63 - 1)), "damaged"),
    "array length": (with_value(Value.ARRAY, array(Value.UINT64, 2**61)), "damaged"),
    "word count": (with_value(Value.ARRAY, array(Value.STRING, 2**40)), "damaged"),
    "nesting": (with_value(Value.ARRAY, array(Value.ARRAY, 1) * 9999), "too deeply"),
    "value type": (with_value(13, bytes(8)), "unknown type 13"),
    "alignment": (with_value(Value.UINT32, bytes(4), b"general.alignment"), "general.alignment"),
    "layers": (
        raw_file(
            [
                pair(b"general.architecture", Value.STRING, string(b"x")),
                pair(b"x.block_count", Value.UINT32, b"\xff" * 4),
            ]
        ),
        "4294967295 layers",
    ),
    "name": (with_tensor(b"n" * 999, [1]), "tensor's name"),
    "dimensions": (with_tensor(b"w", [1] * 5), "5 dimensions"),
    "side": (with_tensor(b"w", [HUGE, 1]), "damaged"),
    "values": (with_tensor(b"w", [2**32, 2**32]), "impossibly large"),
    "bytes": (with_tensor(b"w", [2**31, 2**31]), "impossibly large"),
    "offset": (with_tensor(b"w", [2, 2], 0, HUGE), "impossibly large"),
    "part of a block": (with_tensor(b"w", [33, 1], 2), "multiple of 32"),
    "type that wraps to q4_0_v2": (with_tensor(b"w", [32, 1], 2**32 - 2), "as a tensor's type"),
    "unknown type past the end": (with_tensor(b"w", [2, 2], 999, 64), "truncated"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_the_cause_is_named(tunemul, tmp_path, case):
    contents, cause = BAD_FILES[case]
    (tmp_path / "bad.gguf").write_bytes(contents)
    message = tunemul.error("inspect", "bad.gguf")
    assert "bad.gguf" in message and cause in message


def test_a_file_cut_anywhere_is_truncated(tunemul, tmp_path):
    for length in [*range(1, len(SOUND), 3), len(SOUND) - 1]:
        (tmp_path / "cut.gguf").write_bytes(SOUND[:length])
        assert "truncated" in tunemul.error("inspect", "cut.gguf")


def test_changed_bytes_never_crash(tunemul, tmp_path):
    chance = random.Random(1)
    for _ in range(100):
        contents = bytearray(SOUND)
        contents[chance.randrange(len(SOUND))] = chance.choice([0, 1, 9, 0x7F, 0x80, 0xFF])
        (tmp_path / "changed.gguf").write_bytes(contents)
        with tunemul.start("inspect", "changed.gguf") as process:
            _, message = process.communicate()
        assert process.returncode in (0, 1), message


def test_big_endian(tunemul, tmp_path):
    write_model(tmp_path / "big.gguf", {}, ATTENTION, endianess=gguf.GGUFEndian.BIG)
    assert "big-endian" in tunemul.error("inspect", "big.gguf")


@pytest.mark.parametrize("command", ["inspect", "tune", "show"])
def test_paths_that_are_no_file(tunemul, tmp_path, command):
    os.mkfifo(tmp_path / "pipe")
    assert "directory" in tunemul.error(command, tmp_path)
    assert "not a regular file" in tunemul.error(command, "pipe")
    assert "absent.gguf: No such file" in tunemul.error(command, "absent.gguf")


@pytest.fixture
def shards(tmp_path):
    write_model(tmp_path / "split.gguf", small_llama(), ATTENTION, split_max_tensors=4)
    return sorted(tmp_path.glob("split-*"))


@pytest.mark.parametrize("missing", [0, 2])
def test_a_missing_shard(tunemul, shards, missing):
    shards[missing].unlink()
    message = tunemul.error("inspect", shards[1])
    assert f"shard {missing + 1} of 3 is missing: {shards[missing]}" in message


def test_a_truncated_shard(tunemul, shards):
    os.truncate(shards[2], shards[2].stat().st_size - 100)
    assert f"{shards[2]}: truncated" in tunemul.error("inspect", shards[0])


def test_a_renamed_shard(tunemul, shards, tmp_path):
    renamed = shards[1].rename(tmp_path / "part.gguf")
    assert "must end in -00002-of-00003.gguf" in tunemul.error("inspect", renamed)


def test_a_shard_in_the_place_of_another(tunemul, shards):
    shards[2].write_bytes(shards[1].read_bytes())
    assert "not shard 3 of 3" in tunemul.error("inspect", shards[0])


def test_a_shard_of_another_model(tunemul, shards, tmp_path):
    write_model(tmp_path / "other.gguf", dict(list(small_llama().items())[:9]), split_max_tensors=4)
    (tmp_path / "other-00003-of-00003.gguf").replace(shards[2])
    assert "9 tensors, not 10" in tunemul.error("inspect", shards[0])
