"""predict beside a real llama.cpp: measuring its kernels, and against its log."""

import json
import re
import subprocess

import pytest
from accounting import errors_of, logged_bytes
from machines import device, gpu, write_profile
from pytest import approx
from random_model import Sizes, write_model

MIB = 1 << 20


def buffers(host, path, flags):
    """MiB by name, such as "CPU KV", of the first test."""
    command = [host / "bin" / "llama-bench", "-m", path, "-fa", "1", "-r", "1", "-t", "1", "-v"]
    result = subprocess.run([*command, "--no-warmup", *flags], capture_output=True, check=True)
    sizes = {}
    for name, size in re.findall(rb"(\w+ \w+) buffer size = +([\d.]+) MiB", result.stderr):
        sizes[name.decode()] = sizes.get(name.decode(), 0) + float(size)
    return sizes


def test_without_a_profile_it_measures_what_it_needs(tunemul, recent_host, model):
    flags = ["--ggml", recent_host / "lib", "--passes", "1", "-t", "1"]
    with tunemul.start("predict", model("dense", "Q8_0"), *flags, "-o", "json") as process:
        result = json.loads(process.communicate()[0])
    if any("was busy" in warning for warning in result["warnings"]):
        pytest.skip("other work kept the machine busy")
    assert result["warnings"] == [] and result["fits"]
    for each in (result, result["without_plugin"]):
        assert each["prompt_tps"] > 0 and each["generation_tps"] > 0


def test_the_cache_of_a_model_with_windows(tunemul, recent_host, tmp_path):
    path = tmp_path / "model.gguf"
    write_model(path, Sizes(7, 64, 64, 2, 1, 512, tied=True, window=100))
    flags = ["-p", "800", "-n", "0", "-ctk", "q8_0"]
    profile = write_profile(tmp_path / "profile.json")
    predicted = tunemul.json("predict", path, "--profile", profile, *flags)
    logged = buffers(recent_host, path, flags)["CPU KV"]
    assert predicted["cache_bytes"] / MIB == approx(logged, abs=0.011)


@pytest.mark.parametrize("name", ["dense", "experts"])
def test_the_servers_buffers(tunemul, current_host, model, tmp_path, name):
    flags = ["-m", str(model(name)), "-c", "8192", "-np", "2", "-ub", "256", "--no-repack"]
    logged = logged_bytes([current_host / "bin" / "llama-server"], flags)
    predicted = tunemul.json("predict", "--profile", write_profile(tmp_path / "p.json"), *flags)
    assert max(map(abs, errors_of(predicted, logged).values())) <= 0.03


@pytest.mark.parametrize("offload", [["-ngl", "2"], ["-ngl", "99", "-ncmoe", "1"]])
def test_what_goes_to_a_gpu(tunemul, recent_host, model, tmp_path, lavapipe, offload):
    path, flags = model("experts"), ["-p", "0", "-n", "1", *offload]
    profile = write_profile(tmp_path / "profile.json", device(), gpu())
    predicted, empty = (
        tunemul.json("predict", path, "--profile", profile, *flags, *more)["gpu_memory_bytes"]
        for more in ([], ["-ngl", "0"])
    )
    logged = buffers(recent_host, path, flags)
    held = logged["Vulkan0 model"] + logged["Vulkan0 KV"]
    assert (predicted - empty) / MIB == approx(held, abs=0.011)
