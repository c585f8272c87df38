"""The command line with OpenCL, on PoCL."""

import json

import pytest

SHAPE = ["--type", "q4_K", "--shape", "64x256", "--store", "store.json"]
QUICK = ["--max-batch", "2", "--passes", "1"]
NO_DRIVER = {"OCL_ICD_VENDORS": "/dev/null"}
# Other build flags miss PoCL's cache. This leaves two fused kernels and a tiled one to compile.
SMALL_DEVICE = {"POCL_MAX_WORK_GROUP_SIZE": "32"}

pytestmark = pytest.mark.usefixtures("pocl")


def measured(result):
    return {sample["strategy"] for sample in result["shapes"][0]["measured"]}


def backends(result):
    return {name.split("/")[0] for name in measured(result)}


def device_curves(tunemul):
    store = json.loads((tunemul.folder / "store.json").read_text())
    return [each for each in store["machines"][0]["shapes"][0]["strategies"] if "device" in each]


def test_devices_lists_each_platform_and_device(tunemul):
    two = {"POCL_DEVICES": "basic pthread"}
    # Their names differ between PoCL's releases.
    two["GGML_OPENCL_DEVICE"] = tunemul.json("devices", env=two)["devices"][1]["name"][:12].upper()
    result = tunemul.json("devices", env=two)
    first, second = result["devices"]
    assert first["platform"] == second["platform"] == "Portable Computing Language"
    assert (first["index"], first["kind"], first["chosen"]) == (0, "cpu", False)
    assert second["chosen"] and second["memory_bytes"] > 0
    backend = result["backends"][2]
    assert backend["available"] and backend["reason"].startswith(second["name"])
    assert backend["reason"].endswith("without CLBlast")
    assert first["name"] in tunemul("devices", env=two).stdout


def test_no_driver_and_a_wrong_choice_are_explained(tunemul):
    result = tunemul.json("devices", env=NO_DRIVER)
    assert result["devices"] == []
    assert result["backends"][2]["reason"] == "no OpenCL driver is installed"
    wrong = {"GGML_OPENCL_PLATFORM": "7"}
    valid = "the platforms are 0 (Portable Computing Language)"
    assert tunemul.error("tune", *SHAPE, "--backend", "opencl", env=wrong).count(valid) == 1
    assert tunemul("tune", *SHAPE, *QUICK, env=wrong).stderr.count(valid) == 1


def test_bench_names_a_type_that_it_lacks(tunemul):
    said = tunemul.error("bench", "--type", "tq2_0", "--shape", "64x256", "--backend", "opencl")
    assert "accepts tq2_0 64x256" in said and "cuda" not in said


def test_tune_ranks_it_beside_the_others_when_asked(tunemul):
    assert backends(tunemul.json("tune", *SHAPE, *QUICK)) == {"cpu", "blas"}
    result = tunemul.json("tune", *SHAPE, *QUICK, "--backend", "cpu,blas,opencl")
    assert backends(result) == {"cpu", "blas", "opencl"}
    assert {name.split("/")[2] for name in measured(result) if name.startswith("opencl")} == {
        "resident",
        "streamed",
    }
    assert measured(tunemul.json("show", *SHAPE)) == measured(result)
    without = tunemul("show", *SHAPE, "-o", "csv", env=NO_DRIVER)
    (line,) = without.stderr.splitlines()
    assert "the opencl backend is not available" in line
    assert "q4_K,64,256,true" in without.stdout


def test_a_resident_win_is_shown(tunemul):
    tunemul("tune", *SHAPE, *QUICK)
    assert "resident" not in tunemul("show", *SHAPE).stdout
    tunemul("tune", *SHAPE, *QUICK, "--backend", "cpu,blas,opencl")
    path, winner = tunemul.folder / "store.json", "opencl/fused-1x16-4x2/resident"
    store, times = json.loads(path.read_text()), {"cpu": 200, "blas": 300, "opencl": 400}
    for strategy in store["machines"][0]["shapes"][0]["strategies"]:
        time = 100 if strategy["name"] == winner else times[strategy["name"].split("/")[0]]
        for sample in strategy["samples"]:
            sample.update(stage_us=[0, time, 0], noise=0)
    path.write_text(json.dumps(store))
    choice = tunemul.json("show", *SHAPE)["shapes"][0]["choices"][0]
    assert choice["strategy"].startswith("cpu/") and choice["estimated_us"] == 200
    assert (choice["resident_strategy"], choice["resident_us"]) == (winner, 100)
    assert choice["best_us"] == times | {"opencl/resident": 100}
    last = tunemul("show", *SHAPE).stdout.splitlines()[-1]
    assert " ".join(last.split()) == "q4_K 64 256 2 200 300 400 100"


def test_a_kernel_that_does_not_build_is_barred_alone(tunemul):
    command = ["tune", *SHAPE, *QUICK, "--backend", "cpu,opencl"]
    broken = SMALL_DEVICE | {"POCL_EXTRA_BUILD_FLAGS": "-Dtiled=("}
    assert tunemul(*command, env=broken).stderr.count("cannot build") == 1
    curves = device_curves(tunemul)
    assert {each["rejected"] for each in curves} == {True, False}
    for each in curves:
        assert each["rejected"] == ("tiled" in each["name"]) == (not each["samples"])
    assert "already holds every shape" in tunemul(*command, env=broken).stderr


def test_if_nothing_builds_the_next_run_tries_again(tunemul):
    broken = SMALL_DEVICE | {"POCL_EXTRA_BUILD_FLAGS": "-Ddecode=("}
    log = tunemul("tune", *SHAPE, *QUICK, "--backend", "cpu,opencl", env=broken).stderr
    assert log.count("warning: opencl") == 1 and "backend failed" not in log
    assert device_curves(tunemul) == []


def test_bench(tunemul):
    (row,) = tunemul.json("bench", *SHAPE, "--batch", "1", "--backend", "opencl")["results"]
    assert row["backend"] == "opencl" and 0 < row["rel_error"] < 1e-5
