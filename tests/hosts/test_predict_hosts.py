"""predict beside a real llama.cpp: measuring its kernels, and against its log."""

import json
import re
import subprocess

import architectures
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
    was_busy = any("was busy" in warning for warning in result["warnings"])  # with other tests
    assert result["fits"] and len(result["warnings"]) == was_busy
    for each in (result, result["without_plugin"]):
        speeds = (each["prompt_tps"], each["generation_tps"])
        assert speeds == (None, None) if was_busy else min(speeds) > 0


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


SMALL = {
    "tokenizer.ggml.model": "test",
    "tokenizer.ggml.tokens": [f"token{i}" for i in range(128)],
    "context_length": 8192,
    "block_count": 4,
    "embedding_length": 512,
    "feed_forward_length": 1536,
    "attention.head_count": 8,
    "attention.head_count_kv": 2,
    "attention.layer_norm_epsilon": 1e-5,
    "attention.layer_norm_rms_epsilon": 1e-5,
}
EXPERTS = {"expert_count": 8, "expert_used_count": 4, "expert_shared_count": 1}
EXPERTS |= {"expert_feed_forward_length": 256, "expert_gating_func": 2}
INDEXER = {"attention.indexer.head_count": 16, "attention.indexer.key_length": 128}
INDEXER |= {"attention.indexer.top_k": 512, "attention.q_lora_rank": 256}
LATENT = {"attention.head_count_kv": 1, "attention.kv_lora_rank": 512, "rope.dimension_count": 64}
LATENT |= {"attention.key_length": 576, "attention.value_length": 512}
LATENT |= {"attention.key_length_mla": 192, "attention.value_length_mla": 128}
COMPRESSED = {
    "attention.head_count_kv": 1,
    "attention.sliding_window": 128,
    "attention.compress_ratios": [0, 4, 128, 4],
    "attention.compress_rope_freq_base": 1e4,
    "attention.output_group_count": 4,
    "attention.output_lora_rank": 64,
    "rope.dimension_count": 32,
    "hyper_connection.count": 4,
    "hyper_connection.sinkhorn_iterations": 2,
    "hyper_connection.epsilon": 1e-6,
    "hash_layer_count": 1,
    "swiglu_clamp_exp": 10.0,
    "expert_gating_func": 4,
    "expert_weights_scale": 1.0,
    "expert_weights_norm": True,
}
MAMBA = {"ssm.inner_size": 1024, "ssm.state_size": 128, "ssm.conv_kernel": 4}
MAMBA |= {"ssm.time_step_rank": 16, "ssm.group_count": 2}
KINDS_OF_LAYER = {
    "gemma3": {"attention.sliding_window": 512, "block_count": 7},
    "command-r": {},
    "bert": architectures.ENCODER | {"attention.head_count_kv": 8},
    "deepseek32": EXPERTS | LATENT | INDEXER,
    "deepseek4": EXPERTS | INDEXER | COMPRESSED,
    "glm-dsa": EXPERTS | LATENT | INDEXER | {"context_length": 1 << 20, "block_count": 8},
    "qwen35+merged": MAMBA | {"ssm.time_step_rank": 8, "rope.dimension_sections": [8, 8, 8, 8]},
    "falcon-h1": MAMBA,
    "rwkv7": architectures.RWKV7,
    "gemma3n": {"attention.sliding_window": 512, "block_count": 22},
}


@pytest.mark.parametrize("name", KINDS_OF_LAYER)
def test_the_buffers_of_each_kind_of_layer(tunemul, current_host, tmp_path, name):
    path, keys = tmp_path / "model.gguf", SMALL | KINDS_OF_LAYER[name]
    written = architectures.write_model(current_host / "bin", path, name, keys, {})
    assert written, path.with_suffix(".log").read_text()[-500:]
    flags = ["-m", str(path), "-c", "8192"]
    logged = logged_bytes([current_host / "bin" / "llama-server"], flags)
    profile = write_profile(tmp_path / "p.json")
    predicted = tunemul.json("predict", "--profile", profile, "--server", *flags)
    assert errors_of(predicted, logged) == approx(dict.fromkeys(logged, 0), abs=0.03)
    assert not any("guess" in warning for warning in predicted["warnings"])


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
