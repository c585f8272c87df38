"""Profiling the devices of a real ggml."""

import json
import shutil
import subprocess

import pytest
from gguf import GGMLQuantizationType as Type
from model_files import ATTENTION, write_model

ONCE = ("--probe", "devices", "--passes", "1", "--budget", "3000")


def profile(tunemul, host, *arguments, **options):
    return tunemul.json("profile", "--ggml", host / "lib", *ONCE, *arguments, **options)["nodes"][0]


def cases(device):
    return {(r["operation"], r["type"], r["batch"]) for r in device["rates"] if r["gflops"]}


@pytest.mark.parametrize("host", ["8646", "current"], indirect=True)  # the other tests have 9222
def test_the_cpu_runs_a_models_types(tunemul, host):
    tensors = {
        "blk.0.ffn_up_exps.weight": (Type.IQ2_XXS, 4, 256, 256),
        "blk.0.attn_output.weight": (Type.Q8_K, 256, 256),
    }
    model = write_model(tunemul.folder / "m.gguf", tensors, ATTENTION | {"expert_used_count": 2})
    node = profile(tunemul, host, model, "--type", "f16", "--backend", "cpu", "-t", "1")
    own, stock = node["devices"]
    assert node["ggml"].startswith("ggml ") and own["source"] == "tunemul"
    assert (stock["source"], stock["kind"], stock["name"]) == ("ggml", "cpu", "CPU")
    products = [("product", 1), ("experts", 64), ("product", 512)]
    assert cases(stock) == {
        *((operation, kind, batch) for operation, batch in products for kind in ("iq2_xxs", "f16")),
        ("experts", "iq2_xxs", 1),
        ("attention", "f16", 1),
        ("attention", "f16", 128),
    }
    # ggml would crash on weights of the type that it rounds activations to.
    assert {rate["type"] for rate in stock["rates"] if not rate["gflops"]} == {"q8_K"}
    assert all(stock[key] > 0 for key in ("read_gbps", "node_us", "graph_us", "elementwise_gbps"))


def stock_cpu(tunemul, folder, **options):
    only = ["--type", "q8_0", "--backend", "cpu", "-t", "2"]
    result = tunemul("profile", "--ggml", folder, *ONCE, *only, "-o", "json", **options)
    (node,) = json.loads(result.stdout)["nodes"]
    assert node["ggml"].startswith("ggml 1.") and "AVX2" in node["ggml"]
    assert [device["source"] for device in node["devices"]] == ["tunemul", "ggml"]
    assert ("product", "q8_0", 512) in cases(node["devices"][1])
    return result


@pytest.mark.parametrize("part", ["bin", "lib", "."])
def test_any_folder_of_an_installation_will_do(tunemul, current_host, part):
    stock_cpu(tunemul, current_host / part)


@pytest.fixture
def package(current_host, tmp_path):
    """One folder, with the libraries only under their versions, as in a package for running."""
    folder = tmp_path / "package"
    folder.mkdir()
    for file in [*current_host.glob("lib/libggml*.so.1"), *current_host.glob("bin/libggml-*.so")]:
        shutil.copy(file, folder)
    return folder


def build_variant(path, score, *libraries):
    """It has the backend of the libraries that it is linked with, or none."""
    source = f"int ggml_backend_score(void) {{ return {score}; }}"
    command = ["cc", "-shared", "-o", path, "-Wl,--no-as-needed", *libraries, "-x", "c", "-"]
    subprocess.run(command, input=source, text=True, check=True)


def test_the_best_variant_of_a_backend_is_loaded(tunemul, package):
    real = (package / "libggml-cpu.so").rename(package / "real.so")
    build_variant(package / "libggml-cpu-a.so", 1)
    build_variant(package / "libggml-cpu-b.so", 3, real)
    build_variant(package / "libggml-cpu-c.so", 2)
    build_variant(package / "libggml-cpu.so", 9)
    stock_cpu(tunemul, package)


def test_the_plugin_is_not_measured_as_ggml(tunemul, package, plugin):
    shutil.copy(plugin, package / "libggml-cpu-tunemul.so")
    env = {"GGML_BACKEND_PATH": plugin, "LD_DEBUG": "files"}
    loaded = stock_cpu(tunemul, package, env=env).stderr
    assert "libggml-base.so.1" in loaded and "-tunemul.so" not in loaded


def test_a_build_without_a_cpu_backend_is_refused(tunemul, package):
    for file in package.glob("libggml-cpu*"):
        file.unlink()
    assert "no backend for this CPU" in tunemul.error("profile", "--ggml", package, *ONCE)


def test_what_a_device_declines_is_missing(tunemul, recent_host):
    blas = profile(tunemul, recent_host, "--type", "q8_0", "--backend", "blas")["devices"][-1]
    assert (blas["source"], blas["kind"]) == ("ggml", "accelerator")
    assert cases(blas) == {("product", "q8_0", 32), ("product", "q8_0", 512)}
    assert blas["read_gbps"] is None and "does not support" in blas["rates"][0]["gflops_missing"]


def test_a_vulkan_device_is_measured(tunemul, recent_host, lavapipe):
    node = profile(tunemul, recent_host, "--type", "f32", "--backend", "vulkan")
    (device,) = node["devices"]
    assert (device["backend"], device["kind"]) == ("vulkan", "gpu")
    assert "llvmpipe" in device["description"]
    assert 0 < device["free_bytes"] <= device["total_bytes"]
    assert cases(device) == {("product", "f32", 1), ("product", "f32", 512)}
    rates = ("read_gbps", "upload_gbps", "node_us", "graph_us", "elementwise_gbps")
    assert all(device[key] > 0 for key in rates)
    usable = {backend["name"] for backend in node["backends"] if backend["available"]}
    assert usable == {"blas", "vulkan"}
