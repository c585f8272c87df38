"""The command line with CUDA, and the program that checks a GPU, on the simulated one."""

import json
import os
import re
import shutil
import subprocess

import pytest
from conftest import PROGRAM, ROOT
from gguf import GGMLQuantizationType as Type
from model_files import write_model

BUILD = PROGRAM.parent.parent
SHAPE = ["--type", "q4_K", "--shape", "16x256", "--store", "store.json"]
QUICK = ["--max-batch", "2", "--passes", "1"]

pytestmark = pytest.mark.usefixtures("cuda_simulator")


def hide(library, folder):
    """The environment in which an empty file is found in the library's place."""
    (folder / library).touch()
    return {"LD_LIBRARY_PATH": f"{folder}{os.pathsep}{os.environ['LD_LIBRARY_PATH']}"}


def cuda_backend(result):
    (backend,) = [each for each in result["backends"] if each["name"] == "cuda"]
    return backend


def stored_curves(tunemul):
    store = json.loads((tunemul.folder / "store.json").read_text())
    return store, store["machines"][0]["shapes"][0]["strategies"]


def set_times(tunemul, time_of):
    store, curves = stored_curves(tunemul)
    for curve in curves:
        batches = [2**power for power in range(7)]
        curve["samples"] = [
            {"batch": batch, "stage_us": [0, time_of(curve["name"], batch), 0], "noise": 0}
            for batch in batches
        ]
    store["machines"][0]["shapes"][0]["max_batch"] = 64
    (tunemul.folder / "store.json").write_text(json.dumps(store))


@pytest.mark.parametrize(("choice", "chosen"), [("", 1), ("2", 2), ("sm120", 2), ("120", 2)])
def test_devices_lists_them_and_chooses_one(tunemul, choice, chosen):
    env = {"SIMULATED_CUDA_DEVICES": "61,75,120", "TUNEMUL_CUDA_DEVICE": choice}
    result = tunemul.json("devices", env=env)
    devices = result["devices"]
    assert [each["chosen"] for each in devices] == [index == chosen for index in range(3)]
    assert "older than Turing" in devices[0]["reason"]
    assert cuda_backend(result)["available"]
    assert cuda_backend(result)["reason"].startswith(devices[chosen]["name"])
    assert devices[0]["name"] in tunemul("devices", env=env).stdout


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"SIMULATED_CUDA_DEVICES": ""}, "cannot start CUDA: no device"),
        ({"SIMULATED_CUDA_DEVICES": "61"}, "(Simulated SM61) cannot be used: it is older than"),
        ({"SIMULATED_CUDA_VERSION": "11040"}, "the driver supports CUDA 11.4, and tunemul was"),
        ({"TUNEMUL_CUDA_DEVICE": "7"}, "is '7'; the devices are 0 (Simulated SM90)"),
        (None, "NVIDIA's driver was not found"),
    ],
)
def test_what_is_missing_is_named_and_costs_only_the_backend(tunemul, tmp_path, env, cause):
    env = env or hide("libcuda.so.1", tmp_path)
    result = tunemul.json("devices", env=env)
    assert not cuda_backend(result)["available"] and cause in cuda_backend(result)["reason"]
    assert result["backends"][0]["available"]
    assert cause in tunemul.error("tune", *SHAPE, "--backend", "cuda", env=env)


def test_a_missing_or_foreign_module_is_named(tmp_path):
    (tmp_path / "bin").mkdir()
    command = [shutil.copy(PROGRAM, tmp_path / "bin"), "devices"]
    assert "libtunemul-cuda.so is missing" in subprocess.check_output(command, text=True)
    build = ["cc", "-shared", "-x", "c", "-", "-o", tmp_path / "bin" / "libtunemul-cuda.so"]
    subprocess.run(build, input=b"const int tunemul_cuda_kernels = -1;", check=True)
    assert "is from another release" in subprocess.check_output(command, text=True)


def test_without_cublas_the_fused_kernels_remain(tunemul, tmp_path):
    (library,) = (BUILD / "tests" / "cuda").glob("libcublas.so.*")
    env = hide(library.name, tmp_path)
    assert cuda_backend(tunemul.json("devices", env=env))["reason"].endswith("without cuBLAS")
    tunemul("tune", *SHAPE, *QUICK, env=env)
    names = {each["name"] for each in stored_curves(tunemul)[1] if "device" in each}
    assert names == {"cuda/fused/streamed", "cuda/fused/resident"}


def test_the_fused_kernels_times_outlast_cublas(tunemul, tmp_path):
    tunemul("tune", *SHAPE, *QUICK)
    (library,) = (BUILD / "tests" / "cuda").glob("libcublas.so.*")
    (shape,) = tunemul.json("show", *SHAPE, env=hide(library.name, tmp_path))["shapes"]
    names = {each["strategy"] for each in shape["measured"] if "cuda" in each["strategy"]}
    assert names == {"cuda/fused/streamed", "cuda/fused/resident"}


def test_an_untuned_card_is_profiled(tunemul):
    write_model(tunemul.folder / "tiny.gguf", {"blk.0.ffn_up.weight": (Type.Q4_0, 16, 32)})
    flags = ["--probe", "devices", "--backend", "cuda", "--type", "q4_0", "--passes", "1"]
    (card,) = tunemul.json("profile", "tiny.gguf", *flags, "--budget", "100")["nodes"][0]["devices"]
    assert (card["kind"], card["total_bytes"], card["free_bytes"]) == ("gpu", 2**30, 2**30)
    assert [(rate["batch"], rate["strategy"]) for rate in card["rates"] if rate["gflops"]] == [
        (1, "cuda/fused/resident"),
        (512, "cuda/cublas/resident"),
    ]


def test_it_is_never_chosen_untuned(tunemul):
    alone = {"TUNEMUL_BACKENDS": "cuda"}
    bench = ["bench", *SHAPE, "--batch", "2", "--passes", "1"]
    assert "'tunemul tune' has measured" in tunemul.error(*bench, env=alone)
    tunemul("tune", *SHAPE, *QUICK, env=alone)
    (row,) = tunemul.json(*bench, env=alone)["results"]
    assert row["backend"] == "cuda" and 0 < row["rel_error"] < 0.01


def test_tuning_is_not_advised_for_a_type_that_it_lacks(tunemul):
    said = tunemul.error("bench", "--type", "tq2_0", "--shape", "64x256", "--backend", "cuda")
    assert "accepts tq2_0 64x256" in said and "tunemul tune" not in said


def test_a_kernel_that_gives_wrong_results_is_never_chosen(tunemul):
    broken = {"SIMULATED_CUDA_WRONG_KERNEL": "tm_more_rows_q4_K"}
    assert "its result was wrong" in tunemul("tune", *SHAPE, *QUICK, env=broken).stderr
    for curve in stored_curves(tunemul)[1]:
        assert curve["rejected"] == curve["name"].startswith("cuda/fused"), curve["name"]


@pytest.mark.sanitized
def test_show_prints_the_batch_from_which_streaming_wins(tunemul):
    tunemul("tune", *SHAPE, *QUICK)
    winner = "cuda/cublas/streamed"

    def times(fixed):
        return lambda name, batch: (
            fixed + batch if name == winner else 9000 if "cuda" in name else 100 * batch
        )

    set_times(tunemul, times(2250))  # 2273 against 2300 at batch 23 is too small a win
    (shape,) = tunemul.json("show", *SHAPE)["shapes"]
    assert shape["streaming"] == {"from_batch": 24, "to_batch": 64, "strategy": winner}
    assert shape["choices"][0]["best_us"]["cuda"] == 2251
    assert re.search(f"q4_K +16 +256 +24 +64 +{winner}", tunemul("show", *SHAPE).stdout)

    set_times(tunemul, times(8000))
    assert tunemul.json("show", *SHAPE)["shapes"][0]["streaming"]["from_batch"] is None
    assert "the CPU stays ahead" in tunemul("show", *SHAPE).stdout


@pytest.fixture(scope="module")
def cuda_check(cuda_build, tmp_path_factory):
    """Built where the headers of our other dependencies cannot be used."""
    folder = tmp_path_factory.mktemp("check")
    for name in ["hwloc", "jansson", "cmocka"]:
        (folder / f"{name}.h").write_text("#error\n")
    cache = (BUILD / "CMakeCache.txt").read_text()
    (nvcc,) = re.findall(r"^TUNEMUL_WORKING_NVCC:\w+=(.*)", cache, re.MULTILINE)
    subprocess.run(
        [ROOT / "bench/cuda/build.sh", folder / "cuda_check", BUILD / "kernels.fatbin"],
        env={**os.environ, "CPATH": str(folder), "NVCC": nvcc},
        check=True,
    )

    def run(*arguments, status=0, **env):
        command = [folder / "cuda_check", *arguments]
        result = subprocess.run(
            command, env={**os.environ, **env}, capture_output=True, text=True, check=False
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run


# Turing has no bf16.
@pytest.mark.parametrize("capability", ["75", "90"])
def test_every_type_keeps_its_error_bounds(cuda_check, capability):
    output = cuda_check("quick", SIMULATED_CUDA_DEVICES=capability)
    assert "matmuls are right" in output and "q8_0_v2" in output
    assert len(re.findall(r"^\w+ +[\d.]+ +[\d.]+$", output, re.MULTILINE)) >= 19  # types


def test_the_check_notices_a_wrong_kernel(cuda_check):
    output = cuda_check("quick", status=1, SIMULATED_CUDA_WRONG_KERNEL="tm_expand_q3_K")
    assert set(re.findall(r"WRONG: (\w+), (\w+)", output)) == {("q3_K", "cublas")}


def test_the_benchmark_runs_each_case(cuda_check):
    output = cuda_check("speed", "2", "256", "1")
    assert set(re.findall(r"^ *(\d+) q4_K ", output, re.MULTILINE)) == {"1", "16", "512"}
    assert "Usage" in cuda_check("speed", "2", "100", "1", status=2)
