"""Files past a limit are refused in little memory. measure_limits.py has the times."""

import json
import resource

import pytest
from large_files import MIB, PAST_LIMITS, write, write_gguf

SHAPE = ("--type", "q8_0", "--shape", "32x64", "--max-batch", "1", "--passes", "1")


def limit_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (256 * MIB, 256 * MIB))


@pytest.mark.parametrize("case", PAST_LIMITS)
def test_a_file_past_a_limit_is_refused(tunemul, tmp_path, case):
    command, contents, length, cause = PAST_LIMITS[case]
    path = write(tmp_path / "large", contents(), length)
    message = tunemul.error(*command, path, preexec_fn=limit_memory)
    path.unlink()
    assert cause in message and "large" in message


def test_more_than_any_real_model_has_is_read(tunemul, tmp_path):
    path = write_gguf(tmp_path / "m", tensors=5000, tokens=2_000_000, keys=1000, shards=1500)
    found = tunemul.json("inspect", path, preexec_fn=limit_memory)
    assert (found["files"], found["tensors"]) == (1500, 5000)


@pytest.mark.parametrize(
    "filler",
    [
        lambda: "[" * 1000 + "0," * 70_000 + "0" + "]" * 1000,  # too long once it is indented
        lambda: "1.7976931348623157e308",  # too large once it is rounded
    ],
)
def test_a_store_is_never_made_one_that_would_not_open(tunemul, tmp_path, filler):
    start = json.dumps({"format": "tunemul-store", "version": 1, "machines": []})
    contents = f'{start[:-1]}, "mine": {filler()}}}'.encode()
    path = write(tmp_path / "full.json", contents)
    assert "would no longer open" in tunemul.error("tune", *SHAPE, "--store", path)
    assert path.read_bytes() == contents
