"""The plug-in with stores in which OpenCL wins or loses."""

import json
import re

import pytest

from .plugin_log import own_lines, share_taken
from .test_server import compare

KERNEL = "opencl/fused-1x16-4x2"
SHAPE = ["--type", "q4_K", "--shape", "512x256", "--max-batch", "2", "--passes", "1"]
GIVEN = re.compile(r"gave (\d+) of them to a device, which kept (\d+) bytes")
KEPT_BYTES = 2 * 2 * 512 * 144  # the gate and up matrices of both layers


@pytest.fixture
def run_with_winner(tunemul, recent_host, model, pocl, monkeypatch):
    """Gives the log of a server that answers as it does alone."""
    path = tunemul.folder / "store.json"
    monkeypatch.setenv("TUNEMUL_STORE", str(path))
    tunemul("tune", *SHAPE, "-t", "2", "--backend", "cpu,opencl")

    def run(winner):
        store = json.loads(path.read_text())
        shapes = [machine["shapes"][0] for machine in store["machines"]]
        for strategy in (each for shape in shapes for each in shape["strategies"]):
            time = 1 if strategy["name"] == winner else 1000 if "device" in strategy else 100
            for sample in strategy["samples"]:
                sample.update(stage_us=[0, time, 0], noise=0)
        path.write_text(json.dumps(store))
        return compare(tunemul, recent_host, "-m", model(), "-t", "2")[0]

    return run


def test_the_device_gets_what_it_wins(run_with_winner):
    products, kept = map(int, GIVEN.search(run_with_winner(f"{KERNEL}/resident")).groups())
    assert products >= 3 * 4 and kept == KEPT_BYTES


def test_its_win_counts_against_the_hosts_kernels(run_with_winner, tunemul, recent_host):
    # With the default threads, whose times count at load.
    tunemul("tune", *SHAPE, "--backend", "cpu,opencl", "--ggml", recent_host / "lib")
    path = tunemul.folder / "store.json"

    def run(over_best, over_plain):
        store = json.loads(path.read_text())
        for speedup in store["hosts"][0]["shapes"][0]["speedups"]:
            speedup.update(over_best=over_best, over_plain=over_plain)
        path.write_text(json.dumps(store))
        return run_with_winner(f"{KERNEL}/resident")

    log = run(0.5, 0.5)
    assert share_taken(log) > 95 and int(GIVEN.search(log)[2]) == KEPT_BYTES


def test_a_failing_device_costs_one_warning(run_with_winner, monkeypatch):
    monkeypatch.setenv("POCL_EXTRA_BUILD_FLAGS", "-Ddecode=(")
    log = run_with_winner(f"{KERNEL}/streamed")
    (warning,) = [line for line in own_lines(log) if "opencl" in line]
    assert "cannot build the fused kernel" in warning


def test_a_driver_is_wanted_only_where_its_device_wins(run_with_winner, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", "/dev/null")
    assert run_with_winner(f"{KERNEL}/streamed").count("no OpenCL driver is installed") == 1
    assert "OpenCL driver" not in run_with_winner(None)
