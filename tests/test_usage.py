"""Help, and what happens to input that is mistyped."""

import re

import pytest

pytestmark = pytest.mark.sanitized

SHAPE = ("--type", "q4_0", "--shape", "32x32")


def test_version(tunemul):
    assert re.fullmatch(r"tunemul \d+\.\d+\.\d+\n", tunemul("--version").stdout)


def test_every_command_has_help_with_examples(tunemul):
    overview = tunemul("--help").stdout
    commands = re.findall(r"^  (\w+)  ", overview, re.MULTILINE)
    assert {"inspect", "devices", "tune", "show"} <= set(commands)
    for command in commands:
        text = tunemul(command, "--help").stdout
        assert f"tunemul {command}" in text.split("Examples:")[1]
        assert text == tunemul("help", command).stdout == tunemul(command, "-h").stdout
    assert tunemul.error(status=2) == overview


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["tuen"], "tune, compare, show"),
        (["-t", "2", "tune"], "a command must come before"),
        (["inspect"], "name a MODEL"),
        (["inspect", "lama-7b:q4_0"], "tinyllama-1.1b, llama-3b, llama-7b"),
        (["inspect", "llama-7b"], "needs a type or a mix, as in llama-7b:q4_0"),
        (["inspect", "llama-7b:"], "needs a type or a mix"),
        (["inspect", "llama-7b:q4km"], "q4_k_m"),
        (["inspect", "my", "model.gguf"], "quote a path"),
        (["devices", "extra"], "unexpected argument 'extra'"),
        (["devices", "-o", "xml"], "table, md, csv or json"),
        (["devices", "-o"], "--output needs a value"),
        (["devices", "--force"], "unknown option '--force'; this command takes --threads"),
        (["devices", "-z"], "unknown option '-z'"),
        (["devices", "-t", "0"], "from 1 to 1024"),
        (["devices", "-t", "2x"], "'2x' is not a whole number"),
        (["tune", "--passes", "3"], "name a MODEL, or give both --type and --shape"),
        (["tune", "--type", "q4_0"], "both --type and --shape"),
        (["tune", "--type", "q4_9"], "q4_0, q4_1"),
        (["tune", "--type", ","], "--type: the value is empty"),
        (["tune", "--shape", "4096"], "'4096' is not NxK"),
        (["tune", "--shape", "1x2x3"], "not NxK"),
        (["tune", "--shape", "-32x32"], "not NxK"),
        (["tune", "--shape", "9" * 30 + "x32"], "too large"),
        (["tune", "--type", "q4_K", "--shape", "32x100"], "multiple of 256"),
        (["tune", "--type", "f16", "--shape", "0x0"], "only one side"),
        (["tune", "llama-7b:q4_0", "--type", "q8_0"], "has no shape that"),
        (["tune", *SHAPE, "--backend", "gpu"], "cpu, blas"),
        (["tune", *SHAPE, "--effort", "hard"], "quick, normal or exhaustive"),
        (["tune", *SHAPE, "--budget", "nan"], "seconds above 0"),
        (["tune", *SHAPE, "--budget", "-1"], "seconds above 0"),
        (["tune", *SHAPE, "--max-batch", "16385"], "from 1 to 16384"),
        (["tune", *SHAPE, "--passes", "1.5"], "whole number"),
        (["tune", *SHAPE, "--force=yes"], "--force takes no value"),
        (["tune", *SHAPE, "--store", ""], "--store: the value is empty"),
        (["show", "--batch", "1,0"], "'0' is not a whole number"),
        (["show", "--batch", ",".join(map(str, range(1, 300)))], "more than 256"),
    ],
)
def test_wrong_usage_says_what_is_right(tunemul, arguments, hint):
    assert hint in tunemul.error(*arguments, status=2)
    assert not tunemul.store.exists()


def test_input_as_users_type_it(tunemul):
    shapes = tunemul.json(
        "show",
        *("--type", "Q4_k, F16 q4_K", "--shape", "8X256, 16 x 512,", "--shape=8\u00d7256"),
        *("--batch", " 3, 1 ", "--batch=3"),
    )["shapes"]
    assert [(s["type"], s["n"], s["k"]) for s in shapes] == [
        ("q4_K", 8, 256),
        ("q4_K", 16, 512),
        ("f16", 8, 256),
        ("f16", 16, 512),
    ]
    assert [choice["batch"] for choice in shapes[0]["choices"]] == [3, 1]


def test_options_go_on_either_side_of_the_model(tunemul):
    expected = tunemul("inspect", "llama-7b:q4_0", "-o", "csv").stdout
    assert tunemul("inspect", "--output=CSV", "--", "llama-7b:q4_0").stdout == expected


def test_devices(tunemul):
    devices = tunemul.json("devices", "-t", "1", env={"TUNEMUL_ISA": "Generic"})
    assert (devices["isa"], devices["threads"]) == ("generic", 1)
    assert devices["backends"][0] == {"name": "cpu", "available": True, "reason": "generic kernels"}


def test_devices_says_why_no_backend_is_available(tunemul):
    settings = {"TUNEMUL_BACKENDS": "blas", "TUNEMUL_BLAS": "./absent.so"}
    cpu, blas = tunemul.json("devices", env=settings)["backends"][:2]
    assert not cpu["available"] and "TUNEMUL_BACKENDS" in cpu["reason"]
    assert not blas["available"] and "absent.so" in blas["reason"]


@pytest.mark.parametrize("command", ["devices", "show"])
def test_mistyped_settings(tunemul, command):
    assert "generic, avx2" in tunemul.error(command, env={"TUNEMUL_ISA": "mmx"}, status=2)
    assert "cpu, blas" in tunemul.error(command, env={"TUNEMUL_BACKENDS": "gpu"}, status=2)
